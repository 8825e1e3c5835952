"""Tensor conversions, batching, and safetensors files."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load, save
from torch import Tensor

from gcm.utils.files import write_bytes_atomically


def to_model_input(images: Tensor) -> Tensor:
    """Converts uint8 (batch, height, width, channels) to float (batch, channels, height, width) in [0, 1].

    Feature vectors (batch, feature_size) are returned unchanged.
    """
    return images if images.ndim == 2 else images.permute(0, 3, 1, 2).float() / 255


def to_uint8_images(images: Tensor) -> np.ndarray:
    """Converts float (..., channels, height, width) in [0, 1] to uint8 (..., height, width, channels)."""
    return (images.float().clamp(0, 1) * 255).round().byte().movedim(-3, -1).contiguous().cpu().numpy()


def map_batches(
    function: Callable[[Tensor], Tensor], inputs: Tensor, batch_size: int = 64, enable_grad: bool = False
) -> Tensor:
    """Applies `function` to batches of `inputs` (samples, ...), and concatenates the outputs.

    `batch_size` should fit the CPU's cache. On CUDA, batches are 16 times as large.
    """
    with torch.set_grad_enabled(enable_grad):
        return torch.cat([function(batch) for batch in inputs.split(batch_size * (16 if inputs.is_cuda else 1))])


def save_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    """Writes `tensors`, from any device, to a safetensors file atomically."""
    write_bytes_atomically(
        path, save({name: value.detach().cpu().contiguous().clone() for name, value in tensors.items()})
    )


def load_tensors(path: Path) -> dict[str, Tensor]:
    """Reads a safetensors file into CPU memory. It is not memory-mapped, because Windows could not replace it."""
    return load(path.read_bytes())


def to_float16(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Casts the floating-point tensors to float16, and keeps the others."""
    return {name: value.half() if value.is_floating_point() else value for name, value in tensors.items()}


def strip_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Returns the entries named `<prefix>.<name>`, keyed by `<name>`."""
    return {name.removeprefix(f"{prefix}."): value for name, value in tensors.items() if name.startswith(f"{prefix}.")}


def add_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": value for name, value in tensors.items()}


def normalize_rms(batch: Tensor) -> Tensor:
    """Scales each sample of `batch` (batch, ...) to a root mean square of 1. A zero sample stays zero."""
    return torch.nn.functional.normalize(batch.flatten(1), eps=1e-20).view_as(batch) * batch[0].numel() ** 0.5


def compute_class_means(vectors: Tensor, labels: Tensor) -> Tensor:
    """Returns the mean (classes, size) of the `vectors` (samples, size) of each class in `labels` (samples,)."""
    one_hot = torch.nn.functional.one_hot(labels).to(vectors.dtype)
    return one_hot.T @ vectors / one_hot.sum(0)[:, None]


def find_nearest_indices(queries: Tensor, bank: Tensor) -> Tensor:
    """Returns the index (...) of the vector in `bank` (vectors, size) nearest to each of `queries` (..., size)."""
    indices = map_batches(lambda batch: torch.cdist(batch, bank).argmin(1), queries.flatten(0, -2), 512)
    return indices.view(queries.shape[:-1])
