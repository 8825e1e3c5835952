"""Tells which verdicts come from an outlier test instead of the comparison of counterfactuals.

A zero-shot model rejects an outlier whatever its score. An open-set model of photos gives it a score above 1.
"""

import numpy as np

from gcm.analysis.testset_index import TestSetIndex
from gcm.inference.prediction import Prediction
from gcm.inference.recognizer import Recognizer


def is_outlier(prediction: Prediction, model: Recognizer) -> bool:
    return prediction.is_rejected_as_outlier or (_has_patch_test(model, model.config.gate) and prediction.score > 1)


def find_outliers(test_set: TestSetIndex, gate: str) -> np.ndarray:
    """Returns the mask (samples,) of the test samples that are outliers under `gate`."""
    scores = test_set.scores
    if scores.is_outlier is not None:
        return scores.is_outlier
    return (scores.gate_scores[gate] > 1) & _has_patch_test(test_set.model, gate)


def describe_outlier_test(model: Recognizer) -> str:
    """Returns a sentence to append to the gate's rule, or an empty string if `model` has no outlier test."""
    if _has_patch_test(model, model.config.gate):
        return " An **outlier test** also rejects an image whose colors and textures are unlike the training data."
    if model.manifest.outlier_threshold is not None:
        return " An **outlier test** also rejects a sample that is far from the counterfactual of every class."
    return ""


def _has_patch_test(model: Recognizer, gate: str) -> bool:
    return "patch_cutoff" in model.gate_states.get(gate, {})
