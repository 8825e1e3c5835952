"""The open-set gate of GCM-CF (Yue et al., CVPR 2021), on this project's ladder VAE.

A sample is unseen if d_min, the summed squared pixel error to the nearest counterfactual, is large, or if its inferred
y is an outlier for every class's Gaussian.
"""

from torch import Tensor

from gcm import counterfactual
from gcm.evidence import Evidence
from gcm.gates import State, _rejection_tests
from gcm.models.components import ModelComponents
from gcm.utils.tensors import map_batches

TITLE = "The paper's gate"
SUMMARY = "Tests the pixel distance to the nearest counterfactual, and the likelihood of the class attribute."
TASK = "open-set"
NEEDS = ("pixel_gcm",)
ORDER = 30


def describe_space(networks: ModelComponents) -> str:
    """Returns the space and the unit of `compute_distances`, as a noun phrase."""
    return "pixels, with each squared error divided by a cutoff fitted on the training images"


def _compute_pixel_errors(evidence: Evidence) -> Tensor:
    gcm = evidence.networks.pixel_gcm

    def compute_batch_errors(x: Tensor) -> Tensor:
        z = counterfactual.abduct(gcm, x, evidence.networks.config.max_z_norm_ratio)
        z, y = counterfactual.set_class(z, evidence.networks.attributes)
        return counterfactual.compute_distances(x, counterfactual.generate(gcm, z, y)).square()

    return map_batches(compute_batch_errors, evidence.images)


def fit(evidence: Evidence, labels: Tensor) -> State:
    """Fits the class Gaussians, and the cutoff of the error to the true class's counterfactual."""
    true_class_errors = _compute_pixel_errors(evidence).gather(1, labels[:, None])
    return _rejection_tests.fit_tests(evidence.networks.pixel_gcm, evidence.images, labels, true_class_errors)


def compute_distances(evidence: Evidence, state: State) -> Tensor:
    """Returns the squared pixel error (samples, classes) to each counterfactual, divided by the cutoff."""
    return _compute_pixel_errors(evidence) / state["error_cutoff"]


def score(evidence: Evidence, state: State) -> Tensor:
    """Returns the larger of d_min and the Mahalanobis distance (samples,), each divided by its cutoff."""
    d_min = counterfactual.compute_d_min(_compute_pixel_errors(evidence))
    return _rejection_tests.score_tests(evidence.networks.pixel_gcm, evidence.images, d_min, state)
