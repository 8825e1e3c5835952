"""The baseline gate of the GCM-CF paper (TF-VAEGAN, Narayan et al., ECCV 2020), on this project's generator."""

import torch
from torch import Tensor

from gcm import counterfactual, synthetic
from gcm.evidence import Evidence
from gcm.gates import State
from gcm.models import softmax_regression

TITLE = "Prior-z classifier"
SUMMARY = "Trains one classifier on real seen samples and on unseen samples generated with z from the prior."
TASK = "zero-shot"
ORDER = 25


def fit(evidence: Evidence, labels: Tensor) -> State:
    """Fits a softmax regression to real seen samples, and to unseen samples generated with z from the prior."""
    training_set = synthetic.build_training_set(evidence, labels, synthetic.sample_standard_normal(evidence, labels))
    weights = softmax_regression.fit_softmax_regression(*training_set, len(evidence.networks.attributes))
    return {"weights": weights, "bias_input": torch.tensor(softmax_regression.BIAS_INPUT)}


def compute_logits(evidence: Evidence, state: State) -> Tensor:
    """Returns the logits (samples, classes) of the fitted classifier."""
    return softmax_regression.append_bias_input(evidence.embeddings, state["bias_input"]) @ state["weights"]


def score(evidence: Evidence, state: State) -> Tensor:
    """Returns the largest unseen-class logit minus the largest seen-class logit, (samples,)."""
    return counterfactual.compute_top_k_log_ratio(
        compute_logits(evidence, state), evidence.networks.seen_class_count, 1
    )
