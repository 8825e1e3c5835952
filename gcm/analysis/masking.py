"""Masks the hottest regions of a saliency map, to measure what they contribute to an output."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from gcm.utils.tensors import to_model_input, to_uint8_images

Fill = Callable[[Tensor], Tensor]  # Maps images (images, channels, height, width) to the values of masked pixels.


def fill_with_median(images: Tensor) -> Tensor:
    """Returns each of `images` (images, channels, height, width) in its median color: for a digit, the background."""
    return images.flatten(2).median(2).values[..., None, None].expand_as(images)


def find_hottest(maps: np.ndarray, fraction: float) -> np.ndarray:
    """Returns the masks (images, height, width) of the `fraction` of each map's pixels with the highest values."""
    values = maps.reshape(len(maps), -1)
    ranks = np.argsort(np.argsort(-values, axis=1, kind="stable"), axis=1)
    return (ranks < round(fraction * values.shape[1])).reshape(maps.shape)


def apply_masks(inputs: np.ndarray, masks: np.ndarray, fill: Fill = fill_with_median) -> np.ndarray:
    """Returns the uint8 `inputs` (images, height, width, channels), filled where `masks` is True."""
    return np.where(masks[..., None], to_uint8_images(fill(to_model_input(torch.tensor(inputs)))), inputs)


def mask_hottest(inputs: np.ndarray, maps: np.ndarray, fraction: float) -> np.ndarray:
    """Returns `inputs` with the hottest `fraction` of each map masked. Pixels whose value is not positive are kept."""
    return apply_masks(inputs, find_hottest(maps, fraction) & (maps > 0))
