"""Version 1 of the preprocessing of a user's data set, which runs saved in checkpoint format 1 were trained with.

Samples are identified and split by a hash of their pixels, so this module must never change a pixel. For that reason,
it shares no pixel arithmetic with the current version. It ignores ICC profiles, and infers a white level per image.
"""

from typing import BinaryIO

import numpy as np
from PIL import Image, ImageOps

from gcm.data.image_files import PIXEL_BUDGET, get_source_name, open_image_file
from gcm.data.registry import InputKind
from gcm.errors import GcmError

UNSUPPORTED_SUFFIXES = (".jpe", ".pbm", ".pgm", ".ppm", ".pnm")  # Only later versions read these files.
WORKING_SIZE = 512
SEARCH_SIZE = 256  # The longer side at which a digit is segmented.
MAX_UPSCALE_FACTOR = 3
BACKGROUND_GRID_SIZE = 24  # The number of background samples along the longer side.
MIN_CONTRAST = 16  # In gray levels. An image with less is blank.
STROKE_WIDTH_FRACTION = 0.11  # Of the digit's longer side.
MIN_CHROMA = 32  # In gray levels between the channels. A digit with less is black, gray or white.


def preprocess_image(source: np.ndarray | Image.Image | BinaryIO, size: int, kind: InputKind) -> np.ndarray:
    """Converts a file, or unscaled pixels (height, width, channels), to uint8 (size, size, 3)."""
    image = _decode_image(source)
    if kind == "digits":
        return _extract_digit(image.convert("RGB"), size)
    if image.size != (size, size):
        image = ImageOps.fit(image, (size, size), Image.Resampling.LANCZOS)
    return np.array(image.convert("RGB"))


def _decode_image(source: np.ndarray | Image.Image | BinaryIO) -> Image.Image:
    if isinstance(source, np.ndarray):
        return _to_working_image(Image.fromarray(_scale_to_uint8(source[..., 0] if source.shape[2] == 1 else source)))
    if (name := get_source_name(source)).lower().endswith(UNSUPPORTED_SUFFIXES):
        raise GcmError(f"{name} has a file extension that preprocessing version 1 does not read.")
    with open_image_file(source) as image, PIXEL_BUDGET.reserve(image):
        image.draft(None, (WORKING_SIZE, WORKING_SIZE))
        return _to_working_image(ImageOps.exif_transpose(image))


def _scale_to_uint8(pixels: np.ndarray) -> np.ndarray:
    """Scales by the smallest white level that is at least the maximum of `pixels`."""
    if pixels.dtype == np.uint8:
        return pixels
    white_levels = (1, 255, 65535) if pixels.dtype.kind in "fb" else (255, 65535)
    if not 0 <= pixels.min() <= pixels.max() <= white_levels[-1]:
        raise GcmError(f"Pixel values must be from 0 to 65535, not from {pixels.min():g} to {pixels.max():g}.")
    white_level = next(level for level in white_levels if pixels.max() <= level)
    return np.rint(pixels * np.float32(255 / white_level)).astype(np.uint8)


def _to_working_image(image: Image.Image) -> Image.Image:
    """Returns an opaque image in mode L or RGB whose short side is less than twice `WORKING_SIZE`."""
    if image.mode[0] in "IF":
        image = Image.fromarray(_scale_to_uint8(np.asarray(image)))
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
    image = image.convert(mode)
    if (factor := min(image.size) // WORKING_SIZE) > 1:
        image = image.reduce(factor)
    if mode != "RGBA":
        return image
    gray, alpha = (np.asarray(band, np.float32) for band in image.convert("LA").split())
    is_light = (gray * alpha).sum() > 200 * alpha.sum() and alpha.mean() < 128
    return Image.alpha_composite(Image.new("RGBA", image.size, "black" if is_light else "white"), image).convert("RGB")


def _extract_digit(image: Image.Image, size: int) -> np.ndarray:
    """Returns the digit of the RGB `image` in MNIST's format, with its hue. A blank image becomes black."""
    if image.size == (size, size) and _is_normalized(pixels := np.array(image)):
        return pixels
    image = _resize_image(image, min(SEARCH_SIZE, MAX_UPSCALE_FACTOR * max(*image.size, size)))
    contrast = _compute_contrast(image)
    if contrast.max() < MIN_CONTRAST:
        return np.zeros((size, size, 3), np.uint8)
    digit = _resize_image(Image.fromarray(_thicken_strokes(_crop_to_digit(contrast))), round(size * 20 / 28))
    grayscale = _center_by_mass(np.asarray(digit), size)[..., None]
    return ((grayscale * _estimate_color(image, contrast).astype(np.uint16) + 127) // 255).astype(np.uint8)


def _is_normalized(pixels: np.ndarray) -> bool:
    """Whether `pixels` (size, size, 3) has a black background and at least one row without foreground."""
    has_margin = not (pixels > 32).any(axis=(1, 2)).all()
    return has_margin and bool(np.percentile(pixels.max(2), 25) <= 8)


def _resize_image(image: Image.Image, longer_side: int) -> Image.Image:
    width, height = (max(1, round(side * longer_side / max(image.size))) for side in image.size)
    return image.resize((width, height), Image.Resampling.BICUBIC)


def _compute_contrast(image: Image.Image) -> np.ndarray:
    """Returns each pixel's distance (height, width) from a quadratic surface that is fitted to the background."""
    pixels = np.asarray(image).transpose(2, 0, 1).astype(np.float32, order="C")  # (3, height, width)
    row, column = np.indices(pixels.shape[1:], np.float32) / max(image.size)
    basis = np.stack([np.ones_like(row), row, column, row * column, row**2, column**2])
    step = max(image.size) // BACKGROUND_GRID_SIZE
    colors, design_matrix = (planes[:, ::step, ::step].reshape(len(planes), -1).T for planes in (pixels, basis))
    residuals = np.abs(colors - np.median(colors, 0)).max(1)
    for _ in range(3):
        is_background = residuals <= np.percentile(residuals, 60)
        coefficients = np.linalg.lstsq(design_matrix[is_background], colors[is_background], rcond=None)[0]
        residuals = np.abs(colors - design_matrix @ coefficients).max(1)
    return np.abs(pixels - np.tensordot(coefficients.T, basis, 1)).max(0)


def _crop_to_digit(contrast: np.ndarray) -> np.ndarray:
    """Returns the uint8 opacity of the connected components with at least a tenth of the largest one's area."""
    from scipy import ndimage  # Deferred, because it is slow to import.

    contrast = contrast / np.median(contrast[contrast > contrast.max() / 2])
    component_labels, _ = ndimage.label(contrast > 0.35, np.ones((3, 3)))
    areas = np.bincount(component_labels.ravel())[1:]
    mask = np.append(False, areas >= 0.1 * areas.max())[component_labels]
    (box,) = ndimage.find_objects(mask.astype(int))
    contrast = contrast[box] * ndimage.binary_dilation(mask[box], iterations=max(2, max(contrast.shape) // 64))
    return np.rint(255 * np.clip((contrast - 0.15) / 0.85, 0, 1)).astype(np.uint8)


def _thicken_strokes(digit: np.ndarray) -> np.ndarray:
    """Dilates thin strokes to `STROKE_WIDTH_FRACTION`."""
    from scipy import ndimage

    mask = np.pad(digit > 127, 1)
    perimeter = (mask & ~ndimage.binary_erosion(mask)).sum()
    radius = round((STROKE_WIDTH_FRACTION * max(digit.shape) - 2 * mask.sum() / max(perimeter, 1)) / 2)
    if radius < 1:
        return digit
    disk = np.hypot(*np.ogrid[-radius : radius + 1, -radius : radius + 1]) <= radius
    return ndimage.grey_dilation(np.pad(digit, radius), footprint=disk)


def _center_by_mass(digit: np.ndarray, size: int) -> np.ndarray:
    """Returns `digit` on a black (size, size) canvas, as nearly centered by mass as is possible without cropping."""
    mass = digit.astype(np.float64) + 1e-9
    left, top = (
        int(np.clip(round(size / 2 - np.average(np.arange(len(marginal)), weights=marginal)), 0, size - len(marginal)))
        for marginal in (mass.sum(0), mass.sum(1))
    )
    return np.pad(digit, ((top, size - top - digit.shape[0]), (left, size - left - digit.shape[1])))


def _estimate_color(image: Image.Image, contrast: np.ndarray) -> np.ndarray:
    """Returns the RGB color of the strokes' interior at full brightness, or white if it has no hue."""
    is_interior = contrast >= np.percentile(contrast[contrast > contrast.max() / 2], 70)
    color = np.median(np.asarray(image)[is_interior], 0)
    if np.ptp(color) < max(MIN_CHROMA, color.max() / 4):
        return np.full(3, 255)
    return np.rint(255 * color / color.max())
