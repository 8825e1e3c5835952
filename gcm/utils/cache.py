"""The layout of the cache. Each copy of user data is stored under its owner, so that it can be deleted with a run."""

import hashlib
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path

from gcm.utils.files import find_write_problem
from gcm.utils.paths import expand_path, get_cache_directory

LEGACY_PATTERNS = ("prepared-v*", "backbone-v*", "maps-v*")  # Written by gcm 0.1, and no longer read.
UNKNOWN_DATASET = ""


def get_dataset_cache_directory(dataset: str | Path) -> Path:
    """Returns the directory for the decoded images and backbone features of `dataset`, a name or a path."""
    path = expand_path(dataset)
    is_path = dataset != UNKNOWN_DATASET and (path.is_absolute() or os.path.exists(path))
    key = os.path.normcase(os.path.realpath(path)) if is_path else str(dataset)
    return get_cache_directory() / "datasets" / _hash_bytes(os.fsencode(key))


def get_model_cache_directory(manifest_path: Path) -> Path:
    """Returns the directory for what is derived from the finished run whose manifest is at `manifest_path`."""
    return get_cache_directory() / "models" / _hash_bytes(manifest_path.read_bytes())


def get_writable_directory(cache_directory: Path) -> Path:
    """Returns `cache_directory` or, if it is full or read-only, a substitute that lasts until this process exits."""
    if find_write_problem(cache_directory) is None:
        return cache_directory
    return Path(_create_temporary_cache().name) / cache_directory.relative_to(get_cache_directory())


def delete_cache_directories(directories: set[Path]) -> None:
    """Deletes `directories`, and every entry without a known owner, because it may hold the same data."""
    legacy_directories = [path for pattern in LEGACY_PATTERNS for path in get_cache_directory().glob(pattern)]
    for directory in {*directories, *legacy_directories, get_dataset_cache_directory(UNKNOWN_DATASET)}:
        if directory.exists():
            shutil.rmtree(directory)


@cache
def _create_temporary_cache() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="gcm-cache-", ignore_cleanup_errors=True)


def _hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
