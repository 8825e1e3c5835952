"""Bootstrap intervals of every gate's headline metrics, paired with the gate that gives the verdict."""

from gcm.data.task import Task
from gcm.evaluation import bootstrap
from gcm.evaluation.schema import Estimate
from gcm.evaluation.scores import Scores


def compare_gates(scores: Scores, thresholds: dict[str, float], reference_gate: str) -> dict[str, dict[str, Estimate]]:
    """Returns estimates by metric, then by gate: macro-F1 (H in a zero-shot run) and AUROC.

    `scores` must contain seen and unseen samples. The resamples are stratified by class.
    """
    labels = scores.task_labels
    is_zero_shot = scores.task is Task.ZERO_SHOT

    def build_label_statistic(gate: str) -> bootstrap.Statistic:
        predictions = scores.predict_labels(gate, thresholds[gate])
        if is_zero_shot:
            return bootstrap.build_harmonic_mean_statistic(labels, predictions, scores.seen_class_count)
        return bootstrap.build_macro_f1_statistic(labels, predictions)

    statistics = {
        "harmonic_mean" if is_zero_shot else "macro_f1": {
            gate: build_label_statistic(gate) for gate in scores.gate_scores
        },
        "auroc": {
            gate: bootstrap.build_auroc_statistic(values, scores.is_seen) for gate, values in scores.gate_scores.items()
        },
    }
    return {
        metric: bootstrap.compute_estimates(by_gate, reference_gate, labels) for metric, by_gate in statistics.items()
    }
