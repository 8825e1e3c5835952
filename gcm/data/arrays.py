"""Converts arrays and tensors of images, in either channel order, to (samples, height, width, channels)."""

from typing import Any, Protocol

import numpy as np

from gcm.data.value_range import ValueRange, infer_white_level, scale_to_uint8
from gcm.errors import GcmError

CHANNEL_COUNTS = (1, 3, 4)
ARRAY_NAME = "The image array"
# The correlation above which three planes are the channels of one image. It is stricter for an array of the model's
# own input size, which is usually a batch.
MIN_CHANNEL_CORRELATION = 0.8
MIN_CHANNEL_CORRELATION_AT_INPUT_SIZE = 0.99


class SupportsArray(Protocol):
    """A NumPy array or a torch tensor."""

    def __array__(self) -> Any: ...


def is_array(value: object) -> bool:
    """Returns whether `value` is an array or a tensor. PIL images have no `__array__`."""
    return hasattr(value, "__array__")


def to_numpy(array: Any) -> np.ndarray:
    """Converts an array, or a tensor of any device and dtype, without importing torch."""
    if hasattr(array, "detach"):
        array = array.detach().cpu()
        array = array.float() if array.is_floating_point() else array  # NumPy has no bfloat16.
    return np.asarray(array)


def to_channels_last(images: np.ndarray, name: str = ARRAY_NAME) -> np.ndarray:
    """Returns a batch of NHW, NHWC or NCHW `images` as NHWC. Errors refer to the batch as `name`."""
    if images.dtype.kind in "fbiu" and images.size:
        if images.ndim == 3:
            return images[..., None]
        if images.ndim == 4 and images.shape[3] in CHANNEL_COUNTS:
            return images
        if images.ndim == 4 and images.shape[1] in CHANNEL_COUNTS:
            return images.transpose(0, 2, 3, 1)
    raise GcmError(
        f"{name} must contain numeric images of shape (height, width), with an optional first or last axis of "
        f"1, 3 or 4 channels, not {images.dtype} images of shape {images.shape[1:]}."
    )


def to_uint8_batch(images: np.ndarray, training_level: int = 0) -> np.ndarray:
    """Returns a batch of `images` as uint8 NHWC, scaled by one white level. See `infer_white_level`."""
    images = to_channels_last(images)
    white_level = infer_white_level(ValueRange.from_images(images, ARRAY_NAME), ARRAY_NAME, training_level)
    return scale_to_uint8(images, white_level)


def is_single_image(array: np.ndarray, input_shape: tuple[int, ...]) -> bool:
    """Returns whether `array` is one image rather than a batch, for a model whose inputs have `input_shape` (HWC).

    The shape (3 or 4, height, width) is both a color image and a grayscale batch. A color model reads it as one image.
    A grayscale model does so only if the planes are correlated, as color channels are.
    """
    if array.ndim != 3:
        return array.ndim < 3
    if array.shape[2] in CHANNEL_COUNTS:
        return True
    if len(array) not in (3, 4):
        return False
    if input_shape[2] > 1 or array.dtype.kind not in "fbiu" or not array.size:
        return True
    correlation = _compute_min_correlation(array[:3])
    if array.shape[1:] == input_shape[:2]:
        return correlation >= MIN_CHANNEL_CORRELATION_AT_INPUT_SIZE
    if correlation < MIN_CHANNEL_CORRELATION:
        raise GcmError(
            f"The shape {array.shape} is ambiguous; pass array[None] for one color image, "
            f"or array[:, None] for {len(array)} grayscale images."
        )
    return True


def _compute_min_correlation(planes: np.ndarray) -> float:
    """Returns the smallest absolute correlation between two non-constant planes, or 1 if there is no such pair."""
    varying_planes = [plane.ravel() for plane in planes if plane.min() < plane.max()]
    return float(np.abs(np.corrcoef(varying_planes)).min()) if len(varying_planes) > 1 else 1.0
