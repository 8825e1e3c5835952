"""Converts a file, a PIL image, an array or a tensor to an upright, opaque, 8-bit sRGB image."""

import os
from collections.abc import Callable
from typing import TypeGuard

import numpy as np
from PIL import ExifTags, Image

from gcm.data.arrays import SupportsArray, is_array, to_numpy, to_uint8_batch
from gcm.data.color_profiles import convert_to_srgb
from gcm.data.deep_images import is_deep, read_deep_pixels
from gcm.data.image_files import PIXEL_BUDGET, ImageFile, get_source_name, open_image_file
from gcm.data.value_range import ValueRange, infer_white_level, scale_to_uint8
from gcm.errors import GcmError

WORKING_SIZE = 512  # Far above any model's input size, and small enough for fast digit extraction.
MAX_WORKING_LENGTH = 16_384  # Limits the long side of an image with an extreme aspect ratio.
STRIP_HEIGHT = 64  # In rows of the reduced image.
TRANSPOSES_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

ImageSource = Image.Image | SupportsArray | ImageFile


def to_array(image: Image.Image) -> np.ndarray:
    """Returns the pixels as (height, width, channels). A grayscale image has one channel."""
    return np.atleast_3d(np.array(image))


def to_pil_image(pixels: np.ndarray) -> Image.Image:
    """Converts uint8 `pixels` (height, width, channels) to a PIL image."""
    return Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)


def collapse_grayscale_channels(images: np.ndarray) -> np.ndarray:
    """Reduces `images` (samples, height, width, channels) to one channel if every image is grayscale."""
    is_grayscale = all((image == image[..., :1]).all() for image in images)
    return np.ascontiguousarray(images[..., :1]) if is_grayscale else images


def is_image_or_file(source: object) -> TypeGuard[Image.Image | ImageFile]:
    return isinstance(source, Image.Image | str | os.PathLike) or hasattr(source, "read")


def open_image(source: ImageSource, training_level: int = 0) -> Image.Image:
    """Returns an upright sRGB image in mode L or RGB whose short side is less than twice `WORKING_SIZE`.

    An array or a tensor is one image in either channel order. See `infer_white_level` for `training_level`.
    """
    if is_array(source):
        array = to_numpy(source)
        is_batch_of_one = array.ndim == 4 and len(array) == 1
        source = to_pil_image(to_uint8_batch(array if is_batch_of_one else array[None], training_level)[0])
    if not is_image_or_file(source):
        raise GcmError(
            f"An image must be a path, a binary file, a PIL image, an array or a tensor, not {type(source).__name__}."
        )
    name = get_source_name(source)
    return decode_image(source, lambda value_range: infer_white_level(value_range, name, training_level))


def decode_image(source: Image.Image | ImageFile, get_white_level: Callable[[ValueRange], int]) -> Image.Image:
    """Returns what `open_image` does. `get_white_level` is called if the image has more than 8 bits per channel."""
    with open_image_file(source) as image, PIXEL_BUDGET.reserve(image):
        if image is not source:
            image.draft(None, (WORKING_SIZE, WORKING_SIZE))  # JPEG decodes faster at a reduced scale.
        if is_deep(image, source):
            pixels = read_deep_pixels(image, source)
            white_level = get_white_level(ValueRange.from_images(pixels[None], get_source_name(source)))
            reduced = _reduce(to_pil_image(scale_to_uint8(pixels, white_level)))
        else:
            reduced = _reduce(image)
        opaque = _remove_transparency(convert_to_srgb(reduced, image.info))
        opaque.info = {}  # Otherwise, opening the result again would apply its orientation and profile twice.
        transpose = _read_transpose(image)
        return opaque if transpose is None else opaque.transpose(transpose)


def read_value_range(source: Image.Image | ImageFile) -> ValueRange | None:
    """Returns the range of an image with more than 8 bits per channel. For others, it reads only the header."""
    with open_image_file(source) as image:
        if not is_deep(image, source):
            return None
        with PIXEL_BUDGET.reserve(image):
            return ValueRange.from_images(read_deep_pixels(image, source)[None], get_source_name(source))


def read_short_side(source: Image.Image | ImageFile) -> int:
    """Returns the short side in pixels. Only the header of a file is read."""
    with open_image_file(source) as image:
        return min(image.size)


def _reduce(image: Image.Image) -> Image.Image:
    """Returns a copy at the working size in mode L, RGB, RGBA or CMYK. Strips avoid a second full-size copy."""
    image.load()
    mode = "RGBA" if image.has_transparency_data else {"1": "L", "L": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")
    factor = max(min(image.size) // WORKING_SIZE, max(image.size) // MAX_WORKING_LENGTH)
    if factor <= 1:
        return image.convert(mode)
    reduced = Image.new(mode, (-(-image.width // factor), -(-image.height // factor)))
    for top in range(0, reduced.height, STRIP_HEIGHT):
        strip = image.crop((0, top * factor, image.width, min((top + STRIP_HEIGHT) * factor, image.height)))
        reduced.paste(strip.convert(mode).reduce(factor), (0, top))
    return reduced


def _remove_transparency(image: Image.Image) -> Image.Image:
    """Composites on white, or on black if the foreground is light and sparse and would be invisible on white."""
    if image.mode != "RGBA":
        return image
    gray, alpha = (np.asarray(band, np.float32) for band in image.convert("LA").split())
    is_light = (gray * alpha).sum() > 200 * alpha.sum() and alpha.mean() < 128
    return Image.alpha_composite(Image.new("RGBA", image.size, "black" if is_light else "white"), image).convert("RGB")


def _read_transpose(image: Image.Image) -> Image.Transpose | None:
    """Reads only the orientation tag. `ImageOps.exif_transpose` also rewrites the others, and fails on a bad one."""
    try:
        return TRANSPOSES_BY_ORIENTATION.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # Unreadable metadata does not make the pixels unreadable.
        return None
