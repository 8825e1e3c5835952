"""Latent traversals of a pixel GCM: what each dimension of z changes in an image. No gate reads these images."""

import numpy as np
import torch

from gcm import counterfactual
from gcm.inference.explanation import MAX_DISPLAYED_CLASSES, Explanation
from gcm.models.components import ModelComponents
from gcm.utils.tensors import to_uint8_images
from gcm.utils.torch_state import full_precision

MIN_RELATIVE_EFFECT = 0.1  # A dimension with less than this fraction of the largest effect is inactive.


@torch.no_grad()
@full_precision()
def compute_dimension_effects(networks: ModelComponents) -> np.ndarray:
    """Returns the mean absolute pixel change (z_size,) when one dimension of z goes from -1 to 1 and the others are 0.

    The mean is over the first `MAX_DISPLAYED_CLASSES` classes. Pixels are in [0, 1].
    """
    unit_vectors = torch.eye(networks.gcm.z_size, device=networks.device)
    attributes = networks.attributes[:MAX_DISPLAYED_CLASSES]
    positive, negative = (
        counterfactual.generate(networks.gcm, *counterfactual.set_class(z, attributes))
        for z in (unit_vectors, -unit_vectors)
    )
    return (positive - negative).abs().flatten(1).mean(1).cpu().numpy()


def rank_active_dimensions(networks: ModelComponents) -> list[int]:
    """Returns the indices of the dimensions of z that visibly change an image, largest effect first."""
    effects = compute_dimension_effects(networks)
    return [int(index) for index in np.argsort(-effects) if effects[index] >= MIN_RELATIVE_EFFECT * effects.max()]


def render_z(explanation: Explanation, z: np.ndarray, target: str) -> np.ndarray:
    """Returns the uint8 images (vectors, height, width, channels) of class `target` for `z` (vectors, z_size)."""
    networks = explanation.networks
    attributes = networks.to_attribute_tensor(explanation.get_attributes(target))
    z_tensor = torch.tensor(z, dtype=torch.float32, device=networks.device)
    return to_uint8_images(explanation.evidence.generate(z_tensor, attributes))[:, 0]
