import copy
import csv
import io
from dataclasses import replace

import numpy as np
import pytest

from gcm.data.loading import load_bundled_inputs
from gcm.evaluation.report import evaluate_model
from gcm.evaluation.report_text import format_scores_csv
from gcm.evaluation.scores import Scores
from gcm.inference.outliers import compute_outlier_distances


def with_outlier_threshold(model, threshold):
    updated = copy.copy(model)
    updated.manifest = replace(model.manifest, outlier_threshold=threshold)
    return updated


def test_predict_gives_no_label_to_unrelated_features_only(feature_run):
    inputs = feature_run.load_dataset().test.inputs
    assert all(prediction.label for prediction in feature_run.predict(inputs))
    explanation = feature_run.explain(-inputs.mean(0))
    assert (explanation.verdict, explanation.label) == ("unseen", None)
    assert "too far from the counterfactual of every class" in explanation.reason


def test_evaluation_and_csv_agree_with_predict_on_outliers(feature_run, tmp_path):
    dataset = feature_run.load_dataset()
    inputs = dataset.test.inputs
    distances = compute_outlier_distances(feature_run.compute_outputs(inputs)).sort().values
    model = with_outlier_threshold(feature_run, distances[9:11].mean().item())
    expected = [prediction.label or "" for prediction in model.predict(inputs)]
    assert expected.count("") == len(inputs) - 10

    scores = evaluate_model(model)[1]
    assert [row["label"] for row in csv.DictReader(io.StringIO(format_scores_csv(model, dataset, scores)))] == expected
    for name in ("config.json", "model.json", "attributes.safetensors"):
        (tmp_path / name).write_bytes((model.directory / name).read_bytes())
    scores.save(tmp_path)
    assert format_scores_csv(model, dataset, Scores.load(tmp_path)) == format_scores_csv(model, dataset, scores)


@pytest.mark.parametrize("color", [(0, 0, 0), (255, 255, 255), (255, 0, 0)])
def test_blank_image_has_no_label_unless_the_run_lacks_a_threshold(colored_digits, color):
    blank = np.full((1, 28, 28, 3), color, np.uint8)
    (prediction,) = with_outlier_threshold(colored_digits, np.inf).predict_preprocessed(blank)
    assert (prediction.verdict, prediction.label) == ("unseen", None)
    assert with_outlier_threshold(colored_digits, None).predict_preprocessed(blank)[0].label is not None


def test_checkerboard_is_farther_than_real_digits(colored_digits):
    digits = load_bundled_inputs(colored_digits.config.data_spec)[:50]
    checkerboard = np.zeros_like(digits[:1])
    checkerboard[:, 4:14, 4:14] = checkerboard[:, 14:24, 14:24] = 255
    distances = compute_outlier_distances(colored_digits.compute_outputs(np.concatenate([checkerboard, digits])))
    assert distances[0] > distances[1:].max()
