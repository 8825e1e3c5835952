"""The GCM of images: a ladder VAE with two latent levels, which infers the class attribute y as well as z.

The top level holds y and the first part of z. The prior of the low level depends on the top level, and the second part
of z is the standardized residual from that prior. An intervention on y therefore changes the low level too, while z
stays fixed.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gcm.models.attributes import AttributeScaler
from gcm.models.base_gcm import BaseGcm, SeenClassifier
from gcm.models.gaussian import DiagonalGaussian

Y_SIZE = 32  # As in the paper.
HIDDEN_SIZE = 128
MIN_CHANNEL_MEAN = 1 / 255  # Keeps the initial output bias finite for a channel that is always 0 or always 1.


def _build_downsampling_block(in_channels: int, out_channels: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(in_channels, out_channels, 4, 2, 1), nn.GroupNorm(1, out_channels), nn.SiLU())


class FilmConv2d(nn.Module):
    """A convolution with feature-wise linear modulation (FiLM), which conditions every decoder layer on the class."""

    def __init__(self, convolution: nn.Conv2d | nn.ConvTranspose2d) -> None:
        super().__init__()
        self.convolution = convolution
        self.modulation = nn.Linear(HIDDEN_SIZE, 2 * convolution.out_channels)

    def forward(self, x: Tensor, latents: Tensor) -> Tensor:
        """Convolves `x` (batch, channels, height, width), and modulates it by `latents` (batch, HIDDEN_SIZE)."""
        scale, shift = self.modulation(latents)[..., None, None].chunk(2, 1)
        return F.silu(torch.addcmul(shift, F.group_norm(self.convolution(x), 1), 1 + scale))


class PixelGcm(BaseGcm):
    """A ladder VAE of images in [0, 1]. With `top_z_size` 0, the top level holds only y, as in the CGDL baseline."""

    generates_images = True
    inference_batch_size = 64

    def __init__(
        self, image_shape: tuple[int, ...], seen_attributes: Tensor, width: int, top_z_size: int, low_z_size: int
    ) -> None:
        super().__init__()
        image_height, image_width, channel_count = image_shape
        self.z_split_sizes = [top_z_size, low_z_size]
        self.z_size = top_z_size + low_z_size
        self.grid_shape = (image_height // 4, image_width // 4, width)
        cell_count = self.grid_shape[0] * self.grid_shape[1]

        self.low_encoder = nn.Sequential(
            _build_downsampling_block(channel_count, width // 2), _build_downsampling_block(width // 2, width)
        )
        self.top_encoder = nn.Sequential(
            _build_downsampling_block(width, 2 * width),
            nn.Flatten(),
            nn.Linear((image_height // 8) * (image_width // 8) * 2 * width, HIDDEN_SIZE),
            nn.SiLU(),
        )
        self.low_head = nn.Linear(cell_count * width, 2 * low_z_size)
        self.top_head = nn.Linear(HIDDEN_SIZE, 2 * (Y_SIZE + top_z_size))

        # Maps a class's attributes to the mean of its prior over y.
        self.class_prior_mean = nn.Sequential(
            AttributeScaler(seen_attributes), nn.Linear(seen_attributes.shape[1], Y_SIZE)
        )
        self.top_decoder = nn.Sequential(
            nn.Linear(Y_SIZE + top_z_size, HIDDEN_SIZE), nn.SiLU(), nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE), nn.SiLU()
        )
        self.low_prior = nn.Linear(HIDDEN_SIZE, 2 * low_z_size)
        self.low_decoder = nn.Linear(low_z_size, HIDDEN_SIZE)
        self.to_grid = nn.Linear(HIDDEN_SIZE, cell_count * width)
        self.blocks = nn.ModuleList(
            [
                FilmConv2d(nn.Conv2d(width, width, 3, padding=1)),
                FilmConv2d(nn.ConvTranspose2d(width, width // 2, 4, 2, 1)),
            ]
        )
        self.to_pixels = nn.Conv2d(width // 2, 4 * channel_count, 3, padding=1)

    @torch.no_grad()
    def initialize_output_bias(self, images: Tensor) -> None:
        """Centers the untrained decoder's output on the channel means of `images` (batch, channels, height, width).

        With a zero bias the output is 0.5. On mostly black images, every layer then lowers the logits in the same
        steps, and momentum carries them so far below 0 that the sigmoid passes no gradient.
        """
        channel_logits = images.mean((0, 2, 3)).logit(MIN_CHANNEL_MEAN)
        self.to_pixels.get_parameter("bias").view(len(channel_logits), -1).copy_(channel_logits[:, None])

    def infer_posteriors(self, x: Tensor) -> tuple[DiagonalGaussian, DiagonalGaussian]:
        """Returns Q(Z | X) (batch, z_size) and Q(Y | X) (batch, Y_SIZE) for `x` (batch, channels, height, width)."""
        low_map = self.low_encoder(2 * x - 1)
        top = DiagonalGaussian.from_parameters(self.top_head(self.top_encoder(low_map)))
        prior = DiagonalGaussian.from_parameters(self.low_prior(self.top_decoder(top.mean)))
        low = DiagonalGaussian.from_parameters(self.low_head(low_map.flatten(1))).fuse(prior).standardize(prior)
        z = DiagonalGaussian(*(torch.cat([upper[:, Y_SIZE:], lower], 1) for upper, lower in zip(top, low, strict=True)))
        return z, DiagonalGaussian(*(parameter[:, :Y_SIZE] for parameter in top))

    def encode(self, x: Tensor) -> DiagonalGaussian:
        return self.infer_posteriors(x)[0]

    def generate(self, z: Tensor, attributes: Tensor) -> Tensor:
        return self.generate_logits(z, attributes).sigmoid()

    def generate_logits(self, z: Tensor, attributes: Tensor) -> Tensor:
        """Returns the output of `generate` before the sigmoid."""
        batch_shape = np.broadcast_shapes(z.shape[:-1], attributes.shape[:-1])  # torch's version imports sympy.
        z, y = (latent.expand(*batch_shape, -1).flatten(0, -2) for latent in (z, self.class_prior_mean(attributes)))
        return self._decode_logits(z, y).unflatten(0, batch_shape)

    def infer_class_attribute(self, x: Tensor, classifier: SeenClassifier) -> Tensor:
        return self.infer_posteriors(x)[1].mean

    def decode(self, z: Tensor, y: Tensor) -> Tensor:
        """Returns the images (batch, channels, height, width) for `z` (batch, z_size) and `y` (batch, Y_SIZE)."""
        return self._decode_logits(z, y).sigmoid()

    def reconstruct(self, x: Tensor) -> Tensor:
        """Decodes `x` (batch, channels, height, width) from the means of its inferred z and y, as CGDL does."""
        z, y = self.infer_posteriors(x)
        return self.decode(z.mean, y.mean)

    def _decode_logits(self, z: Tensor, y: Tensor) -> Tensor:
        z_top, z_low = z.split(self.z_split_sizes, 1)
        top = self.top_decoder(torch.cat([y, z_top], 1))
        prior = DiagonalGaussian.from_parameters(self.low_prior(top))
        latents = top + self.low_decoder(prior.mean + prior.std * z_low)
        x = F.silu(self.to_grid(latents)).unflatten(1, self.grid_shape).permute(0, 3, 1, 2)
        for block in self.blocks:
            x = block(x, latents)
        return F.pixel_shuffle(self.to_pixels(x), 2)
