"""Open-set and zero-shot metrics, as fractions. A sample is accepted if its score is at most the threshold."""

import numpy as np


def compute_confusion_matrix(labels: np.ndarray, predictions: np.ndarray, max_label: int) -> np.ndarray:
    """Returns counts (max_label + 1, max_label + 1), with labels as rows and predictions as columns."""
    size = max_label + 1
    return np.bincount(labels * size + predictions, minlength=size * size).reshape(size, size)


def compute_macro_f1(counts: np.ndarray) -> float:
    """Returns the mean F1 of the labels that occur in the confusion matrix `counts`, as scikit-learn does."""
    occurrences = counts.sum(0) + counts.sum(1)
    return float(np.mean(2 * counts.diagonal()[occurrences > 0] / occurrences[occurrences > 0]))


def compute_paper_f1(counts: np.ndarray) -> float:
    """Returns the F1 of the paper's code: the harmonic mean of macro precision and recall, with denominators plus 1."""
    precision, recall = (np.mean(counts.diagonal() / (counts.sum(axis) + 1)) for axis in (0, 1))
    return compute_harmonic_mean(float(precision), float(recall))


def compute_harmonic_mean(first: float, second: float) -> float:
    return 2 * first * second / (first + second) if first + second else 0.0


def compute_binomial_interval(success_count: int, trial_count: int) -> list[float]:
    """Returns the lower and upper bound of the exact (Clopper-Pearson) 95% interval of a rate."""
    from scipy.stats import binomtest

    return [float(bound) for bound in binomtest(success_count, trial_count).proportion_ci()]


def compute_acceptance_rates(scores: np.ndarray, thresholds: np.ndarray, total: int) -> np.ndarray:
    """Returns (thresholds,): the number of `scores` at or below each threshold, divided by `total`."""
    return np.searchsorted(np.sort(scores), thresholds, side="right") / total


def compute_oscr_curve(
    scores: np.ndarray, is_seen: np.ndarray, is_correct: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns, per ascending threshold, the rates of unseen samples accepted and of seen ones accepted and correct."""
    thresholds = np.concatenate([[-np.inf], np.unique(scores)])
    return (
        compute_acceptance_rates(scores[~is_seen], thresholds, int((~is_seen).sum())),
        compute_acceptance_rates(scores[is_seen & is_correct], thresholds, int(is_seen.sum())),
    )


def compute_roc_curve(scores: np.ndarray, is_seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns, per ascending threshold, the acceptance rates of the unseen and of the seen samples."""
    return compute_oscr_curve(scores, is_seen, is_seen)


def compute_auc(curve: tuple[np.ndarray, np.ndarray]) -> float:
    """Returns the area under the (x, y) `curve` by the trapezoidal rule."""
    return float(np.trapezoid(curve[1], curve[0]))


def compute_openness(seen_class_count: int, unseen_class_count: int) -> float:
    """Returns the paper's 1 - sqrt(2N / (N + M)), for N seen classes and M test classes (seen and unseen)."""
    return 1 - (2 * seen_class_count / (2 * seen_class_count + unseen_class_count)) ** 0.5


def compute_cvb(seen_accepted: float, unseen_rejected: float) -> float:
    """Returns the coefficient of variation of the gate's two accuracies. It measures balance only: chance scores 0."""
    total = seen_accepted + unseen_rejected
    return abs(seen_accepted - unseen_rejected) / total if total else 0.0


def compute_seen_unseen_curve(
    scores: np.ndarray, seen_credit: np.ndarray, unseen_credit: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the seen accuracy S and the unseen accuracy U per ascending threshold.

    `seen_credit` (samples,) is each sample's contribution to S if accepted, and `unseen_credit` its contribution to U
    if rejected.
    """
    ranks = np.unique(scores, return_inverse=True)[1]
    gained, lost = (np.append(0, np.bincount(ranks, credit).cumsum()) for credit in (seen_credit, unseen_credit))
    return gained, lost[-1] - lost
