"""OpenMax (Bendale and Boult, CVPR 2016), with Euclidean distances between logit vectors.

A Weibull distribution gives the probability w_c that a sample is an outlier for class c. Each top-ranked class
transfers the fraction w_c of its logit, weighted by its rank, to an unknown class.
"""

import numpy as np
import torch
from torch import Tensor

from gcm.counterfactual import compute_distances
from gcm.evidence import Evidence
from gcm.gates import State
from gcm.utils.tensors import compute_class_means

TITLE = "OpenMax"
SUMMARY = "Moves part of the top logits to an unknown class if the logit vector is an outlier for those classes."
TASK = "open-set"
ORDER = 70
TAIL_SIZE = 20  # As in the OpenMax paper.
REVISED_CLASS_COUNT = 3  # The OpenMax paper revises the top 10 of 1,000 classes.
MAX_REVISED_CLASS_COUNT = 10  # Of any stored state. Distances to the other classes' means are not computed.
MAX_WEIBULL_SHAPE = 1e6  # Equal values would have an infinite shape.


def fit_weibull(values: np.ndarray) -> tuple[float, float]:
    """Returns the maximum-likelihood shape and scale of the positive `values`."""
    from scipy.optimize import brentq

    logs = np.log(values / values.max())

    def compute_likelihood_slope(shape: float) -> float:
        weights = np.exp(shape * logs)
        return 1 / shape + logs.mean() - weights @ logs / weights.sum()

    has_root = compute_likelihood_slope(MAX_WEIBULL_SHAPE) < 0
    shape = brentq(compute_likelihood_slope, 1e-3, MAX_WEIBULL_SHAPE) if has_root else MAX_WEIBULL_SHAPE
    return shape, values.max() * np.exp(shape * logs).mean() ** (1 / shape)


def fit(evidence: Evidence, labels: Tensor) -> State:
    """Fits a Weibull distribution per class to the `TAIL_SIZE` largest distances from the class's mean logits."""
    means = compute_class_means(evidence.logits, labels)
    distances = (evidence.logits - means[labels]).norm(dim=1)
    tails = [
        distances[labels == label].sort().values[-TAIL_SIZE:].clamp_min(1e-6).cpu().double().numpy()
        for label in range(len(means))
    ]
    shape, scale = torch.tensor([fit_weibull(tail) for tail in tails]).float().T
    return {"means": means, "shape": shape, "scale": scale, "revised_class_count": torch.tensor(REVISED_CLASS_COUNT)}


def score(evidence: Evidence, state: State) -> Tensor:
    """Returns the log-odds (samples,) of the unknown class against the most probable seen class."""
    logits = evidence.logits
    top_logits, top_labels = logits.topk(min(MAX_REVISED_CLASS_COUNT, logits.shape[1]))
    distances = compute_distances(logits, state["means"][top_labels])
    outlier_probability = -torch.expm1(-((distances / state["scale"][top_labels]) ** state["shape"][top_labels]))
    rank = torch.arange(top_labels.shape[1], device=logits.device)
    transferred_logits = top_logits * outlier_probability * (1 - rank / state["revised_class_count"]).clamp_min(0)
    return transferred_logits.sum(1) - logits.scatter_add(1, top_labels, -transferred_logits).amax(1)
