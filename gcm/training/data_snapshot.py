"""Records the data that a run started with, so that it is never resumed on other data. Does not import torch."""

import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from gcm.data.dataset import Dataset
from gcm.errors import GcmError
from gcm.training.progress import DATA_SNAPSHOT_FILE, STATE_DIRECTORY
from gcm.utils.files import read_json, write_json


def read_snapshot(run_directory: Path) -> dict[str, Any] | None:
    """Returns the snapshot, or None if it is missing or damaged."""
    with suppress(OSError, ValueError):
        snapshot = read_json(run_directory / STATE_DIRECTORY / DATA_SNAPSHOT_FILE)
        if isinstance(snapshot, dict) and "seen" in snapshot:
            return snapshot
    return None


def check_snapshot(run_directory: Path, dataset: Dataset, dataset_name: str) -> None:
    """Raises `GcmError` if `dataset` differs from the run's snapshot. Without a snapshot, it saves one."""
    actual = {"fingerprint": dataset.fingerprint, "seen": dataset.classes, "attributes": _hash_rows(dataset.attributes)}
    if (expected := read_snapshot(run_directory)) is None:
        write_json(run_directory / STATE_DIRECTORY / DATA_SNAPSHOT_FILE, actual)
    elif actual != expected | {"attributes": _hash_rows(expected.get("attributes", []))}:
        raise GcmError(f"{dataset_name} or its attributes have changed since this run began; start a new run.")


def _hash_rows(rows: Iterable[Any]) -> list[int]:
    """Returns a checksum of each attribute vector. A stored checksum is kept; format 1 stored the vectors."""
    return [row if isinstance(row, int) else zlib.crc32(np.asarray(row, "<f4").tobytes()) for row in rows]
