"""Writes a model as a file to give to someone else: a portable run (zip), or an interactive demo (HTML)."""
