"""Reads a split of an open-set benchmark."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from gcm.data.dataset import Dataset, Samples
from gcm.data.images import to_array
from gcm.data.readers.hub_parquet import read_hub_parquet
from gcm.data.registry import Benchmark
from gcm.data.sources import FeatureSource, Source
from gcm.data.spec import DataSpec
from gcm.data.splits import VALIDATION_FRACTION, stratified_split
from gcm.errors import GcmError


class OpenSetSplit:
    """One division into seen and unseen classes. Only `load_dataset` reads the training file."""

    def __init__(self, benchmark: Benchmark, spec: DataSpec) -> None:
        self.source = benchmark.source
        seen_samples, names = _read_split(self.source, "test")
        unseen_samples, unseen_names = (
            _read_split(benchmark.unseen_source, "test") if benchmark.unseen_source else (seen_samples, names)
        )
        self.seen_labels = benchmark.seen_labels[spec.split - 1]
        unseen_labels = benchmark.unseen_labels[spec.split - 1]
        if spec.unseen_classes:
            if benchmark.unseen_source:
                raise GcmError(f"{spec.dataset} has its own unseen classes; use cifar10 with --unseen.")
            self.seen_labels, unseen_labels = (
                tuple(map(names.index, classes)) for classes in spec.partition_classes(names)
            )
        self.classes = [names[label] for label in self.seen_labels]
        self.unseen_classes = [unseen_names[label] for label in unseen_labels]
        seen_samples = _select_classes(seen_samples, self.seen_labels)
        unseen_samples = _select_classes(unseen_samples, unseen_labels)
        labels = np.concatenate([seen_samples.labels, unseen_samples.labels + len(self.seen_labels)])
        self.test = Samples(np.concatenate([seen_samples.inputs, unseen_samples.inputs]), labels).sort_by_hash()

    def load_dataset(self) -> Dataset:
        train, validation = stratified_split(
            _select_classes(_read_split(self.source, "train")[0], self.seen_labels), VALIDATION_FRACTION
        )
        return Dataset(self.classes, self.unseen_classes, train, validation, self.test)


def _select_classes(samples: Samples, selected_labels: Sequence[int]) -> Samples:
    """Returns the samples of `selected_labels`, which must be ascending, with labels renumbered from 0."""
    samples = samples[np.isin(samples.labels, selected_labels)]
    return Samples(samples.inputs, np.searchsorted(selected_labels, samples.labels))


def _read_split(source: Source | FeatureSource | None, split: str) -> tuple[Samples, list[str]]:
    if isinstance(source, Source):
        return read_hub_parquet(source.get_path(split), source.image_column, source.label_column)
    return _read_digits(split)


def _read_digits(split: str) -> tuple[Samples, list[str]]:
    """Returns scikit-learn's digits, upscaled from 8 to 16 pixels so that the networks can downsample them."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    originals = np.rint(digits.images * 255 / 16).astype(np.uint8)
    images = np.stack(
        [to_array(Image.fromarray(original).resize((16, 16), Image.Resampling.BICUBIC)) for original in originals]
    )
    train, test = stratified_split(Samples(images, digits.target.astype(np.int64)), 0.25)
    return train if split == "train" else test, [str(name) for name in digits.target_names]
