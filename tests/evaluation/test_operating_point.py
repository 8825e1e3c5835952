import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import beta, binom

import gcm
from gcm import checkpoint
from gcm.checkpoint.storage import read_version
from gcm.cli import main
from gcm.evaluation.operating_point import calibrate_thresholds, load_validation_scores, save_accept_rate
from gcm.evaluation.report import evaluate_model
from gcm.evaluation.validation_scores import ValidationScores, compute_accept_rate_interval, compute_conformal_rank
from gcm.inference.outliers import compute_outlier_distances
from gcm.utils.cache import get_model_cache_directory

FORMAT1_ARCHIVE = Path(__file__).parent.parent / "fixtures" / "format1" / "retrieval.zip"


def build_validation_scores(scores, outlier_count=0):
    scores = np.asarray(scores, np.float32)
    return ValidationScores({"counterfactual": scores, "gune": scores}, np.arange(len(scores)) < outlier_count)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def run_copy(digits_run, tmp_path):
    return shutil.copytree(digits_run.directory, tmp_path / "run")


@pytest.mark.parametrize(("count", "rate", "rank"), [(19, 0.95, 19), (99, 0.07, 7), (100, 0.9, 91), (2400, 0.99, 2377)])
def test_compute_conformal_rank_matches_worked_values(count, rate, rank):
    assert compute_conformal_rank(count, rate) == rank


def test_compute_thresholds_counts_outliers_as_rejected_and_omits_signed_gates():
    assert build_validation_scores(range(1, 20)).compute_thresholds(0.8) == {"counterfactual": 16}
    assert build_validation_scores(range(1, 20), outlier_count=2).compute_thresholds(0.8) == {"counterfactual": 18}


@pytest.mark.parametrize(
    ("rate", "outlier_count", "message"),
    [
        (0.99, 0, r"19 validation samples support accept rates from 0.05 to 0.95, not 0.99.*at least 99 validation"),
        (0.01, 0, "from 0.05 to 0.95, not 0.01"),
        (0.9, 2, "from 0.05 to 0.85, not 0.9. The outlier test rejects 2"),
        (95, 0, "above 0 and below 1, such as 0.95, not 95"),
        (float("nan"), 0, "not nan"),
    ],
)
def test_compute_thresholds_refuses_unsupported_rate(rate, outlier_count, message):
    with pytest.raises(gcm.GcmError, match=message):
        build_validation_scores(range(19), outlier_count).compute_thresholds(rate)


def test_threshold_accepts_the_rate_on_average_and_within_the_stated_interval():
    """A uniform score's threshold equals the rate that it accepts. A plain quantile would average 0.879."""
    trials = np.random.default_rng(0).random((4000, 39))
    rates = np.array([build_validation_scores(scores).compute_thresholds(0.9)["counterfactual"] for scores in trials])
    lower, upper = compute_accept_rate_interval(39, 0.9)
    assert (lower, upper) == pytest.approx(beta(36, 4).interval(0.95))
    assert rates.mean() == pytest.approx(0.9, abs=0.003)
    assert np.mean((lower <= rates) & (rates <= upper)) == pytest.approx(0.95, abs=0.01)


@pytest.mark.parametrize("rate", [0.9, 0.95, 0.99])
def test_threshold_accepts_held_out_samples_within_the_binomial_interval(rate):
    generator = np.random.default_rng(0)
    threshold = build_validation_scores(generator.lognormal(size=50_000)).compute_thresholds(rate)["counterfactual"]
    lower, upper = binom(2000, rate).interval(0.95)
    assert lower <= (generator.lognormal(size=2000) <= threshold).sum() <= upper


def test_load_with_accept_rate_accepts_the_conformal_rank_of_validation_samples(digits_run, caplog):
    validation = digits_run.load_dataset().validation
    model = gcm.load(digits_run.directory, "cpu", accept_rate=0.8)
    verdicts = [prediction.verdict for prediction in model.predict_preprocessed(validation.inputs)]
    assert verdicts.count("seen") == np.ceil(0.8 * (len(validation) + 1))
    assert f"rests on {len(validation)} validation samples" in caplog.text


def test_zero_shot_accept_rate_includes_the_outlier_test(feature_run, tmp_path):
    model = gcm.load(shutil.copytree(feature_run.directory, tmp_path / "run"), "cpu")
    inputs = model.load_dataset().validation.inputs
    distances = compute_outlier_distances(model.compute_outputs(inputs)).sort().values
    model.manifest = replace(model.manifest, outlier_threshold=distances[-4:-2].mean().item())
    checkpoint.get_tensor_path(model.directory, "validation_scores").unlink()
    load_validation_scores(model).save(model.directory)
    validation = load_validation_scores(model)
    calibrated = calibrate_thresholds(model, validation, 0.7)
    verdicts = [prediction.verdict for prediction in calibrated.predict_preprocessed(inputs)]
    assert validation.is_outlier.sum() == 3
    assert verdicts.count("seen") == np.ceil(0.7 * (len(inputs) + 1))
    assert calibrated.manifest.thresholds["gune"] == model.manifest.thresholds["gune"]


def test_calibrate_saves_a_matching_report_and_reset_restores_the_manifest(run_copy, capsys):
    manifest_path = run_copy / checkpoint.MANIFEST_FILE
    original = json.loads(manifest_path.read_bytes())
    stale_cache_directory = get_model_cache_directory(manifest_path)
    stale_cache_directory.mkdir(parents=True, exist_ok=True)
    for rate in ("0.9", "0.7"):
        main(["calibrate", str(run_copy), "--accept-rate", rate])
    model = gcm.load(run_copy, "cpu")
    assert f"70% rests on {len(load_validation_scores(model))} validation samples" in capsys.readouterr().out
    assert model.threshold < original["thresholds"]["counterfactual"]
    assert not stale_cache_directory.exists()
    expected, _ = evaluate_model(model)
    for field in ("thresholds", "operating_point"):
        assert model.manifest.report[field] == expected[field]
    assert model.manifest.report["intervals"]["macro_f1"] == expected["intervals"]["macro_f1"]
    for gate, metrics in expected["gates"].items():
        assert model.manifest.report["gates"][gate] == pytest.approx(metrics)
    main(["calibrate", str(run_copy), "--reset"])
    assert json.loads(manifest_path.read_bytes()) == original


def test_save_accept_rate_changes_nothing_if_it_is_refused(run_copy, mnist):
    original_files = read_files(run_copy)
    with pytest.raises(gcm.GcmError, match="support accept rates"):
        save_accept_rate(gcm.load(run_copy, "cpu"), 0.999)
    assert read_files(run_copy) == original_files
    with pytest.raises(gcm.GcmError, match=r"bundled model mnist cannot be modified. Copy .* --accept-rate"):
        save_accept_rate(mnist, 0.9)
    archive = shutil.make_archive(run_copy, "zip", run_copy)
    with pytest.raises(gcm.GcmError, match=r"zip file cannot be modified. Extract it"):
        save_accept_rate(gcm.load(archive, "cpu"), 0.9)


@pytest.mark.slow
def test_format1_run_is_calibrated_from_its_data_and_then_without_it(tmp_path, monkeypatch, capsys):
    shutil.unpack_archive(FORMAT1_ARCHIVE, tmp_path / "fixture")
    run_directory = tmp_path / "fixture" / "run"
    with pytest.raises(gcm.GcmError, match="stores no validation scores, so an accept rate needs its data set"):
        gcm.load(run_directory, "cpu", accept_rate=0.5)
    monkeypatch.chdir(run_directory.parent)  # The run names its data by a relative path.
    threshold = gcm.load(run_directory, "cpu", accept_rate=0.5).threshold
    assert read_version(run_directory) == 1
    save_accept_rate(gcm.load(run_directory, "cpu"), 0.5)
    monkeypatch.chdir(tmp_path)
    assert gcm.load(run_directory, "cpu").threshold == threshold
    assert gcm.load(run_directory, "cpu", accept_rate=0.8).threshold > threshold
    main(["evaluate", str(run_directory), "--json", "--device", "cpu"])
    output = capsys.readouterr()
    assert json.loads(output.out)["thresholds"]["counterfactual"] == threshold
    assert "come from the stored test scores" in output.err
    main(["evaluate", str(run_directory), "--accept-rate", "0.8", "--device", "cpu"])
    assert "Accept rate: 80%, from" in capsys.readouterr().out


@pytest.mark.parametrize("name", checkpoint.list_bundled_models())
def test_bundled_validation_scores_reproduce_the_trained_rejection_rate(name):
    directory = checkpoint.find_run_directory(name)
    manifest = checkpoint.load_manifest(directory)
    is_rejected = ValidationScores.load(directory).gate_scores["counterfactual"] > manifest.thresholds["counterfactual"]
    assert is_rejected.mean() == pytest.approx(manifest.rejection_rate, abs=0.002)
