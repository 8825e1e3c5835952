"""Marks the samples whose score is so near the threshold that their verdict is uncertain.

A score has no absolute scale, so the run's stored test scores supply one: a sample is borderline if it is as near the
threshold as the nearest `BORDERLINE_FRACTION` of the test samples. No verdict depends on this mark.
"""

from collections.abc import Iterable

import numpy as np

from gcm.data.task import Task
from gcm.evaluation.scores import Scores
from gcm.gates import find_gate
from gcm.inference.prediction import Prediction
from gcm.inference.recognizer import Recognizer

BORDERLINE_FRACTION = 0.1


def compute_margins(scores: Scores, gate: str, threshold: float) -> np.ndarray:
    """Returns each stored score's signed distance (samples,) from the decision boundary. Positive means unseen."""
    return scores.gate_scores[gate] - (0 if find_gate(gate).is_signed_confidence else threshold)


def compute_borderline_margin(scores: Scores, gate: str, threshold: float) -> float:
    """Returns the largest absolute margin that counts as borderline."""
    return float(np.quantile(np.abs(compute_margins(scores, gate, threshold)), BORDERLINE_FRACTION))


def find_borderline(predictions: Iterable[Prediction], model: Recognizer, scores: Scores) -> np.ndarray:
    """Returns the mask (samples,) of the borderline `predictions` of `model`, whose stored test scores are `scores`.

    A verdict that the outlier test decided is never borderline, because it does not depend on the score.
    """
    max_margin = compute_borderline_margin(scores, model.config.gate, model.threshold)
    return np.array(
        [
            abs(prediction.score - model.threshold) <= max_margin
            and not (model.task is Task.ZERO_SHOT and prediction.label is None)
            for prediction in predictions
        ],
        dtype=bool,
    )
