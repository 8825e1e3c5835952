"""The two tests that the paper's gate shares with CGDL: one on the pixel error, and a Gaussian test on y.

A sample is rejected if either test rejects it. Each statistic is divided by its cutoff, so the score is their maximum.
"""

import torch
from torch import Tensor

from gcm.gates import State
from gcm.models.pixel_gcm import PixelGcm
from gcm.utils.tensors import compute_class_means, map_batches


def infer_y(gcm: PixelGcm, images: Tensor) -> Tensor:
    """Returns the mean of Q(Y | X) (samples, y_size) for `images` (samples, channels, height, width)."""
    return map_batches(lambda x: gcm.infer_posteriors(x)[1].mean, images)


def fit_gaussians(y: Tensor, labels: Tensor) -> State:
    """Fits a full-covariance Gaussian per class to `y` (samples, y_size), and a cutoff that accepts 95% of `y`."""
    means = compute_class_means(y, labels)
    ridge = 1e-4 * torch.eye(y.shape[1], device=y.device)
    covariances = torch.stack([y[labels == label].T.cov(correction=0) + ridge for label in range(len(means))])
    state = {"means": means, "whitening": torch.linalg.inv(torch.linalg.cholesky(covariances.cpu())).to(y.device)}
    return state | {"gaussian_cutoff": compute_mahalanobis(y, state).quantile(0.95)}


def compute_mahalanobis(y: Tensor, state: State) -> Tensor:
    """Returns the squared Mahalanobis distance (samples,) from `y` (samples, y_size) to the nearest class."""
    return torch.einsum("cij,ncj->nci", state["whitening"], y[:, None] - state["means"]).square().sum(2).amin(1)


def fit_tests(gcm: PixelGcm, images: Tensor, labels: Tensor, errors: Tensor) -> State:
    """Fits both tests to training `images`. The cutoff of `errors` is the mean plus two standard deviations."""
    return fit_gaussians(infer_y(gcm, images), labels) | {"error_cutoff": errors.mean() + 2 * errors.std()}


def score_tests(gcm: PixelGcm, images: Tensor, errors: Tensor, state: State) -> Tensor:
    """Returns the maximum (samples,) of `errors` and the Mahalanobis distance, each divided by its cutoff."""
    return torch.maximum(
        errors / state["error_cutoff"], compute_mahalanobis(infer_y(gcm, images), state) / state["gaussian_cutoff"]
    )
