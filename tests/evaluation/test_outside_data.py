import csv
import json

import numpy as np
import pytest
from PIL import Image
from scipy.stats import beta
from sklearn.metrics import f1_score, roc_auc_score, roc_curve

import gcm
from gcm.cli import main
from gcm.evaluation import bootstrap, outside_data, outside_text
from gcm.evaluation.outside_data import build_outside_report, score_outside_data
from gcm.evaluation.outside_text import format_outside_report


def write_digits(directory, model, class_names, samples_per_class=12):
    """Writes enlarged, inverted test images into class directories, so that preprocessing changes them."""
    dataset = model.load_dataset()
    for name in class_names:
        (directory / name).mkdir(parents=True)
        label = (dataset.classes + dataset.unseen_classes).index(name)
        for index, pixels in enumerate(dataset.test.inputs[dataset.test.labels == label][:samples_per_class]):
            Image.fromarray(255 - pixels[..., 0]).resize((48, 48)).save(directory / name / f"{index}.png")
    return directory


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def evaluate_outside(model, dataset):
    return build_outside_report(model, str(dataset), score_outside_data(model, str(dataset)))


def test_evaluate_dataset_matches_scikit_learn_on_the_output_of_predict(digits_run, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(outside_data, "RECORDS_PER_BATCH", 25)
    unseen_classes = digits_run.manifest.unseen_classes[:2]
    directory = write_digits(tmp_path / "data", digits_run, digits_run.classes[1:] + unseen_classes)
    options = ["--accept-rate", "0.6", "--json", "--device", "cpu"]
    capsys.readouterr()
    main(["predict", str(digits_run.directory), str(directory), *options])
    predictions = json.loads(capsys.readouterr().out)
    (directory / unseen_classes[0] / "broken.png").write_text("text")
    options += ["--dataset", str(directory), "--predictions", str(tmp_path / "rows.csv")]
    main(["evaluate", str(digits_run.directory), *options])
    output = capsys.readouterr()
    report = json.loads(output.out)

    names = np.array([(directory / row["file"]).parent.name for row in predictions])
    is_seen = ~np.isin(names, unseen_classes)
    scores = np.array([row["score"] for row in predictions])
    is_rejected = np.array([row["verdict"] == "unseen" for row in predictions])
    false_positive_rates, true_positive_rates, _ = roc_curve(is_seen, -scores, drop_intermediate=False)
    labels = [row["label"] or "" for row in predictions]
    expected = {
        "auroc": roc_auc_score(~is_seen, scores),
        "fpr_at_95_tpr": false_positive_rates[np.argmax(true_positive_rates >= 0.95)],
        "macro_f1": f1_score(np.where(is_seen, names, ""), labels, average="macro"),
        "seen_accepted": np.mean(~is_rejected[is_seen]),
        "unseen_rejected": np.mean(is_rejected[~is_seen]),
    }
    for metric, value in expected.items():
        lower, upper = report["intervals"][metric]["counterfactual"]["interval"]
        assert report["metrics"][metric] == pytest.approx(value)
        assert lower <= value <= upper
        assert report["intervals"][metric].keys() == digits_run.gate_states.keys()
    for name in set(names):
        assert report["classes"][name]["rejected"] == pytest.approx(is_rejected[names == name].mean())
    assert {row["file"]: row["label"] for row in read_csv(tmp_path / "rows.csv")} == {
        row["file"]: label for row, label in zip(predictions, labels, strict=True)
    }
    assert report["operating_point"]["accept_rate"] == 0.6
    assert len(report["skipped"]) == 1
    assert "broken.png" in output.err
    assert "FPR at 95% TPR" in format_outside_report(report).splitlines()[2]


def test_fpr_statistic_accepts_tied_scores():
    scores = np.array([*range(1, 21), 18, 19, 19.5, 30])  # The 19th of 20 seen scores is 19.
    statistic = bootstrap.build_fpr_statistic(scores, np.arange(24) < 20, 0.95)
    assert statistic(np.ones((1, 24))).tolist() == [0.5]


@pytest.mark.parametrize("is_seen", [True, False])
def test_evaluate_dataset_with_one_class_reports_only_its_rate(digits_run, tmp_path, is_seen):
    name = (digits_run.classes if is_seen else digits_run.manifest.unseen_classes)[0]
    report = evaluate_outside(digits_run, write_digits(tmp_path / "data", digits_run, [name]))
    assert list(report["intervals"]) == ["seen_accepted" if is_seen else "unseen_rejected"]
    rejection = report["classes"][name]
    count = round(12 * rejection["rejected"])
    expected = [beta.ppf(0.025, count, 13 - count), beta.ppf(0.975, count + 1, 12 - count)]
    assert rejection["interval"] == pytest.approx(np.where(np.isnan(expected), [0, 1], expected))
    assert "need samples of both" in format_outside_report(report)


def test_evaluate_dataset_uses_only_an_explicit_test_split(digits_run, tmp_path):
    images = digits_run.load_dataset().test.inputs[:9].astype(np.float32) / 255
    np.savez(tmp_path / "data.npz", x_train=images[:5], y_train=[2] * 5, x_test=images[5:], y_test=[2, 2, 3, 77])
    samples = score_outside_data(digits_run, str(tmp_path / "data.npz"))
    assert samples.file_names == [f"x_test[{index}]" for index in range(4)]
    assert samples.scores.gate_scores["counterfactual"] == pytest.approx(
        [prediction.score for prediction in digits_run.predict(images[5:])]
    )
    with pytest.raises(gcm.GcmError, match="no data set, file or directory"):
        score_outside_data(digits_run, str(tmp_path / "missing"))


def test_zero_shot_model_matches_names_and_counts_other_classes_as_unseen(feature_run, digits_run, tmp_path):
    test = feature_run.load_dataset().test
    names = [feature_run.classes[label].upper() for label in test.labels]
    np.savez(tmp_path / "data.npz", features=np.vstack([test.inputs, 50 - test.inputs[:3]]), labels=names + ["cat"] * 3)
    report = evaluate_outside(feature_run, tmp_path / "data.npz")
    assert set(report["classes"]) == {*feature_run.classes, "cat"}
    assert not report["classes"]["cat"]["seen"]
    for metric in ("seen_accepted", "seen_accuracy"):
        assert report["metrics"][metric] == pytest.approx(feature_run.manifest.report["metrics"][metric])
    with pytest.raises(gcm.GcmError, match="contains features, but this model takes images"):
        score_outside_data(digits_run, str(tmp_path / "data.npz"))


def test_predictions_of_the_run_dataset_name_their_files(backbone_run, tmp_path):
    main(["evaluate", str(backbone_run.directory), "--predictions", str(tmp_path / "rows.csv"), "--device", "cpu"])
    rows = read_csv(tmp_path / "rows.csv")
    assert rows
    assert all(row["file"].startswith(f"{row['truth']}/") and row["file"].endswith(".png") for row in rows)


def test_interval_without_width_is_omitted():
    texts = [outside_text._format_estimate({"value": 1.0, "interval": [lower, 1.0]}) for lower in (1.0, 0.9)]
    assert texts == ["100.0", "100.0 (90.0 to 100.0)"]
