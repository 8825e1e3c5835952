"""Converts the in-memory data that `gcm.train` takes to arrays, which `store_samples` can save."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, repeat
from typing import Any

import numpy as np
from PIL import Image

from gcm.data.arrays import is_array, to_channels_last, to_numpy
from gcm.data.images import is_image_or_file, open_image
from gcm.data.preprocessing import Preprocessor
from gcm.data.readers.sample_index import UNLABELED, parse_class_name
from gcm.data.value_range import ValueRange, infer_white_level, scale_to_uint8
from gcm.errors import GcmError
from gcm.utils.notices import logger

SIZE_SAMPLE_COUNT = 50  # The first images, whose sizes determine the size of all.
NORMALIZATION_ADVICE = (
    "Remove Normalize from the transform, so that the samples match image files. "
    "If your module needs it, pass backbone=nn.Sequential(normalize, module)."
)

PreprocessorFactory = Callable[[list[tuple[int, int]]], Preprocessor]  # Takes some images' (width, height).


@dataclass(frozen=True)
class InMemorySamples:
    inputs: np.ndarray  # Images (samples, height, width, channels), or float32 features (samples, size).
    labels: list[str]
    white_level: int = 0  # The pixel value of white, or 0 if `inputs` is uint8 or holds features.
    is_preprocessed: bool = False


def collect_samples(data: Any, labels: Any, create_preprocessor: PreprocessorFactory) -> InMemorySamples:
    """Reads `data`, a batch or a sequence with `labels`, or a data set of (image, label) pairs without them.

    A batch keeps its image size. Other images are preprocessed one by one, so that none stays in memory at full size.
    """
    if hasattr(data, "batch_sampler"):
        raise GcmError("data must be a Dataset, not a DataLoader; pass its .dataset.")
    if is_image_or_file(data) or not (isinstance(data, Iterable) or hasattr(data, "__getitem__")):
        raise GcmError(f"data must be a name, a path, an array, a sequence or a Dataset, not {type(data).__name__}.")
    _refuse_normalization(data)
    batch = _to_batch(data)
    if labels is None:
        if batch is not None:
            raise GcmError(f"labels is required: pass one class name or integer for each of the {len(batch)} samples.")
        return _collect_pairs(_iterate_pairs(data), create_preprocessor)
    names = _parse_labels(labels)
    samples = list(_iterate_items(data)) if batch is None else batch
    if len(names) != len(samples):
        raise GcmError(f"labels must have one entry for each of the {len(samples)} samples, not {len(names)}.")
    if batch is None:
        return _collect_pairs(zip(samples, names, strict=True), create_preprocessor)
    return _from_batch(batch, names, "data")


def collect_images(images: Any, name: str, create_preprocessor: PreprocessorFactory) -> np.ndarray:
    """Returns a batch or a sequence of `images` as uint8 (samples, height, width, channels). Errors name `name`."""
    if (batch := _to_batch(images)) is not None:
        samples = _from_batch(to_channels_last(batch, name), [], name)
        return scale_to_uint8(samples.inputs, samples.white_level or 255)
    if is_image_or_file(images) or not isinstance(images, Iterable):
        raise GcmError(f"{name} must be an array or a sequence of images, not {type(images).__name__}.")
    return _preprocess_pairs(zip(images, repeat("")), name, create_preprocessor, can_skip=False).inputs


def _to_batch(data: Any) -> np.ndarray | None:
    """Returns `data` as one numeric array, or None if it is not an array or a list of arrays of one shape."""
    if isinstance(data, list | tuple) and data and all(is_array(item) or isinstance(item, list) for item in data):
        try:
            data = np.stack([to_numpy(item) for item in data])
        except ValueError:  # The shapes differ.
            return None
    return array if is_array(data) and (array := to_numpy(data)).dtype.kind in "fbiu" else None


def _from_batch(batch: np.ndarray, labels: list[str], name: str) -> InMemorySamples:
    if batch.ndim not in (2, 3, 4) or not batch.size:
        raise GcmError(f"{name} must be a batch of images or of feature vectors, not of shape {batch.shape}.")
    if batch.ndim == 2:
        features = batch.astype(np.float32)
        if not (is_finite := np.isfinite(features).all(1)).all():
            raise GcmError(f"{name} contains NaN or infinity in row {is_finite.argmin()}.")
        return InMemorySamples(features, labels)
    images = to_channels_last(batch, name)
    white_level = infer_white_level(ValueRange.from_images(images, name), name)
    if white_level == 1 or images.dtype == np.uint8:
        return InMemorySamples(scale_to_uint8(images, white_level), labels)
    return InMemorySamples(images, labels, white_level)


def _collect_pairs(pairs: Iterator[tuple[Any, str]], create_preprocessor: PreprocessorFactory) -> InMemorySamples:
    if (first_pair := next(pairs, None)) is None:
        raise GcmError("data has no samples.")
    pairs = chain([first_pair], pairs)
    if not is_array(first_pair[0]) or to_numpy(first_pair[0]).ndim != 1:
        return _preprocess_pairs(pairs, "data", create_preprocessor, can_skip=True)
    vectors, labels = zip(*pairs, strict=True)
    if (features := _to_batch(vectors)) is None:
        raise GcmError("The feature vectors of data must be numeric, and of one length.")
    return _from_batch(features, list(labels), "data")


def _preprocess_pairs(
    pairs: Iterator[tuple[Any, str]], name: str, create_preprocessor: PreprocessorFactory, can_skip: bool
) -> InMemorySamples:
    """With `can_skip`, an unreadable file or an image without a digit is skipped with a warning, as in a directory."""
    skip_messages = []

    def skip_sample(index: int, error: GcmError, is_skippable: bool = True) -> None:
        skip_messages.append(f"{name}[{index}]: {error}")
        if not (can_skip and is_skippable):
            raise GcmError(skip_messages[-1]) from error

    def open_images() -> Iterator[tuple[int, Image.Image, str]]:
        for index, (source, label) in enumerate(pairs):
            try:
                yield index, open_image(source), label
            except GcmError as error:
                if is_array(source) and to_numpy(source).dtype.kind == "f" and (to_numpy(source) < 0).any():
                    raise GcmError(f"{name}[{index}] has negative values. {NORMALIZATION_ADVICE}") from error
                skip_sample(index, error, isinstance(source, str | os.PathLike))

    opened = open_images()
    first_images = list(islice(opened, SIZE_SAMPLE_COUNT))
    images, labels = [], []
    is_color = False
    if first_images:
        preprocessor = create_preprocessor([image.size for _, image, _ in first_images])
        for index, image, label in chain(first_images, opened):
            try:
                images.append(preprocessor(image))
                labels.append(label)
                is_color |= image.mode != "L"
            except GcmError as error:
                skip_sample(index, error)
    if not images:
        raise GcmError(f"{name} has no usable image. {''.join(skip_messages[:1])}".strip())
    if skip_messages:
        logger.warning("Skipped %d of the samples. The first was %s", len(skip_messages), skip_messages[0])
    return InMemorySamples(np.stack(images)[..., : 3 if is_color else 1], labels, is_preprocessed=True)


def _iterate_items(data: Any) -> Iterator[Any]:
    """A map-style data set need not raise `IndexError` past its end, so it is read by its length."""
    if isinstance(data, Iterable):
        return iter(data)
    if not hasattr(data, "__len__"):
        raise GcmError(f"data ({type(data).__name__}) must define __len__ or __iter__.")
    return (data[index] for index in range(len(data)))


def _iterate_pairs(data: Any) -> Iterator[tuple[Any, str]]:
    classes = next((dataset.classes for dataset in _list_wrapped_datasets(data) if hasattr(dataset, "classes")), None)
    class_names = [] if classes is None else [str(name) for name in classes]
    for index, item in enumerate(_iterate_items(data)):
        if not isinstance(item, tuple | list) or len(item) != 2:
            raise GcmError(
                f"Without labels, data[{index}] must be an (image, label) pair, not {type(item).__name__}"
                + (f" of length {len(item)}." if isinstance(item, tuple | list) else ".")
            )
        yield item[0], _parse_label(item[1], class_names, f"The label of data[{index}]")


def _parse_labels(labels: Any) -> list[str]:
    if isinstance(labels, str) or not isinstance(labels, Iterable):
        raise GcmError(f"labels must be a sequence with one class name or integer per sample, not {labels!r:.80}.")
    return [_parse_label(label, [], "labels") for label in (to_numpy(labels) if is_array(labels) else labels)]


def _parse_label(label: Any, class_names: list[str], location: str) -> str:
    if is_array(label):
        array = to_numpy(label)
        label = array.item() if array.size == 1 else array.tolist()
    return parse_class_name(label, class_names, location) or UNLABELED


def _list_wrapped_datasets(data: Any) -> list[Any]:
    """Returns `data` and the data sets inside it, such as those of a `Subset` or a `ConcatDataset`."""
    if is_array(data):
        return []
    children = [data.dataset] if hasattr(data, "dataset") else getattr(data, "datasets", [])
    return [data, *(dataset for child in children for dataset in _list_wrapped_datasets(child))]


def _refuse_normalization(data: Any) -> None:
    """Finds torchvision's `Normalize` by name, because its output can happen to look like values from 0 to 1."""
    transforms = [getattr(dataset, "transform", None) for dataset in _list_wrapped_datasets(data)]
    while transforms:
        transform = transforms.pop()
        if type(transform).__name__ == "Normalize":
            raise GcmError(f"The transform of data normalizes its images. {NORMALIZATION_ADVICE}")
        transforms += getattr(transform, "transforms", [])
