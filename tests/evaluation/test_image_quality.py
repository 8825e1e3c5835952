import numpy as np
import pytest
import torch
from scipy import linalg, stats

from gcm.data.dataset import Dataset, Samples
from gcm.evaluation.evaluator import split_evaluator_data
from gcm.evaluation.image_metrics import (
    compute_frechet_distance,
    compute_image_metrics,
    compute_source_ranks,
    estimate_mean,
)
from gcm.evaluation.image_quality import evaluate_images
from gcm.evaluation.report_text import format_image_quality


class IntensityEvaluator:
    """The feature of a one-pixel image is its intensity, and its class is the hundreds digit."""

    name = "intensity"

    def classify_images(self, images):
        intensities = images.reshape(-1, 1)
        return torch.tensor(intensities).float(), intensities[:, 0] // 100


def make_images(intensities):
    return np.array(intensities, np.uint8)[..., None, None, None]


def measure_intensities(source_intensities, rendered_intensities, nearest_classes):
    def make_samples(intensities):
        return Samples(make_images(intensities), np.array(intensities) // 100)

    return compute_image_metrics(
        make_samples(source_intensities),
        make_images(rendered_intensities),
        np.array(nearest_classes),
        IntensityEvaluator(),
        make_samples([0, 80, 100, 180, 250]),
        make_images([0, 255]),
        ["dark", "gray"],
    )


def test_image_metrics_match_values_computed_by_hand():
    # Two seen sources, then two unseen ones. The last is returned unchanged as its nearest class.
    metrics = measure_intensities([10, 110, 210, 240], [[14, 120], [90, 190], [30, 150], [60, 240]], [0, 1, 1, 1])
    assert metrics["judge_accuracy"] == 1
    assert metrics["effectiveness"] == pytest.approx(5 / 6)
    assert metrics["effectiveness_by_target"] == pytest.approx({"dark": 1, "gray": 2 / 3})
    assert metrics["effectiveness_unseen_nearest"] == 0.5
    assert metrics["own_class_nearest"] == 0.5
    assert metrics["composition"] == (4 + 80) / 2
    assert metrics["diversity"] == pytest.approx(((30 + 30 + 0) / 3 / 40 + (50 + 20 + 70) / 3 / 40) / 2)
    assert metrics["keeps_source"] == pytest.approx((1 + 1 + 0.5 + 1 + 0.5 + 1) / 6)


def test_estimate_mean_resamples_whole_sources():
    # Five identical values per source add no information, so the interval is that of 400 Bernoulli trials.
    values = np.repeat(np.arange(500)[:, None] % 2, 5, 1)
    mask = np.repeat(np.arange(500)[:, None] < 400, 5, 1)
    estimate = estimate_mean(values, mask)
    assert estimate["value"] == 0.5
    assert estimate["interval"] == pytest.approx(stats.binom.interval(0.95, 400, 0.5) / np.array(400), abs=0.006)


def test_image_metrics_are_none_without_qualifying_sources():
    metrics = measure_intensities([10], [[14, 120]], [0])
    assert [name for name, value in metrics.items() if value is None] == [
        "effectiveness_unseen_nearest",
        "diversity",
        "realism",
    ]
    assert "(dark n/a, gray 100.0%)" in "\n".join(format_image_quality({**metrics, "reversibility": None}))


def test_frechet_distance_matches_scipy():
    generator = np.random.default_rng(0)
    first = generator.normal(size=(50, 4))
    second = generator.normal(1, 2, size=(60, 4))
    root = linalg.sqrtm(np.cov(first.T) @ np.cov(second.T)).real
    expected = np.square(first.mean(0) - second.mean(0)).sum() + np.trace(np.cov(first.T) + np.cov(second.T) - 2 * root)
    assert compute_frechet_distance(torch.tensor(first), torch.tensor(second)) == pytest.approx(expected)


def test_source_ranks_match_values_computed_by_hand():
    other_images = np.array([[5], [50], [90], [250]])
    assert compute_source_ranks(np.array([[0]]), np.array([[[10], [100]]]), other_images).tolist() == [[0.75, 0.25]]


def test_evaluator_data_is_balanced_and_disjoint_from_sources_and_reference():
    train = Samples(np.arange(1000, 1100)[:, None], np.arange(100) % 2)
    test = Samples(np.arange(120)[:, None], np.arange(120) % 3)
    fitted, reference = split_evaluator_data(Dataset(["a", "b"], ["c"], train, train[:0], test), 24, 20)
    assert np.bincount(fitted.labels).tolist() == [20, 20, 20]
    assert np.bincount(reference.labels).tolist() == [8, 8, 8]
    assert len(np.unique(np.concatenate([test.inputs[:24], fitted.inputs, reference.inputs]))) == 24 + 60 + 24


def test_cnn_evaluator_recognizes_the_targets_of_digit_swaps(digits_run):
    quality = evaluate_images(digits_run, digits_run.load_dataset(), 40)
    assert quality["judge_accuracy"] > 0.9
    assert quality["effectiveness"] > 0.7
    assert 0 < quality["composition"] < 60
    for metric in ("composition", "reversibility", "diversity", "realism"):
        lower, upper = quality["intervals"][metric]
        assert lower < quality[metric] < upper


def test_probe_evaluator_is_fitted_on_real_images(photo_run, backbone_run):
    quality = evaluate_images(photo_run, photo_run.load_dataset(), 4, backbone_run.config.backbone)
    assert quality["judge_accuracy"] > 0.8
    assert list(quality["effectiveness_by_target"]) == photo_run.classes
