"""Saliency maps of the image regions that support a class. `gate_saliency` explains the gate instead."""

import copy
import math
from collections.abc import Sequence
from enum import StrEnum, auto

import numpy as np
import torch
import torch.nn.functional as F
from PIL import ImageColor
from torch import Tensor, nn

from gcm.analysis.masking import fill_with_median
from gcm.evidence import Evidence
from gcm.gates import prior_classifier
from gcm.inference.recognizer import Recognizer
from gcm.models.attributes import AttributeScaler, fit_ridge
from gcm.models.classifier import Classifier
from gcm.utils.torch_state import full_precision

MIN_CAM_GRID_SIZE = 7  # Grad-CAM uses the deepest block whose output has at least this many cells per side.
CLASS_COLOR = "#00c853"
CLEAR_FRACTION = 0.15  # An overlay leaves values below this fraction of its scale transparent.


class SaliencyMethod(StrEnum):
    GRAD_CAM = auto()
    OCCLUSION = auto()


class AttributionModel(nn.Module):
    """The classifier, extended to all classes. An unseen class's logit is a linear combination of the seen logits."""

    def __init__(self, model: Recognizer) -> None:
        super().__init__()
        classifier = model.networks.classifier
        # Captum hooks a layer, so each caller needs its own copy of the classifier.
        self.classifier = copy.deepcopy(classifier) if isinstance(classifier, Classifier) else classifier
        self.backbone = model.networks.backbone
        seen_class_count = model.networks.seen_class_count
        attributes = AttributeScaler(model.networks.attributes[:seen_class_count])(model.networks.attributes)
        identity = torch.eye(seen_class_count, device=model.device)
        self.mixtures = torch.cat(
            [identity, attributes[seen_class_count:] @ fit_ridge(attributes[:seen_class_count], identity)[0]]
        )

    def compute_logits(self, features: Tensor) -> Tensor:
        """Maps classifier features (images, features) to logits (images, classes)."""
        return self.classifier.compute_logits(features) @ self.mixtures.T

    def forward(self, images: Tensor) -> Tensor:
        return self.compute_logits(self.classifier.extract_features(images))


def compute_grad_cam(model: AttributionModel, images: Tensor, targets: Tensor) -> Tensor:
    """Returns the Grad-CAM maps (images, height, width) of `images` (images, channels, height, width).

    Before the last block, the gradient differs between cells. It is therefore multiplied with the activations cell by
    cell: its spatial mean would mark the background.
    """
    from captum.attr import LayerGradientXActivation

    classifier = model.classifier
    images = images.clone().requires_grad_()
    if not isinstance(classifier, Classifier):
        return torch.cat(
            [_compute_backbone_grad_cam(model, *pair) for pair in zip(images.split(1), targets, strict=True)]
        )
    depths = range(1, len(classifier.blocks) + 1)
    depth = max((depth for depth in depths if images.shape[2] / 2**depth >= MIN_CAM_GRID_SIZE), default=1)
    products = LayerGradientXActivation(model, classifier.blocks[depth - 1]).attribute(images, targets)
    assert isinstance(products, Tensor)
    # Pooling rounds up, so the last cells may extend past the image.
    maps = F.interpolate(products.sum(1, keepdim=True).relu(), scale_factor=2**depth, mode="bilinear")
    maps = maps[..., : images.shape[2], : images.shape[3]]
    if classifier.is_flip_invariant:
        unflipped, flipped = maps.chunk(2)
        maps = unflipped + flipped.flip(3)
    return maps[:, 0]


def _compute_backbone_grad_cam(model: AttributionModel, image: Tensor, target: Tensor) -> Tensor:
    """Captum requires a layer with a spatial output, and a transformer's layers output a sequence of tokens."""
    assert model.backbone
    features, activations = model.backbone.compute_features_and_activations(image)
    (gradient,) = torch.autograd.grad(model.compute_logits(features)[0, target], activations)
    if activations.ndim == 3:
        grid_size = math.isqrt(activations.shape[1])  # The class and register tokens precede the patch tokens.
        activations, gradient = (
            tokens[:, -grid_size * grid_size :].mT.unflatten(2, (grid_size, grid_size))
            for tokens in (activations, gradient)
        )
    cam = (activations * gradient.mean((2, 3), keepdim=True)).sum(1, keepdim=True).relu()
    return model.backbone.transform.to_image_maps(cam, image.shape[2:])[:, 0]


def compute_occlusion(model: AttributionModel, images: Tensor, targets: Tensor) -> Tensor:
    """Returns (images, height, width): the drop in the target's logit when a window takes the image's median color."""
    from captum.attr import Occlusion

    channel_count = images.shape[1]
    window_size = images.shape[2] // 4
    baselines = fill_with_median(images)
    window_shape = (channel_count, window_size, window_size)
    strides = (channel_count, window_size * 3 // 4, window_size * 3 // 4)
    return Occlusion(model).attribute(images, window_shape, strides, baselines, targets).mean(1).relu()


ATTRIBUTION_FUNCTIONS = {SaliencyMethod.GRAD_CAM: compute_grad_cam, SaliencyMethod.OCCLUSION: compute_occlusion}


@full_precision()
def compute_saliency(
    model: Recognizer, inputs: np.ndarray, targets: Sequence[int], method: SaliencyMethod = SaliencyMethod.GRAD_CAM
) -> np.ndarray:
    """Returns non-negative maps (images, height, width) of the preprocessed `inputs`, for the classes `targets`."""
    evidence = model.compute_outputs(inputs)
    target_labels = torch.tensor(targets, device=model.device)
    maps = ATTRIBUTION_FUNCTIONS[method](AttributionModel(model), evidence.images, target_labels)
    return maps.detach().cpu().numpy()


@full_precision()
def compute_margins(model: Recognizer, evidence: Evidence, targets: Sequence[int]) -> np.ndarray:
    """Returns (samples,): the logit of each class in `targets`, minus the largest logit of the other classes.

    A zero-shot model's logits are those of its prior-z classifier, which covers the unseen classes too.
    """
    state = model.gate_states.get("prior_classifier")
    logits = prior_classifier.compute_logits(evidence, state) if state else evidence.logits
    indices = torch.tensor(targets, device=model.device)[:, None]
    return (logits.gather(1, indices)[:, 0] - logits.scatter(1, indices, -math.inf).amax(1)).cpu().numpy()


def overlay_saliency(
    images: np.ndarray, maps: np.ndarray, opacity: float, max_value: float | None = None, color: str = CLASS_COLOR
) -> np.ndarray:
    """Returns uint8 (images, height, width, 3): `images` in grayscale, tinted with `color` where `maps` is high.

    The tint rises from none at `CLEAR_FRACTION` of `max_value` to `opacity` at `max_value`, which defaults to each
    map's own maximum. In grayscale, no color of an image can be mistaken for the tint.
    """
    scales = maps.max((1, 2), keepdims=True) if max_value is None else max_value
    intensities = (maps / np.maximum(scales, 1e-12) - CLEAR_FRACTION) / (1 - CLEAR_FRACTION)
    alphas = opacity * intensities.clip(0, 1)[..., None]
    return np.rint((1 - alphas) * images.mean(3, keepdims=True) + alphas * ImageColor.getrgb(color)).astype(np.uint8)
