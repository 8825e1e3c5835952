"""Fits the gates and sets their thresholds, using only training and validation samples of the seen classes."""

import numpy as np
import torch
from torch import Tensor

from gcm.data.task import Task
from gcm.evaluation import metrics
from gcm.evaluation.scores import Scores
from gcm.evaluation.scoring import map_chunks
from gcm.evaluation.validation_scores import ValidationScores
from gcm.evidence import Evidence
from gcm.gates import State, find_gate
from gcm.inference.outliers import compute_outlier_distances

TARGET_FIT_SAMPLES = 6000
MIN_FIT_SAMPLES_PER_CLASS = 30
THRESHOLD_CANDIDATE_COUNT = 200
HARMONIC_MEAN_TOLERANCE = 0.005
OUTLIER_RATE = 0.001
OUTLIER_BOUND_KEY = "outlier.bound"  # Stored with a fold's thresholds. No gate name contains a dot.


def compute_rejection_rate(validation_error: float) -> float:
    """Returns the fraction of validation samples to reject. It grows with the classifier's `validation_error`."""
    return min(max(4 * validation_error, 0.035), 0.15)


def fit_gates(train: Evidence, labels: Tensor, gates: list[str]) -> dict[str, State]:
    """Returns the state of each of `gates`, fitted on a class-balanced subset of `train` with `labels` (samples,)."""
    samples_per_class = max(MIN_FIT_SAMPLES_PER_CLASS, TARGET_FIT_SAMPLES // train.networks.seen_class_count)
    indices = (
        torch.cat(
            [(labels == label).nonzero()[:samples_per_class, 0] for label in range(train.networks.seen_class_count)]
        )
        .sort()
        .values
    )
    evidence = train[indices.cpu().numpy()]
    fit_functions = {name: find_gate(name).fit for name in gates}
    # Several gates can share one fit function.
    states = {fit: fit(evidence, labels[indices]) if fit else {} for fit in set(fit_functions.values())}
    return {
        name: {key: tensor.to(labels.device) for key, tensor in states[fit].items()}
        for name, fit in fit_functions.items()
    }


def compute_quantile_thresholds(rejection_rate: float, validation: ValidationScores) -> dict[str, float]:
    """Returns each gate's threshold that rejects the fraction `rejection_rate` of `validation`."""
    return {
        gate: 0.0 if find_gate(gate).is_signed_confidence else float(np.quantile(scores, 1 - rejection_rate))
        for gate, scores in validation.gate_scores.items()
    }


def combine_thresholds(
    validation_thresholds: dict[str, float], fold_thresholds: list[dict[str, float]]
) -> dict[str, float]:
    """Returns each gate's mean threshold over the class holdout folds, with its validation threshold as a lower bound.

    A fold trains other networks on fewer classes, so its threshold can reject many more seen samples in the final
    model than it did in the fold. Without folds, returns `validation_thresholds`.
    """
    if not fold_thresholds:
        return validation_thresholds
    return {
        gate: max(lower_bound, float(np.mean([fold[gate] for fold in fold_thresholds])))
        for gate, lower_bound in validation_thresholds.items()
    }


def find_best_threshold(scores: Scores, gate: str) -> float:
    """Returns the median of the thresholds whose H is within `HARMONIC_MEAN_TOLERANCE` of the best.

    It generalizes to other classes better than the single best threshold.
    """
    values = np.abs(scores.gate_scores[gate]) if find_gate(gate).is_signed_confidence else scores.gate_scores[gate]
    lowest, highest = np.quantile(
        values.astype(float), [0, 1] if find_gate(gate).is_signed_confidence else [0.02, 0.98]
    )
    candidates = np.linspace(lowest, highest, THRESHOLD_CANDIDATE_COUNT)
    harmonic_means = np.array(
        [
            metrics.compute_harmonic_mean(*scores.compute_accuracies(gate, scores.compute_rejections(gate, threshold)))
            for threshold in candidates
        ]
    )
    return float(np.median(candidates[harmonic_means >= harmonic_means.max() - HARMONIC_MEAN_TOLERANCE]))


def compute_outlier_bound(evidence: Evidence) -> float:
    """Returns the outlier distance that a new sample like those of `evidence` exceeds with rate `OUTLIER_RATE`.

    It is the upper prediction bound of a normal distribution, which widens if there are few samples.
    """
    from scipy.stats import t as student_t

    distances = map_chunks(evidence, lambda chunk: {"distance": compute_outlier_distances(chunk)})["distance"]
    quantile = student_t.ppf(1 - OUTLIER_RATE, max(1, len(distances) - 1)) * (1 + 1 / len(distances)) ** 0.5
    return float(distances.mean() + quantile * distances.std())


def compute_outlier_threshold(
    validation: Evidence, fold_thresholds: list[dict[str, float]], holdout_class_count: int
) -> float | None:
    """Returns the distance beyond which a zero-shot model predicts no class, or None for an open-set model.

    Real unseen classes can be much farther from their counterfactuals than `validation` is. The held-out classes of
    each fold measure how much. A new class can exceed all of them, so the margin grows as `holdout_class_count`, the
    number per fold, falls: it is 2 without a fold.
    """
    if validation.networks.task is Task.OPEN_SET:
        return None
    bounds = [compute_outlier_bound(validation), *(fold.get(OUTLIER_BOUND_KEY, 0.0) for fold in fold_thresholds)]
    return max(bounds) * (1 + 1 / (1 + holdout_class_count))
