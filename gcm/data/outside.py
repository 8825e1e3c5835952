"""Reads labeled data that a model was not trained on, and preprocesses it as `predict` does."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from gcm.data.arrays import to_uint8_batch
from gcm.data.dataset import format_sample_id
from gcm.data.loading import load_dataset
from gcm.data.preprocessing import Preprocessor
from gcm.data.readers.sample_index import SampleIndex, SampleRecord
from gcm.data.readers.user_data import open_sample_index
from gcm.data.readers.xlsa17 import is_xlsa17
from gcm.data.registry import BENCHMARKS
from gcm.data.spec import DataSpec
from gcm.errors import GcmError
from gcm.utils.paths import expand_path


@contextmanager
def open_evaluation_samples(dataset: str, preprocessor: Preprocessor) -> Iterator[SampleIndex]:
    """Yields the test split of `dataset`, a name or a path, or all of its samples if it has no test split."""
    path = expand_path(dataset)
    if dataset in BENCHMARKS or not dataset or not path.exists() or is_xlsa17(path):
        yield _select_samples(dataset, _index_test_split(dataset), preprocessor)
    else:
        with open_sample_index(path, scale_images=False) as sample_index:
            yield _select_samples(dataset, sample_index, preprocessor)


def preprocess_record(record: SampleRecord, preprocessor: Preprocessor) -> np.ndarray:
    """Returns the model input of `record`. A `GcmError` names the record."""
    try:
        return preprocessor(record.content if isinstance(record.content, np.ndarray) else record.get_image_source())
    except GcmError as error:
        raise GcmError(str(error) if record.name in str(error) else f"{record.name}: {error}") from error


def format_file_names(dataset: str, record_names: list[str]) -> list[str]:
    """Returns the path of each record that is a file, as `gcm predict` prints it. Other records keep their names."""
    root = expand_path(dataset)
    return [str(root / name) if os.path.isfile(root / name) else name for name in record_names]


def _index_test_split(dataset: str) -> SampleIndex:
    loaded = load_dataset(DataSpec(dataset))
    class_names = loaded.classes + loaded.unseen_classes
    test = loaded.test
    records = [
        SampleRecord(format_sample_id(content_hash), class_names[label], "test", inputs)
        for content_hash, label, inputs in zip(test.content_hashes.tolist(), test.labels, test.inputs, strict=True)
    ]
    return SampleIndex(records, contains_features=test.inputs.ndim == 2)


def _select_samples(dataset: str, sample_index: SampleIndex, preprocessor: Preprocessor) -> SampleIndex:
    if sample_index.contains_features != (preprocessor.kind == "features"):
        actual, expected = ("features", "images") if sample_index.contains_features else ("images", "features")
        raise GcmError(f"{dataset} contains {actual}, but this model takes {expected}.")
    records = [record for record in sample_index.records if record.split == "test"] or sample_index.records
    if not sample_index.contains_features:
        records = [
            record
            for split in dict.fromkeys(record.split for record in records)
            for record in _scale_arrays([other for other in records if other.split == split], preprocessor)
        ]
    return replace(sample_index, records=records)


def _scale_arrays(records: list[SampleRecord], preprocessor: Preprocessor) -> list[SampleRecord]:
    """Converts the images of one array to uint8 with one white level, as `predict` does for a batch."""
    arrays = [record.content for record in records if isinstance(record.content, np.ndarray)]
    if not arrays or arrays[0].dtype == np.uint8:
        return records
    images = to_uint8_batch(np.stack(arrays), preprocessor.white_level)
    return [replace(record, content=image) for record, image in zip(records, images, strict=True)]
