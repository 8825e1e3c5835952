"""Makes a finished run one of the bundled models, with its maps: python -m scripts.bundle RUN NAME"""

import argparse
import re
import shutil
from pathlib import Path

import gcm
from benchmarks.runs import RECIPE_FILE
from gcm import checkpoint
from gcm.analysis.projections import ProjectionCache
from gcm.evaluation.operating_point import load_validation_scores
from gcm.training import progress
from gcm.utils.paths import get_resource_directory

MAX_HISTORY_RECORDS = 400
MAX_VALIDATION_SAMPLES = 2750  # Keeps the scores of nine gates under 100 KB.
NAME_PATTERN = re.compile(r"[A-Za-z0-9][\w+-]*")


def store_validation_scores(directory: Path) -> None:
    """Stores the run's validation scores, or those of a random subset: the split is sorted by content hash."""
    load_validation_scores(gcm.load(directory, "cpu"))[:MAX_VALIDATION_SAMPLES].save(directory)


def bundle_run(run_directory: Path, name: str) -> None:
    """Replaces `checkpoints/<name>` with the finished run in `run_directory`, and computes its projections."""
    if not NAME_PATTERN.fullmatch(name):
        raise SystemExit(f"NAME must start with a letter or digit, and contain only those, +, - and _, not '{name}'.")
    config = checkpoint.load_config(run_directory)
    checkpoint.load_manifest(run_directory)
    output_directory = get_resource_directory("checkpoints") / name
    if run_directory.resolve().is_relative_to(output_directory.resolve()):
        raise SystemExit(f"{run_directory} is inside {output_directory}, which bundling would delete.")
    excluded_names = [progress.STATE_DIRECTORY, progress.HISTORY_FILE, "maps", RECIPE_FILE]
    if config.kind == "photos":
        excluded_names.append(progress.PREVIEW_FILE)  # Its training images may not be redistributed.
    shutil.rmtree(output_directory, ignore_errors=True)
    shutil.copytree(run_directory, output_directory, ignore=shutil.ignore_patterns(*excluded_names))
    checkpoint.upgrade_run(output_directory)
    store_validation_scores(output_directory)
    history = progress.read_history(run_directory)
    for index, record in enumerate(history):
        if index % (len(history) // MAX_HISTORY_RECORDS + 1) == 0 or "z_probe" in record:
            progress.append_history(output_directory, record)
    ProjectionCache(output_directory, output_directory / "maps").compute_missing()
    (output_directory / "maps" / "lock").unlink(missing_ok=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("name")
    arguments = parser.parse_args()
    bundle_run(checkpoint.find_run_directory(arguments.run), arguments.name)
