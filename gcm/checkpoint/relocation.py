"""Points a finished run at the new location of its data."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from gcm.checkpoint.data_location import get_base_name, save_data_location
from gcm.checkpoint.format import MANIFEST_FILE, Manifest, has_module
from gcm.checkpoint.storage import load_config, load_manifest
from gcm.checkpoint.stored_samples import restore_exemplar_images
from gcm.data.dataset import Dataset
from gcm.data.loading import load_dataset
from gcm.errors import GcmError
from gcm.utils.paths import expand_path


def relocate_data(directory: Path, dataset_path: str = "", attributes_path: str = "") -> Dataset:
    """Saves new paths for the data of the run in `directory`, and returns that data. An empty path is not changed.

    Raises `GcmError`, and saves nothing, unless the samples and the attributes are those that the run was trained on.
    """
    config = load_config(directory)
    manifest = load_manifest(directory)
    if not dataset_path and not attributes_path:
        raise GcmError("Name the new location of the data set (--dataset) or of the attributes table (--attributes).")
    if dataset_path and config.benchmark:
        raise GcmError(f"This run uses the built-in data set {config.dataset}; get it with gcm download instead.")
    if dataset_path and has_module(directory) and not dataset_path.lower().endswith(".npz"):
        raise GcmError(
            f"This run was trained on the features of an nn.Module, so its data set is not '{dataset_path}' but the "
            f"file {get_base_name(config.dataset)}, which gcm.train wrote under GCM_HOME/stored."
        )
    if attributes_path and not config.attributes:
        raise GcmError(f"This run was trained without an attributes table, so it cannot use '{attributes_path}'.")
    relocated = replace(
        config,
        dataset=config.dataset if config.benchmark else _resolve_path(dataset_path, config.dataset, "dataset"),
        attributes=config.attributes and _resolve_path(attributes_path, config.attributes, "attributes"),
    )
    dataset = load_dataset(relocated.data_spec)
    if dataset.fingerprint != manifest.data_fingerprint:
        raise GcmError(
            f"{relocated.dataset} does not hold the samples that this run was trained on: its fingerprint is "
            f"{dataset.fingerprint}, not {manifest.data_fingerprint}."
        )
    if relocated.attributes and (name := _find_changed_class(dataset, manifest)) is not None:
        raise GcmError(f"{relocated.attributes} gives the class '{name}' other attributes than in training.")
    restore_exemplar_images(directory, dataset)
    save_data_location(directory, relocated)
    (directory / MANIFEST_FILE).touch()  # A running app reloads a model whose manifest has a new modification time.
    return dataset


def _resolve_path(new_path: str, current_path: str, option: str) -> str:
    path = expand_path(new_path or current_path)
    if path.exists():
        return str(path.resolve())
    if new_path:
        raise GcmError(f"There is no file or directory '{new_path}'.")
    raise GcmError(f"This run's '{get_base_name(current_path)}' is missing too; name its location with --{option}.")


def _find_changed_class(dataset: Dataset, manifest: Manifest) -> str | None:
    """Returns the first class whose attribute vector differs between `dataset` and `manifest`."""
    expected_vectors = dict(zip(manifest.classes + manifest.unseen_classes, manifest.attributes, strict=False))
    for name, vector in zip(dataset.classes + dataset.unseen_classes, dataset.attributes, strict=True):
        expected = np.asarray(expected_vectors.get(name, vector))
        if expected.shape != vector.shape or not np.allclose(expected, vector, atol=1e-6):
            return name
    return None
