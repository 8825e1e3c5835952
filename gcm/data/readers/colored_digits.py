"""Colored MNIST: ten digits in six colors. A quarter of the 60 combinations are unseen."""

import numpy as np

from gcm.data.bundled import load_bundled_images
from gcm.data.dataset import Dataset, Samples, compute_content_hashes
from gcm.data.digit_extraction import apply_tint
from gcm.data.readers.hub_parquet import read_hub_parquet
from gcm.data.sources import MNIST
from gcm.data.splits import VALIDATION_FRACTION, stratified_split

COLORS = {
    "red": (255, 0, 0),
    "green": (0, 255, 0),
    "blue": (48, 96, 255),  # Pure blue has too little contrast on black.
    "yellow": (255, 255, 0),
    "magenta": (255, 0, 255),
    "white": (255, 255, 255),
}
UNSEEN_DIGITS = {
    "red": (0, 3, 8),
    "green": (2, 4, 7),
    "blue": (1, 5, 9),
    "yellow": (3, 6),
    "magenta": (2, 9),
    "white": (5, 6),
}
TRAIN_SAMPLE_COUNT = 24_000
TEST_SAMPLE_COUNT = 3000  # Includes the bundled images, which also have the lowest content hashes.

# A class is a (digit, color index) pair. The seen classes come first.
_IS_UNSEEN = np.array([[digit in UNSEEN_DIGITS[color] for color in COLORS] for digit in range(10)])
_CLASSES = np.concatenate([np.argwhere(~_IS_UNSEEN), np.argwhere(_IS_UNSEEN)])
_LABELS = np.zeros(_IS_UNSEEN.shape, np.int64)
_LABELS[*_CLASSES.T] = np.arange(len(_CLASSES))


def read_dataset() -> Dataset:
    """Returns the data set. Each attribute vector concatenates a one-hot digit and a one-hot color."""
    grayscale = _read_lowest_hashes("train", TRAIN_SAMPLE_COUNT)
    seen_colors = [np.flatnonzero(~is_unseen) for is_unseen in _IS_UNSEEN]
    color_indices = np.array(
        [
            seen_colors[digit][content_hash % len(seen_colors[digit])]
            for digit, content_hash in zip(grayscale.labels, grayscale.content_hashes, strict=True)
        ]
    )
    train, validation = stratified_split(
        Samples(_colorize(grayscale.inputs, color_indices), _LABELS[grayscale.labels, color_indices]),
        VALIDATION_FRACTION,
    )
    names = [f"{list(COLORS)[color]} {digit}" for digit, color in _CLASSES]
    seen_class_count = (~_IS_UNSEEN).sum()
    attributes = np.hstack([np.eye(10)[_CLASSES[:, 0]], np.eye(len(COLORS))[_CLASSES[:, 1]]]).astype(np.float32)
    attribute_names = [*(f"digit {digit}" for digit in range(10)), *COLORS]
    return Dataset(
        names[:seen_class_count],
        names[seen_class_count:],
        train,
        validation,
        read_test_split(),
        attributes,
        attribute_names,
    )


def read_test_split() -> Samples:
    """Returns the test samples, which cover all 60 classes."""
    grayscale = _read_lowest_hashes("test", TEST_SAMPLE_COUNT)
    color_indices = _assign_test_colors(grayscale.inputs)
    return Samples(_colorize(grayscale.inputs, color_indices), _LABELS[grayscale.labels, color_indices]).sort_by_hash()


def read_bundled_images() -> np.ndarray:
    """Returns the bundled MNIST images in their test colors, as uint8 (samples, 28, 28, 3)."""
    grayscale = load_bundled_images(MNIST.name, (28, 28, 1))
    return _colorize(grayscale, _assign_test_colors(grayscale))


def _read_lowest_hashes(split: str, sample_count: int) -> Samples:
    return read_hub_parquet(MNIST.get_path(split), MNIST.image_column, MNIST.label_column)[0].sort_by_hash()[
        :sample_count
    ]


def _assign_test_colors(grayscale: np.ndarray) -> np.ndarray:
    """Uses the remainder of the content hash, which is independent of the rank that selects the samples."""
    return compute_content_hashes(grayscale) % len(COLORS)


def _colorize(grayscale: np.ndarray, color_indices: np.ndarray) -> np.ndarray:
    return apply_tint(grayscale, np.array(list(COLORS.values()))[color_indices][:, None, None])
