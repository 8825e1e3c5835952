"""Converts the files of a run from an older format. Each `format<N>` module reads format N."""
