"""Winograd convolution F(4 x 4, 3 x 3), which needs a quarter of the multiplications (Lavin and Gray, 2016).

A convolution is a product of polynomials: evaluate both at six points, multiply the values, and interpolate.
"""

import math
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gcm.utils.torch_state import full_precision

INTERPOLATION_POINTS = (0, 1, -1, 2, -0.5)  # The sixth point is infinity.
TILE_SIZE = 4  # The side of an output tile. An input tile has the side TILE_SIZE + 2.
MIN_CHANNEL_COUNT = 96
MIN_TILE_COUNT = 20  # Over the whole batch.


def _build_vandermonde_matrix(coefficient_count: int) -> Tensor:
    powers = torch.tensor(INTERPOLATION_POINTS, dtype=torch.float64)[:, None] ** torch.arange(coefficient_count)
    return torch.cat([powers, torch.eye(coefficient_count)[-1:]])


FILTER_TRANSFORM = torch.kron(_build_vandermonde_matrix(3), _build_vandermonde_matrix(3)).float()
INPUT_TRANSFORM = _build_vandermonde_matrix(TILE_SIZE + 2).inverse().T.float()
OUTPUT_TRANSFORM = _build_vandermonde_matrix(TILE_SIZE).T.float()


@cache
@torch.inference_mode(False)  # Training cannot use a cached tensor that was created in inference mode.
def _build_axis_transforms(length: int) -> tuple[Tensor, Tensor]:
    """Returns the input transform (6 * tiles, length) and the output transform (length, 6 * tiles) of one axis.

    They include the padding, the division into overlapping tiles and the cropping.
    """
    padded_identity = F.pad(torch.eye(length), (1, 1 + -length % TILE_SIZE))
    tiles = padded_identity.unfold(1, TILE_SIZE + 2, TILE_SIZE).movedim(0, 2)  # (tiles, 6, length)
    with full_precision():
        return (INPUT_TRANSFORM @ tiles).flatten(0, 1), torch.block_diag(*[OUTPUT_TRANSFORM] * len(tiles))[:length]


def _transform_axis(matrix: Tensor, x: Tensor) -> Tensor:
    """Applies `matrix` to axis 2 of `x` (batch, rows, length, values)."""
    return torch.bmm(matrix.expand(x.shape[:2].numel(), -1, -1), x.flatten(0, 1))


def transform_filters(weight: Tensor) -> Tensor:
    """Returns the transform (36, in_channels, out_channels) of `weight` (out_channels, in_channels, 3, 3)."""
    return (FILTER_TRANSFORM @ weight.permute(2, 3, 1, 0).reshape(9, -1)).unflatten(1, (-1, len(weight)))


def convolve_tiles(x: Tensor, filters: Tensor) -> Tensor:
    """Returns `F.conv2d(x, weight, padding=1)` up to rounding error, where `filters` is `transform_filters(weight)`."""
    batch_size, in_channels, height, width = x.shape
    height_input, height_output = _build_axis_transforms(height)
    width_input, width_output = _build_axis_transforms(width)
    column_count = math.ceil(width / TILE_SIZE)
    rows = _transform_axis(width_input, x.movedim(1, 3)).view(batch_size, height, column_count, -1)
    tiles = _transform_axis(height_input, rows.transpose(1, 2)).view(-1, len(filters), in_channels)
    products = (tiles.transpose(0, 1) @ filters).transpose(0, 1)  # (tiles, 36, out_channels)
    columns = _transform_axis(height_output, products.reshape(batch_size, column_count, len(height_input), -1))
    rows = columns.view(batch_size, column_count, height, -1).transpose(1, 2)
    output = _transform_axis(width_output, rows.reshape(batch_size, height, len(width_input), -1))
    return output.view(batch_size, height, width, -1).movedim(3, 1)


class WinogradConv2d(nn.Conv2d):
    """A 3 x 3 convolution that uses `convolve_tiles` where it is faster: for large inputs on a CPU with only AVX2."""

    def __init__(self, in_channels: int, out_channels: int, bias: bool = False) -> None:
        super().__init__(in_channels, out_channels, 3, padding=1, bias=bias)
        self.filter_cache: tuple[Tensor, Tensor] | None = None  # A copy of the weight, and its transform.

    def forward(self, x: Tensor) -> Tensor:
        tile_count = len(x) * math.ceil(x.shape[2] / TILE_SIZE) * math.ceil(x.shape[3] / TILE_SIZE)
        is_large = self.in_channels >= MIN_CHANNEL_COUNT and tile_count >= MIN_TILE_COUNT
        is_avx2 = x.is_cpu and torch.backends.cpu.get_cpu_capability() == "AVX2"
        if not (is_large and is_avx2):
            return super().forward(x)
        output = convolve_tiles(x, self._get_filters())
        return output if self.bias is None else output + self.bias[:, None, None]

    def _get_filters(self) -> Tensor:
        """Returns `transform_filters(self.weight)`, which is cached unless the weight needs a gradient."""
        if torch.is_grad_enabled() and self.weight.requires_grad:
            return transform_filters(self.weight)
        if self.filter_cache is None or not torch.equal(self.filter_cache[0], self.weight):
            self.filter_cache = self.weight.clone(), transform_filters(self.weight)
        return self.filter_cache[1]
