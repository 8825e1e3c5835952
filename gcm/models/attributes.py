"""Closed-form regression from class attributes to class means."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

RIDGE_PENALTIES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)


class AttributeScaler(nn.Module):
    """Centers each attribute and divides it by its range among the seen classes, which removes its unit."""

    def __init__(self, attributes: Tensor) -> None:
        super().__init__()
        value_range = attributes.amax(0) - attributes.amin(0)
        # Not persistent: float16 could overflow, and the checkpoint stores the attributes from which these derive.
        self.center = nn.Buffer(attributes.mean(0), persistent=False)
        self.gain = nn.Buffer(torch.where(value_range > 0, 1 / value_range, 0), persistent=False)

    def forward(self, attributes: Tensor) -> Tensor:
        """Returns the scaled `attributes` (..., attribute_size). An attribute that is constant becomes 0."""
        return (attributes - self.center) * self.gain


def fit_ridge(attributes: Tensor, class_means: Tensor) -> tuple[Tensor, Tensor]:
    """Fits a ridge regression from `attributes` (classes, attribute_size) to `class_means` (classes, feature_size).

    Returns the weights (attribute_size, feature_size) and the leave-one-out residuals (classes, feature_size), for the
    penalty whose leave-one-out predictions have the highest mean cosine similarity to `class_means`.
    """
    kernel = (attributes @ attributes.T).cpu().double()
    scaled_identity = torch.eye(len(kernel)) * kernel.diagonal().mean().clamp_min(1e-12)
    inverses = (torch.linalg.inv(kernel + penalty * scaled_identity).to(class_means) for penalty in RIDGE_PENALTIES)
    fits = [
        (attributes.T @ inverse @ class_means, inverse @ class_means / inverse.diagonal()[:, None])
        for inverse in inverses
    ]
    return max(fits, key=lambda fit: F.cosine_similarity(class_means - fit[1], class_means).mean().item())


class ClassMeanRegressor(nn.Module):
    """Predicts a class's mean embedding from its attributes.

    The prediction is a ridge regression plus the seen classes' residuals, weighted by a Gaussian kernel on the
    attributes. A seen class therefore gets its observed mean.
    """

    def __init__(self, seen_attributes: Tensor, feature_size: int, kernel_sharpness: float) -> None:
        super().__init__()
        distances = torch.pdist(seen_attributes.cpu())
        min_distance = torch.where(distances > 0, distances, torch.inf).min()
        self.seen_attributes = nn.Buffer(seen_attributes, persistent=False)
        self.kernel_radius = nn.Buffer(min_distance / kernel_sharpness, persistent=False)
        self.weight = nn.Buffer(torch.zeros(seen_attributes.shape[1], feature_size))
        self.offsets = nn.Buffer(torch.zeros(len(seen_attributes), feature_size))
        self.mean_norm = nn.Buffer(torch.ones(()))

    def fit(self, class_means: Tensor) -> None:
        """Fits the regression and the residuals to `class_means` (seen classes, feature_size)."""
        weight, _ = fit_ridge(self.seen_attributes, class_means)
        self.weight.copy_(F.normalize(weight, dim=(0, 1)))  # type: ignore[arg-type]
        self.mean_norm.copy_(class_means.norm(dim=1).mean())
        self.offsets.copy_(class_means - self._predict_linear(self.seen_attributes))

    def forward(self, attributes: Tensor) -> Tensor:
        """Returns the class means (..., feature_size) for `attributes` (..., attribute_size)."""
        distances = torch.cdist(attributes.flatten(0, -2), self.seen_attributes).unflatten(0, attributes.shape[:-1])
        # The clamp prevents denormal numbers, which would slow down the matrix product.
        kernel = (-((distances / self.kernel_radius) ** 2)).clamp_min(-30).exp()
        return self._predict_linear(attributes) + kernel / kernel.sum(-1, keepdim=True).clamp_min(1) @ self.offsets

    def _predict_linear(self, attributes: Tensor) -> Tensor:
        """Rescales to `mean_norm`: ridge shrinks its predictions, and the smallest would be nearest to every sample."""
        return F.normalize(attributes @ self.weight, dim=-1, eps=1e-4) * self.mean_norm
