"""Zero-shot metrics of two seen classes (0, 1) and two unseen classes (2, 3), against hand computations."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score

from gcm.analysis.attributes import compute_correlations
from gcm.evaluation.calibration import find_best_threshold
from gcm.evaluation.confusion import build_outcome_confusion
from gcm.evaluation.scores import Scores

EXPERT_PREDICTIONS = {
    "seen": [0, 0, 1, 1, 0, 0, 1],
    "unseen": [2, 2, 2, 3, 2, 3, 3],
    "one_stage": [0, 2, 0, 1, 2, 1, 3],
}
SCORES = Scores(
    seen_class_count=2,
    content_hashes=np.arange(7),
    labels=np.array([0, 0, 0, 1, 2, 2, 3]),
    expert_predictions={name: np.array(predictions) for name, predictions in EXPERT_PREDICTIONS.items()},
    gate_scores={
        "counterfactual": np.array([1.0, 5, 2, 3, 6, 7, 4]),
        "gune": np.array([-0.9, -0.1, 0.8, 0.1, -0.2, 0.3, 1]),
    },
)


def test_zero_shot_metrics_match_hand_computation():
    # At 4.5 the second sample is rejected and the last accepted. S = (1/3 + 1) / 2, U = (1/2 + 0) / 2.
    expected = {"seen_accuracy": 2 / 3, "unseen_accuracy": 1 / 4, "harmonic_mean": 4 / 11}
    expected |= {"seen_accepted": 3 / 4, "unseen_rejected": 2 / 3, "cvb": 1 / 17, "capacity": 15 / 19}
    values = SCORES.compute_metrics("counterfactual", 4.5)
    assert {name: values[name] for name in expected} == pytest.approx(expected)
    confusion = build_outcome_confusion(SCORES, "counterfactual", 4.5, list("abcd"))
    assert [row.name for row in confusion.rows] == ["all seen classes", "c", "d"]
    assert confusion.counts.tolist() == [[2, 1, 0, 1], [0, 0, 1, 1], [0, 1, 0, 0]]


@pytest.mark.filterwarnings("ignore:y_pred contains")
def test_seen_accuracy_matches_scikit_learn_balanced_accuracy():
    labels = SCORES.predict_labels("counterfactual", 4.5)
    expected = balanced_accuracy_score(SCORES.labels[:4], labels[:4])
    assert SCORES.compute_metrics("counterfactual", 4.5)["seen_accuracy"] == pytest.approx(expected)


def test_ausuc_is_area_under_seen_unseen_curve():
    # S rises to 2/3 while U is 3/4, and by 1/6 more once U has fallen to 1/4.
    assert SCORES.compute_metrics("counterfactual", 0)["ausuc"] == pytest.approx(2 / 3 * 3 / 4 + 1 / 6 * 1 / 4)


def test_compute_rejections_uses_one_stage_expert_below_gamma():
    assert SCORES.compute_rejections("gune", 0.5).tolist() == [False, True, True, False, True, False, True]
    assert SCORES.compute_rejections("gune", 0.0).tolist() == [False, False, True, True, False, True, True]


def test_find_best_threshold_maximizes_harmonic_mean():
    assert 3 < find_best_threshold(SCORES, "counterfactual") < 4


def test_compute_metrics_omits_unseen_metrics_without_unseen_samples():
    all_seen = replace(SCORES, labels=np.array([0, 0, 0, 1, 1, 1, 1]))
    assert set(all_seen.compute_metrics("counterfactual", 4.5)) == {
        "closed_set_accuracy",
        "seen_accepted",
        "seen_accuracy",
    }


def test_attribute_correlations_match_numpy_and_allow_a_constant():
    vectors = np.random.default_rng(0).random((9, 3))
    actual = compute_correlations(np.hstack([vectors, np.ones((9, 1))]))
    assert actual[:3, :3] == pytest.approx(np.corrcoef(vectors.T))
    assert not actual[3].any()


def test_compute_metrics_omits_seen_metrics_without_seen_samples():
    all_unseen = replace(SCORES, labels=np.array([2, 2, 2, 3, 2, 2, 3]))
    assert all_unseen.compute_metrics("counterfactual", 4.5) == {"unseen_rejected": pytest.approx(3 / 7)}
