"""Infers which pixel value means white, once for a whole array or data set, and scales pixels to 8 bits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gcm.errors import GcmError

WHITE_LEVELS = (1, 255, 1023, 4095, 16383, 65535)
MAX_OVERSHOOT = 0.35  # Bicubic and Lanczos resampling overshoot a sharp edge by up to this fraction.
MIN_8BIT_MAXIMUM = 32  # A smaller maximum above 1 may be a dark 8-bit image, or standardized values.
BLACK_FRACTION = 1 / 128  # An image is black if its maximum is below this fraction of the white level.


@dataclass(frozen=True)
class ValueRange:
    """The extreme pixel values of one or more images."""

    dtype: np.dtype
    minimum: float
    maxima: np.ndarray  # (images,)

    @classmethod
    def from_images(cls, images: np.ndarray, name: str) -> "ValueRange":
        """Measures `images` (samples, height, width, channels). Errors refer to them as `name`."""
        value_range = cls(images.dtype, float(images.min()), images.max((1, 2, 3)).astype(np.float64))
        if not np.isfinite([value_range.minimum, value_range.maximum]).all():
            raise GcmError(f"{name} contains NaN or infinity.")
        return value_range

    @classmethod
    def merge(cls, ranges: Sequence["ValueRange"]) -> "ValueRange":
        return cls(
            np.result_type(*{value_range.dtype for value_range in ranges}),
            min(value_range.minimum for value_range in ranges),
            np.concatenate([value_range.maxima for value_range in ranges]),
        )

    @property
    def maximum(self) -> float:
        return float(self.maxima.max())

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    def fits_level(self, white_level: int) -> bool:
        """Returns whether the maximum is at most `white_level`, apart from overshoot in a signed dtype."""
        return self.maximum <= white_level * (1 if self.dtype.kind == "u" else 1 + MAX_OVERSHOOT)


def infer_white_level(value_range: ValueRange, name: str, training_level: int = 0) -> int:
    """Returns the smallest of `WHITE_LEVELS` that fits `value_range`, or raises `GcmError` if that is ambiguous.

    `training_level` is the white level of a model's training images, or 0 if they had 8 bits. It takes precedence,
    except for uint8 and for floats from 0 to 1, so that a dim image is scaled as it was in training.
    """
    if value_range.dtype == np.uint8:
        return 1 if value_range.maximum == 1 else 255  # A maximum of 1 is a binary mask.
    level = next(filter(value_range.fits_level, WHITE_LEVELS), 0)
    is_unit_range = level == 1 and value_range.dtype.kind in "fb"
    if training_level and not is_unit_range and value_range.minimum >= 0 and value_range.fits_level(training_level):
        return training_level
    is_ambiguous = level == 255 and value_range.maximum < MIN_8BIT_MAXIMUM
    description = f"{name} has {value_range.dtype} values from {value_range.minimum:g} to {value_range.maximum:g}"
    has_negative_values = value_range.minimum < -max(MAX_OVERSHOOT * value_range.maximum, BLACK_FRACTION)
    if not level or is_ambiguous or has_negative_values:
        raise GcmError(
            f"{description}, so its range is ambiguous; undo any normalization, and pass floats from 0 to 1 or uint8."
        )
    maxima = value_range.maxima
    black_maxima = maxima[(maxima > 0) & (maxima < BLACK_FRACTION * level)]
    if len(black_maxima) > max(2, len(maxima) / 4):
        raise GcmError(
            f"{description}, but {len(black_maxima)} of its {len(maxima)} images do not exceed "
            f"{black_maxima.max():g}, so its range is ambiguous; scale all images to one range."
        )
    return level


def scale_to_uint8(pixels: np.ndarray, white_level: int) -> np.ndarray:
    """Maps 0 to 0 and `white_level` to 255, and clips the values outside that range."""
    if pixels.dtype == np.uint8 and white_level == 255:
        return pixels
    scaled = pixels * np.float32(255 / white_level)
    return np.rint(scaled, out=scaled).clip(0, 255, out=scaled).astype(np.uint8)
