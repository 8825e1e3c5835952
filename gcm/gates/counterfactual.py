"""The default gate: Eq. 4, with normalized distances between embeddings in place of pixel distances.

With d_c the distance from x to its counterfactual of class c:

    open-set:  score = (min over seen c of d_c) / (mean over c of d_c)
    zero-shot: score = (min over seen c of d_c) / (min over unseen c of d_c)

An open-set score is at most 1. In a run that learns from photos, an outlier of `_patch_test` gets a score above 1.
"""

import torch
from torch import Tensor

from gcm import counterfactual
from gcm.data.task import Task
from gcm.evidence import Evidence
from gcm.gates import State, _patch_test
from gcm.models.components import ModelComponents

TITLE = "Counterfactual"
SUMMARY = "Compares the distance to the nearest seen-class counterfactual with the distances to the other ones."
ORDER = 0


def describe_space(networks: ModelComponents) -> str:
    """Returns the space and the unit of `compute_distances`, as a noun phrase."""
    divisor = "the distance to the nearest unseen class" if networks.task is Task.ZERO_SHOT else "the mean distance"
    return f"the classifier's features, with each distance divided by {divisor}"


def normalize_distances(distances: Tensor, networks: ModelComponents) -> Tensor:
    """Divides `distances` (samples, classes) by the denominator of the score for the run's task."""
    if networks.task is Task.ZERO_SHOT:
        return counterfactual.normalize_by_nearest_unseen(distances, networks.seen_class_count)
    return counterfactual.normalize_by_mean(distances)


def score_distances(distances: Tensor, networks: ModelComponents) -> Tensor:
    """Returns the smallest normalized distance (samples,) among the seen classes of `distances` (samples, classes)."""
    return counterfactual.compute_d_min(normalize_distances(distances, networks)[:, : networks.seen_class_count])


def compute_distances(evidence: Evidence, state: State) -> Tensor:
    """Returns the normalized distance (samples, classes) from each sample to each of its counterfactuals."""
    return normalize_distances(evidence.counterfactual_distances, evidence.networks)


def fit(evidence: Evidence, labels: Tensor) -> State:
    """Fits the outlier test of an open-set run that learns from photos. Any other run has no state."""
    networks = evidence.networks
    if networks.task is Task.OPEN_SET and networks.config.kind == "photos" and networks.config.learns_features:
        return _patch_test.fit_gaussian(_patch_test.compute_statistics(evidence))
    return {}


def score(evidence: Evidence, state: State) -> Tensor:
    """Returns the normalized d_min (samples,), or the outlier score of a sample that is an outlier."""
    d_min = score_distances(evidence.counterfactual_distances, evidence.networks)
    if not state:
        return d_min
    outlier_score = _patch_test.score(evidence, state)
    return torch.where(outlier_score > 1, outlier_score, d_min)
