"""Maintains the state from which an unfinished run resumes."""

from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open

from gcm import checkpoint
from gcm.training.progress import STATE_DIRECTORY
from gcm.utils.devices import resolve_precision, supports_bfloat16
from gcm.utils.files import read_json, write_json
from gcm.utils.notices import logger

PRECISION_FILE = "precision.json"


def resolve_run_precision(run_directory: Path, device: torch.device, requested: str) -> str:
    """Returns and stores the name of the training precision. "auto" keeps the precision that the run last used."""
    path = run_directory / STATE_DIRECTORY / PRECISION_FILE
    stored = read_json(path) if path.exists() else None
    if requested == "auto" and stored and (stored == "float32" or supports_bfloat16(device)):
        return stored
    precision = str(resolve_precision(device, requested)).removeprefix("torch.")
    if stored and stored != precision:
        logger.warning("The run was trained in %s so far, and continues in %s.", stored, precision)
    write_json(path, precision)
    return precision


def discard_damaged_files(run_directory: Path) -> None:
    """Deletes each unreadable JSON or safetensors file of an unfinished run, so that resuming recomputes it."""
    for path in [*run_directory.glob("[!.]*.safetensors"), *(run_directory / STATE_DIRECTORY).rglob("[!.]*")]:
        try:
            if path.suffix == ".json":
                read_json(path)
            elif path.suffix == ".safetensors":
                with safe_open(path, "numpy"):  # Opening checks the header and the file's length.
                    pass
        except (SafetensorError, ValueError):
            logger.warning("%s is damaged, so its content is recomputed.", path)
            path.unlink()


def discard_dependent_files(directory: Path, stage_names: list[str]) -> None:
    """Deletes what was derived from the first component without weights, because training it again may change it."""
    missing = [name for name in stage_names if not checkpoint.get_tensor_path(directory, name).exists()]
    if not missing:
        return
    for name in stage_names[stage_names.index(missing[0]) + 1 :]:
        checkpoint.get_tensor_path(directory, name).unlink(missing_ok=True)
        checkpoint.get_tensor_path(directory / STATE_DIRECTORY, name).unlink(missing_ok=True)
    if missing[0] == "classifier":
        checkpoint.get_tensor_path(directory / STATE_DIRECTORY, "features").unlink(missing_ok=True)
