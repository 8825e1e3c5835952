"""The training objective of both GCMs: Eq. 5, plus this project's auxiliary terms."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gcm import losses
from gcm.config.schema import Config
from gcm.counterfactual import generate, set_class
from gcm.engine import augmentation
from gcm.engine.loop import LossTerms
from gcm.models.attributes import AttributeScaler
from gcm.models.base_gcm import BaseGcm
from gcm.models.classifier import Classifier
from gcm.models.components import ModelComponents
from gcm.models.critic import Critic
from gcm.models.feature_gcm import FeatureGcm
from gcm.models.gaussian import DiagonalGaussian
from gcm.models.pixel_gcm import PixelGcm

SWAP_TEMPERATURE = 2.0  # Divides the logits, so that a barely recognizable counterfactual still has a loss.
KL_WARMUP_FRACTION = 0.2  # With the full beta from the first step, the posterior of z collapses.
CROSS_ENTROPY_FRACTION = 0.25  # Of a pixel GCM's crispness term; the rest is the absolute error.


def sample_candidate_classes(labels: Tensor, class_count: int, negative_count: int) -> Tensor:
    """Returns class indices (batch, 1 + negative_count): each sample's label, then distinct random other classes."""
    priorities = torch.rand(len(labels), class_count, device=labels.device).scatter(1, labels[:, None], 2.0)
    return priorities.topk(min(1 + negative_count, class_count)).indices


def compute_class_posterior_terms(
    gcm: PixelGcm, y: DiagonalGaussian, labels: Tensor, attributes: Tensor, weight: float
) -> LossTerms:
    """Returns the loss of the posterior `y` = Q(Y | X), given `labels` (batch,) and `attributes` (classes, size).

    It is the KL divergence from the true class's prior, plus `weight` times the cross-entropy over all class priors.
    """
    prior_means = gcm.class_prior_mean(attributes).float()
    cross_entropy = F.cross_entropy(-0.5 * (y.sample()[:, None] - prior_means).square().sum(2), labels)
    return {
        "loss": losses.compute_kl_divergence(y, prior_means[labels]) + weight * cross_entropy,
        "inference": cross_entropy,
    }


class GcmObjective(nn.Module):
    """Holds the trainable modules: the GCM and, if rho is positive, the critic. `x_size` counts one x's elements."""

    def __init__(self, gcm: BaseGcm, config: Config, networks: ModelComponents, x_size: int) -> None:
        super().__init__()
        self.gcm = gcm
        self.config = config
        self.attributes = networks.seen_attributes
        self.class_means = networks.class_means if gcm is networks.gcm else None
        self.scale = AttributeScaler(self.attributes)
        self.critic = Critic(x_size, self.attributes.shape[1]).to(networks.device) if config.rho else None
        # Bound methods keep the frozen classifier out of this module's state dict.
        classifier = networks.classifier
        self.compute_logits = classifier.compute_logits
        self.compute_feature_maps = classifier.compute_feature_maps if isinstance(classifier, Classifier) else None
        self.to_features = networks.to_features

    def forward(self, x: Tensor, labels: Tensor, progress: float) -> LossTerms:
        """Returns the loss terms for `x`: images (batch, channels, height, width) or embeddings (batch, size)."""
        config = self.config
        terms = {}
        auxiliary_loss = x.new_zeros(())
        if isinstance(self.gcm, PixelGcm):
            z, y = self.gcm.infer_posteriors(x)
            terms = compute_class_posterior_terms(self.gcm, y, labels, self.attributes, config.inference)
            auxiliary_loss = terms["loss"]
        else:
            z = self.gcm.encode(x)

        needs_negatives = config.nu or config.swap or config.closeness
        candidates = sample_candidate_classes(labels, len(self.attributes), config.negatives if needs_negatives else 0)
        generated, pixel_logits = self._generate_candidates(z.sample(), candidates)
        reconstruction = generated[:, 0]

        error = terms["reconstruction"] = losses.compute_squared_error(x, reconstruction)
        kl = terms["kl"] = losses.compute_kl_divergence(z)
        l_z = losses.compute_beta_vae_loss(
            config.reconstruction * error, kl, config.beta * min(1, progress / KL_WARMUP_FRACTION)
        )
        l_y = l_f = x.new_zeros(())
        if config.nu:
            l_y = terms["contrastive"] = losses.compute_contrastive_loss(x, generated, config.temperature)
        true_attributes = self.scale(self.attributes[labels])
        if self.critic:
            l_f = terms["critic"] = losses.compute_wgan_loss(
                partial(self.critic.score_with_reversed_gradient, attributes=true_attributes), x, reconstruction
            )
        if regressor := getattr(self.gcm, "regressor", None):
            terms["regressor"] = losses.compute_regression_loss(
                regressor(torch.stack([x, reconstruction])), true_attributes
            )
            auxiliary_loss = auxiliary_loss + config.regressor * terms["regressor"]

        if config.crispness:
            crispness_loss = losses.compute_absolute_error(x, reconstruction)
            if pixel_logits is not None:
                # The absolute error saturates the sigmoid; the cross-entropy keeps a gradient at saturated pixels.
                cross_entropy = losses.compute_binary_cross_entropy(x, pixel_logits[:, 0])
                crispness_loss = crispness_loss.lerp(cross_entropy, CROSS_ENTROPY_FRACTION)
            auxiliary_loss = auxiliary_loss + config.crispness * crispness_loss
        if config.perceptual and self.compute_feature_maps and self.gcm.generates_images:
            terms["perceptual"] = losses.compute_perceptual_loss(*map(self.compute_feature_maps, (x, reconstruction)))
            auxiliary_loss = auxiliary_loss + config.perceptual * terms["perceptual"]
        if config.swap:
            # The random warp prevents a faint adversarial pattern from satisfying the classifier.
            swapped = (
                augmentation.random_affine(generated[:, 1], 0.15) if self.gcm.generates_images else generated[:, 1]
            )
            terms["swap"] = F.cross_entropy(
                self.compute_logits(self.to_features(swapped)) / SWAP_TEMPERATURE, candidates[:, 1]
            )
            auxiliary_loss = auxiliary_loss + config.swap * terms["swap"]
        if config.closeness:
            auxiliary_loss = auxiliary_loss + config.closeness * losses.compute_absolute_error(x, generated[:, 1])
        return terms | {
            "loss": losses.compute_faithful_objective(l_z, l_y, l_f, config.nu, config.rho) + auxiliary_loss
        }

    def _generate_candidates(self, z: Tensor, candidates: Tensor) -> tuple[Tensor, Tensor | None]:
        """Returns the counterfactuals (batch, candidates, *x) of the classes `candidates`, and their pixel logits."""
        if isinstance(self.gcm, FeatureGcm) and self.class_means is not None:  # m(y) has no trainable parameter.
            return self.gcm.generate_residuals(z).float()[:, None] + self.class_means[candidates], None
        latents = set_class(z, self.attributes[candidates])
        if isinstance(self.gcm, PixelGcm):
            pixel_logits = self.gcm.generate_logits(*latents).float()
            return pixel_logits.sigmoid(), pixel_logits
        return generate(self.gcm, *latents).float(), None
