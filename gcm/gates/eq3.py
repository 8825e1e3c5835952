"""A fast form of Eq. 3 of GCM-CF: a classifier per sample, fitted on real seen samples and its unseen counterfactuals.

The classifier is a class-balanced ridge regression on one-hot labels. All samples share its seen-class data, so `fit`
chooses coordinates in which the regularized Gram matrix of those data is I. The Woodbury identity then adds a sample's
counterfactuals U by solving a system with one row per unseen class:

    unseen outputs = (I + U U^T)^-1 U x
    seen outputs = means (x - U^T unseen outputs)

`gcm/evaluation/exact_eq3.py` implements the equation as the paper states it.
"""

import torch
from torch import Tensor

from gcm import counterfactual
from gcm.evidence import Evidence
from gcm.gates import State
from gcm.gates.counterfactual import compute_distances, describe_space
from gcm.utils.tensors import compute_class_means

__all__ = ["compute_distances", "describe_space"]  # The counterfactual gate's distances are shown with the verdict.

TITLE = "Eq. 3, fast"
SUMMARY = "Fits a closed-form classifier per sample, on real seen samples and its unseen-class counterfactuals."
TASK = "zero-shot"
ORDER = 5
MAX_DIRECTION_COUNT = 384
# In units of the mean squared embedding norm. Selected on seen classes, for agreement with the exact form.
RIDGE_PENALTY = 3.0
LOGIT_SCALE = 10.0  # Converts regression outputs in [0, 1] to logits.


def fit(evidence: Evidence, labels: Tensor) -> State:
    """Stores the whitening of the regularized Gram matrix (feature_size, directions), and the whitened class means."""
    weighted_embeddings = evidence.embeddings / labels.bincount()[labels, None].sqrt()
    variances, directions = torch.linalg.eigh((weighted_embeddings.T @ weighted_embeddings).cpu().double())
    variances = variances[-MAX_DIRECTION_COUNT:].clamp_min(0)
    penalty = RIDGE_PENALTY * variances.sum() / evidence.networks.seen_class_count
    whitening = (directions[:, -MAX_DIRECTION_COUNT:] / (variances + penalty).sqrt()).to(weighted_embeddings)
    means = compute_class_means(evidence.embeddings, labels) @ whitening
    return {"whitening": whitening, "means": means, "logit_scale": torch.tensor(LOGIT_SCALE)}


def compute_ridge_outputs(x: Tensor, counterfactuals: Tensor, seen_means: Tensor) -> Tensor:
    """Returns the output (samples, classes) of each sample's ridge classifier on that sample.

    All arguments are whitened: `x` (samples, directions), `counterfactuals` (samples, unseen classes, directions) and
    `seen_means` (seen classes, directions).
    """
    gram = counterfactuals @ counterfactuals.mT + torch.eye(counterfactuals.shape[1], device=x.device)
    unseen_outputs = torch.linalg.solve(gram, counterfactuals @ x[..., None])
    return torch.cat([(x - (counterfactuals.mT @ unseen_outputs)[..., 0]) @ seen_means.T, unseen_outputs[..., 0]], 1)


def score(evidence: Evidence, state: State) -> Tensor:
    """Returns log U^K - log S^K of Eq. 3, (samples,)."""
    networks = evidence.networks
    counterfactuals = evidence.counterfactual_embeddings[:, networks.seen_class_count :] @ state["whitening"]
    outputs = compute_ridge_outputs(evidence.embeddings @ state["whitening"], counterfactuals, state["means"])
    return counterfactual.compute_top_k_log_ratio(
        state["logit_scale"] * outputs, networks.seen_class_count, networks.config.top_k
    )
