"""Conditional Gaussian distribution learning (Sun et al., CVPR 2020), on this project's ladder VAE.

A sample is unseen if its reconstruction error is large, or if its inferred y is an outlier for every class's Gaussian.
"""

from torch import Tensor

from gcm.evidence import Evidence
from gcm.gates import State, _rejection_tests
from gcm.utils.tensors import map_batches

TITLE = "CGDL"
SUMMARY = "Tests the pixel error of the sample's reconstruction, and the likelihood of its inferred class attribute."
TASK = "open-set"
NEEDS = ("cgdl",)
ORDER = 40


def _compute_reconstruction_errors(evidence: Evidence) -> Tensor:
    def compute_batch_errors(x: Tensor) -> Tensor:
        return (evidence.networks.cgdl.reconstruct(x) - x).square().sum((1, 2, 3))

    return map_batches(compute_batch_errors, evidence.images)


def fit(evidence: Evidence, labels: Tensor) -> State:
    """Fits the class Gaussians and the cutoff of the reconstruction error to the training samples."""
    errors = _compute_reconstruction_errors(evidence)
    return _rejection_tests.fit_tests(evidence.networks.cgdl, evidence.images, labels, errors)


def score(evidence: Evidence, state: State) -> Tensor:
    """Returns the larger of the two test statistics (samples,), each divided by its cutoff."""
    return _rejection_tests.score_tests(
        evidence.networks.cgdl, evidence.images, _compute_reconstruction_errors(evidence), state
    )
