"""The exact form of Eq. 3 of GCM-CF, which trains a softmax classifier per sample and is too slow for a test set."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from gcm import counterfactual, synthetic
from gcm.evaluation.faithfulness import compute_posterior
from gcm.evaluation.schema import Eq3Comparison
from gcm.evaluation.scores import Scores
from gcm.evidence import Evidence
from gcm.models.softmax_regression import append_bias_input, fit_softmax_regression


def compute_exact_score(sample: Evidence, train: Evidence, labels: Tensor) -> float:
    """Returns Eq. 3's score of one `sample`.

    The classifier is trained on real seen samples, and on the unseen counterfactuals of `sample` with z sampled from
    Q(Z | x).
    """
    networks = sample.networks
    posterior = compute_posterior(sample)
    z = posterior.mean + posterior.std * synthetic.sample_standard_normal(train, labels)
    weights = fit_softmax_regression(*synthetic.build_training_set(train, labels, z), len(networks.attributes))
    return counterfactual.compute_top_k_log_ratio(
        append_bias_input(sample.embeddings) @ weights, networks.seen_class_count, networks.config.top_k
    ).item()


def compare_eq3_forms(test: Evidence, scores: Scores, train: Evidence, labels: Tensor, count: int) -> Eq3Comparison:
    """Compares the exact and the fast form at the paper's threshold of 0, on the first `count` test samples.

    The test split is sorted by content hash, so these are a random subset.
    """
    from scipy.stats import spearmanr

    indices = tqdm(range(min(count, len(test))), "Eq. 3", unit="sample", leave=False, mininterval=1)
    with torch.no_grad():
        exact_scores = np.array([compute_exact_score(test[index : index + 1], train, labels) for index in indices])
    fast_scores = scores.gate_scores["eq3"][:count]
    expert_predictions = {name: predictions[:count] for name, predictions in scores.expert_predictions.items()}
    subset = Scores(
        scores.seen_class_count,
        scores.content_hashes[:count],
        scores.labels[:count],
        expert_predictions,
        {"eq3": fast_scores},
    )
    return {
        "samples": len(exact_scores),
        "agreement": float(np.mean((exact_scores > 0) == (fast_scores > 0))),
        "rank_correlation": float(np.nan_to_num(spearmanr(exact_scores, fast_scores).statistic)),
        "exact": replace(subset, gate_scores={"eq3": exact_scores}).compute_metrics("eq3", 0.0),
        "fast": subset.compute_metrics("eq3", 0.0),
    }
