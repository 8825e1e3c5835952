"""Paired percentile bootstrap intervals.

A resample is a vector that counts how often each sample was drawn, so a statistic computes many resamples at once.
"""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from gcm.evaluation.schema import Estimate

RESAMPLE_COUNT = 1000
RESAMPLES_PER_BATCH = 50  # Bounds the memory, and must divide RESAMPLE_COUNT.
INTERVAL_QUANTILES = (0.025, 0.975)
SEED = 0
TIE_TOLERANCE = 1e-12  # Equal metrics can differ by floating-point error.

Statistic = Callable[[np.ndarray], np.ndarray]  # Maps counts (resamples, samples) to values (resamples,).


def sample_count_batches(strata: np.ndarray) -> Iterator[np.ndarray]:
    """Yields counts (resamples, samples). Every resample keeps the size of each stratum of `strata` (samples,)."""
    generator = np.random.default_rng(SEED)
    order = np.argsort(strata, kind="stable")
    starts = np.searchsorted(strata[order], strata, side="left")
    stops = np.searchsorted(strata[order], strata, side="right")
    shape = (RESAMPLES_PER_BATCH, len(strata))
    row_offsets = np.arange(RESAMPLES_PER_BATCH)[:, None] * len(strata)
    for _ in range(RESAMPLE_COUNT // RESAMPLES_PER_BATCH):
        indices = order[generator.integers(starts, stops, shape)] + row_offsets
        yield np.bincount(indices.ravel(), minlength=indices.size).reshape(shape).astype(float)


def compute_estimates(statistics: Mapping[str, Statistic], reference: str, strata: np.ndarray) -> dict[str, Estimate]:
    """Returns each statistic's value, its interval, and the interval of its difference from `reference`."""
    batches = [[statistic(counts) for statistic in statistics.values()] for counts in sample_count_batches(strata)]
    resampled = dict(zip(statistics, np.concatenate(batches, axis=1), strict=True))
    return {
        name: {
            "value": statistic(np.ones((1, len(strata)))).item(),
            "interval": np.quantile(resampled[name], INTERVAL_QUANTILES).tolist(),
            "difference_interval": np.quantile(resampled[name] - resampled[reference], INTERVAL_QUANTILES).tolist(),
        }
        for name, statistic in statistics.items()
    }


def is_tie(estimate: Estimate) -> bool:
    lower, upper = estimate["difference_interval"]
    return lower <= TIE_TOLERANCE and upper >= -TIE_TOLERANCE


def build_auroc_statistic(scores: np.ndarray, is_seen: np.ndarray) -> Statistic:
    """AUROC as the probability that an unseen sample scores above a seen one. Equal scores count as one half."""
    seen_indices = np.flatnonzero(is_seen)[np.argsort(scores[is_seen])]
    unseen_indices = np.flatnonzero(~is_seen)
    lower_ranks = np.searchsorted(scores[seen_indices], scores[unseen_indices], side="left")
    upper_ranks = np.searchsorted(scores[seen_indices], scores[unseen_indices], side="right")

    def compute_auroc(counts: np.ndarray) -> np.ndarray:
        cumulative = np.pad(counts[:, seen_indices].cumsum(1), ((0, 0), (1, 0)))
        unseen_counts = counts[:, unseen_indices]
        ordered_pairs = ((cumulative[:, lower_ranks] + cumulative[:, upper_ranks]) * unseen_counts).sum(1) / 2
        return ordered_pairs / (cumulative[:, -1] * unseen_counts.sum(1))

    return compute_auroc


def build_fpr_statistic(scores: np.ndarray, is_seen: np.ndarray, true_positive_rate: float) -> Statistic:
    """The rate of unseen samples accepted at the lowest threshold that accepts `true_positive_rate` of seen ones."""
    seen_indices = np.flatnonzero(is_seen)[np.argsort(scores[is_seen])]

    def compute_fpr(counts: np.ndarray) -> np.ndarray:
        cumulative = counts[:, seen_indices].cumsum(1)
        thresholds = scores[seen_indices[(cumulative / cumulative[:, -1:] >= true_positive_rate).argmax(1)]]
        unseen_counts = counts[:, ~is_seen]
        return (unseen_counts * (scores[~is_seen] <= thresholds[:, None])).sum(1) / unseen_counts.sum(1)

    return compute_fpr


def build_mean_statistic(values: np.ndarray) -> Statistic:
    return lambda counts: counts @ values / len(values)


def build_macro_f1_statistic(labels: np.ndarray, predictions: np.ndarray) -> Statistic:
    """The mean F1 of the classes that occur in a resample's `labels` or `predictions`."""
    class_count = max(labels.max(), predictions.max()) + 1
    is_correct = labels == predictions

    def compute_macro_f1(counts: np.ndarray) -> np.ndarray:
        true_positives = _sum_by_class(counts * is_correct, labels, class_count)
        occurrences = _sum_by_class(counts, labels, class_count) + _sum_by_class(counts, predictions, class_count)
        return (2 * true_positives / occurrences.clip(1)).sum(1) / (occurrences > 0).sum(1)

    return compute_macro_f1


def build_harmonic_mean_statistic(labels: np.ndarray, predictions: np.ndarray, seen_class_count: int) -> Statistic:
    """H of the mean seen and the mean unseen class accuracy. The resamples must be stratified by `labels`."""
    classes, class_indices = np.unique(labels, return_inverse=True)
    is_correct = labels == predictions

    def compute_harmonic_mean(counts: np.ndarray) -> np.ndarray:
        accuracies = _sum_by_class(counts * is_correct, class_indices, len(classes)) / np.bincount(class_indices)
        seen_accuracy = accuracies[:, classes < seen_class_count].mean(1)
        unseen_accuracy = accuracies[:, classes >= seen_class_count].mean(1)
        return 2 * seen_accuracy * unseen_accuracy / (seen_accuracy + unseen_accuracy).clip(1e-12)

    return compute_harmonic_mean


def _sum_by_class(counts: np.ndarray, labels: np.ndarray, class_count: int) -> np.ndarray:
    return np.stack([np.bincount(labels, row, class_count) for row in counts])
