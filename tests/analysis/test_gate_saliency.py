from itertools import product

import numpy as np
import pytest

from benchmarks import deletion
from gcm.analysis.gate_saliency import compute_gate_saliency, compute_gate_scores
from gcm.analysis.masking import find_hottest, mask_hottest
from gcm.data.loading import load_bundled_inputs
from gcm.errors import GcmError


def load_inputs(model):
    bundled_inputs = load_bundled_inputs(model.config.data_spec)
    return bundled_inputs if len(bundled_inputs) else model.load_dataset().test.inputs


@pytest.mark.parametrize("model_fixture", ["mnist", "cifar10", "colored_digits", "surrogate_run", "backbone_run"])
def test_compute_gate_scores_reproduces_predict(request, model_fixture):
    model = request.getfixturevalue(model_fixture)
    inputs = load_inputs(model)[[2, 0, 2, 1]]
    expected = [prediction.score for prediction in model.predict_preprocessed(inputs)]
    assert compute_gate_scores(model, inputs) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("model_fixture", "window_divisor"), [("mnist", 5), ("cifar10", 5), ("digits_run", 5), ("backbone_run", 3)]
)
def test_gate_saliency_equals_mean_decrease_in_predicted_score(request, model_fixture, window_divisor):
    model = request.getfixturevalue(model_fixture)
    image = load_inputs(model)[5]
    size = round(len(image) / window_divisor)
    pixels = image.reshape(-1, image.shape[2])
    lower_median = np.sort(pixels, axis=0)[(len(pixels) - 1) // 2]
    row, column = len(image) // 3, len(image) // 2
    starts = range(0, len(image), size // 2)
    occluded_images = []
    for top, left in product(starts, starts):
        if top <= row < top + size and left <= column < left + size:
            occluded_images.append(image.copy())
            occluded_images[-1][top : top + size, left : left + size] = lower_median
    original, *occluded = model.predict_preprocessed(np.stack([image, *occluded_images]))
    expected = original.score - np.mean([prediction.score for prediction in occluded])

    maps = compute_gate_saliency(model, image[None])
    assert maps.shape == (1, *image.shape[:2])
    assert abs(expected) > 1e-4
    assert maps[0, row, column] == pytest.approx(expected, abs=2e-5)


def test_compute_gate_saliency_raises_on_feature_vectors(mnist):
    with pytest.raises(GcmError, match=r"inputs must be images .* \(2, 8\)"):
        compute_gate_saliency(mnist, np.zeros((2, 8), np.float32))


def test_mask_hottest_fills_positive_pixels_with_median():
    inputs = np.array([10, 20, 30, 40, 50], np.uint8).reshape(1, 1, 5, 1)
    maps = np.array([[[2.0, -1, -3, -2, 5]]])
    assert find_hottest(maps, 0.6).ravel().tolist() == [True, True, False, False, True]
    assert mask_hottest(inputs, maps, 0.2).ravel().tolist() == [10, 20, 30, 40, 30]
    assert mask_hottest(inputs, maps, 0.6).ravel().tolist() == [30, 20, 30, 40, 30]


def test_deletion_lead_is_paired_and_averages_draws():
    gate_values = np.array([[0.0, 1, 5, 2]])
    control_values = np.concatenate([gate_values - 1, gate_values - 3])
    estimates = deletion.estimate_means({deletion.GATE_MASK: gate_values, "control": control_values})
    assert estimates[deletion.GATE_MASK]["value"] == 2
    assert deletion.format_lead(estimates, "control") == "+2.000 [+2.000, +2.000]"
