from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression, Ridge
from torch import tensor

from gcm.gates import eq3
from gcm.models import softmax_regression
from gcm.models.attributes import RIDGE_PENALTIES, fit_ridge
from gcm.models.domain_classifier import compute_signed_confidence
from gcm.training.gune_objective import has_converged


def test_eq3_outputs_match_ridge_refitted_per_sample():
    rng = np.random.default_rng(0)
    embeddings = rng.normal(size=(30, 6))
    labels = np.repeat([0, 1, 2], [5, 10, 15])
    x = rng.normal(size=(1, 6))
    counterfactuals = rng.normal(size=(2, 6))
    weights = 1 / np.bincount(labels)[labels]
    penalty = eq3.RIDGE_PENALTY * (weights * (embeddings**2).sum(1)).sum() / 3
    reference = Ridge(penalty, fit_intercept=False)
    reference.fit(np.vstack([embeddings, counterfactuals]), np.eye(5)[[*labels, 3, 4]], [*weights, 1, 1])

    state = eq3.fit(
        SimpleNamespace(embeddings=tensor(embeddings), networks=SimpleNamespace(seen_class_count=3)), tensor(labels)
    )
    outputs = eq3.compute_ridge_outputs(
        tensor(x) @ state["whitening"], tensor(counterfactuals)[None] @ state["whitening"], state["means"]
    )
    assert outputs.numpy() == pytest.approx(reference.predict(x), abs=1e-6)


def test_softmax_regression_matches_scikit_learn(monkeypatch):
    monkeypatch.setattr(softmax_regression, "MAX_ITERATIONS", 300)
    rng = np.random.default_rng(0)
    labels = np.repeat([0, 1, 2], [20, 40, 60])
    features = tensor(rng.normal(size=(120, 4)) + np.eye(4)[labels]).float()
    weights = softmax_regression.fit_softmax_regression(features, tensor(labels), 3)
    probabilities = (softmax_regression.append_bias_input(features) @ weights).softmax(1)
    reference = LogisticRegression(
        C=1 / (softmax_regression.L2_PENALTY * 120), class_weight="balanced", fit_intercept=False
    )
    inputs = softmax_regression.append_bias_input(features).numpy()
    assert probabilities.numpy() == pytest.approx(reference.fit(inputs, labels).predict_proba(inputs), abs=0.01)


def test_fit_ridge_matches_scikit_learn_leave_one_out():
    rng = np.random.default_rng(0)
    attributes = rng.normal(size=(9, 4))
    means = attributes @ rng.normal(size=(4, 5)) + rng.normal(size=(9, 5))
    weights, residuals = fit_ridge(tensor(attributes), tensor(means))
    models = [Ridge(penalty * (attributes**2).sum(1).mean(), fit_intercept=False) for penalty in RIDGE_PENALTIES]
    (selected_model,) = [
        model for model in models if np.allclose(model.fit(attributes, means).coef_.T, weights, atol=1e-5)
    ]
    held_out_prediction = selected_model.fit(attributes[1:], means[1:]).predict(attributes[:1])[0]
    assert residuals[0].numpy() == pytest.approx(means[0] - held_out_prediction, abs=1e-5)


def test_signed_confidence_is_positive_for_extra_class():
    logits = tensor([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]).log()
    assert compute_signed_confidence(logits).tolist() == pytest.approx([-0.5, 0.3])


def test_has_converged_detects_plateau():
    decreasing = torch.linspace(5, 1, 20)
    assert not has_converged(decreasing)
    assert has_converged(torch.cat([decreasing, torch.ones(10)]))
    assert not has_converged(torch.ones(5))
