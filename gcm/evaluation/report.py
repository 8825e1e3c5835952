"""Evaluates a model on the test split of its data set."""

from contextlib import suppress

import torch

from gcm.data.dataset import Dataset
from gcm.data.task import Task
from gcm.errors import GcmError
from gcm.evaluation import calibration
from gcm.evaluation.abduction import ablate_abduction
from gcm.evaluation.changed_data import has_test_data_changed
from gcm.evaluation.faithfulness import compute_diagnostics
from gcm.evaluation.gate_comparison import compare_gates
from gcm.evaluation.schema import Report, summarize_operating_point
from gcm.evaluation.scores import Scores
from gcm.evaluation.scoring import score_samples
from gcm.evaluation.validation_scores import ValidationScores
from gcm.evidence import Evidence
from gcm.gates import list_applicable_gates
from gcm.inference.recognizer import Recognizer
from gcm.utils.torch_state import full_precision


@full_precision()
def evaluate_model(
    model: Recognizer, dataset: Dataset | None = None, exact_sample_count: int = 0, train: Evidence | None = None
) -> tuple[Report, Scores]:
    """Returns the report that `gcm evaluate --json` prints, and the test scores that it is computed from.

    The exact form of Eq. 3 is computed on `exact_sample_count` samples. `train` is the evidence of the training split,
    if the caller already has it.
    """
    if exact_sample_count and model.task is Task.OPEN_SET:
        raise GcmError(
            f"--exact {exact_sample_count} needs a zero-shot model: Eq. 3 uses the attributes of unseen classes."
        )
    dataset = dataset or model.load_dataset()
    networks = model.networks
    if not (dataset.test.labels < networks.seen_class_count).any():
        raise GcmError(f"The test split of {model.config.dataset_name} has no sample of a seen class to evaluate.")
    train = train or Evidence.from_dataset(networks, dataset.train.inputs)
    test = Evidence.from_dataset(networks, dataset.test.inputs)
    labels, train_labels = (torch.from_numpy(split.labels).to(model.device) for split in (dataset.test, dataset.train))

    states = model.gate_states
    thresholds = model.manifest.thresholds
    operating_point = model.manifest.operating_point
    if new_gates := [gate for gate in list_applicable_gates(networks) if gate not in states]:
        new_states = calibration.fit_gates(train, train_labels, new_gates)
        validation = Evidence.from_dataset(networks, dataset.validation.inputs)
        new_scores = ValidationScores.from_evidence(validation, new_states, model.manifest.outlier_threshold)
        thresholds = thresholds | calibration.compute_quantile_thresholds(model.manifest.rejection_rate, new_scores)
        if operating_point:
            thresholds |= new_scores.compute_thresholds(operating_point.accept_rate)
        states = {gate: (states | new_states)[gate] for gate in list_applicable_gates(networks)}
    scores = score_samples(test, dataset.test, states, model.experts, model.manifest.outlier_threshold)
    metrics_by_gate = {gate: scores.compute_metrics(gate, thresholds[gate]) for gate in states}

    diagnostics = compute_diagnostics(test, labels, train, train_labels)
    report: Report = {
        "dataset": model.config.dataset,
        "split": model.config.split,
        "features": dataset.feature_file_name or model.config.backbone,
        "test_samples": len(test),
        "gate": model.config.gate,
        "metrics": metrics_by_gate[model.config.gate] | diagnostics,
        "gates": metrics_by_gate,
        "thresholds": {gate: thresholds[gate] for gate in states},
    }
    if operating_point:
        report["operating_point"] = summarize_operating_point(operating_point)
    with suppress(GcmError):  # A run that is still training, or whose stored scores are damaged, has no reference.
        if has_test_data_changed(dataset, model.manifest, Scores.load(model.directory)):
            report["test_data_changed"] = True
    if not scores.is_seen.all():
        report["intervals"] = compare_gates(scores, thresholds, model.config.gate)
        report["abduction"] = ablate_abduction(test, scores, train, dataset.train.labels)
    if exact_sample_count:
        from gcm.evaluation.exact_eq3 import compare_eq3_forms

        report["eq3"] = compare_eq3_forms(test, scores, train, train_labels, exact_sample_count)
    return report, scores
