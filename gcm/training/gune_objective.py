"""The training objective of Gune et al. (BMVC 2019), reconstructed from the paper's supplement alone.

A conditional WGAN learns to generate seen classes. Pseudo-unseen prototypes lie near the seen attributes, and the
samples generated from them train the domain classifier's extra class.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gcm import losses
from gcm.engine.loop import LossTerms
from gcm.models.attributes import AttributeScaler
from gcm.models.critic import Critic
from gcm.models.domain_classifier import CONFIDENCE_BIN_COUNT, MAX_EPOCHS, DomainClassifier, compute_confidence
from gcm.models.feature_gcm import build_mlp

STEPS_PER_EPOCH = 40
NOISE_SIZE = 32
PROTOTYPES_PER_CLASS = 4
WINDOW_EPOCHS = 5
CONVERGENCE_TOLERANCE = 0.05  # Relative to the largest Wasserstein estimate.
MAX_PRETRAINING_EPOCHS = 30


def has_converged(wasserstein: Tensor) -> bool:
    """Returns whether the means of the last two windows of the estimates `wasserstein` (epochs,) are close."""
    if len(wasserstein) < 4 * WINDOW_EPOCHS:
        return False
    previous_mean, last_mean = wasserstein[-2 * WINDOW_EPOCHS :].view(2, WINDOW_EPOCHS).mean(1)
    return bool((last_mean - previous_mean).abs() < CONVERGENCE_TOLERANCE * wasserstein.abs().max())


class GuneObjective(nn.Module):
    """Holds the WGAN, the prototypes and the domain classifier.

    If `is_cooperative`, they train jointly until the Wasserstein estimate converges. Otherwise the WGAN trains alone
    until then, and is frozen while the domain classifier trains.
    """

    def __init__(
        self, classifier: DomainClassifier, seen_attributes: Tensor, feature_size: int, is_cooperative: bool
    ) -> None:
        super().__init__()
        self.classifier = classifier
        self.is_cooperative = is_cooperative
        scaled = F.normalize(AttributeScaler(seen_attributes)(seen_attributes))
        # The SVD basis has at most one dimension per seen class.
        self.attributes = scaled @ torch.linalg.svd(scaled.cpu(), full_matrices=False).Vh.T.to(scaled)
        self.generator = build_mlp(NOISE_SIZE + self.attributes.shape[1], 512, feature_size)
        self.critic = Critic(feature_size, self.attributes.shape[1])
        self.margin = torch.cdist(self.attributes, self.attributes).fill_diagonal_(torch.inf).amin(1).median()
        # A prototype moves only in the span of the seen attributes, on which the generator was trained.
        self.mixtures = nn.Parameter(torch.randn(PROTOTYPES_PER_CLASS * len(scaled), len(scaled)) / len(scaled) ** 0.5)
        self.is_frozen = nn.Buffer(torch.tensor(False))

    def forward(self, x: Tensor, labels: Tensor, progress: float) -> LossTerms:
        """Returns the loss terms for the embeddings `x` (batch, feature_size) of the classes `labels` (batch,)."""
        prototype_labels = torch.arange(len(self.mixtures), device=x.device) % len(self.attributes)
        prototypes = F.normalize(self.attributes[prototype_labels] + self.mixtures @ self.attributes)
        prototype_loss = losses.compute_prototype_loss(prototypes, self.attributes, prototype_labels, self.margin)

        attributes = self._to_unit_rms(self.attributes[labels])
        generated = self._to_unit_rms(self._generate(self.attributes[labels]))
        real = self._to_unit_rms(x)
        wgan_loss = losses.compute_wgan_loss(
            lambda samples: self.critic.score_with_reversed_gradient(samples, attributes), real, generated
        )
        with torch.no_grad():
            wasserstein = (self.critic(real, attributes) - self.critic(generated, attributes)).mean()

        pseudo_unseen = self._generate(
            prototypes.detach()[torch.randint(len(prototype_labels), (len(x) // 2,), device=x.device)]
        )
        logits = self.classifier(torch.cat([x, pseudo_unseen if self.is_cooperative else pseudo_unseen.detach()]))
        targets = F.pad(labels, (0, len(pseudo_unseen)), value=len(self.attributes))
        domain_loss = F.cross_entropy(logits, targets)
        self._record_statistics(
            min(int(progress * MAX_EPOCHS + 1e-6), MAX_EPOCHS - 1), wasserstein, logits.detach(), targets
        )

        loss = wgan_loss + domain_loss if self.is_cooperative else torch.where(self.is_frozen, domain_loss, wgan_loss)
        return {"loss": loss + prototype_loss, "wasserstein": wasserstein, "domain": domain_loss}

    def finish_epoch(self, epoch: int) -> bool:
        """Freezes a pretrained WGAN once it converges. Returns True if cooperative training has converged."""
        self.classifier.epoch_count.fill_(epoch + 1)
        is_converged = has_converged(self.classifier.wasserstein[: epoch + 1])
        if not self.is_cooperative and (is_converged or epoch + 1 >= MAX_PRETRAINING_EPOCHS):
            self.is_frozen.fill_(True)
        return self.is_cooperative and is_converged

    def _to_unit_rms(self, vectors: Tensor) -> Tensor:
        """Scales unit-norm `vectors` (batch, size) to an RMS of 1, which the gradient penalty assumes."""
        return vectors * vectors.shape[1] ** 0.5

    def _generate(self, attributes: Tensor) -> Tensor:
        noise = torch.randn(len(attributes), NOISE_SIZE, device=attributes.device)
        generated = self.generator(torch.cat([noise, self._to_unit_rms(attributes)], 1)).float()
        return F.normalize(generated)  # Real embeddings have approximately unit norm.

    def _record_statistics(self, epoch: int, wasserstein: Tensor, logits: Tensor, targets: Tensor) -> None:
        domains = F.one_hot((targets == len(self.attributes)).long(), 2).float()
        bins = F.one_hot(
            (compute_confidence(logits) * CONFIDENCE_BIN_COUNT).long().clamp_max(CONFIDENCE_BIN_COUNT - 1),
            CONFIDENCE_BIN_COUNT,
        ).float()
        is_correct = (logits.argmax(1) == targets)[:, None]
        self.classifier.wasserstein[epoch] += wasserstein / STEPS_PER_EPOCH
        self.classifier.histograms[epoch] += (
            (domains / domains.sum(0)).T @ torch.where(is_correct, bins, 0) / STEPS_PER_EPOCH
        )
