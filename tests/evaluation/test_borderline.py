from types import SimpleNamespace

import numpy as np
import pytest

from gcm.data.task import Task
from gcm.evaluation.borderline import compute_borderline_margin, find_borderline
from gcm.evaluation.scores import Scores
from gcm.inference.prediction import Prediction

GATE = "counterfactual"
# The distances from the threshold 0.5 are 0, 0.01, ..., 0.2, on alternating sides, so their first decile is 0.02.
SCORES = Scores(2, np.arange(21), np.zeros(21), {}, {GATE: 0.5 + np.arange(21) * (-1) ** np.arange(21) / 100})


def test_borderline_margin_is_first_decile_of_distances_from_threshold():
    assert compute_borderline_margin(SCORES, GATE, 0.5) == pytest.approx(0.02)
    assert compute_borderline_margin(SCORES, GATE, 0.7) == pytest.approx(0.04)


@pytest.mark.parametrize(("task", "is_unlabeled_borderline"), [(Task.OPEN_SET, True), (Task.ZERO_SHOT, False)])
def test_find_borderline_marks_both_sides_but_no_outlier(task, is_unlabeled_borderline):
    model = SimpleNamespace(config=SimpleNamespace(gate=GATE), threshold=0.5, task=task)
    predictions = [
        Prediction("seen", "a", 0.47, 0.5, {}),
        Prediction("seen", "a", 0.49, 0.5, {}),
        Prediction("unseen", None, 0.51, 0.5, {}),
        Prediction("unseen", None, 0.53, 0.5, {}),
    ]
    assert find_borderline(predictions, model, SCORES).tolist() == [False, True, is_unlabeled_borderline, False]
