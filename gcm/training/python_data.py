"""Saves the data that `gcm.train` was given as a data set file: as it is, or as the features of a user's module."""

import os
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from gcm.config.presets import Settings, build_config, get_default_image_size
from gcm.data.in_memory import collect_images, collect_samples
from gcm.data.loading import load_dataset
from gcm.data.preprocessing import (
    MAX_THUMBNAIL_SIZE,
    Preprocessor,
    RectangularPreprocessor,
    create_default_preprocessor,
    create_thumbnails,
    fit_preprocessor,
)
from gcm.data.registry import BENCHMARKS
from gcm.data.splits import SPLITS
from gcm.data.stored import store_samples
from gcm.errors import GcmError
from gcm.models.backbone_module import ModuleBackbone

IMAGE_SETTINGS = ("kind", "picture_size", "split")  # They apply to a module's images, not to the run on its features.
MAX_KEPT_IMAGE_SIZE = 512
MAX_MODULE_THUMBNAIL_BYTES = 10**9


def to_dataset_setting(data: str | os.PathLike) -> str:
    """Returns the value of `Config.dataset`. A path object never means a built-in data set of the same name."""
    return os.path.abspath(data) if not isinstance(data, str) and os.fspath(data) in BENCHMARKS else os.fspath(data)


def store_data(data: Any, labels: Any, thumbnails: Any, overrides: Settings) -> Path:
    """Stores in-memory images or features, and returns the path of the data set."""
    samples = collect_samples(data, labels, partial(_create_preprocessor, overrides, bool(overrides.get("backbone"))))
    has_features = samples.inputs.ndim == 2
    if thumbnails is not None:
        if not has_features:
            raise GcmError(f"thumbnails is for feature vectors, but data holds images {samples.inputs.shape[1:]}.")
        thumbnails = create_thumbnails(collect_images(thumbnails, "thumbnails", _create_thumbnail_preprocessor))
    return store_samples(samples.inputs, samples.labels, None, thumbnails, "features" if has_features else "images")


def store_module_features(
    data: Any, labels: Any, module: nn.Module, overrides: Settings, device: torch.device
) -> tuple[Settings, ModuleBackbone]:
    """Stores the images' features and thumbnails. Returns the settings of a run on them, and the backbone."""
    if isinstance(data, str | os.PathLike):
        name = Path(data).stem or "images"
        images, class_names, splits, preprocessor = _load_images(to_dataset_setting(data), overrides)
    else:
        name, splits = "images", None
        images, class_names, preprocessor = _collect_module_images(data, labels, overrides)
    backbone = ModuleBackbone(module, preprocessor, device)
    backbone.check_determinism()
    max_thumbnail_size = int((MAX_MODULE_THUMBNAIL_BYTES / (len(images) * images.shape[3])) ** 0.5)
    thumbnails = create_thumbnails(images, min(max_thumbnail_size, MAX_THUMBNAIL_SIZE))
    path = store_samples(backbone.extract_features(images), class_names, splits, thumbnails, name)
    feature_overrides = {key: value for key, value in overrides.items() if key not in IMAGE_SETTINGS}
    return feature_overrides | {"dataset": str(path)}, backbone


def _load_images(
    dataset_name: str, overrides: Settings
) -> tuple[np.ndarray, list[str], list[str], RectangularPreprocessor]:
    """Returns the images, class names and splits of a named data set or a path, and their preprocessor."""
    config = build_config(dataset_name, backbone="module", **overrides)  # Selects a backbone's image size.
    dataset = load_dataset(config.data_spec)
    if dataset.class_attributes is not None and not config.attributes:
        raise GcmError(
            f"{config.dataset_name} has its own attributes, so it takes no nn.Module as the backbone; "
            "pass its images and labels as arrays, with a table as attributes."
        )
    split_samples = [getattr(dataset, split) for split in SPLITS]
    classes = dataset.classes + dataset.unseen_classes
    preprocessor = fit_preprocessor(dataset.train.inputs, config.kind, dataset.white_level)
    return (
        np.concatenate([samples.inputs for samples in split_samples]),
        [classes[label] for samples in split_samples for label in samples.labels],
        [split for split, samples in zip(SPLITS, split_samples, strict=True) for _ in samples.labels],
        RectangularPreprocessor(**asdict(preprocessor), height=preprocessor.size),
    )


def _collect_module_images(
    data: Any, labels: Any, overrides: Settings
) -> tuple[np.ndarray, list[str], RectangularPreprocessor]:
    """Returns in-memory images as the module receives them, their class names, and their preprocessor."""
    samples = collect_samples(data, labels, partial(_create_module_preprocessor, overrides))
    if samples.inputs.ndim == 2:
        raise GcmError(f"A backbone takes images, but data holds feature vectors of shape {samples.inputs.shape}.")
    _, height, width, channel_count = samples.inputs.shape
    preprocessor = replace(
        _create_module_preprocessor(overrides, [(width, height)]),
        channels=min(channel_count, 3),
        white_level=samples.white_level,
    )
    images = samples.inputs if samples.is_preprocessed else preprocessor.preprocess_batch(samples.inputs)
    return images, samples.labels, preprocessor


def _create_preprocessor(overrides: Settings, has_backbone: bool, sizes: list[tuple[int, int]]) -> Preprocessor:
    """Returns the preprocessor that the reader of a directory would use for images of `sizes` (width, height)."""
    kind = overrides.get("kind", "photos")
    if kind == "features":
        raise GcmError("data holds images, so its kind cannot be features.")
    size = overrides.get("picture_size") or get_default_image_size(kind, has_backbone, _get_median_short_side(sizes))
    return create_default_preprocessor(size, 3, kind)


def _create_module_preprocessor(overrides: Settings, sizes: list[tuple[int, int]]) -> RectangularPreprocessor:
    """Images of one size keep it, because a module may accept no other."""
    square = _create_preprocessor(overrides, True, sizes)
    width, height = sizes[0]
    can_keep_size = len(set(sizes)) == 1 and max(width, height) <= MAX_KEPT_IMAGE_SIZE
    if "picture_size" in overrides or not can_keep_size or (square.kind == "digits" and width != height):
        width = height = square.size
    return RectangularPreprocessor(**asdict(create_default_preprocessor(width, 3, square.kind)), height=height)


def _create_thumbnail_preprocessor(sizes: list[tuple[int, int]]) -> Preprocessor:
    return Preprocessor(min(_get_median_short_side(sizes), MAX_THUMBNAIL_SIZE), 3, "photos")


def _get_median_short_side(sizes: list[tuple[int, int]]) -> int:
    return int(np.median(np.min(sizes, axis=1)))
