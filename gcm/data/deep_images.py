"""Reads the pixel values of images with more than 8 bits per channel."""

import math
import sys

import numpy as np
from PIL import Image

from gcm.data.image_files import ImageFile, open_image_file

MAX_ARRAY_PIXELS = 16_000_000  # A larger image is subsampled, because its values are scaled in floating point.
# Pillow has no 16-bit color mode, and keeps the high bytes. Decoding with the opposite byte order keeps the low bytes.
SWAPPED_RAW_MODES = {
    f"{mode};16{order}": f"{mode};16{swapped_order}"
    for mode in ("RGB", "RGBA")
    for order, swapped_order in (("B", "L"), ("L", "B"), ("N", "B" if sys.byteorder == "little" else "L"))
}


def is_deep(image: Image.Image, source: Image.Image | ImageFile) -> bool:
    """Returns whether `image`, which was opened from `source` and is not decoded yet, has over 8 bits per channel."""
    return image.mode[0] in "IF" or (image is not source and _has_16bit_color(image))


def read_deep_pixels(image: Image.Image, source: Image.Image | ImageFile) -> np.ndarray:
    """Returns the unscaled values (height, width, channels) of an image for which `is_deep` is true."""
    if image.mode[0] in "IF":
        return _subsample(image)[..., None]
    high_bytes = _subsample(image)
    with open_image_file(source) as swapped:
        tiles = swapped.tile  # type: ignore[attr-defined]
        tiles[:] = [tile._replace(args=_swap_byte_order(tile.args)) for tile in tiles]
        return high_bytes.astype(np.uint16) << 8 | _subsample(swapped)


def _has_16bit_color(image: Image.Image) -> bool:
    tiles = getattr(image, "tile", [])
    return image.format in ("PNG", "TIFF") and any(_swap_byte_order(tile.args) != tile.args for tile in tiles)


def _swap_byte_order(decoder_arguments: str | tuple) -> str | tuple:
    """The arguments of a Pillow decoder are a raw mode, or a tuple that starts with one."""
    if isinstance(decoder_arguments, str):
        return SWAPPED_RAW_MODES.get(decoder_arguments, decoder_arguments)
    return (_swap_byte_order(decoder_arguments[0]), *decoder_arguments[1:])


def _subsample(image: Image.Image) -> np.ndarray:
    step = math.ceil((image.width * image.height / MAX_ARRAY_PIXELS) ** 0.5)
    image.load()
    size = (math.ceil(image.width / step), math.ceil(image.height / step))
    return np.asarray(image.resize(size, Image.Resampling.NEAREST))
