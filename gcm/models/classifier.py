"""The seen expert for images. Distances are measured in a transform of its pooled features."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gcm.models.winograd import WinogradConv2d

MIN_PATCH_MAGNITUDE = 0.01  # In standard deviations of the training patches. It keeps the logarithm finite.


class ConvBlock(nn.Module):
    """Two convolutions, with a max pooling between them that halves the height and width."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.conv1 = WinogradConv2d(in_channels, out_channels)
        self.norm1 = nn.BatchNorm2d(out_channels, momentum=0.2)
        self.conv2 = WinogradConv2d(out_channels, out_channels)
        self.norm2 = nn.BatchNorm2d(out_channels, momentum=0.2)
        # An initialization near the identity speeds up convergence.
        nn.init.dirac_(self.conv1.weight[:in_channels])
        nn.init.dirac_(self.conv2.weight)

    def forward(self, x: Tensor) -> Tensor:
        x = F.gelu(self.norm1(F.max_pool2d(self.conv1(x), 2, ceil_mode=True)))
        return F.gelu(self.norm2(self.conv2(x)))


class Classifier(nn.Module):
    """A convolutional classifier of images (batch, channels, height, width) in [0, 1]."""

    def __init__(self, channel_count: int, class_count: int, widths: tuple[int, ...], is_flip_invariant: bool) -> None:
        super().__init__()
        self.is_flip_invariant = is_flip_invariant
        self.whitening = nn.Conv2d(channel_count, 8 * channel_count, 2).requires_grad_(False)
        self.blocks = nn.ModuleList(ConvBlock(*sizes) for sizes in pairwise((8 * channel_count, *widths)))
        self.head = nn.Linear(widths[-1], class_count, bias=False)

    @torch.no_grad()
    def fit(self, images: Tensor) -> None:
        """Sets the first layer to whiten the 2 x 2 patches of `images`, with both signs of each principal component."""
        patches = F.unfold(images.cpu(), 2).transpose(1, 2).flatten(0, 1)
        eigenvalues, eigenvectors = torch.linalg.eigh(patches.T.cov())
        filters = eigenvectors.T / (eigenvalues[:, None] + 5e-5).sqrt()
        filters = torch.cat([filters, -filters])
        self.whitening.weight.copy_(filters.view(self.whitening.weight.shape))
        self.whitening.get_parameter("bias").copy_(-filters @ patches.mean(0))

    def compute_patch_statistics(self, images: Tensor) -> Tensor:
        """Returns each image's mean log magnitude along the whitened patch components, (batch, 4 * channels)."""
        components = self.whitening(images).chunk(2, 1)[0]  # The second half has the opposite signs.
        return (components.abs() + MIN_PATCH_MAGNITUDE).log().mean((2, 3))

    def compute_feature_maps(self, images: Tensor) -> list[Tensor]:
        """Returns each block's output (batch, block width, height, width)."""
        feature_maps = [F.gelu(self.whitening(images))]
        for block in self.blocks:
            feature_maps.append(block(feature_maps[-1]))
        return feature_maps[1:]

    def extract_features(self, images: Tensor) -> Tensor:
        """Returns the last feature map's spatial means followed by its spatial maxima, (batch, 2 * widths[-1]).

        Only the means feed the head, so the maxima keep more information about atypical images. In eval mode, a
        flip-invariant classifier averages the features of each image and of its horizontal flip.
        """
        averages_flips = self.is_flip_invariant and not self.training
        feature_map = self.compute_feature_maps(torch.cat([images, images.flip(3)]) if averages_flips else images)[-1]
        pooled = torch.cat([feature_map.mean((2, 3)), feature_map.amax((2, 3))], 1)
        return pooled.unflatten(0, (2, -1)).mean(0) if averages_flips else pooled

    def compute_logits(self, features: Tensor) -> Tensor:
        """Returns the logits (..., class_count) for the output of `extract_features`."""
        return self.head(features[..., : self.head.in_features])

    def forward(self, images: Tensor) -> Tensor:
        """Returns the logits (batch, class_count) of `images`."""
        return self.compute_logits(self.extract_features(images))
