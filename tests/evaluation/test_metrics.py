import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score, roc_auc_score

from gcm.evaluation import metrics
from gcm.evaluation.curves import compute_openness_curve
from gcm.evaluation.faithfulness import compute_faithful_fraction, compute_probe_accuracy
from gcm.evaluation.scores import Scores
from gcm.models.gaussian import DiagonalGaussian


def generate_scores(seed):
    generator = np.random.default_rng(seed)
    labels = np.arange(200) % 7  # There are 4 seen and 3 unseen classes.
    expert_predictions = np.where(generator.random(200) < 0.7, labels % 4, generator.integers(4, size=200))
    scores = (generator.normal(size=200) + (labels >= 4)).round(1)  # Rounding creates ties.
    return Scores(4, np.arange(200), labels, {"seen": expert_predictions}, {"max_logit": scores})


@pytest.mark.parametrize("seed", range(5))
def test_f1_and_auroc_match_scikit_learn(seed):
    scores = generate_scores(seed)
    values = scores.compute_metrics("max_logit", 0.5)
    predictions = np.where(scores.gate_scores["max_logit"] > 0.5, 4, scores.expert_predictions["seen"])
    assert values["macro_f1"] == pytest.approx(f1_score(scores.labels.clip(max=4), predictions, average="macro"))
    assert values["auroc"] == pytest.approx(roc_auc_score(scores.labels >= 4, scores.gate_scores["max_logit"]))


def test_paper_f1_matches_hand_computation():
    precision = (3 / 6 + 4 / 6) / 2
    recall = (3 / 5 + 4 / 7) / 2
    assert metrics.compute_paper_f1(np.array([[3, 1], [2, 4]])) == pytest.approx(
        2 * precision * recall / (precision + recall)
    )


def test_oscr_matches_hand_computation():
    # Of the three seen samples, one correct sample scores below the unseen score 2, and two score below 5.
    scores = np.array([1.0, 2, 3, 4, 5])
    is_seen = np.array([True, False, True, True, False])
    is_correct = np.array([True, False, False, True, False])
    assert metrics.compute_auc(metrics.compute_oscr_curve(scores, is_seen, is_correct)) == pytest.approx(
        (1 / 3 + 2 / 3) / 2
    )


def test_openness_curve_ends_at_full_test_set():
    scores = generate_scores(0)
    openness, f1 = compute_openness_curve(scores, "max_logit", 0.5)
    assert openness == pytest.approx([1 - (8 / 9) ** 0.5, 1 - (8 / 10) ** 0.5, 1 - (8 / 11) ** 0.5])
    assert f1[-1] == pytest.approx(scores.compute_metrics("max_logit", 0.5)["macro_f1"])


def test_faithfulness_counts_swaps_only():
    real_embeddings = torch.tensor([[0.0], [10]])
    real_labels = torch.tensor([0, 1])
    counterfactuals = torch.tensor([[[9.0], [9]], [[8], [9]]])  # Of a sample of class 0, and of an unseen sample.
    assert compute_faithful_fraction(
        counterfactuals, torch.tensor([0, 2]), real_embeddings, real_labels
    ) == pytest.approx(2 / 3)


def test_probe_accuracy_detects_leak_and_ignores_noise():
    torch.manual_seed(0)
    labels = torch.randint(4, (1000,))
    noise = torch.randn(1000, 4)
    leak = torch.eye(4)[labels]
    log_variance = torch.zeros(1000, 4)
    assert compute_probe_accuracy(DiagonalGaussian(noise + 10 * leak, log_variance), labels) > 0.99
    assert compute_probe_accuracy(DiagonalGaussian(noise, log_variance), labels) == pytest.approx(0.25, abs=0.06)
    assert compute_probe_accuracy(DiagonalGaussian(leak / 1000, log_variance), labels) == pytest.approx(0.25, abs=0.06)
