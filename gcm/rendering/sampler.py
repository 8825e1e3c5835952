"""Integrates the flow-matching ODE: backward to invert an image, and forward with guidance to sample one."""

from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

from torch import Tensor

from gcm.models.flow import FlowMatchingModel
from gcm.models.guidance_classifier import GuidanceClassifier
from gcm.rendering.config import RenderConfig
from gcm.utils.tensors import normalize_rms


@dataclass(frozen=True)
class FlowSampler:
    """Images and latents are (batch, channels, height, width), with images in [-1, 1].

    Each method returns a trajectory: the initial latents, and those after each step.
    """

    DEFAULT_CONFIG: ClassVar[RenderConfig] = RenderConfig()

    model: FlowMatchingModel
    guidance_classifier: GuidanceClassifier | None
    config: RenderConfig

    def invert(self, images: Tensor, condition: Tensor) -> list[Tensor]:
        """Integrates `images` back to `start_time`, with the two-step Adams-Bashforth method.

        The latents hold what `condition` does not explain.
        """
        trajectory = [images]
        previous_velocity = None
        for time, next_time in pairwise(self.config.inversion_times):
            velocity = self._predict_velocity(trajectory[-1], time, condition)
            slope = velocity if previous_velocity is None else 1.5 * velocity - 0.5 * previous_velocity
            trajectory.append(trajectory[-1] + (next_time - time) * slope)
            previous_velocity = velocity
        return trajectory

    def sample(
        self, latents: Tensor, condition: Tensor, negative_condition: Tensor, class_probabilities: Tensor
    ) -> list[Tensor]:
        """Integrates each of `latents` from `start_time` to one image per target, with Euler steps.

        `latents` and `negative_condition` have one row per source. `condition`, `class_probabilities` (over the seen
        classes, for the guidance classifier) and the result have one row per source and target, grouped by source.

        Classifier-free guidance moves away from `negative_condition`, so it vanishes as the two conditions approach.
        Its direction costs a second pass of the network. The targets of a source share that pass in the first step,
        and every second later step reuses the previous direction.
        """
        config = self.config
        target_count = len(condition) // len(latents)
        negative_velocity = self._predict_velocity(latents, config.start_time, negative_condition)
        latents, negative_condition, negative_velocity = (
            rows.repeat_interleave(target_count, 0) for rows in (latents, negative_condition, negative_velocity)
        )
        trajectory = [latents]
        for step, (time, next_time) in enumerate(pairwise(config.sampling_times)):
            velocity = self._predict_velocity(latents, time, condition)
            if time < config.guidance_end_time:
                if step % 2:
                    negative_velocity = self._predict_velocity(latents, time, negative_condition)
                if step % 2 or step == 0:
                    guidance_delta = _clip_guidance(velocity - negative_velocity, config.max_guidance_rms)
                velocity = velocity + config.guidance_scale * guidance_delta
            latents = self._take_step(latents, velocity, time, next_time, class_probabilities, guidance_time=time)
            trajectory.append(latents)
        return trajectory

    def _predict_velocity(self, latents: Tensor, time: float, condition: Tensor) -> Tensor:
        return self.model(latents, latents.new_full((len(latents),), time), condition)

    def _take_step(
        self,
        latents: Tensor,
        velocity: Tensor,
        time: float,
        next_time: float,
        class_probabilities: Tensor,
        guidance_time: float,
    ) -> Tensor:
        """Returns the latents at `next_time`, on the line to the image that `velocity` predicts, after guidance."""
        denoised = self._apply_classifier_guidance(latents + (1 - time) * velocity, guidance_time, class_probabilities)
        return latents.lerp(denoised, (next_time - time) / (1 - time))

    def _apply_classifier_guidance(self, images: Tensor, time: float, class_probabilities: Tensor) -> Tensor:
        """Clamps the denoised `images` and, if `time` is in the guided range, steps toward the most probable class.

        The step falls to zero for an even blend of two classes.
        """
        images = images.clamp(-1, 1)
        is_guided = self.config.classifier_guidance_start_time <= time < self.config.guidance_end_time
        if self.guidance_classifier is None or not is_guided:
            return images
        probability, labels = class_probabilities.max(1)
        step_size = self.config.classifier_guidance_scale * (2 * probability - 1).clamp_min(0)
        direction = normalize_rms(_desaturate(self.guidance_classifier.compute_input_gradient(images, labels)))
        return (images + step_size.view(-1, 1, 1, 1) * direction).clamp(-1, 1)


def _desaturate(delta: Tensor) -> Tensor:
    """Halves the chroma of `delta`, so that guidance does not impose a class's typical colors."""
    return delta.mean(1, keepdim=True).lerp(delta, 0.5)


def _clip_guidance(guidance_delta: Tensor, max_rms: float) -> Tensor:
    """Prevents oversaturation: desaturates `guidance_delta`, subtracts each channel's spatial mean, and clips each
    sample's RMS to `max_rms`."""
    guidance_delta = _desaturate(guidance_delta)
    guidance_delta = guidance_delta - guidance_delta.mean((2, 3), keepdim=True)
    rms = guidance_delta.square().mean((1, 2, 3), keepdim=True).sqrt()
    return guidance_delta * max_rms / rms.clamp_min(max_rms)
