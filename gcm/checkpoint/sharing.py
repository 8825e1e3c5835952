"""The runs that `gcm app --share` opens to visitors. The command passes them to the app in the environment."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

from gcm.checkpoint.discovery import find_run_directory, read_run_id
from gcm.checkpoint.storage import load_config

SHARED_RUNS_VARIABLE = "GCM_SHARED_RUNS"


def share_runs(runs: Iterable[str]) -> None:
    """Shares exactly `runs`, each a name, directory or zip. Raises `GcmError` if one is not a readable run."""
    directories = [find_run_directory(run).resolve() for run in runs]
    for directory in directories:
        load_config(directory)
    os.environ[SHARED_RUNS_VARIABLE] = json.dumps({str(directory): read_run_id(directory) for directory in directories})


def list_shared_runs() -> list[Path]:
    """Returns the directories that were passed to `share_runs`, including any that have been deleted since."""
    return [Path(directory) for directory in _read_run_ids()]


def is_run_shared(directory: Path) -> bool:
    """Returns whether `directory` holds a shared run. A new run in a deleted run's directory is not shared."""
    run_id = _read_run_ids().get(str(directory.resolve()))
    return run_id is not None and run_id == read_run_id(directory)


def _read_run_ids() -> dict[str, int]:
    return json.loads(os.environ.get(SHARED_RUNS_VARIABLE) or "{}")
