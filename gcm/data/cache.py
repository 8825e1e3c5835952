"""Stores arrays that can be recomputed. A missing, stale, damaged or unwritable cache file is never an error."""

import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from gcm.utils.files import atomic_write


def load_cached_arrays(path: Path, state: str = "") -> dict[str, np.ndarray] | None:
    """Returns the arrays that were saved with the same `state`, or None if they must be recomputed."""
    with suppress(OSError, SafetensorError), safe_open(path, "numpy") as file:
        metadata = file.metadata() or {}
        if metadata.get("state") == state:
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            return arrays if metadata.get("checksum") == _compute_checksum(arrays) else None
    return None


def save_cached_arrays(path: Path, arrays: dict[str, np.ndarray], state: str = "") -> None:
    """Saves contiguous `arrays`, unless the cache directory is full or read-only."""
    with suppress(OSError, SafetensorError), atomic_write(path) as temporary_path:
        save_file(arrays, temporary_path, {"state": state, "checksum": _compute_checksum(arrays)})


def _compute_checksum(arrays: dict[str, np.ndarray]) -> str:
    return repr([(name, array.shape, zlib.crc32(array.data)) for name, array in sorted(arrays.items())])
