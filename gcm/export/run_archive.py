"""Writes a finished run as a zip in the current format. A file that this module does not name is never exported."""

import shutil
import tempfile
import zipfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

import numpy as np
from safetensors.numpy import save_file

from gcm import checkpoint
from gcm.analysis.projections import export_projections
from gcm.analysis.testset_index import TestSetIndex
from gcm.checkpoint.archive import BACKBONE_FILES, MAX_EXTRACTED_BYTES
from gcm.checkpoint.data_location import EXPORT_MARKER_FILE, get_base_name, mark_exported, replace_data_directory
from gcm.checkpoint.format import MODULE_STEM, has_module
from gcm.checkpoint.storage import read_arrays
from gcm.checkpoint.stored_samples import save_test_samples
from gcm.errors import GcmError
from gcm.evaluation.operating_point import load_validation_scores
from gcm.evaluation.scores import SCORES_FILE_STEM
from gcm.inference.recognizer import Recognizer
from gcm.rendering.retrieval import RetrievalRenderer
from gcm.training import progress
from gcm.utils.files import atomic_write, read_json, write_json


def export_run(test_set: TestSetIndex, output_path: Path, include_images: bool = False) -> list[str]:
    """Writes the run of `test_set` to the zip `output_path` atomically, and returns a description of its contents.

    The zip never holds an absolute path or the name of a sample's file, and holds images only with `include_images`.
    """
    _check_replaceable(output_path)
    with tempfile.TemporaryDirectory(prefix="gcm-export-") as temporary_directory:
        directory = Path(temporary_directory)
        contents = _stage_model(test_set.model, directory)
        if export_projections(test_set.model.directory, directory):
            contents.append("The maps: feature vectors of test samples, and their coordinates. They have no pixels.")
        contents += _stage_images(test_set, directory) if include_images else _stage_placeholders(test_set, directory)
        mark_exported(directory)
        _write_zip(directory, output_path)
    return [*contents, f"No path and no file name, except the data set's name '{test_set.model.config.dataset_name}'."]


def _check_replaceable(path: Path) -> None:
    """A data set can be a zip too, so only an earlier export is replaced."""
    if not path.exists():
        return
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if EXPORT_MARKER_FILE in archive.namelist():
                return
    raise GcmError(f"{path} already exists and is not an exported run; name another file.")


def _stage_model(model: Recognizer, directory: Path) -> list[str]:
    """Writes everything except the maps and the images."""
    source = model.directory
    config = replace_data_directory(model.config, ".")  # A bare name could be that of a built-in data set.
    checkpoint.save_config(directory, replace(config, backbone=_strip_paths(config.backbone)))
    report = _strip_paths(model.manifest.report) | {"dataset": config.dataset}
    checkpoint.save_manifest(directory, replace(model.manifest, report=report))
    for record in progress.read_history(source):
        progress.append_history(directory, record)
    module_stems = [MODULE_STEM] if has_module(source) else []
    for stem in (*model.manifest.components, "gates", SCORES_FILE_STEM, *module_stems):
        path = checkpoint.get_tensor_path(directory, stem)
        with checkpoint.translate_read_errors(source / path.name):
            save_file({key: array.copy() for key, array in read_arrays(source, path.name).items()}, path)
    contents = [
        "The settings, the class names and attributes, the thresholds, the report and the training losses.",
        f"The weights of the networks: {', '.join(model.manifest.components)}.",
        "The gates, which store feature vectors of training samples.",
        "The score and the label of each test sample.",
    ]
    with suppress(GcmError):  # A run of format 1 stores none, so it needs its data to compute them.
        load_validation_scores(model).save(directory)
        contents.append("The validation scores, from which gcm calibrate sets a threshold.")
    if module_stems:
        contents.append("The weights of your backbone module.")
    if config.backbone:
        (directory / checkpoint.BACKBONE_DIRECTORY).mkdir()
        for name in BACKBONE_FILES:
            if name.endswith(".json"):
                write_json(directory / name, _strip_paths(read_json(source / name)))
            else:
                shutil.copyfile(source / name, directory / name)
        contents.append(f"The weights of the backbone {_strip_paths(config.backbone)}.")
    return contents


def _stage_images(test_set: TestSetIndex, directory: Path) -> list[str]:
    model = test_set.model
    contents = []
    if len(indices := test_set.filter_available(np.arange(len(test_set.sample_ids)))):
        save_test_samples(directory, test_set.get_samples(indices))
        contents.append(f"IMAGES: {len(indices):,} of the {len(test_set.sample_ids):,} test samples.")
    if isinstance(model.renderer, RetrievalRenderer):
        model.renderer.save(directory)
        if model.renderer.has_images:
            contents.append(f"IMAGES: {len(model.renderer.images):,} samples that are retrieved for counterfactuals.")
    if (model.directory / progress.PREVIEW_FILE).exists():
        shutil.copyfile(model.directory / progress.PREVIEW_FILE, directory / progress.PREVIEW_FILE)
        contents.append("IMAGES: the training preview, which shows a few validation samples.")
    return contents


def _stage_placeholders(test_set: TestSetIndex, directory: Path) -> list[str]:
    renderer = test_set.model.renderer
    if not isinstance(renderer, RetrievalRenderer):
        return ["No image, although the networks generate images that resemble their training data."]
    renderer.without_images().save(directory)
    return ["No image. The retrieval index has only features, so a gray placeholder replaces each retrieved image."]


def _strip_paths(content: Any) -> Any:
    """Returns the JSON value `content` with each string that is an absolute path reduced to its last component."""
    if isinstance(content, dict):
        return {key: _strip_paths(value) for key, value in content.items()}
    if isinstance(content, list):
        return [_strip_paths(value) for value in content]
    is_path = isinstance(content, str) and (PurePosixPath(content).is_absolute() or PureWindowsPath(content).anchor)
    return get_base_name(content) if is_path else content


def _write_zip(directory: Path, output_path: Path) -> None:
    """Omits timestamps, so that exports of the same run are identical."""
    paths = sorted(path for path in directory.rglob("*") if path.is_file())
    if (byte_count := sum(path.stat().st_size for path in paths)) > MAX_EXTRACTED_BYTES:
        raise GcmError(
            f"The export would take {byte_count / 1e9:.1f} GB, but a zip of over {MAX_EXTRACTED_BYTES / 1e9:g} GB "
            "cannot be opened; omit --include-images, or copy the run's directory."
        )
    try:
        with atomic_write(output_path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
            for path in paths:
                member = zipfile.ZipInfo(path.relative_to(directory).as_posix())
                member.compress_type = zipfile.ZIP_DEFLATED
                member.file_size = path.stat().st_size  # Selects the Zip64 format for a large file.
                member.external_attr = 0o644 << 16
                with path.open("rb") as source, archive.open(member, "w") as target:
                    shutil.copyfileobj(source, target)
    except OSError as error:
        raise GcmError(f"{output_path} could not be written: {error.strerror}.") from error
