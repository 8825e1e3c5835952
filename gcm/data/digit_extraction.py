"""Extracts one digit from an image, in MNIST's format: light on black, scaled to a box, and centered by mass."""

import numpy as np
from PIL import Image

from gcm.errors import DigitNotFoundError

STROKE_WIDTH_FRACTION = 0.11  # Of the digit's longer side, about as in MNIST.
MIN_CHROMA = 32  # In gray levels between the channels. A digit with less is black, gray or white.
FOREGROUND_LEVEL = 32  # In a normalized image, a brighter pixel belongs to the digit.
BACKGROUND_LEVEL = 8  # More than a quarter of a normalized image is at most this bright.


def extract_digit(image: Image.Image, size: int, digit_size: int) -> np.ndarray:
    """Returns the digit of `image` as uint8 (size, size, 3), with its longer side scaled to `digit_size`.

    The digit keeps its hue at full brightness, and is white if it has none. An image that already has this format is
    returned unchanged. Raises `DigitNotFoundError` if the image has no strokes.
    """
    image = image if image.mode == "RGB" else image.convert("RGB")
    if image.size == (size, size) and _is_normalized(pixels := np.array(image), digit_size):
        return pixels
    from gcm.data.digit_segmentation import segment_digit  # Deferred, because scipy.ndimage is slow to import.

    if not (segmentation := segment_digit(image)):
        raise DigitNotFoundError(
            "No digit was found in the image. It must show one digit that contrasts with its background."
        )
    opacity, color = segmentation
    digit = Image.fromarray(_thicken_strokes(np.rint(255 * opacity).astype(np.uint8)))
    width, height = (max(1, round(side * digit_size / max(digit.size))) for side in digit.size)
    digit = digit.resize((width, height), Image.Resampling.BICUBIC)
    return apply_tint(_center_by_mass(np.asarray(digit), size)[..., None], _normalize_color(color))


def apply_tint(grayscale: np.ndarray, color: np.ndarray) -> np.ndarray:
    """Multiplies uint8 `grayscale` (..., 1) by the RGB `color` (..., 3), and returns uint8 (..., 3)."""
    return ((grayscale * color.astype(np.uint16) + 127) // 255).astype(np.uint8)


def compute_brightness(pixels: np.ndarray) -> np.ndarray:
    """Returns the largest channel (height, width) of the RGB `pixels`. `pixels.max(2)` is several times as slow."""
    return np.maximum(np.maximum(pixels[..., 0], pixels[..., 1]), pixels[..., 2])


def measure_digit_height(brightness: np.ndarray) -> int:
    """Returns the number of rows that contain foreground in the `brightness` (height, width) of a normalized image."""
    return int(np.count_nonzero(brightness.max(1) > FOREGROUND_LEVEL))


def _is_normalized(pixels: np.ndarray, digit_size: int) -> bool:
    """Whether `pixels` (size, size, 3) shows a centered digit of about `digit_size` on black."""
    size = len(pixels)
    brightness = compute_brightness(pixels)
    longer_side = max(measure_digit_height(brightness), measure_digit_height(brightness.T))
    has_expected_size = 2 / 3 * digit_size <= longer_side and (longer_side < size or digit_size == size)
    if not has_expected_size or np.count_nonzero(brightness <= BACKGROUND_LEVEL) <= brightness.size / 4:
        return False
    # Digits that fill the image are centered by their bounding box, so their center of mass varies more.
    max_offset = size / 4 if digit_size == size else size / 14
    return bool(np.abs(_compute_center_of_mass(brightness) - size / 2).max() <= max_offset)


def _normalize_color(color: np.ndarray) -> np.ndarray:
    if np.ptp(color) < max(MIN_CHROMA, color.max() / 4):
        return np.full(3, 255)
    return np.rint(255 * color / color.max())


def _thicken_strokes(digit: np.ndarray) -> np.ndarray:
    """Dilates thin strokes to `STROKE_WIDTH_FRACTION`. A ballpoint's line would otherwise vanish when downscaled."""
    from scipy import ndimage

    mask = np.pad(digit > 127, 1)
    perimeter = (mask & ~ndimage.binary_erosion(mask)).sum()
    stroke_width = 2 * mask.sum() / max(perimeter, 1)
    radius = round((STROKE_WIDTH_FRACTION * max(digit.shape) - stroke_width) / 2)
    if radius < 1:
        return digit
    disk = np.hypot(*np.ogrid[-radius : radius + 1, -radius : radius + 1]) <= radius
    return ndimage.grey_dilation(np.pad(digit, radius), footprint=disk)


def _compute_center_of_mass(digit: np.ndarray) -> np.ndarray:
    """Returns the (row, column) of the center of mass of `digit` (height, width)."""
    weights = digit + 1e-9
    return np.array([masses @ np.arange(len(masses)) for masses in (weights.sum(1), weights.sum(0))]) / weights.sum()


def _center_by_mass(digit: np.ndarray, size: int) -> np.ndarray:
    """Returns `digit` on a black (size, size) canvas, as nearly centered by mass as is possible without cropping."""
    free_space = size - np.array(digit.shape)
    offsets = np.clip(np.rint(size / 2 - _compute_center_of_mass(digit)), 0, free_space).astype(int)
    return np.pad(digit, np.stack([offsets, free_space - offsets], 1))
