"""An adversarially trained classifier, whose input gradient resembles the class (Santurkar et al., 2019).

The flow renderer follows that gradient. It takes no part in a verdict.
"""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gcm.utils.tensors import normalize_rms

WIDTHS = (24, 64, 96, 128)


def _build_conv_block(in_channels: int, out_channels: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, 3, padding=1, bias=False), nn.BatchNorm2d(out_channels), nn.SiLU()
    )


class GuidanceClassifier(nn.Module):
    """Classifies images in [-1, 1]. It uses average pooling, because max pooling makes the input gradient noisy."""

    def __init__(self, channel_count: int, class_count: int) -> None:
        super().__init__()
        self.stem = _build_conv_block(channel_count, WIDTHS[0])
        self.transitions = nn.ModuleList(_build_conv_block(*sizes) for sizes in pairwise(WIDTHS))
        self.residual_blocks = nn.ModuleList(_build_conv_block(width, width) for width in WIDTHS[1:])
        self.head = nn.Linear(WIDTHS[-1], class_count)

    def forward(self, images: Tensor) -> Tensor:
        """Returns the logits (batch, class_count) of `images` (batch, channels, height, width)."""
        x = self.stem(images.contiguous(memory_format=torch.channels_last))
        for transition, residual_block in zip(self.transitions, self.residual_blocks, strict=True):
            x = transition(F.avg_pool2d(x, 2))
            x = x + residual_block(x)
        return self.head(x.mean((2, 3)))

    def compute_input_gradient(self, images: Tensor, labels: Tensor) -> Tensor:
        """Returns the gradient of each label's log-probability with respect to its image, scaled to unit RMS."""
        with torch.enable_grad():
            images = images.detach().requires_grad_()
            (gradient,) = torch.autograd.grad(-F.cross_entropy(self(images), labels, reduction="sum"), images)
        return normalize_rms(gradient)
