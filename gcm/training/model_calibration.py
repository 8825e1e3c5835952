"""Turns the trained networks of a run into a model, by fitting its gates and their thresholds."""

from pathlib import Path

import numpy as np
import torch

from gcm import checkpoint
from gcm.data.dataset import Dataset
from gcm.data.preprocessing import fit_preprocessor
from gcm.errors import GcmError
from gcm.evaluation import calibration
from gcm.evaluation.operating_point import compute_operating_point
from gcm.evaluation.validation_scores import ValidationScores
from gcm.evidence import Evidence
from gcm.gates import list_applicable_gates
from gcm.inference.recognizer import Recognizer
from gcm.rendering.retrieval import RetrievalRenderer
from gcm.training.class_holdout import count_holdout_classes
from gcm.training.run_directory import read_requested_accept_rate
from gcm.training.stages import StageContext
from gcm.utils.notices import logger
from gcm.utils.tensors import add_prefix, save_tensors


def calibrate_model(
    directory: Path,
    precision: torch.dtype,
    context: StageContext,
    dataset: Dataset,
    fold_thresholds: list[dict[str, float]],
) -> Recognizer:
    """Saves the fitted gates and their validation scores, and returns the model with its thresholds."""
    networks = context.networks
    validation = Evidence.from_dataset(networks, dataset.validation.inputs)
    states = calibration.fit_gates(context.evidence, context.labels, list_applicable_gates(networks))
    gate_tensors = {key: value for gate, state in states.items() for key, value in add_prefix(gate, state).items()}
    save_tensors(checkpoint.get_tensor_path(directory, "gates"), gate_tensors)
    error_rate = float(np.mean(validation.logits.argmax(1).cpu().numpy() != dataset.validation.labels))
    rejection_rate = calibration.compute_rejection_rate(error_rate)
    outlier_threshold = calibration.compute_outlier_threshold(
        validation, fold_thresholds, count_holdout_classes(dataset)
    )
    validation_scores = ValidationScores.from_evidence(validation, states, outlier_threshold)
    validation_scores.save(directory)
    thresholds = calibration.combine_thresholds(
        calibration.compute_quantile_thresholds(rejection_rate, validation_scores), fold_thresholds
    )
    operating_point = None
    if (accept_rate := read_requested_accept_rate(directory)) is not None:
        try:
            thresholds, operating_point = compute_operating_point(thresholds, validation_scores, accept_rate)
        except GcmError as error:
            logger.warning("The run keeps the thresholds that training set. %s", error)
    manifest = checkpoint.Manifest(
        classes=dataset.classes,
        unseen_classes=dataset.unseen_classes,
        attributes=dataset.attributes,
        attribute_names=dataset.attribute_names,
        components=networks.component_names,
        preprocessor=fit_preprocessor(dataset.train.inputs, networks.config.kind, dataset.white_level),
        thresholds=thresholds,
        rejection_rate=rejection_rate,
        holdout_fold_count=len(fold_thresholds),
        data_fingerprint=dataset.fingerprint,
        outlier_threshold=outlier_threshold,
        operating_point=operating_point,
    )
    model = Recognizer(directory, manifest, networks, states, precision)
    if not model.generates_images:
        RetrievalRenderer.from_dataset(networks, dataset).save(directory)
    return model
