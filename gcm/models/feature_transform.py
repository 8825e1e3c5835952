"""The transform into the space where the feature GCM generates and the default gate measures distances."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gcm.models.attributes import AttributeScaler, fit_ridge
from gcm.utils.tensors import compute_class_means

MAX_DIRECTION_COUNT = 96
SHRINKAGE = 3.0  # In units of the mean variance. Only directions with a much larger variance are attenuated.
ZERO_SHOT_SHRINKAGE = 6.0
ZERO_SHOT_WITHIN_CLASS_WEIGHT = 0.3  # Relative to the covariance of the attribute regression's residuals.


def _apply_signed_power(values: Tensor, exponent: float) -> Tensor:
    return values.sign() * values.abs().pow(exponent)


class FeatureTransform(nn.Module):
    """Maps features to embeddings, invertibly except for the features' norm.

    It applies a signed power, normalizes, centers, and attenuates the directions of largest within-class variance.
    """

    def __init__(self, feature_size: int, power: float) -> None:
        super().__init__()
        self.power = power
        direction_count = min(MAX_DIRECTION_COUNT, feature_size)
        self.center = nn.Buffer(torch.ones(feature_size))
        self.directions = nn.Buffer(torch.ones(feature_size, direction_count))  # Orthonormal columns.
        self.gains = nn.Buffer(torch.ones(direction_count))
        # Makes the mean embedding norm 1, so that one set of loss weights suits any classifier.
        self.scale = nn.Buffer(torch.ones(()))
        self.mean_norm = nn.Buffer(torch.ones(()))  # The mean norm of the training features.

    def fit(self, features: Tensor, labels: Tensor, attributes: Tensor | None = None) -> None:
        """Fits the transform to the training `features` (samples, feature_size) and `labels` (samples,).

        Given the seen classes' `attributes`, it also attenuates the directions that the attributes do not predict.
        """
        normalized = F.normalize(_apply_signed_power(features, self.power))
        class_means = compute_class_means(normalized, labels)
        covariance = (normalized - class_means[labels]).T.cov()
        if attributes is not None:
            _, residuals = fit_ridge(AttributeScaler(attributes)(attributes), class_means - normalized.mean(0))
            covariance = ZERO_SHOT_WITHIN_CLASS_WEIGHT * covariance + residuals.T @ residuals / len(residuals)
        shrinkage = SHRINKAGE if attributes is None else ZERO_SHOT_SHRINKAGE
        variances, directions = torch.linalg.eigh(covariance.cpu().double())
        variances = variances.clamp_min(1e-12)
        self.center.copy_(normalized.mean(0))
        self.directions.copy_(directions[:, -len(self.gains) :])
        self.gains.copy_((1 + variances[-len(self.gains) :] / (shrinkage * variances.mean())).rsqrt())
        self.scale.copy_(self._scale_directions(normalized - self.center, self.gains).norm(dim=1).mean())
        self.mean_norm.copy_(features.norm(dim=1).mean().clamp_max(torch.finfo(torch.half).max))

    def forward(self, features: Tensor) -> Tensor:
        """Returns the embeddings (..., feature_size) of `features` (..., feature_size)."""
        normalized = F.normalize(_apply_signed_power(features, self.power), dim=-1)
        return self._scale_directions(normalized - self.center, self.gains) / self.scale

    def to_features(self, embeddings: Tensor) -> Tensor:
        """Inverts `forward` for `embeddings` (..., feature_size). The result has the norm `mean_norm`."""
        normalized = self._scale_directions(embeddings * self.scale, 1 / self.gains) + self.center
        return F.normalize(_apply_signed_power(normalized, 1 / self.power), dim=-1) * self.mean_norm

    def _scale_directions(self, vectors: Tensor, gains: Tensor) -> Tensor:
        return vectors + (vectors @ self.directions * (gains - 1)) @ self.directions.T
