import numpy as np
import pytest
import torch
from scipy.spatial.distance import mahalanobis

from gcm.data.loading import load_bundled_inputs
from gcm.gates import _patch_test


def test_fit_gaussian_matches_scipy_mahalanobis():
    samples = np.random.default_rng(0).normal(size=(200, 3)) @ [[2, 1, 0], [0, 1, 1], [0, 0, 3]]
    statistics = torch.tensor(samples).float()
    state = _patch_test.fit_gaussian(statistics)
    precision = np.linalg.inv(np.cov(samples[::2].T) + _patch_test.RIDGE * np.eye(3))
    expected = [mahalanobis(sample, samples[::2].mean(0), precision) for sample in samples]
    assert _patch_test.compute_mahalanobis(statistics, state).tolist() == pytest.approx(expected, rel=1e-4)
    assert state["patch_cutoff"].item() == pytest.approx(max(expected[1::2]), rel=1e-4)


def test_photo_model_rejects_digits_that_are_near_a_counterfactual(cifar10, mnist):
    digits = list(load_bundled_inputs(mnist.config.data_spec)[:100])
    predictions = cifar10.predict(digits)
    indices = [index for index, entry in enumerate(predictions) if min(entry.distances.values()) <= entry.threshold]
    assert len(indices) > 10
    assert sum(prediction.verdict == "seen" for prediction in predictions) < 10
    assert all((entry.verdict == "unseen") == (entry.score > entry.threshold) for entry in predictions)
    index = next(index for index in indices if predictions[index].verdict == "unseen")
    assert "The outlier test rejects" in cifar10.explain(digits[index]).reason


def test_photo_run_scores_stripes_above_every_distance(photo_run):
    inputs = photo_run.load_dataset().validation.inputs
    stripes = np.zeros_like(inputs[:1])
    stripes[:, ::2] = 255
    outlier, *predictions = photo_run.predict_preprocessed(np.concatenate([stripes, inputs]))
    assert outlier.score > 1
    assert np.mean([entry.score == min(entry.distances.values()) for entry in predictions]) > 0.9
