"""The `gcm download` command."""

from typing import Annotated

from tyro.conf import Positional, arg

from gcm.cli.output import print_stderr
from gcm.data.registry import BENCHMARKS, find_benchmark
from gcm.errors import GcmError
from gcm.utils import paths


def download(names: Annotated[Positional[list[str]], arg(metavar="NAME...")]) -> None:
    """Downloads data sets for offline use."""
    if not names:
        raise GcmError(f"Name a data set to download: {', '.join(BENCHMARKS)}.")
    for benchmark in [find_benchmark(name) for name in names]:
        benchmark.download()
        print_stderr(f"{benchmark.title} is ready in {paths.get_data_directory()}.")
