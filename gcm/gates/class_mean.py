"""A control: the counterfactual gate with each class's mean embedding in place of its counterfactual."""

import torch
from torch import Tensor

from gcm.evidence import Evidence
from gcm.gates import State
from gcm.gates.counterfactual import score_distances
from gcm.utils.tensors import compute_class_means

TITLE = "Nearest class mean (control)"
SUMMARY = "Applies the counterfactual gate's rule to each class's mean embedding in place of a counterfactual."
ORDER = 20


def fit(evidence: Evidence, labels: Tensor) -> State:
    """Stores the class means (classes, feature_size). An unseen class's mean is the GCM's output at z = 0."""
    seen_means = compute_class_means(evidence.embeddings, labels)
    generated_means = evidence.generate_embeddings(seen_means.new_zeros(1, evidence.networks.gcm.z_size))[0]
    return {"means": torch.cat([seen_means, generated_means[evidence.networks.seen_class_count :]])}


def score(evidence: Evidence, state: State) -> Tensor:
    """Returns the normalized distance (samples,) to the nearest mean of a seen class."""
    return score_distances(evidence.compute_distances(state["means"]), evidence.networks)
