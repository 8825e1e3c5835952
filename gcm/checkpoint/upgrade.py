"""Rewrites a run directory in the current format, in a way that survives a kill at any point.

1. The files that change are converted into a staging directory. Readers ignore it, and a retry discards it.
2. `config.json` is replaced atomically. From then on, readers prefer a staged file to the one that it replaces.
3. The staged files are copied into the run, and the staging directory is deleted. A retry repeats this step.
"""

import json
import shutil
from pathlib import Path

import numpy as np
from safetensors.numpy import load, save

from gcm.checkpoint import storage
from gcm.checkpoint.format import BACKBONE_DIRECTORY, CONFIG_FILE, STAGING_DIRECTORY
from gcm.checkpoint.migrations import format1
from gcm.utils.files import atomic_write, write_bytes_atomically, write_json

OBSOLETE_SUFFIX = ".obsolete"  # An empty staged file with this suffix deletes the file of that name.


def upgrade_run(directory: Path) -> None:
    """Converts the run in `directory`, finished or not, to the current format. No other process may be training it."""
    if storage.read_version(directory) == 1:
        storage.load_config(directory)  # An invalid run is rejected before any file changes.
        _stage_files(directory)
        write_json(directory / CONFIG_FILE, storage.read_document(directory, CONFIG_FILE))
    _apply_staged_files(directory)


def _stage_files(directory: Path) -> None:
    staging_directory = directory / STAGING_DIRECTORY
    if staging_directory.exists():
        shutil.rmtree(staging_directory)
    stored_names = [
        name
        for name in _list_files(directory)
        if name.endswith((".json", ".safetensors")) and name != CONFIG_FILE and name.split("/")[0] != BACKBONE_DIRECTORY
    ]
    current_names = [format1.RENAMES.rename_file(name) for name in stored_names]
    for stored_name, name in zip(stored_names, current_names, strict=True):
        with storage.translate_read_errors(directory / stored_name) as path:
            content = _convert_file(directory, path, name)
        if name != stored_name or content != path.read_bytes():
            write_bytes_atomically(staging_directory / name, content)
    for name, arrays in storage.extract_files(directory).items():
        write_bytes_atomically(staging_directory / name, save(arrays))
    for name in set(stored_names) - set(current_names):
        (staging_directory / f"{name}{OBSOLETE_SUFFIX}").touch()


def _convert_file(directory: Path, stored_path: Path, name: str) -> bytes:
    """Returns the bytes of the file `name` in the current format: the stored ones if the migration changes nothing."""
    stored_bytes = stored_path.read_bytes()
    if stored_path.suffix == ".safetensors":
        stored = load(stored_bytes)
        arrays = storage.read_arrays(directory, name)
        is_unchanged = stored.keys() == arrays.keys() and all(np.array_equal(stored[k], arrays[k]) for k in arrays)
        return stored_bytes if is_unchanged else save(arrays)
    content = storage.read_document(directory, name)
    if content == json.loads(stored_bytes):
        return stored_bytes
    return f"{json.dumps(content, indent=1)}\n".encode()


def _apply_staged_files(directory: Path) -> None:
    staging_directory = directory / STAGING_DIRECTORY
    if not staging_directory.exists():
        return
    for name in _list_files(staging_directory):
        if name.endswith(OBSOLETE_SUFFIX):
            (directory / name.removesuffix(OBSOLETE_SUFFIX)).unlink(missing_ok=True)
            continue
        with atomic_write(directory / name) as temporary_path:
            shutil.copyfile(staging_directory / name, temporary_path)
    shutil.rmtree(staging_directory)


def _list_files(directory: Path) -> list[str]:
    """Returns relative paths with forward slashes, without the hidden temporary files of interrupted writes."""
    return sorted(path.relative_to(directory).as_posix() for path in directory.rglob("[!.]*") if path.is_file())
