import csv
import io
import json
import shutil
import subprocess
import sys
from unittest.mock import Mock

import pytest
from PIL import Image
from sklearn.metrics import f1_score, roc_auc_score

from gcm import checkpoint
from gcm.cli import main
from gcm.config.presets import build_config, build_train_arguments
from gcm.evaluation import report
from gcm.inference import batch
from gcm.inference.prediction import Prediction
from gcm.inference.recognizer import Recognizer
from gcm.utils.paths import get_resource_directory
from tests.helpers import build_tiny_digits_config

SEVEN_PATH = get_resource_directory("assets") / "mnist" / "7.png"


@pytest.fixture
def run_cli(capsys):
    def run_command(*arguments):
        capsys.readouterr()
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as exit_request:
            return exit_request.code, *capsys.readouterr()
        return 0, *capsys.readouterr()

    return run_command


def test_help_does_not_import_torch():
    code = "import sys, gcm.cli; sys.exit('torch' in sys.modules or 'streamlit' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_train_has_no_flag_for_preprocessing_version(run_cli):
    _, stdout, _ = run_cli("train", "--help")
    assert "--picture-size" in stdout
    assert "--preprocessing-version" not in stdout
    arguments = build_train_arguments(build_config("mnist", preprocessing_version=1))
    assert arguments == ["train", "--dataset", "mnist", "--preset", "full"]


@pytest.mark.slow
def test_train_arguments_reproduce_config(run_cli, tmp_path):
    config = build_tiny_digits_config(
        classifier_epochs=0.3, gcm_epochs=0.3, classifier_widths=(24, 32), split=3, nu=0.0
    )
    status, stdout, stderr = run_cli(*build_train_arguments(config), "--out", tmp_path)
    assert "Found 6 seen classes ('1', '2', '4', '6', '7', '8') and 4 unseen" in stderr
    assert (status, stdout) == (0, f"{tmp_path}\n")
    assert checkpoint.load_config(tmp_path) == config
    assert checkpoint.load_manifest(tmp_path).classes == list("124678")


def test_evaluate_metrics_match_scikit_learn(run_cli, digits_run, tmp_path):
    _, stdout, _ = run_cli(
        "evaluate", digits_run.directory, "--json", "--predictions", tmp_path / "rows.csv", "--device", "cpu"
    )
    rows = list(csv.DictReader(io.StringIO((tmp_path / "rows.csv").read_text(encoding="utf-8"))))
    labels = [row["truth"] if row["truth_seen"] == "1" else "" for row in rows]
    metrics = json.loads(stdout)["metrics"]
    assert metrics["macro_f1"] == pytest.approx(f1_score(labels, [row["label"] for row in rows], average="macro"))
    assert metrics["auroc"] == pytest.approx(
        roc_auc_score([not label for label in labels], [float(row["score"]) for row in rows])
    )
    assert metrics == pytest.approx(digits_run.manifest.report["metrics"])


def test_predict_continues_after_unreadable_file(run_cli, tmp_path):
    shutil.copy(SEVEN_PATH, tmp_path / "Seven.PNG")
    for name in ("broken.png", "notes.txt", "._Seven.PNG"):
        (tmp_path / name).write_text("not an image")
    status, stdout, stderr = run_cli("predict", "mnist", tmp_path, "--json")
    results = {result["file"]: result for result in json.loads(stdout)}
    assert status == 1
    assert len(results) == 2
    assert set(results[str(tmp_path / "Seven.PNG")]) == {"file", "verdict", "label", "score", "threshold", "distances"}
    assert set(results[str(tmp_path / "broken.png")]) == {"file", "error"}
    assert "notes.txt" in stderr


def test_predict_csv_escapes_formulas(run_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(SEVEN_PATH, "=1+1.png")
    status, stdout, _ = run_cli("predict", "mnist", "=1+1.png", "--csv")
    (row,) = csv.DictReader(io.StringIO(stdout))
    assert (status, row["file"], row["label"]) == (0, "'=1+1.png", "7")


def test_explain_writes_png_or_html(run_cli, tmp_path):
    for name in ("figure.png", "figure.html"):
        assert run_cli("explain", "mnist", SEVEN_PATH, "--out", tmp_path / name)[0] == 0
    assert Image.open(tmp_path / "figure.png").width > 1000
    assert "calls this 7" in (tmp_path / "figure.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("predict nothing seven.png", "no model 'nothing'"),
        ("predict mnist missing.png", "missing.png does not exist"),
        ("predict mnist seven.png --device abacus", "'abacus' is not available"),
        ("explain mnist run/config.json --out a.png", "config.json is not an image"),
        ("explain mnist seven.png --out seven.png", "is the input image"),
        ("explain mnist seven.png --out a.pdf", "must end in .png or .html"),
        ("explain mnist seven.png --out a.png --target 5", "no class '5'"),
        ("evaluate mnist", "mnist is missing"),
        ("evaluate run", "finish it with gcm train --resume"),
        ("download fashion", "no data set 'fashion'"),
        ("train", "--dataset"),
        ("train --dataset fashion", "no data set, file or directory 'fashion'"),
        ("train --dataset mnist --out new", "mnist is missing"),
        ("train --dataset digits --split 6", "split must be from 1 to 5"),
        ("train --dataset digits --beta nan", "beta must be at least 0"),
        ("train --dataset svhn --renderer-widths 20 32 32", "multiples of 16"),
        ("train --dataset digits --backbone ./nowhere --out new", "'./nowhere' could not be opened"),
        ("evaluate colored-digits --exact 1", "--exact needs at least 2 samples, not 1"),
        ("app --share nowhere", "no model 'nowhere'"),
        ("app --device abacus", "'abacus' is not available"),
        ("train --dataset digits --out run", "already holds a run"),
        ("train --dataset digits --out .", "not an empty directory"),
        ("train --resume run --beta 2", "cannot be combined with --beta"),
    ],
)
def test_invalid_input_prints_one_error_line_and_changes_no_file(run_cli, tmp_path, monkeypatch, arguments, cause):
    def read_files():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    monkeypatch.chdir(tmp_path)
    shutil.copy(SEVEN_PATH, "seven.png")
    checkpoint.save_config(tmp_path / "run", build_tiny_digits_config())
    before = read_files()
    status, stdout, stderr = run_cli(*arguments.split())
    assert (status, stdout, stderr.count("\n")) == (1, "", 1)
    assert cause in stderr
    assert read_files() == before


@pytest.mark.parametrize(("flags", "header_line_count"), [([], 0), (["--csv"], 1)])
def test_predict_keeps_finished_rows_when_interrupted(run_cli, monkeypatch, flags, header_line_count):
    prediction = Prediction("seen", "7", 0.1, 0.5, {})
    monkeypatch.setattr(batch, "MAX_FILES_PER_BATCH", 1)
    monkeypatch.setattr(
        Recognizer, "predict_preprocessed", Mock(side_effect=[[prediction], [prediction], KeyboardInterrupt])
    )
    status, stdout, _ = run_cli("predict", "mnist", SEVEN_PATH.parent, *flags)
    rows = stdout.splitlines()[header_line_count:]
    assert (status, len(rows)) == (130, 2)
    assert rows[1].startswith(str(SEVEN_PATH.with_name("1.png")))


def test_evaluate_json_has_null_for_undefined_values(run_cli, monkeypatch):
    monkeypatch.setattr(Recognizer, "load_dataset", Mock())
    monkeypatch.setattr(report, "evaluate_model", Mock(return_value=({"metrics": {"z_probe": float("nan")}}, None)))
    assert json.loads(run_cli("evaluate", "mnist", "--json")[1]) == {"metrics": {"z_probe": None}}


def test_predict_text_names_the_outlier_test_if_it_overrules_the_score():
    fields = {"file": "a.png", "verdict": "unseen", "label": None, "threshold": 0.5, "distances": {}}
    results = [fields | {"score": score} for score in (0.4, 0.6)]
    assert batch.format_results_text(results).splitlines() == [
        "a.png: unseen (score 0.400, threshold 0.500, rejected by the outlier test)",
        "a.png: unseen (score 0.600, threshold 0.500)",
    ]
