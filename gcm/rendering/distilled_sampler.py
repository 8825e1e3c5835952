"""Samples with a distilled network, which imitates several steps of `FlowSampler` in one pass."""

from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

from torch import Tensor

from gcm.models.flow import DistilledFlowModel
from gcm.rendering.config import RenderConfig
from gcm.rendering.sampler import FlowSampler

STRIDE = 2  # The number of the teacher's steps that one step replaces.


@dataclass(frozen=True)
class DistilledSampler(FlowSampler):
    """Needs no second pass for classifier-free guidance, which the network has learned.

    It still follows the guidance classifier, because a short distillation learns little of that gradient.
    """

    # A distilled network's images are more typical of their class. A later start and an unscaled condition offset that.
    DEFAULT_CONFIG: ClassVar[RenderConfig] = RenderConfig(start_time=1 / 3, condition_scale=1.0)

    model: DistilledFlowModel

    def invert(self, images: Tensor, condition: Tensor) -> list[Tensor]:
        trajectory = [images]
        for time, next_time in pairwise(self.config.inversion_times[::STRIDE]):
            velocity = self._predict_mean_velocity(trajectory[-1], time, next_time, condition, condition)
            trajectory.append(trajectory[-1] + (next_time - time) * velocity)
        return trajectory

    def sample(
        self, latents: Tensor, condition: Tensor, negative_condition: Tensor, class_probabilities: Tensor
    ) -> list[Tensor]:
        target_count = len(condition) // len(latents)
        latents, negative_condition = (
            rows.repeat_interleave(target_count, 0) for rows in (latents, negative_condition)
        )
        trajectory = [latents]
        for time, next_time in pairwise(self.config.sampling_times[::STRIDE]):
            velocity = self._predict_mean_velocity(latents, time, next_time, condition, negative_condition)
            midpoint = (time + next_time) / 2
            latents = self._take_step(latents, velocity, time, next_time, class_probabilities, guidance_time=midpoint)
            trajectory.append(latents)
        return trajectory

    def _predict_mean_velocity(
        self, latents: Tensor, time: float, next_time: float, condition: Tensor, negative_condition: Tensor
    ) -> Tensor:
        condition = self.model.extend_condition(condition, negative_condition, next_time - time, self.config.boldness)
        return self._predict_velocity(latents, time, condition)
