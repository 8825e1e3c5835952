"""Names and creates run directories, without overwriting existing files, and tracks their stored data."""

import hashlib
import os
import shutil
from itertools import count
from pathlib import Path

from gcm import checkpoint
from gcm.config.presets import Settings, build_config, get_dataset_stats, suggest_backbone
from gcm.config.schema import Config
from gcm.data.stored import find_stored_directory
from gcm.errors import GcmError
from gcm.training.progress import STATE_DIRECTORY
from gcm.utils.cache import delete_cache_directories, get_dataset_cache_directory
from gcm.utils.files import find_write_problem, read_json, write_json
from gcm.utils.notices import logger
from gcm.utils.paths import get_runs_directory

ACCEPT_RATE_FILE = "accept_rate.json"  # In STATE_DIRECTORY.
REFERENCE_SUFFIX = ".run"  # A file beside a stored data set. It holds the path of a run that uses the data set.


def plan_run(overrides: Settings, output_directory: Path | None) -> tuple[Config, Path]:
    """Returns the settings and the directory of a new run. `overrides` holds `Config` fields, including `dataset`."""
    stats = get_dataset_stats(overrides["dataset"])
    config = build_config(stats=stats, **overrides)
    if advice := suggest_backbone(config, stats):
        logger.warning(advice)
    return config, output_directory or propose_run_directory(config)


def describe_resume(run_directory: Path) -> str:
    return f'Stopped. Continue with: gcm train --resume "{run_directory}"'


def propose_run_directory(config: Config) -> Path:
    """Returns the first unused directory `<dataset>-<preset>-<number>` in GCM_HOME, without creating it."""
    candidates = (
        get_runs_directory() / f"{Path(config.dataset_name).stem}-{config.preset}-{number}" for number in count(1)
    )
    return next(directory for directory in candidates if not directory.exists())


def check_directory_available(directory: Path) -> None:
    """Raises `GcmError` unless `directory` is empty or does not exist, and can be written."""
    if (directory / checkpoint.CONFIG_FILE).exists():
        raise GcmError(f"{directory} already holds a run; name another directory, or continue it with --resume.")
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise GcmError(f"{directory} already exists and is not an empty directory; name another.")
    if problem := find_write_problem(directory):
        raise GcmError(f"{directory} cannot be written ({problem}); name another with --out, or change GCM_HOME.")


def create_run(directory: Path, config: Config) -> None:
    """Saves `config` in a new or empty `directory`, from which `resume_training` can start the run."""
    check_directory_available(directory)
    checkpoint.save_config(directory, config)
    if stored_directory := find_stored_directory(config.dataset):
        run_path = os.fsencode(directory.resolve())
        (stored_directory / f"{hashlib.sha256(run_path).hexdigest()[:16]}{REFERENCE_SUFFIX}").write_bytes(run_path)


def request_accept_rate(run_directory: Path, accept_rate: float) -> None:
    """Makes the unfinished run in `run_directory` end with the thresholds that `gcm calibrate` would save."""
    write_json(run_directory / STATE_DIRECTORY / ACCEPT_RATE_FILE, accept_rate)


def read_requested_accept_rate(run_directory: Path) -> float | None:
    path = run_directory / STATE_DIRECTORY / ACCEPT_RATE_FILE
    return read_json(path) if path.exists() else None


def delete_unused_stored_data(dataset: str | Path) -> None:
    """Deletes `dataset` if `store_samples` wrote it and no run, in GCM_HOME or elsewhere, uses it any longer."""
    stored_directory = find_stored_directory(dataset)
    if not stored_directory or not stored_directory.exists():
        return
    references = [Path(os.fsdecode(path.read_bytes())) for path in stored_directory.glob(f"*{REFERENCE_SUFFIX}")]
    if not any(_uses_dataset(directory, dataset) for directory in [*references, *get_runs_directory().glob("*")]):
        if (cache_directory := get_dataset_cache_directory(dataset)).exists():
            delete_cache_directories({cache_directory})
        shutil.rmtree(stored_directory)


def _uses_dataset(run_directory: Path, dataset: str | Path) -> bool:
    try:
        return Path(checkpoint.load_config(run_directory).dataset) == Path(dataset)
    except (GcmError, OSError):
        return False
