"""The files through which a training run reports to other processes. This module does not import torch."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from gcm import checkpoint
from gcm.utils.files import write_json

STATE_DIRECTORY = "training"  # Holds the state for resuming. Its tensors are deleted when the run finishes.
HISTORY_FILE = "history.jsonl"
PREVIEW_FILE = "preview.png"
SKIPPED_FILE = "skipped.txt"
DATA_SNAPSHOT_FILE = "data.json"  # In STATE_DIRECTORY. Identifies the data that the run started with.


@dataclass(frozen=True)
class Progress:
    stage: str  # A component's name, or an activity such as "evaluating".
    step: int = 0
    step_count: int = 0
    remaining_seconds: float | None = None  # Of this stage.
    holdout_fold: int = 0  # Folds count from 1; 0 is the final model.


def write_progress(run_directory: Path, progress: Progress) -> None:
    write_json(run_directory / STATE_DIRECTORY / "progress.json", asdict(progress))


def read_progress(run_directory: Path) -> Progress | None:
    """Returns the last reported progress, or None if none is readable."""
    try:
        return Progress(**checkpoint.read_document(run_directory, f"{STATE_DIRECTORY}/progress.json"))
    except (OSError, ValueError, TypeError):  # The file is missing, damaged or, on Windows, being replaced.
        return None


def append_history(run_directory: Path, record: dict[str, Any]) -> None:
    with (run_directory / HISTORY_FILE).open("a", encoding="utf-8") as file:
        file.write(json.dumps(record) + "\n")


def read_history(run_directory: Path) -> list[dict[str, Any]]:
    """Returns records of "stage", "step" and loss terms in order. Steps repeated after a resume appear once."""
    records: list[dict[str, Any]] = []
    has_history = checkpoint.locate_file(run_directory, HISTORY_FILE).exists()
    for record in checkpoint.read_document(run_directory, HISTORY_FILE) if has_history else []:
        while records and records[-1]["stage"] == record["stage"] and records[-1]["step"] >= record["step"]:
            records.pop()
        records.append(record)
    return records


def get_stop_path(run_directory: Path) -> Path:
    """Returns the file whose existence asks the run to save and stop. Unlike a signal, it works on Windows too."""
    return run_directory / STATE_DIRECTORY / "stop"


def get_lock_path(run_directory: Path) -> Path:
    """Returns the lock file that the training process holds."""
    return run_directory / STATE_DIRECTORY / "run.lock"
