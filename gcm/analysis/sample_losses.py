"""The paper's loss terms for one sample, computed by the functions that training uses."""

from dataclasses import dataclass

import torch

from gcm import counterfactual, losses
from gcm.inference.explanation import Explanation


@dataclass(frozen=True)
class SampleLosses:
    squared_error: float  # Summed over the dimensions of x.
    kl: float
    l_z: float
    l_y: float
    objective: float  # Eq. 5 without the critic, which a checkpoint does not store.
    generator_distances: dict[str, float]  # To each seen class's counterfactual, in the GCM's output space.


@torch.no_grad()
def compute_sample_losses(explanation: Explanation, true_class: str) -> SampleLosses:
    """Returns the losses of the sample as a training sample of the seen `true_class`, with z at its mean."""
    evidence = explanation.evidence
    networks = evidence.networks
    config = networks.config
    label = explanation.classes.index(true_class)
    generated = evidence.generate(evidence.z, networks.attributes[: networks.seen_class_count])
    squared_error = losses.compute_squared_error(evidence.x, generated[:, label])
    kl = losses.compute_kl_divergence(networks.gcm.encode(evidence.x))
    l_z = losses.compute_beta_vae_loss(config.reconstruction * squared_error, kl, config.beta)
    l_y = losses.compute_contrastive_loss(evidence.x, generated.roll(-label, 1), config.temperature)
    objective = losses.compute_faithful_objective(l_z, l_y, torch.zeros_like(l_z), config.nu, config.rho)
    distances = counterfactual.compute_distances(evidence.x, generated)[0].tolist()
    distances_by_class = dict(zip(explanation.seen_classes, distances, strict=True))
    return SampleLosses(
        squared_error.item(),
        kl.item(),
        l_z.item(),
        l_y.item(),
        objective.item(),
        distances_by_class,
    )
