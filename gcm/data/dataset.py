"""The containers that every reader returns, and the content hashes that identify samples."""

import hashlib
import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from gcm.data.registry import InputKind
from gcm.data.task import Task
from gcm.utils.lazy import cached_property


def compute_content_hashes(inputs: np.ndarray) -> np.ndarray:
    """Returns a non-negative int64 hash (samples,) of each sample's bytes, which identifies it in any file order."""
    digests = b"".join(hashlib.blake2b(sample.tobytes(), digest_size=8).digest() for sample in inputs)
    return (np.frombuffer(digests, "<u8") >> np.uint64(1)).astype(np.int64)


def to_display_images(inputs: np.ndarray) -> np.ndarray:
    """Renders features (samples, size) as uint8 grayscale squares (samples, side, side, 1), one pixel per feature.

    Images are returned unchanged.
    """
    if inputs.ndim != 2:
        return inputs
    side = math.ceil(inputs.shape[1] ** 0.5)
    normalized = (inputs - inputs.min(1, keepdims=True)) / np.ptp(inputs, axis=1, keepdims=True).clip(1e-12)
    cells = np.pad(np.rint(255 * normalized).astype(np.uint8), ((0, 0), (0, side * side - inputs.shape[1])))
    return cells.reshape(-1, side, side, 1)


def format_sample_id(content_hash: int) -> str:
    """Returns the sample id used in URLs and CSV files. Its prefix stops spreadsheets from parsing it as a number."""
    return f"s{content_hash >> 15:012x}"


@dataclass(frozen=True)
class Samples:
    """The inputs and labels of one split."""

    inputs: np.ndarray  # uint8 images (samples, height, width, channels), or float32 features (samples, size)
    labels: np.ndarray  # int64 (samples,)
    thumbnails: np.ndarray | None = None  # uint8 images that represent the features, if the data set has any

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, indices: np.ndarray | slice) -> "Samples":
        return Samples(
            self.inputs[indices], self.labels[indices], None if self.thumbnails is None else self.thumbnails[indices]
        )

    @property
    def display_images(self) -> np.ndarray:
        """The uint8 images (samples, height, width, channels) that represent the samples on a page."""
        return to_display_images(self.inputs) if self.thumbnails is None else self.thumbnails

    @cached_property
    def content_hashes(self) -> np.ndarray:
        return compute_content_hashes(self.inputs)

    def sort_by_hash(self) -> "Samples":
        """Returns the samples in a pseudorandom order that is independent of the order in which they were read."""
        return self[np.argsort(self.content_hashes, kind="stable")]


@dataclass(frozen=True)
class Dataset:
    """The three splits. Labels index `classes + unseen_classes`, and only `test` contains unseen classes."""

    classes: list[str]
    unseen_classes: list[str]
    train: Samples
    validation: Samples
    test: Samples
    class_attributes: np.ndarray | None = None  # float32 (seen and unseen classes, attributes)
    attribute_names: list[str] = field(default_factory=list)  # Empty if the attributes are unnamed.
    feature_file_name: str = ""  # Identifies the feature file of a data set that may have several.
    skip_messages: list[str] = field(default_factory=list)  # The reason for each skipped file or row.
    white_level: int = 0  # The value that was scaled to 255, or 0 if the images had 8 bits per channel.
    test_sample_names: list[str] = field(default_factory=list)  # The file or row of each test sample of user data.

    @property
    def attributes(self) -> np.ndarray:
        """The attribute matrix (classes, attributes). It is one-hot over the seen classes if the data has none."""
        return np.eye(len(self.classes), dtype=np.float32) if self.class_attributes is None else self.class_attributes

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the training and validation samples, which determine the weights and thresholds of a run."""
        digest = hashlib.blake2b(digest_size=8)
        for samples in (self.train, self.validation):
            digest.update(samples.content_hashes.tobytes() + samples.labels.tobytes())
        return digest.hexdigest()


@dataclass(frozen=True)
class DatasetSummary:
    """The properties of a user's data set that are known without decoding its images."""

    kind: InputKind
    classes: list[str]
    sample_count: int
    median_short_side: int = 0  # In pixels; 0 for features.
    task: Task = Task.OPEN_SET  # Zero-shot if the data has its own attributes and unseen classes.
    split_counts: dict[str, Counter[str]] = field(default_factory=dict)  # Samples by class and given split.
