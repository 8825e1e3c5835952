"""Label-preserving random augmentations. Each takes and returns float images (batch, channels, height, width)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from gcm.utils.torch_state import full_precision


def random_flip(images: Tensor) -> Tensor:
    """Flips each image horizontally with probability 0.5."""
    return random_apply(images.flip(3), images, 0.5)


def random_shift(images: Tensor, max_shift: int) -> Tensor:
    """Translates each image by up to `max_shift` whole pixels, which avoids the blur of interpolation."""
    batch_size, _, height, width = images.shape
    padded = F.pad(images, (max_shift,) * 4, mode="reflect").permute(0, 2, 3, 1)
    top, left = torch.randint(2 * max_shift + 1, (2, batch_size, 1, 1), device=images.device)
    samples, rows, columns = (torch.arange(size, device=images.device) for size in (batch_size, height, width))
    return padded[samples[:, None, None], top + rows[:, None], left + columns].permute(0, 3, 1, 2)


def random_affine(images: Tensor, magnitude: float, padding_mode: str = "zeros") -> Tensor:
    """Warps each image by the identity matrix (2, 3) plus uniform noise in [-magnitude, magnitude]."""
    noise = (2 * torch.rand(len(images), 2, 3, device=images.device) - 1) * magnitude
    with full_precision():  # A bfloat16 sampling grid is too coarse to address single pixels.
        grid = F.affine_grid(torch.eye(2, 3, device=images.device) + noise, list(images.shape), align_corners=False)
        return F.grid_sample(images, grid, padding_mode=padding_mode, align_corners=False)


def color_jitter(images: Tensor, magnitude: float) -> Tensor:
    """Scales each image's saturation, contrast and brightness by factors in [1 - magnitude, 1 + magnitude]."""
    noise = 2 * torch.rand(3, len(images), 1, 1, 1, device=images.device) - 1
    saturation, contrast, brightness = 1 + magnitude * noise
    images = torch.lerp(images.mean(1, keepdim=True), images, saturation)
    return (brightness * torch.lerp(images.mean((1, 2, 3), keepdim=True), images, contrast)).clamp(0, 1)


def random_erase(images: Tensor, side_fraction: float) -> Tensor:
    """Fills a random square of each image with gray. Its side is `side_fraction` of the image's side."""
    size = images.shape[2]
    centers = size * torch.rand(2, len(images), 1, device=images.device)
    row_mask, column_mask = (torch.arange(size, device=images.device) - centers).abs() < side_fraction * size / 2
    return images.masked_fill(row_mask[:, None, :, None] & column_mask[:, None, None, :], 0.5)


def random_apply(augmented: Tensor, images: Tensor, probability: float) -> Tensor:
    """Replaces each of `images` by its `augmented` version with the given `probability`."""
    return torch.where(torch.rand(len(images), 1, 1, 1, device=images.device) < probability, augmented, images)


def apply_augmentation(images: Tensor, augmentation: str) -> Tensor:
    """Applies the policy `augmentation`: "warp", "shift" or "strong"."""
    if augmentation == "warp":
        return random_affine(images, 0.15)
    images = random_shift(images, max(1, images.shape[2] // 10))
    if augmentation == "shift":
        return images
    return random_erase(color_jitter(random_apply(random_affine(images, 0.2, "reflection"), images, 0.5), 0.4), 0.4)
