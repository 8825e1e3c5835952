import numpy as np
import pytest
import torch
from scipy.io import loadmat
from scipy.stats import zscore
from sklearn.dummy import DummyClassifier
from sklearn.neighbors import KNeighborsClassifier

import gcm
from gcm.config.schema import Config
from gcm.data.loading import load_bundled_inputs
from gcm.data.readers.colored_digits import COLORS
from gcm.data.task import Task
from gcm.gates import get_all_gates
from gcm.inference.experts import score_unseen_classes
from gcm.training import progress
from gcm.training.class_holdout import build_class_holdout_fold
from gcm.training.run import train_model
from tests.helpers import build_tiny_features_config, write_xlsa17


def test_zero_shot_model_predicts_unseen_classes(feature_run):
    report = feature_run.manifest.report
    test = feature_run.load_dataset().test
    assert report["metrics"]["harmonic_mean"] > 0.6
    assert report["features"] == "res101.mat"
    assert set(report["gates"]) == {name for name, gate in get_all_gates().items() if gate.task is not Task.OPEN_SET}
    assert report["eq3"]["rank_correlation"] > 0.5
    for prediction in feature_run.predict(test.inputs):
        assert (prediction.verdict == "seen") == (prediction.label in feature_run.seen_classes)
        assert prediction.score == min(prediction.distances[name] for name in feature_run.seen_classes)


def test_training_is_independent_of_unseen_samples(tmp_path):
    features = loadmat(write_xlsa17(tmp_path / "a") / "res101.mat")
    changed = np.where(features["labels"].T <= 3, features["features"][::-1], features["features"])
    write_xlsa17(tmp_path / "b", features=changed)
    first, second = (
        train_model(build_tiny_features_config(tmp_path / name), tmp_path / f"run-{name}", "cpu") for name in "ab"
    )
    assert first.manifest.report["metrics"] != second.manifest.report["metrics"]
    assert first.manifest.thresholds == second.manifest.thresholds
    torch.testing.assert_close(first.networks.state_dict(), second.networks.state_dict(), rtol=0, atol=0)


def test_class_holdout_fold_keeps_class_attributes(feature_run):
    dataset = feature_run.load_dataset()
    folds = [build_class_holdout_fold(dataset, 0, fold) for fold in range(2)]
    assert not set(folds[0].unseen_classes) & set(folds[1].unseen_classes)
    for fold in folds:
        names = fold.classes + fold.unseen_classes
        assert sorted(names) == sorted(dataset.classes)
        assert np.array_equal(fold.attributes, dataset.attributes[[dataset.classes.index(name) for name in names]])
        assert fold.train.labels.max() < len(fold.classes) <= fold.test.labels.max()
        assert not np.isin(fold.test.content_hashes, dataset.test.content_hashes).any()


def test_with_experts_changes_labels_and_writes_no_file(feature_run):
    inputs = feature_run.load_dataset().test.inputs
    files = sorted(feature_run.directory.rglob("*"))
    before = feature_run.predict(inputs)
    model = feature_run.with_experts(*(DummyClassifier(strategy="constant", constant=label) for label in (4, 1)))
    for old, new in zip(before, model.predict(inputs), strict=True):
        assert new.verdict == old.verdict
        assert new.label == (model.seen_classes[4] if old.verdict == "seen" else model.manifest.unseen_classes[1])
    assert feature_run.predict(inputs) == before
    nearest = feature_run.with_experts(KNeighborsClassifier(1), KNeighborsClassifier(1)).predict(inputs)
    assert np.mean([old.label == new.label for old, new in zip(before, nearest, strict=True)]) > 0.8
    assert sorted(feature_run.directory.rglob("*")) == files


@pytest.mark.slow
def test_paper_preset_trains_critic_regressor_and_feedback(tmp_path):
    config = build_tiny_features_config(write_xlsa17(tmp_path / "birds"), "paper", gcm_epochs=20)
    model = train_model(config, tmp_path / "run", "cpu")
    assert {"critic", "regressor", "contrastive"} <= set(progress.read_history(model.directory)[-1])
    assert model.networks.feature_gcm.feedback
    assert "Eq. 3" in model.explain(model.load_dataset().test.inputs[0]).reason


@pytest.mark.parametrize(("features", "cause"), [(np.ones(15), "16 features"), (np.full(16, np.nan), "NaN")])
def test_predict_rejects_invalid_feature_vector(feature_run, features, cause):
    with pytest.raises(gcm.GcmError, match=cause):
        feature_run.predict(features)


def test_unseen_class_is_rendered_and_recognized(colored_digits, mnist):
    assert "green 7" not in colored_digits.seen_classes
    attribute_vector = colored_digits.manifest.attributes[colored_digits.classes.index("green 7")]
    rendered = colored_digits.counterfactuals(
        load_bundled_inputs(colored_digits.config.data_spec)[:10], [attribute_vector]
    )[:, 0]
    foreground_color = rendered[rendered.max(-1) > 200].mean(0)
    assert min(COLORS, key=lambda name: np.abs(foreground_color - COLORS[name]).sum()) == "green"
    assert sum(prediction.label == "7" for prediction in mnist.predict(rendered)) >= 8
    assert {(prediction.verdict, prediction.label) for prediction in colored_digits.predict(rendered)} == {
        ("unseen", "green 7")
    }


def test_with_experts_accepts_one_estimator_for_both_experts(feature_run):
    inputs = feature_run.load_dataset().test.inputs
    expected = feature_run.with_experts(KNeighborsClassifier(1), KNeighborsClassifier(1)).predict(inputs)
    shared = KNeighborsClassifier(1)
    model = feature_run.with_experts(shared, shared)
    feature_run.with_experts(unseen=shared)
    assert model.predict(inputs) == expected


def test_with_experts_rejects_invalid_estimator(feature_run):
    class OutOfRangeEstimator(DummyClassifier):
        def predict(self, embeddings):
            return np.full(len(embeddings), 3)

    with pytest.raises(gcm.GcmError, match="seen must be an object with fit and predict"):
        feature_run.with_experts(seen=DummyClassifier)
    with pytest.raises(gcm.GcmError, match=r"from 0 to 2 per sample, but OutOfRangeEstimator returned \[3\]"):
        feature_run.with_experts(unseen=OutOfRangeEstimator()).predict(np.arange(16.0))


def test_combined_expert_sums_standardized_scores():
    distances = torch.tensor([[1.0, 2.0, 5.0]]).sqrt()
    logits = torch.tensor([[0.0, 6.0, 3.0]])
    scores = {
        name: score_unseen_classes(distances, logits, Config(unseen_expert=name))[0] for name in ("nearest", "combined")
    }
    assert scores["combined"].tolist() == pytest.approx(zscore([0, 6, 3]) - zscore([1, 2, 5]), abs=1e-4)
    assert (scores["nearest"].argmax(), scores["combined"].argmax()) == (0, 1)
