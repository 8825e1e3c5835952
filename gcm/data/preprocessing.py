"""Converts images and feature vectors to model inputs, for the app, the CLI and the library alike."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from gcm.data.arrays import is_array, is_single_image, to_numpy, to_uint8_batch
from gcm.data.digit_extraction import compute_brightness, extract_digit, measure_digit_height
from gcm.data.images import ImageSource, is_image_or_file, open_image, to_array, to_pil_image
from gcm.data.registry import InputKind
from gcm.errors import DigitNotFoundError, GcmError

MAX_THUMBNAIL_SIZE = 224


@dataclass(frozen=True)
class Preprocessor:
    """Converts one sample to a model's input format. The fields are stored in the manifest."""

    size: int  # The image side in pixels, or the number of features.
    channels: int  # 0 for features
    kind: InputKind
    digit_size: int = 0  # The length of a digit's longer side, in pixels.
    # Of training images with more than 8 bits per channel. It is 0, or absent from the manifest, for other data.
    white_level: int = field(default=0, metadata={"optional": True})

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.size,) if self.kind == "features" else (self.size, self.size, self.channels)

    def __call__(self, source: ImageSource) -> np.ndarray:
        """Returns uint8 pixels or float32 features of `shape`. A sample of the model's own data set is unchanged."""
        if self.kind == "features":
            return self._validate_features(source)
        image = open_image(source, self.white_level)
        if self.kind == "digits":
            try:
                digit = extract_digit(image, self.size, self.digit_size)
            except DigitNotFoundError as error:
                if isinstance(source, str | Path):
                    raise DigitNotFoundError(f"{source}: {error}") from error
                raise
            return compute_brightness(digit)[..., None] if self.channels == 1 else digit
        height, width, _ = self.shape
        if image.size != (width, height):
            image = ImageOps.fit(image, (width, height), Image.Resampling.LANCZOS)
        return to_array(image.convert("L" if self.channels == 1 else "RGB"))

    def preprocess_batch(self, sources: ImageSource | Iterable[ImageSource]) -> np.ndarray:
        """Returns the inputs (samples, *shape) for one sample, an iterable of samples, or a batched array or tensor."""
        inputs = [self(source) for source in self._split_batch(sources)]
        return np.stack(inputs) if inputs else np.zeros((0, *self.shape), np.uint8)

    def _split_batch(self, sources: Any) -> Iterable[ImageSource]:
        if is_image_or_file(sources) or not (is_array(sources) or isinstance(sources, Iterable)):
            return [sources]
        if not is_array(sources):
            is_vector = isinstance(sources, list | tuple) and sources and isinstance(sources[0], int | float)
            return [np.array(sources)] if is_vector else sources
        array = to_numpy(sources)
        if array.dtype.kind in "OU":  # Paths, or images of different sizes.
            return array.ravel()
        if self.kind == "features":
            return np.atleast_2d(array)
        if array.shape[:1] == (0,):
            return []
        if is_single_image(array, self.shape):
            return [array]
        return map(to_pil_image, to_uint8_batch(array, self.white_level))

    def _validate_features(self, sample: object) -> np.ndarray:
        requirement = f"This model takes a vector of {self.size} features"
        if isinstance(sample, Image.Image) or (features := to_numpy(sample)).dtype.kind not in "fbiu":
            raise GcmError(f"{requirement}, not an image or a file.")
        if features.shape != self.shape:
            raise GcmError(f"{requirement}, not an array of shape {features.shape}.")
        if not np.isfinite(features := features.astype(np.float32)).all():
            raise GcmError(f"{requirement}, and this one contains NaN or infinity.")
        return features


@dataclass(frozen=True)
class RectangularPreprocessor(Preprocessor):
    """Converts an image to the input of a user's module, which need not be square. `size` is the width."""

    height: int = field(kw_only=True)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.height, self.size, self.channels)


def create_default_preprocessor(size: int, channel_count: int, kind: InputKind) -> Preprocessor:
    """Returns a preprocessor for square images. Digits get MNIST's margin (20 of 28 pixels)."""
    return Preprocessor(size, channel_count, kind, round(size * 20 / 28) if kind == "digits" else 0)


def create_thumbnails(images: np.ndarray, max_size: int = MAX_THUMBNAIL_SIZE) -> np.ndarray:
    """Returns the central squares of `images` (samples, height, width, channels) as uint8 with 1 or 3 channels."""
    _, height, width, channel_count = images.shape
    size = min(height, width, max_size)
    if images.dtype == np.uint8 and height == width == size and channel_count < 4:
        return to_uint8_batch(images)
    return Preprocessor(size, min(channel_count, 3), "photos").preprocess_batch(images)


def fit_preprocessor(inputs: np.ndarray, kind: InputKind, white_level: int = 0) -> Preprocessor:
    """Returns the preprocessor that gives new samples the shape, digit margin and scale of the training `inputs`."""
    if kind == "features":
        return Preprocessor(inputs.shape[1], 0, kind)
    _, size, _, channel_count = inputs.shape
    if kind == "digits" and np.median([measure_digit_height(image.max(2)) for image in inputs[:1000]]) == size:
        return Preprocessor(size, channel_count, kind, size, white_level)
    return replace(create_default_preprocessor(size, channel_count, kind), white_level=white_level)
