"""Loads the training, validation and test samples of a named data set or a path."""

from pathlib import Path

import numpy as np

from gcm.data.bundled import load_bundled_images
from gcm.data.dataset import Dataset, DatasetSummary, Samples
from gcm.data.readers import colored_digits
from gcm.data.readers.attribute_table import attach_attributes
from gcm.data.readers.open_set import OpenSetSplit
from gcm.data.readers.user_data import read_user_data, summarize_user_data
from gcm.data.readers.xlsa17 import is_xlsa17, read_xlsa17, summarize_xlsa17
from gcm.data.registry import BENCHMARKS
from gcm.data.sources import FeatureSource, Source
from gcm.data.spec import DataSpec
from gcm.data.task import Task
from gcm.errors import GcmError
from gcm.utils.paths import expand_path

__all__ = [
    "DataSpec",
    "DatasetSummary",
    "load_bundled_inputs",
    "load_dataset",
    "load_test_split",
    "summarize_dataset",
]


def load_dataset(spec: DataSpec) -> Dataset:
    """Returns the data set that `spec` describes, and downloads its missing files first."""
    _validate_spec(spec)
    dataset = _read_dataset(spec)
    return attach_attributes(dataset, spec.attributes_path, spec.unseen_classes) if spec.attributes_path else dataset


def _read_dataset(spec: DataSpec) -> Dataset:
    if not (benchmark := BENCHMARKS.get(spec.dataset)):
        path = _resolve_path(spec.dataset)
        return read_xlsa17(path) if is_xlsa17(path) else read_user_data(path, spec)
    benchmark.download()
    if isinstance(benchmark.source, FeatureSource):
        return read_xlsa17(benchmark.source.directory)
    if benchmark.task is Task.ZERO_SHOT:
        return colored_digits.read_dataset()
    return OpenSetSplit(benchmark, spec).load_dataset()


def load_test_split(spec: DataSpec) -> Samples:
    """Returns `load_dataset(spec).test`. If the split has its own file, no other file is read or downloaded."""
    _validate_spec(spec)
    benchmark = BENCHMARKS.get(spec.dataset)
    if not benchmark or benchmark.kind == "features":
        return _read_dataset(spec).test
    benchmark.download(("test",))
    return colored_digits.read_test_split() if benchmark.task is Task.ZERO_SHOT else OpenSetSplit(benchmark, spec).test


def load_bundled_inputs(spec: DataSpec) -> np.ndarray:
    """Returns the uint8 test images (samples, height, width, channels) in `assets/`, which may be none."""
    benchmark = BENCHMARKS.get(spec.dataset)
    if not benchmark or not isinstance(benchmark.source, Source):
        return np.zeros((0, *(benchmark.shape if benchmark else (spec.image_size, spec.image_size, 3))), np.uint8)
    if benchmark.task is Task.ZERO_SHOT:
        return colored_digits.read_bundled_images()
    return load_bundled_images(benchmark.source.name, benchmark.shape)


def summarize_dataset(path: str) -> DatasetSummary:
    """Summarizes the user's data at `path` without decoding its images."""
    resolved_path = _resolve_path(path)
    return summarize_xlsa17(resolved_path) if is_xlsa17(resolved_path) else summarize_user_data(resolved_path)


def _resolve_path(dataset: str) -> Path:
    path = expand_path(dataset)
    if not dataset or not path.exists():
        raise GcmError(f"There is no data set, file or directory '{dataset}'; choose from {', '.join(BENCHMARKS)}.")
    return path


def _validate_spec(spec: DataSpec) -> None:
    benchmark = BENCHMARKS.get(spec.dataset)
    split_count = benchmark.split_count if benchmark else 1
    if not 1 <= spec.split <= split_count:
        raise GcmError(f"{spec.dataset} has no split {spec.split}; --split must be from 1 to {split_count}.")
    has_attributes = benchmark.task is Task.ZERO_SHOT if benchmark else is_xlsa17(_resolve_path(spec.dataset))
    if has_attributes and (spec.unseen_classes or spec.attributes_path):
        raise GcmError(f"{spec.dataset} has its own unseen classes and attributes; omit --unseen and --attributes.")
