"""Detects an image of another kind than the training photos, such as a drawing.

A classifier's features discard low-level statistics, so such an image can land near a class. This test fits a Gaussian
to them: each image's typical magnitude along the principal components of its 2 x 2 patches.
"""

import torch
from torch import Tensor

from gcm.evidence import Evidence
from gcm.gates import State
from gcm.models.classifier import Classifier
from gcm.utils.tensors import map_batches

OUTLIER_RATE = 0.003
RIDGE = 1e-3  # Added to each variance, for components that the training images lack, such as color in gray images.


def compute_statistics(evidence: Evidence) -> Tensor:
    """Returns the statistics (samples, components) that the Gaussian models."""
    classifier = evidence.networks.classifier
    assert isinstance(classifier, Classifier)
    return map_batches(classifier.compute_patch_statistics, evidence.images)


def fit_gaussian(statistics: Tensor) -> State:
    """Fits the Gaussian to the even rows of `statistics` (samples, components), and its cutoff to the odd rows."""
    fit_rows = statistics[::2].cpu().double()
    covariance = fit_rows.T.cov() + RIDGE * torch.eye(statistics.shape[1])
    whitening = torch.linalg.cholesky(covariance).inverse().to(statistics)
    state = {"patch_mean": fit_rows.mean(0).to(statistics), "patch_whitening": whitening}
    cutoff = compute_mahalanobis(statistics[1::2], state).cpu().quantile(1 - OUTLIER_RATE, interpolation="higher")
    return state | {"patch_cutoff": cutoff.clamp_min(1)}  # It is 0 if all images have the same statistics.


def compute_mahalanobis(statistics: Tensor, state: State) -> Tensor:
    """Returns the Mahalanobis distances (samples,) of `statistics` (samples, components)."""
    return ((statistics - state["patch_mean"]) @ state["patch_whitening"].T).norm(dim=1)


def score(evidence: Evidence, state: State) -> Tensor:
    """Returns the Mahalanobis distance (samples,) divided by its cutoff. It exceeds 1 for an outlier."""
    return compute_mahalanobis(compute_statistics(evidence), state) / state["patch_cutoff"]
