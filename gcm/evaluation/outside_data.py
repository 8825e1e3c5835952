"""Evaluates a model on labeled data other than its own, which need not be on disk."""

from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from gcm.data.dataset import Samples
from gcm.data.names import find_name, normalize_name, sort_naturally
from gcm.data.outside import format_file_names, open_evaluation_samples, preprocess_record
from gcm.errors import GcmError
from gcm.evaluation import bootstrap, metrics
from gcm.evaluation.gate_comparison import compare_gates
from gcm.evaluation.schema import ClassRejection, Estimate, OutsideReport, summarize_operating_point
from gcm.evaluation.scores import Scores
from gcm.evaluation.scoring import score_samples
from gcm.inference.recognizer import Recognizer
from gcm.utils.devices import translate_oom_errors

RECORDS_PER_BATCH = 512  # Bounds the memory of the decoded images.
FPR_METRIC = "fpr_at_95_tpr"
TRUE_POSITIVE_RATE = 0.95


@dataclass(frozen=True)
class ScoredSamples:
    """The scores of an outside data set, with the class and the file of each sample."""

    scores: Scores  # Every class that the model lacks has the label after its last class, which means none.
    class_names: list[str]
    file_names: list[str]
    skip_messages: list[str]


@translate_oom_errors()
def score_outside_data(model: Recognizer, dataset: str) -> ScoredSamples:
    """Scores the samples of `dataset` with every gate. Its classes are matched with the model's by name."""
    labels_by_name = {name: label for label, name in enumerate(model.classes)}
    batch_scores = []
    class_names: list[str] = []
    record_names = []
    error_messages = []
    with open_evaluation_samples(dataset, model.preprocessor) as sample_index:
        records = sample_index.records
        matched_names = _match_class_names({record.label for record in records}, model.classes)
        for start in tqdm(range(0, len(records), RECORDS_PER_BATCH), "evaluating", unit="batch", delay=2, leave=False):
            inputs = []
            for record in records[start : start + RECORDS_PER_BATCH]:
                try:
                    inputs.append(preprocess_record(record, model.preprocessor))
                except GcmError as error:
                    error_messages.append(str(error))
                else:
                    class_names.append(matched_names[record.label])
                    record_names.append(record.name)
            if inputs:
                labels = [labels_by_name.get(name, len(model.classes)) for name in class_names[-len(inputs) :]]
                batch_scores.append(_score_batch(model, Samples(np.stack(inputs), np.array(labels, np.int64))))
    if not batch_scores:
        raise GcmError(f"{dataset} contains no sample that the model can read: {error_messages[0]}")
    return ScoredSamples(
        Scores.concatenate(batch_scores),
        class_names,
        format_file_names(dataset, record_names),
        sample_index.skip_messages + error_messages,
    )


def build_outside_report(model: Recognizer, dataset: str, samples: ScoredSamples) -> OutsideReport:
    """Returns the report that `gcm evaluate --dataset --json` prints. Metrics that are undefined are omitted."""
    scores = samples.scores
    gate = model.config.gate
    thresholds = {name: model.manifest.thresholds[name] for name in scores.gate_scores}
    intervals = _estimate_rates(scores, thresholds, gate)
    metrics_by_gate = {name: scores.compute_metrics(name, threshold) for name, threshold in thresholds.items()}
    if scores.is_seen.any() and not scores.is_seen.all():
        statistics = {
            name: bootstrap.build_fpr_statistic(values, scores.is_seen, TRUE_POSITIVE_RATE)
            for name, values in scores.gate_scores.items()
        }
        intervals |= compare_gates(scores, thresholds, gate)
        intervals[FPR_METRIC] = bootstrap.compute_estimates(statistics, gate, scores.task_labels)
        for name, estimate in intervals[FPR_METRIC].items():
            metrics_by_gate[name][FPR_METRIC] = estimate["value"]
    report: OutsideReport = {
        "dataset": dataset,
        "test_samples": len(scores.labels),
        "seen_samples": int(scores.is_seen.sum()),
        "skipped": samples.skip_messages,
        "gate": gate,
        "metrics": metrics_by_gate[gate],
        "gates": metrics_by_gate,
        "thresholds": thresholds,
        "intervals": intervals,
        "classes": _compute_class_rejections(samples, gate, thresholds[gate]),
    }
    if model.manifest.operating_point:
        report["operating_point"] = summarize_operating_point(model.manifest.operating_point)
    return report


def _match_class_names(names: set[str], model_classes: list[str]) -> dict[str, str]:
    """Maps each of `names` to the model's spelling of it, or to itself if the model lacks the class."""
    return {name: find_name(name, model_classes) or normalize_name(name) for name in names}


def _score_batch(model: Recognizer, samples: Samples) -> Scores:
    evidence = model.compute_outputs(samples.inputs)
    return score_samples(evidence, samples, model.gate_states, model.experts, model.manifest.outlier_threshold)


def _estimate_rates(scores: Scores, thresholds: dict[str, float], gate: str) -> dict[str, dict[str, Estimate]]:
    """Returns each gate's accepted rate of seen samples and rejected rate of unseen ones, if there are such samples."""
    rejections = {name: scores.compute_rejections(name, threshold) for name, threshold in thresholds.items()}
    estimates = {}
    for metric, mask in (("seen_accepted", scores.is_seen), ("unseen_rejected", ~scores.is_seen)):
        if not mask.any():
            continue
        is_correct = {name: (is_rejected != scores.is_seen)[mask] for name, is_rejected in rejections.items()}
        statistics = {name: bootstrap.build_mean_statistic(values) for name, values in is_correct.items()}
        estimates[metric] = bootstrap.compute_estimates(statistics, gate, scores.labels[mask])
        for name, estimate in estimates[metric].items():  # A bootstrap interval has no width at a rate of 0 or 1.
            estimate["interval"] = metrics.compute_binomial_interval(int(is_correct[name].sum()), int(mask.sum()))
    return estimates


def _compute_class_rejections(samples: ScoredSamples, gate: str, threshold: float) -> dict[str, ClassRejection]:
    is_rejected = samples.scores.compute_rejections(gate, threshold)
    class_names = np.array(samples.class_names)
    rejections: dict[str, ClassRejection] = {}
    for name in sort_naturally(set(samples.class_names)):
        mask = class_names == name
        rejections[name] = {
            "seen": bool(samples.scores.is_seen[mask][0]),
            "samples": int(mask.sum()),
            "rejected": float(is_rejected[mask].mean()),
            "interval": metrics.compute_binomial_interval(int(is_rejected[mask].sum()), int(mask.sum())),
        }
    return rejections
