"""Reads and writes the files of a run. Files of an older format are migrated in memory, and never modified.

A `name` is a file's path in the current format, relative to the run directory and with forward slashes.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError
from safetensors.numpy import load, save

from gcm.checkpoint.data_location import DATA_LOCATION_FILE, apply_data_location
from gcm.checkpoint.format import (
    ATTRIBUTES_FILE,
    CONFIG_FILE,
    FORMAT_VERSION,
    MANIFEST_FILE,
    STAGING_DIRECTORY,
    Manifest,
    parse_dataclass,
)
from gcm.checkpoint.migrations import format1
from gcm.checkpoint.migrations.renames import Arrays
from gcm.config.schema import Config
from gcm.errors import GcmError
from gcm.utils.device_errors import is_device_error
from gcm.utils.files import read_json, write_bytes_atomically, write_json

if TYPE_CHECKING:
    from torch import Tensor


@contextmanager
def translate_read_errors(path: Path) -> Iterator[Path]:
    """Translates the exceptions that a missing or malformed file causes into a `GcmError` that names `path`."""
    try:
        yield path
    except FileNotFoundError as error:
        raise GcmError(f"The checkpoint is damaged: {path} is missing.") from error
    except (SafetensorError, AttributeError, LookupError, TypeError, ValueError, RuntimeError) as error:
        if is_device_error(error):
            raise
        raise GcmError(f"The checkpoint is damaged: {path} cannot be read.") from error


@contextmanager
def _translate_schema_errors(path: Path) -> Iterator[None]:
    """Prefixes a schema violation with `path`."""
    try:
        yield
    except GcmError as error:
        raise GcmError(f"The checkpoint is damaged: {path}: {error}") from error


def read_version(directory: Path) -> int:
    """Returns the format version of the run in `directory`.

    A directory without `config.json`, such as that of a class holdout fold, is in the current format.
    """
    if not (directory / CONFIG_FILE).exists():
        return FORMAT_VERSION
    with translate_read_errors(directory / CONFIG_FILE) as path:
        version = read_json(path)["format_version"]
    if not isinstance(version, int) or version < 1:
        raise GcmError(f"The checkpoint is damaged: {path}: format_version must be an integer >= 1, not {version!r}.")
    if version > FORMAT_VERSION:
        raise GcmError(f"{directory} was saved by a newer gcm (format {version}); upgrade gcm.")
    return version


def locate_file(directory: Path, name: str) -> Path:
    """Returns the path at which the run stores the file `name`. The file need not exist."""
    if read_version(directory) == 1:
        return directory / format1.RENAMES.restore_file_name(name)
    staged_path = directory / STAGING_DIRECTORY / name  # Left by an interrupted upgrade.
    return staged_path if staged_path.exists() else directory / name


def _parse_document(path: Path) -> Any:
    """Parses a JSON file, or a JSON Lines file into a list. A truncated line of the latter is skipped."""
    if path.suffix != ".jsonl":
        return read_json(path)
    records = []
    for line in path.read_text(encoding="utf-8", errors="replace").splitlines():
        with suppress(json.JSONDecodeError):
            records.append(json.loads(line))
    return records


def read_document(directory: Path, name: str) -> Any:
    """Returns the content of the JSON or JSON Lines file `name`, in the current format."""
    content = _parse_document(locate_file(directory, name))
    if read_version(directory) == 1:
        return format1.migrate_document(name, content, read_json(directory / CONFIG_FILE))
    return content


def read_arrays(directory: Path, name: str) -> Arrays:
    """Returns the content of the safetensors file `name`, in the current format."""
    path = locate_file(directory, name)
    if not path.exists() and (extracted := extract_files(directory).get(name)):
        return extracted
    arrays = load(path.read_bytes())  # Not memory-mapped: Windows cannot replace such a file.
    if read_version(directory) == 1:
        return format1.migrate_arrays(format1.RENAMES.restore_file_name(name), arrays)
    return arrays


def extract_files(directory: Path) -> dict[str, Arrays]:
    """Returns the safetensors files, by name, whose content a finished run of format 1 stores as JSON."""
    if read_version(directory) != 1 or not (directory / MANIFEST_FILE).exists():
        return {}
    with translate_read_errors(directory / MANIFEST_FILE) as path:
        return format1.extract_files(read_json(path))


@contextmanager
def open_tensors(directory: Path, stem: str) -> Iterator[dict[str, "Tensor"]]:
    """Yields the CPU tensors of `<stem>.safetensors`. Errors in the block are reported as damage to that file."""
    import torch

    name = f"{stem}.safetensors"
    with translate_read_errors(locate_file(directory, name)):
        yield {key: torch.tensor(array) for key, array in read_arrays(directory, name).items()}


def save_config(directory: Path, config: Config) -> None:
    write_json(directory / CONFIG_FILE, {"format_version": FORMAT_VERSION, "config": asdict(config)})


def load_config(directory: Path) -> Config:
    """Returns the validated settings of the run in `directory`, with the present location of its data."""
    with translate_read_errors(directory / CONFIG_FILE) as path:
        settings = read_document(directory, CONFIG_FILE)["config"]
    with _translate_schema_errors(path):
        config = parse_dataclass(Config, settings)
    with translate_read_errors(directory / DATA_LOCATION_FILE):
        return apply_data_location(directory, config)


def save_manifest(directory: Path, manifest: Manifest) -> None:
    values = asdict(manifest)
    write_bytes_atomically(directory / ATTRIBUTES_FILE, save({"attributes": values.pop("attributes")}))
    write_json(directory / MANIFEST_FILE, values)


def load_manifest(directory: Path) -> Manifest:
    """Returns the validated manifest of the run in `directory`. Raises `GcmError` if the run is unfinished."""
    if not (directory / MANIFEST_FILE).exists():
        raise GcmError(f"The run in {directory} has no {MANIFEST_FILE} yet; finish it with gcm train --resume.")
    config = load_config(directory)
    with translate_read_errors(directory / MANIFEST_FILE) as path:
        values = dict(read_document(directory, MANIFEST_FILE))
    with translate_read_errors(directory / ATTRIBUTES_FILE):
        values["attributes"] = read_arrays(directory, ATTRIBUTES_FILE)["attributes"]
    with _translate_schema_errors(path):
        manifest = parse_dataclass(Manifest, values)
        manifest.check_config(config)
    return manifest
