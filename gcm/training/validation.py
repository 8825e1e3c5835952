"""Refuses a configuration that cannot train, before any step is taken. Does not import torch.

These checks are not part of `Config`, which must also accept the settings of every saved run.
"""

from dataclasses import asdict

import numpy as np

from gcm.config.schema import RENDERER_SIZE_DIVISOR, Config
from gcm.data.dataset import Dataset, Samples
from gcm.data.loading import load_dataset, summarize_dataset
from gcm.data.readers.attribute_table import attach_attributes
from gcm.data.task import Task
from gcm.errors import GcmError

# Far above any useful value, and low enough that no step count, loss or tensor size overflows.
MAX_SETTING_VALUE = 10**6
MAX_LAYER_SIZE = 8192
LAYER_SIZE_SETTINGS = (
    "classifier_widths",
    "gcm_width",
    "z_size",
    "renderer_widths",
    "baseline_width",
    "baseline_z_size",
)
MAX_VALUES = dict.fromkeys(LAYER_SIZE_SETTINGS, MAX_LAYER_SIZE) | {"shortcut_pictures": 10**8, "seed": float("inf")}
MIN_SHARD_SIZE = 2  # Batch normalization and the Gune objective need two samples on each rank.


def validate_config(config: Config) -> None:
    """Raises `GcmError`, naming the setting, if `config` cannot train.

    It downloads nothing and normally decodes no image, so a form can call it on every change. What depends on the
    samples is left to `validate_dataset`.
    """
    for name, value in asdict(config).items():
        maximum = MAX_VALUES.get(name, MAX_SETTING_VALUE)
        if not isinstance(value, str) and max(value if isinstance(value, tuple) else (value,)) > maximum:
            raise GcmError(f"{name} must be at most {maximum}, not {value}.")
    if config.exact_samples == 1:
        raise GcmError("exact_samples must be 0 or at least 2, not 1.")
    if config.renderer_epochs:
        _validate_renderer(config)
    if not config.benchmark and (config.unseen or config.attributes):
        _validate_classes(config)


def validate_dataset(config: Config, dataset: Dataset, process_count: int = 1) -> None:
    """Raises `GcmError` if `process_count` processes cannot train `config` on the loaded `dataset`."""
    task = Task.from_class_counts(len(dataset.classes), len(dataset.attributes))
    if config.gate == "eq3" and task is not Task.ZERO_SHOT:
        raise GcmError(
            f"The gate 'eq3' of --preset paper or --gate needs an unseen class with attributes, but "
            f"{config.dataset_name} has none; hold one out with --unseen, or use another preset or gate."
        )
    if dataset.train.inputs.shape[1:] == (1,):
        raise GcmError(f"The feature vectors of {config.dataset_name} must have at least 2 dimensions, not 1.")
    sizes = {name: getattr(config, name) for name in ("classifier_batch", "gcm_batch", "renderer_batch")}
    for name, size in (sizes | {"the training sample count": len(dataset.train)}).items():
        if size < MIN_SHARD_SIZE * process_count:
            raise GcmError(
                f"With {process_count} processes, {name} must be at least {MIN_SHARD_SIZE * process_count}, not {size}."
            )


def _validate_renderer(config: Config) -> None:
    if config.benchmark and (image_size := config.benchmark.shape[0]) % RENDERER_SIZE_DIVISOR:
        raise GcmError(
            f"The renderer needs an image size that is a multiple of {RENDERER_SIZE_DIVISOR}, but that of "
            f"{config.dataset} is {image_size}; use --renderer-epochs 0, not {config.renderer_epochs:g}."
        )
    if len(config.classifier_widths) < 2:
        raise GcmError(
            f"classifier_widths must have at least two values for the renderer's perceptual loss, not "
            f"{config.classifier_widths}; add a value, or use --renderer-epochs 0."
        )


def _validate_classes(config: Config) -> None:
    """Checks `config.unseen` and the attribute table against the class names of user data."""
    summary = summarize_dataset(config.dataset)
    if summary.task is Task.ZERO_SHOT:
        return  # `load_dataset` refuses both settings for data that has its own attributes.
    spec = config.data_spec
    empty = Samples(np.zeros(0), np.zeros(0, np.int64))
    outline = Dataset(*spec.partition_classes(summary.classes), empty, empty, empty)
    if spec.attributes_path:
        outline = attach_attributes(outline, spec.attributes_path, spec.unseen_classes)
    if config.gate == "eq3" and not outline.unseen_classes:
        validate_dataset(config, load_dataset(spec))  # A class that has only test samples is unseen too.
