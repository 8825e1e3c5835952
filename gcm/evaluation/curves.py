"""Curves of the gates, computed from stored test scores."""

from collections.abc import Callable
from itertools import combinations, islice

import numpy as np

from gcm.data.task import Task
from gcm.evaluation import metrics
from gcm.evaluation.scores import Scores

Curve = tuple[np.ndarray, np.ndarray]
Zoom = tuple[tuple[float, float], tuple[float, float]]  # The limits of the x axis and of the y axis.
CURVE_POINT_COUNT = 400
KNEE_MULTIPLE = 4
MIN_ZOOM_SPAN = 0.02


def compute_openness_curve(scores: Scores, gate: str, threshold: float) -> Curve:
    """Returns openness and macro-F1 for each number of unseen test classes (the paper's Fig. 8).

    Each macro-F1 is the mean over up to ten subsets of the unseen classes.
    """
    unseen_labels = np.unique(scores.labels[~scores.is_seen])
    predictions = scores.predict_labels(gate, threshold)
    counts = metrics.compute_confusion_matrix(scores.labels, predictions, int(unseen_labels.max()))[
        :, : scores.seen_class_count + 1
    ]
    unseen_class_counts = range(1, len(unseen_labels) + 1)

    def compute_subset_f1(subset: tuple[int, ...]) -> float:
        return metrics.compute_macro_f1(np.vstack([counts[: scores.seen_class_count], counts[list(subset)].sum(0)]))

    mean_f1 = [
        np.mean([compute_subset_f1(subset) for subset in islice(combinations(unseen_labels, count), 10)])
        for count in unseen_class_counts
    ]
    return np.array(
        [metrics.compute_openness(scores.seen_class_count, count) for count in unseen_class_counts]
    ), np.array(mean_f1)


def compute_gate_curves(scores: Scores, thresholds: dict[str, float]) -> dict[str, dict[str, Curve]]:
    """Returns the curves that apply to the task, by curve kind and then by gate."""
    is_seen = scores.is_seen
    is_correct = scores.expert_predictions["seen"] == scores.labels
    curve_functions: dict[str, Callable[[str], Curve]] = {
        "roc": lambda gate: _subsample_curve(metrics.compute_roc_curve(scores.gate_scores[gate], is_seen)),
        "oscr": lambda gate: _subsample_curve(
            metrics.compute_oscr_curve(scores.gate_scores[gate], is_seen, is_correct)
        ),
        "openness": lambda gate: compute_openness_curve(scores, gate, thresholds[gate]),
        "seen_unseen": lambda gate: _subsample_curve(scores.compute_seen_unseen_curve(gate)),
    }
    kinds = ("seen_unseen", "roc") if scores.task is Task.ZERO_SHOT else ("roc", "oscr", "openness")
    return {kind: {gate: curve_functions[kind](gate) for gate in thresholds} for kind in kinds}


def compute_zoom_limits(curves: dict[str, Curve], selected_gate: str) -> Zoom:
    """Returns axis limits around the ideal corner of threshold sweeps, which coincide toward both ends.

    A curve's knee is its point nearest to that corner. The limits extend `KNEE_MULTIPLE` times as far as the median
    knee, and farther if the knee of `selected_gate` would be cut off.
    """
    points = {gate: np.column_stack(curve) for gate, curve in curves.items()}
    all_points = np.concatenate(list(points.values()))
    lowest = all_points.min(0)
    highest = all_points.max(0)
    is_rising = curves[selected_gate][1][-1] >= curves[selected_gate][1][0]  # A seen-unseen curve falls.
    corner = np.array([lowest[0] if is_rising else highest[0], highest[1]])
    distances = {gate: np.linalg.norm(values - corner, axis=1).min() for gate, values in points.items()}
    span = max(KNEE_MULTIPLE * float(np.median(list(distances.values()))), 2 * distances[selected_gate], MIN_ZOOM_SPAN)
    lower = np.maximum(corner - span, lowest)
    upper = np.minimum(corner + span, highest)
    padding = 0.02 * (upper - lower).clip(MIN_ZOOM_SPAN)
    x_limits, y_limits = zip((lower - padding).tolist(), (upper + padding).tolist(), strict=True)
    return x_limits, y_limits


def _subsample_curve(curve: Curve) -> Curve:
    indices = np.linspace(0, len(curve[0]) - 1, CURVE_POINT_COUNT).round().astype(int)
    return curve[0][indices], curve[1][indices]
