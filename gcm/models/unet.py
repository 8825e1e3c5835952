"""The U-Net that predicts the flow-matching model's velocity."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gcm.models.winograd import WinogradConv2d

EMBEDDING_SIZE = 192
FREQUENCY_COUNT = 16
SCALAR_ENCODING_SIZE = 2 * FREQUENCY_COUNT
HEAD_COUNT = 4
CHANNELS_PER_GROUP = 16  # In bfloat16 on a CPU, group normalization is ten times slower with 8.


def encode_scalars(values: Tensor) -> Tensor:
    """Returns the sinusoidal encoding (batch, SCALAR_ENCODING_SIZE) of `values` (batch,), which lie in [-1, 1]."""
    # MPS does not implement torch.logspace.
    angles = values[:, None] * 10 ** torch.linspace(0, 1.7, FREQUENCY_COUNT, device=values.device)
    return torch.cat([angles.sin(), angles.cos()], 1)


def _zero_parameters(layer: nn.Conv2d) -> nn.Conv2d:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


class ResidualBlock(nn.Module):
    """Two convolutions with a skip connection, modulated by the embedding of the time and the condition."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.GroupNorm(width // CHANNELS_PER_GROUP, width)
        self.conv1 = WinogradConv2d(width, width, bias=True)
        self.modulation = nn.Linear(EMBEDDING_SIZE, 2 * width)
        self.conv2 = _zero_parameters(WinogradConv2d(width, width, bias=True))

    def forward(self, x: Tensor, embedding: Tensor) -> Tensor:
        scale, shift = self.modulation(embedding)[..., None, None].chunk(2, 1)
        hidden = F.group_norm(self.conv1(F.silu(self.norm(x))), self.norm.num_groups)
        return x + self.conv2(F.silu(torch.addcmul(shift, hidden, 1 + scale)))


class AttentionBlock(nn.Module):
    """Self-attention over the spatial positions, with a skip connection. It ignores `embedding`."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.GroupNorm(1, width)
        self.qkv = nn.Conv2d(width, 3 * width, 1)
        self.out = _zero_parameters(nn.Conv2d(width, width, 1))

    def forward(self, x: Tensor, embedding: Tensor) -> Tensor:
        tokens = self.qkv(self.norm(x)).flatten(2).transpose(1, 2)  # (batch, tokens, 3 * width)
        query, key, value = tokens.unflatten(2, (3, HEAD_COUNT, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        return x + self.out(attended.unflatten(1, x.shape[2:]).permute(0, 3, 1, 2))


class BlockSequence(nn.ModuleList):
    """Applies its blocks in order, and passes `embedding` to each."""

    def forward(self, x: Tensor, embedding: Tensor) -> Tensor:
        for block in self:
            x = block(x, embedding)
        return x


class UNet(nn.Module):
    """A U-Net at 1/2, 1/4 and 1/8 of the image resolution. A full-resolution level would be too slow on a CPU."""

    def __init__(self, channel_count: int, condition_size: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        fine_width, middle_width, coarse_width = widths
        self.embed = nn.Sequential(
            nn.Linear(SCALAR_ENCODING_SIZE + condition_size, EMBEDDING_SIZE),
            nn.SiLU(),
            nn.Linear(EMBEDDING_SIZE, EMBEDDING_SIZE),
            nn.SiLU(),
        )
        self.stem = nn.Conv2d(channel_count, fine_width, 4, 2, 1)
        self.down = nn.ModuleList(
            [
                BlockSequence([ResidualBlock(fine_width)]),
                BlockSequence([ResidualBlock(middle_width), ResidualBlock(middle_width)]),
            ]
        )
        self.downsample = nn.ModuleList(
            [nn.Conv2d(fine_width, middle_width, 3, 2, 1), nn.Conv2d(middle_width, coarse_width, 3, 2, 1)]
        )
        self.bottleneck = BlockSequence(
            [ResidualBlock(coarse_width), AttentionBlock(coarse_width), ResidualBlock(coarse_width)]
        )
        self.upsample = nn.ModuleList(
            [nn.Conv2d(coarse_width, 4 * middle_width, 1), nn.Conv2d(middle_width, 4 * fine_width, 1)]
        )
        self.up = nn.ModuleList(
            [BlockSequence([ResidualBlock(width), ResidualBlock(width)]) for width in (middle_width, fine_width)]
        )
        self.norm = nn.GroupNorm(fine_width // CHANNELS_PER_GROUP, fine_width)
        self.out = _zero_parameters(nn.Conv2d(fine_width, 4 * channel_count, 3, padding=1))

    def forward(self, x: Tensor, time: Tensor, condition: Tensor) -> Tensor:
        """Returns the velocity at `x` (batch, channels, height, width), with the same shape.

        `time` is (batch,), and `condition` is (batch, condition_size).
        """
        embedding = self.embed(torch.cat([encode_scalars(time), condition], 1))
        x = self.stem(x.contiguous(memory_format=torch.channels_last))
        skips = []
        for level, downsample in zip(self.down, self.downsample, strict=True):
            skips.append(level(x, embedding))
            x = downsample(skips[-1])
        x = self.bottleneck(x, embedding)
        for level, upsample in zip(self.up, self.upsample, strict=True):
            x = level(F.pixel_shuffle(upsample(x), 2) + skips.pop(), embedding)
        return F.pixel_shuffle(self.out(F.silu(self.norm(x))), 2)
