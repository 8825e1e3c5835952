"""The stage that distills the guided sampler into a network that needs half the steps, and one pass for each."""

from collections.abc import Iterator
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor

from gcm.engine import distributed
from gcm.engine.loop import LossTerms, Stage
from gcm.models.flow import DistilledFlowModel
from gcm.rendering.distilled_sampler import STRIDE
from gcm.rendering.flow import create_sampler, encode_counterfactuals, encode_sources
from gcm.training.stages.context import StageContext
from gcm.training.stages.renderer import compute_perceptual_error

Step = tuple[Tensor, float, float, Tensor]  # The initial latents and time, the step size, and the mean velocity.
Example = tuple[Tensor, Tensor, Tensor, Tensor]  # The network's three inputs, and its expected output.


def split_trajectory(trajectory: list[Tensor], times: list[float]) -> Iterator[Step]:
    """Yields one step for every `STRIDE` steps of `trajectory`, which has the latents at each of `times`."""
    for (time, latents), (next_time, next_latents) in pairwise(list(zip(times, trajectory, strict=True))[::STRIDE]):
        yield latents, time, next_time - time, (next_latents - latents) / (next_time - time)


class DistillationStage(Stage[DistilledFlowModel]):
    """Regresses on the teacher's trajectories, as in progressive and guided distillation (Meng et al., 2023)."""

    BATCH_SIZE = 8  # A batch has one boldness, and each of its samples gives an example for every step.
    DEFAULT_BOLDNESS_PROBABILITY = 0.5  # Other batches have a uniform boldness.
    PRIOR_PROBABILITY = 0.1
    BLEND_PROBABILITY = 0.2  # Of a target between two classes.
    PERCEPTUAL_WEIGHT = 0.1

    def __init__(self, name: str, network: DistilledFlowModel, context: StageContext) -> None:
        network.copy_teacher(context.networks.teacher)
        batch_size = max(self.BATCH_SIZE, distributed.get_world_size())
        epochs = context.config.distillation_epochs
        super().__init__(name, network, len(context), epochs, batch_size, adam_lr=5e-4, muon_lr=0.003)
        self.context = context
        self.z = context.evidence.z

    def compute_losses(self, indices: Tensor, progress: float) -> LossTerms:
        with torch.no_grad():
            examples = zip(*self._run_teacher(indices), strict=True)
            latents, time, condition, expected = (torch.cat(parts) for parts in examples)
        velocity = self.network(latents, time, condition)
        flow_loss = F.mse_loss(velocity, expected)
        denoised = (
            (latents + (1 - time.view(-1, 1, 1, 1)) * prediction + 1) / 2 for prediction in (expected, velocity)
        )
        perceptual_loss = compute_perceptual_error(self.context, *denoised)
        return {"loss": flow_loss + self.PERCEPTUAL_WEIGHT * perceptual_loss, "flow": flow_loss}

    def _run_teacher(self, indices: Tensor) -> Iterator[Example]:
        """Renders a random counterfactual of each sample at `indices` as `FlowRenderer` does, and yields its steps."""
        networks = self.context.networks
        boldness_selector, prior_selector, boldness = torch.rand(3).tolist()
        is_prior = prior_selector < self.PRIOR_PROBABILITY
        boldness = 1 if boldness_selector < self.DEFAULT_BOLDNESS_PROBABILITY else 2 * boldness
        sampler = create_sampler(networks, networks.teacher, boldness, is_prior)
        config = sampler.config
        images = self.context.get_image_batch(indices)
        source_condition = encode_sources(networks, self.context.features[indices], is_prior)
        latents = torch.randn_like(images)
        z = torch.randn_like(self.z[indices]) if is_prior else self.z[indices]
        if not is_prior:
            trajectory = sampler.invert(2 * images - 1, source_condition)
            steps = split_trajectory(trajectory, config.inversion_times)
            yield from self._build_examples(steps, source_condition, source_condition, boldness)
            latents = trajectory[-1] + config.noise_scale * latents
        counterfactuals = networks.gcm.generate(z, self._sample_attributes(len(indices)))
        condition, probabilities = encode_counterfactuals(networks, counterfactuals, config)
        trajectory = sampler.sample(latents, condition, source_condition, probabilities)
        steps = split_trajectory(trajectory, config.sampling_times)
        yield from self._build_examples(steps, condition, source_condition, boldness)

    def _sample_attributes(self, count: int) -> Tensor:
        attributes = self.context.networks.attributes
        first, second = attributes[torch.randint(len(attributes), (2, count), device=attributes.device)]
        selector, weight = torch.rand(2, count, 1, device=attributes.device)
        return first.lerp(second, weight * (selector < self.BLEND_PROBABILITY))

    def _build_examples(
        self, steps: Iterator[Step], condition: Tensor, negative_condition: Tensor, boldness: float
    ) -> Iterator[Example]:
        for latents, time, step_size, velocity in steps:
            step_condition = self.network.extend_condition(condition, negative_condition, step_size, boldness)
            yield latents, latents.new_full((len(latents),), time), step_condition, velocity
