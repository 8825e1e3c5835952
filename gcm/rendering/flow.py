"""Decodes a feature GCM's counterfactuals into images: invert the source, then sample under the counterfactual."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from gcm.evidence import Evidence
from gcm.models.components import ModelComponents
from gcm.models.flow import DistilledFlowModel, FlowMatchingModel
from gcm.rendering.config import RenderConfig
from gcm.rendering.distilled_sampler import DistilledSampler
from gcm.rendering.sampler import FlowSampler
from gcm.utils.tensors import map_batches, to_uint8_images
from gcm.utils.torch_state import autocast, full_precision


def create_sampler(networks: ModelComponents, model: FlowMatchingModel, boldness: float, prior: bool) -> FlowSampler:
    """Returns the sampler of `model`. With `prior`, it starts from pure noise instead of an inverted source."""
    sampler_class: type[FlowSampler] = DistilledSampler if isinstance(model, DistilledFlowModel) else FlowSampler
    config = sampler_class.DEFAULT_CONFIG.with_boldness(boldness)
    guidance_classifier = networks.guide if "guide" in networks else None
    return sampler_class(model, guidance_classifier, replace(config, start_time=0.0) if prior else config)


def encode_sources(networks: ModelComponents, features: Tensor, prior: bool) -> Tensor:
    """Returns the renderer's conditions of the sources' `features`. With `prior` there is no source, so they are 0."""
    conditions = networks.renderer.encode_condition(features)
    return torch.zeros_like(conditions) if prior else conditions


def encode_counterfactuals(
    networks: ModelComponents, counterfactuals: Tensor, config: RenderConfig
) -> tuple[Tensor, Tensor]:
    """Returns the renderer's conditions and the seen-class probabilities of `counterfactuals` (..., feature_size)."""
    features = networks.to_features(config.condition_scale * counterfactuals)
    return networks.renderer.encode_condition(features), networks.classifier.compute_logits(features).softmax(-1)


@dataclass(frozen=True)
class FlowRenderer:
    """An image is a function of the source, the counterfactual and `boldness`. Every class takes the same steps."""

    precision: torch.dtype = torch.float32

    @full_precision()
    def render(self, evidence: Evidence, attributes: Tensor, prior: bool = False, boldness: float = 1.0) -> np.ndarray:
        networks = evidence.networks
        sampler = create_sampler(networks, networks.renderer, boldness, prior)
        source_conditions = encode_sources(networks, evidence.features, prior)
        counterfactuals = evidence.generate(evidence.prior_z if prior else evidence.z, attributes)
        conditions, class_probabilities = encode_counterfactuals(networks, counterfactuals, sampler.config)
        noise = evidence.sample_noise(*evidence.images.shape[1:])

        def render_batch(indices: Tensor) -> Tensor:
            latents = noise[indices]
            if not prior:
                inverted = sampler.invert(2 * evidence.images[indices] - 1, source_conditions[indices])[-1]
                latents = inverted + sampler.config.noise_scale * latents
            images = sampler.sample(
                latents,
                conditions[indices].flatten(0, 1),
                source_conditions[indices],
                class_probabilities[indices].flatten(0, 1),
            )[-1]
            return (images.unflatten(0, (len(indices), len(attributes))) + 1) / 2

        with autocast(networks.device, self.precision):
            return to_uint8_images(map_batches(render_batch, torch.arange(len(evidence), device=networks.device), 4))
