"""Upscales, tiles and encodes uint8 images (height, width, channels)."""

import base64
import io

import numpy as np
from PIL import Image

from gcm.data.images import to_pil_image


def upscale_image(pixels: np.ndarray, size: int) -> Image.Image:
    """Upscales by an integer factor to a height of at least `size`, so that every pixel stays square."""
    image = to_pil_image(pixels)
    factor = -(-size // image.height)
    return image.resize((image.width * factor, image.height * factor), Image.Resampling.NEAREST)


def build_counterfactual_grid(images: np.ndarray, counterfactuals: np.ndarray) -> Image.Image:
    """Returns a grid with one column per sample: its image on top, then one row per target class.

    `images` is (samples, height, width, channels), and `counterfactuals` has a class axis after the first.
    """
    cells = np.concatenate([images[:, None], counterfactuals], 1)
    cells = np.pad(cells, ((0, 0), (0, 0), (0, 1), (0, 1), (0, 0)), constant_values=255)
    column_count, row_count, height, width, channel_count = cells.shape
    return to_pil_image(
        cells.transpose(1, 2, 0, 3, 4).reshape(row_count * height, column_count * width, channel_count)[:-1, :-1]
    )


def render_difference(image: np.ndarray, counterfactual: np.ndarray) -> np.ndarray:
    """Returns an RGB image: white where unchanged, green where `counterfactual` is brighter, purple where darker."""
    change = counterfactual.astype(np.float32) - image
    strength = np.minimum(np.abs(change).mean(-1, keepdims=True) / 160, 1)
    color = np.where(change.mean(-1, keepdims=True) > 0, (27, 120, 55), (118, 42, 131))
    return np.rint(255 + strength * (color - 255)).astype(np.uint8)


def encode_png(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def encode_data_uri(pixels: np.ndarray) -> str:
    return f"data:image/png;base64,{base64.b64encode(encode_png(to_pil_image(pixels))).decode()}"
