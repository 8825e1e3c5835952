import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score

from gcm.evaluation import abduction
from gcm.evaluation.faithfulness import compute_spread_ratio
from gcm.evaluation.report import evaluate_model
from gcm.evaluation.report_text import format_report

Z_SOURCES = ["abducted", "zero", "shuffled", "prior", "class_mean"]


def compute_expected_auroc(is_seen, samples, counterfactuals):
    """AUROC of the smallest distance divided by the mean distance, for an open-set run."""
    samples = np.asarray(samples).reshape(len(is_seen), 1, -1)
    counterfactuals = np.asarray(counterfactuals).reshape(len(is_seen), -1, samples.shape[2])
    distances = np.concatenate([cdist(*pair) for pair in zip(samples, counterfactuals, strict=True)])
    return roc_auc_score(~is_seen, distances.min(1) / distances.mean(1))


def test_ablation_matches_direct_computation(digits_run):
    dataset = digits_run.load_dataset()
    indices = abduction.select_subset(dataset.test.labels < len(dataset.classes), len(dataset.test))
    is_seen = dataset.test.labels[indices] < len(dataset.classes)
    test = digits_run.compute_outputs(dataset.test.inputs[indices])
    auroc = digits_run.manifest.report["abduction"]["auroc"]
    # Rounding differs between batch sizes, and can reorder a few of about 50,000 pairs.
    tolerance = 1e-4
    z_by_source = {"abducted": test.z, "zero": 0 * test.z, "shuffled": test.z.roll(1, 0), "prior": test.prior_z}
    for source, z in z_by_source.items():
        expected = compute_expected_auroc(is_seen, test.images, test.generate(z))
        assert auroc["pixels"][source]["value"] == pytest.approx(expected, abs=tolerance)
        distances = test.compute_distances(test.generate_embeddings(z))
        expected = roc_auc_score(~is_seen, distances.amin(1) / distances.mean(1))
        assert auroc["features"][source]["value"] == pytest.approx(expected, abs=tolerance)
    means = [dataset.train.inputs[dataset.train.labels == label].mean(0) for label in range(len(dataset.classes))]
    expected = compute_expected_auroc(is_seen, test.inputs, [means] * len(test))
    assert auroc["pixels"]["class_mean"]["value"] == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("run_name", ["digits_run", "feature_run"])
def test_estimates_agree_with_the_gate_table(run_name, request):
    report = request.getfixturevalue(run_name).manifest.report
    assert len(report["intervals"]) == 2
    for metric, estimates in report["intervals"].items():
        expected = {gate: metrics[metric] for gate, metrics in report["gates"].items()}
        assert {gate: estimate["value"] for gate, estimate in estimates.items()} == pytest.approx(expected)
    in_features = report["abduction"]["auroc"]["features"]
    assert list(in_features) == Z_SOURCES
    for source, gate in {"abducted": "counterfactual", "prior": "prior_z", "class_mean": "class_mean"}.items():
        assert in_features[source]["value"] == pytest.approx(report["gates"][gate]["auroc"])


def test_feature_gcm_has_no_pixel_ablation(feature_run):
    assert list(feature_run.manifest.report["abduction"]["auroc"]) == ["features"]


def test_ablation_is_bounded_and_states_its_sample_count(digits_run, monkeypatch):
    monkeypatch.setattr(abduction, "MAX_GENERATED_IMAGES", 20 * len(digits_run.classes))
    report = evaluate_model(digits_run)[0]
    assert report["abduction"]["samples"] == 20
    assert f"a random subset of 20 of the {report['test_samples']} test samples" in format_report(report)


def test_subset_keeps_every_sample_of_a_rare_side():
    is_seen = np.arange(100) < 97
    indices = abduction.select_subset(is_seen, 10)
    assert len(set(indices)) == 10
    assert set(indices) > {97, 98, 99}


def test_report_without_unseen_classes_says_why_it_has_no_ablation(backbone_run):
    report = backbone_run.manifest.report
    assert not {"abduction", "intervals"} & set(report)
    assert "because the test data has no unseen class" in format_report(report)


def test_format_1_report_is_formatted_without_the_new_sections(digits_run):
    report = {key: value for key, value in digits_run.manifest.report.items() if key not in ("abduction", "intervals")}
    report["metrics"] = {name: value for name, value in report["metrics"].items() if name != "spread"}
    text = format_report(report)
    assert "'gcm evaluate' prints it" in text
    assert "spread" not in text
    assert "spread within a target class" in format_report(digits_run.manifest.report)


def test_spread_ratio_counts_swaps_only():
    real = torch.tensor([[0.0, 0], [6, 8], [0, 0], [0, 4]])  # Spreads of 5 and 2.
    real_labels = torch.tensor([0, 0, 1, 1])
    labels = torch.tensor([0, 1, 2])
    counterfactuals = torch.tensor([[[99.0, 99], [7, 7]], [[0, 0], [99, 99]], [[3, 4], [7, 7]]])
    assert compute_spread_ratio(counterfactuals, labels, real, real_labels) == pytest.approx((2.5 / 5 + 0 / 2) / 2)
