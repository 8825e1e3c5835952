"""The flow-matching networks of the renderer. Time runs from noise (0) to data (1)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gcm.models.unet import SCALAR_ENCODING_SIZE, UNet, encode_scalars


class FlowMatchingModel(nn.Module):
    """A velocity field over images in [-1, 1], conditioned on classifier features."""

    def __init__(self, channel_count: int, feature_size: int, widths: tuple[int, ...], extra_size: int = 0) -> None:
        """A condition has `feature_size + extra_size` values."""
        super().__init__()
        self.velocity = UNet(channel_count, feature_size + extra_size, widths)
        self.center = nn.Buffer(torch.zeros(feature_size))

    def fit(self, features: Tensor) -> None:
        """Stores the mean direction of the training `features` (samples, feature_size)."""
        self.center.copy_(F.normalize(features).mean(0))

    def encode_condition(self, features: Tensor) -> Tensor:
        """Centers the direction of `features` (..., feature_size) and scales it to unit RMS.

        The zero vector is the null condition.
        """
        return F.normalize(F.normalize(features, dim=-1) - self.center, dim=-1) * len(self.center) ** 0.5

    def forward(self, images: Tensor, time: Tensor, condition: Tensor) -> Tensor:
        """Returns the velocity at `images` (batch, channels, height, width) and `time` (batch,)."""
        return self.velocity(images, time, condition)


class DistilledFlowModel(FlowMatchingModel):
    """Predicts the mean velocity of a teacher's guided sampler over a long step, forward or backward in time."""

    BOLDNESS_SCALE = 0.1  # Keeps the encoding smooth in the boldness.

    def __init__(self, channel_count: int, feature_size: int, widths: tuple[int, ...]) -> None:
        super().__init__(channel_count, feature_size, widths, feature_size + 2 * SCALAR_ENCODING_SIZE)

    def copy_teacher(self, teacher: FlowMatchingModel) -> None:
        """Initializes the network to the unguided velocity of `teacher`: the additional inputs get zero weights."""
        state = teacher.state_dict()
        key = "velocity.embed.0.weight"
        state[key] = F.pad(state[key], (0, self.state_dict()[key].shape[1] - state[key].shape[1]))
        self.load_state_dict(state)

    def extend_condition(
        self, condition: Tensor, negative_condition: Tensor, step_size: float, boldness: float
    ) -> Tensor:
        """Returns the condition that `forward` takes, from two outputs (batch, feature_size) of `encode_condition`."""
        scalars = (step_size, self.BOLDNESS_SCALE * boldness)
        encodings = (encode_scalars(torch.full((len(condition),), value, device=condition.device)) for value in scalars)
        return torch.cat([condition, negative_condition, *encodings], 1)
