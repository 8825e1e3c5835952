"""A checkpoint is a directory of JSON and safetensors files, described in docs/formats.md. Imports no torch."""

from gcm.checkpoint.archive import is_archive
from gcm.checkpoint.data_location import is_imported
from gcm.checkpoint.discovery import find_run_directory, list_bundled_models, list_finished_runs, read_run_id
from gcm.checkpoint.format import (
    BACKBONE_DIRECTORY,
    CONFIG_FILE,
    FORMAT_VERSION,
    MANIFEST_FILE,
    Manifest,
    get_tensor_path,
)
from gcm.checkpoint.storage import (
    load_config,
    load_manifest,
    locate_file,
    open_tensors,
    read_document,
    save_config,
    save_manifest,
    translate_read_errors,
)
from gcm.checkpoint.upgrade import upgrade_run

__all__ = [
    "BACKBONE_DIRECTORY",
    "CONFIG_FILE",
    "FORMAT_VERSION",
    "MANIFEST_FILE",
    "Manifest",
    "find_run_directory",
    "get_tensor_path",
    "is_archive",
    "is_imported",
    "list_bundled_models",
    "list_finished_runs",
    "load_config",
    "load_manifest",
    "locate_file",
    "open_tensors",
    "read_document",
    "read_run_id",
    "save_config",
    "save_manifest",
    "translate_read_errors",
    "upgrade_run",
]
