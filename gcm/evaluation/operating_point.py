"""Applies an accept rate to a model, for one use or in its checkpoint. Test data never determines a threshold."""

import copy
import shutil
from dataclasses import replace
from pathlib import Path

from gcm import checkpoint
from gcm.checkpoint.format import OperatingPoint
from gcm.checkpoint.imported_copies import get_imports_directory
from gcm.errors import GcmError
from gcm.evaluation.gate_comparison import compare_gates
from gcm.evaluation.report_text import describe_calibration
from gcm.evaluation.schema import Report, get_stored_report, summarize_operating_point
from gcm.evaluation.scores import Scores
from gcm.evaluation.validation_scores import ValidationScores
from gcm.evidence import Evidence
from gcm.inference.recognizer import Recognizer
from gcm.utils.cache import get_model_cache_directory
from gcm.utils.files import find_write_problem
from gcm.utils.notices import logger
from gcm.utils.paths import get_resource_directory


def load_validation_scores(model: Recognizer) -> ValidationScores:
    """Returns the stored validation scores, or computes them from the data set for a run that has none."""
    if ValidationScores.is_stored(model.directory):
        return ValidationScores.load(model.directory)
    requirement = "This run stores no validation scores, so an accept rate needs its data set."
    if (benchmark := model.config.benchmark) and not benchmark.is_downloaded():
        raise GcmError(f"{requirement} Download it with 'gcm download {model.config.dataset}'.")
    try:
        dataset = model.load_dataset()
    except GcmError as error:
        raise GcmError(f"{requirement} {error}") from error
    validation = Evidence.from_dataset(model.networks, dataset.validation.inputs)
    return ValidationScores.from_evidence(validation, model.gate_states, model.manifest.outlier_threshold)


def apply_accept_rate(model: Recognizer, accept_rate: float) -> Recognizer:
    """Returns a copy of `model` whose thresholds accept `accept_rate` of seen samples, and logs what they rest on."""
    model = calibrate_thresholds(model, load_validation_scores(model), accept_rate)
    logger.warning(describe_calibration(model.manifest))
    return model


def calibrate_thresholds(model: Recognizer, validation: ValidationScores, accept_rate: float) -> Recognizer:
    """Returns a copy of `model` with the thresholds of `validation` for `accept_rate`. Nothing is saved."""
    return _replace_thresholds(
        model, *compute_operating_point(get_trained_thresholds(model.manifest), validation, accept_rate)
    )


def compute_operating_point(
    trained_thresholds: dict[str, float], validation: ValidationScores, accept_rate: float
) -> tuple[dict[str, float], OperatingPoint]:
    """Returns the `thresholds` and the `operating_point` of a manifest for `accept_rate`."""
    thresholds = trained_thresholds | validation.compute_thresholds(accept_rate)
    return thresholds, OperatingPoint(float(accept_rate), len(validation), trained_thresholds)


def get_trained_thresholds(manifest: checkpoint.Manifest) -> dict[str, float]:
    return manifest.operating_point.trained_thresholds if manifest.operating_point else manifest.thresholds


def update_report(report: Report, scores: Scores, thresholds: dict[str, float], with_intervals: bool = True) -> Report:
    """Returns `report` with every figure that depends on a threshold recomputed from the test `scores`.

    The bootstrap takes seconds, so without `with_intervals` the intervals are omitted.
    """
    thresholds = {gate: thresholds[gate] for gate in scores.gate_scores}
    metrics_by_gate = {gate: scores.compute_metrics(gate, threshold) for gate, threshold in thresholds.items()}
    updated = report.copy()
    updated["metrics"] = report["metrics"] | metrics_by_gate[report["gate"]]
    updated["gates"] = metrics_by_gate
    updated["thresholds"] = thresholds
    updated.pop("intervals", None)
    if with_intervals and not scores.is_seen.all():
        updated["intervals"] = compare_gates(scores, thresholds, report["gate"])
    return updated


def find_save_problem(directory: Path) -> str | None:
    """Returns why the run in `directory` cannot be modified and what to do instead, or None if it can be."""
    directory = directory.resolve()
    alternative = "or pass --accept-rate to predict, explain or evaluate"
    if directory.parent == get_resource_directory("checkpoints"):
        return (
            f"The bundled model {directory.name} cannot be modified. Copy {directory} to a directory of your own and "
            f"calibrate the copy, {alternative}."
        )
    if directory.is_relative_to(get_imports_directory()):
        return f"A run in a zip file cannot be modified. Extract it and calibrate the directory, {alternative}."
    if cause := find_write_problem(directory):
        return f"{directory} cannot be modified: {cause}. Calibrate a copy, {alternative}."
    return None


def save_accept_rate(model: Recognizer, accept_rate: float | None) -> Recognizer:
    """Saves the thresholds for `accept_rate`, or with None those that training set, and returns the updated model.

    One atomic write of the manifest changes the thresholds and the report together. An older run is upgraded first.
    """
    directory = model.directory
    if problem := find_save_problem(directory):
        raise GcmError(problem)
    validation = None
    if accept_rate is None:
        model = _replace_thresholds(model, get_trained_thresholds(model.manifest), None)
    else:
        validation = load_validation_scores(model)
        model = calibrate_thresholds(model, validation, accept_rate)
    report = update_report(get_stored_report(model.manifest), Scores.load(directory), model.manifest.thresholds)
    model.manifest = replace(model.manifest, report=dict(report))

    # The manifest's content is the cache key, so deleting the run would no longer find these files.
    stale_cache_directory = get_model_cache_directory(directory / checkpoint.MANIFEST_FILE)
    checkpoint.upgrade_run(directory)
    if validation is not None and not ValidationScores.is_stored(directory):
        validation.save(directory)
    checkpoint.save_manifest(directory, model.manifest)
    shutil.rmtree(stale_cache_directory, ignore_errors=True)
    return model


def _replace_thresholds(
    model: Recognizer, thresholds: dict[str, float], operating_point: OperatingPoint | None
) -> Recognizer:
    report = update_report(
        get_stored_report(model.manifest), Scores.load(model.directory), thresholds, with_intervals=False
    )
    report.pop("operating_point", None)
    if operating_point:
        report["operating_point"] = summarize_operating_point(operating_point)
    updated = copy.copy(model)
    updated.manifest = replace(
        model.manifest, thresholds=thresholds, operating_point=operating_point, report=dict(report)
    )
    updated.threshold = thresholds[model.config.gate]
    return updated
