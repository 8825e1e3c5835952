"""Saves in-memory samples as a data set file in GCM_HOME, so that a run on them can be resumed and evaluated."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gcm.data.names import format_names
from gcm.data.readers.archives import MAX_ZIP_BYTES
from gcm.data.splits import SPLITS
from gcm.errors import GcmError
from gcm.utils.files import atomic_write, find_write_problem
from gcm.utils.paths import get_home_directory


def store_samples(
    inputs: np.ndarray,
    labels: Sequence[str] | np.ndarray,
    splits: Sequence[str] | np.ndarray | None = None,
    thumbnails: np.ndarray | None = None,
    name: str = "arrays",
) -> Path:
    """Saves the samples as `GCM_HOME/stored/<content hash>/<name>.npz`, and returns that path for `Config.dataset`.

    Args:
        inputs: Images (samples, height, width, channels), or features (samples, size).
        labels: The class name of each sample.
        splits: "train", "validation" or "test" for each sample. A split that a class lacks is taken from its training
            samples, and a class that has only test samples is unseen.
        thumbnails: The images (samples, height, width, channels) that represent features.
        name: The name under which the app shows the data set, and after which its runs are named.
    """
    columns = {"inputs": inputs, "labels": np.asarray(labels)}
    if thumbnails is not None:
        columns["thumbnails"] = thumbnails
    split_names = np.full(len(inputs), "train") if splits is None else np.asarray(splits, str)
    for key, column in (columns | {"splits": split_names}).items():
        if len(column) != len(inputs):
            raise GcmError(f"{key} must have one entry for each of the {len(inputs)} samples, not {len(column)}.")
    if unknown_splits := set(split_names.tolist()) - set(SPLITS):
        raise GcmError(f"splits must contain only {format_names(SPLITS)}, not {format_names(unknown_splits)}.")
    if (byte_count := sum(column.nbytes for column in columns.values())) > MAX_ZIP_BYTES:
        raise GcmError(
            f"The samples take {byte_count / 1e9:.1f} GB, but at most {MAX_ZIP_BYTES / 1e9:g} GB can be stored; "
            "pass smaller images, or a directory of image files."
        )
    arrays = {
        f"{key}_{split}": np.ascontiguousarray(column[split_names == split])
        for split in SPLITS
        if split in split_names
        for key, column in columns.items()
    }
    path = _get_root_directory() / _hash_arrays(name, arrays) / f"{name}.npz"
    if problem := find_write_problem(path.parent):
        raise GcmError(f"The samples cannot be stored in {_get_root_directory()} ({problem}); change GCM_HOME.")
    with atomic_write(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)
    return path


def find_stored_directory(dataset: str | Path) -> Path | None:
    """Returns the directory that holds only `dataset` if `store_samples` wrote it, and None for any other data set."""
    directory = Path(dataset).parent
    return directory if directory.parent == _get_root_directory() and directory.name != ".." else None


def _get_root_directory() -> Path:
    return (get_home_directory() / "stored").resolve()


def _hash_arrays(name: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(name.encode())
    for key, array in arrays.items():
        digest.update(repr((key, array.shape, array.dtype.str)).encode())
        digest.update(array.data)
    return digest.hexdigest()[:16]
