import json

import numpy as np
import pytest
import torch

from gcm import checkpoint
from gcm.config.presets import build_config, to_entangled_config
from gcm.data import sources
from gcm.data.task import Task
from gcm.errors import GcmError
from gcm.evaluation.calibration import compute_rejection_rate
from gcm.gates import get_all_gates
from gcm.training import progress
from gcm.training.diagnostics import diagnose_kl, diagnose_probe
from gcm.training.run import train_model
from gcm.training.time_estimate import estimate_training_seconds
from tests.helpers import build_tiny_digits_config, build_tiny_photos_config, write_source


def test_train_model_learns_digits(digits_run):
    metrics = digits_run.manifest.report["metrics"]
    assert metrics["closed_set_accuracy"] > 0.9
    assert metrics["auroc"] > 0.8
    assert metrics["faithful"] > 0.8
    assert metrics["kl"] > 0.5


def test_train_model_with_all_gates_fits_every_open_set_gate(digits_run, photo_run, run_without_renderer):
    open_set = {name for name, gate in get_all_gates().items() if gate.task is not Task.ZERO_SHOT}
    assert set(digits_run.manifest.report["gates"]) == set(photo_run.manifest.report["gates"]) == open_set
    assert open_set - set(run_without_renderer.manifest.thresholds) == {"paper", "cgdl"}


def test_checkpoint_has_no_pickle_and_no_optimizer_state(photo_run):
    assert {path.suffix for path in photo_run.directory.iterdir() if path.is_file()} == {
        ".json",
        ".jsonl",
        ".safetensors",
        ".png",
    }
    assert not list((photo_run.directory / progress.STATE_DIRECTORY).glob("*.safetensors"))


def test_threshold_rejects_validation_samples_at_the_rejection_rate(digits_run):
    validation = digits_run.load_dataset().validation
    rejected = sum(prediction.verdict == "unseen" for prediction in digits_run.predict(validation.inputs))
    assert rejected == pytest.approx(digits_run.manifest.rejection_rate * len(validation), abs=1)


@pytest.mark.parametrize(("error_rate", "expected"), [(0.0, 0.035), (0.025, 0.1), (0.3, 0.15)])
def test_compute_rejection_rate_grows_with_the_error_rate(error_rate, expected):
    assert compute_rejection_rate(error_rate) == pytest.approx(expected)


def test_weights_and_thresholds_are_independent_of_the_test_split(run_without_renderer, empty_directories, tmp_path):
    write_source(sources.SVHN_SUBSET, "train", 30)
    write_source(sources.SVHN_SUBSET, "test", 3)
    other = train_model(run_without_renderer.config, tmp_path / "run", "cpu")
    assert other.manifest.report["test_samples"] == 30
    assert other.manifest.thresholds == run_without_renderer.manifest.thresholds
    torch.testing.assert_close(other.networks.state_dict(), run_without_renderer.networks.state_dict(), rtol=0, atol=0)


@pytest.mark.slow
def test_paper_preset_uses_the_paper_gate_and_a_critic(tmp_path):
    model = train_model(build_config("digits", "paper", classifier_epochs=1, gcm_epochs=1, rho=1.0), tmp_path, "cpu")
    assert model.manifest.report["gate"] == "paper"
    last = progress.read_history(tmp_path)[-1]
    assert "critic" in last
    assert "swap" not in last
    prediction = model.predict(model.load_dataset().test.inputs[:1])[0]
    assert prediction.score >= min(prediction.distances.values())


@pytest.mark.slow
def test_train_model_raises_on_non_finite_loss(tmp_path, monkeypatch):
    monkeypatch.setattr("gcm.losses.compute_contrastive_loss", lambda *_: torch.tensor(torch.inf))
    with pytest.raises(GcmError, match=r"Non-finite loss .* in stage 'pixel_gcm'"):
        train_model(build_tiny_digits_config(classifier_epochs=0.2, gcm_epochs=0.3), tmp_path, "cpu")


def test_to_entangled_config_disables_counterfactual_losses():
    config = to_entangled_config(build_config("mnist", rho=1.0))
    assert (config.nu, config.rho, config.swap) == (0, 0, 0)
    assert config.beta <= 1


def test_read_history_drops_repeated_steps_and_a_truncated_line(tmp_path):
    lines = [json.dumps({"stage": "classifier", "step": step}) for step in (5, 10, 15, 8, 12)]
    (tmp_path / progress.HISTORY_FILE).write_text("\n".join(lines) + '\n{"stage": "cla')
    assert [row["step"] for row in progress.read_history(tmp_path)] == [5, 8, 12]


def test_diagnostics_recommend_a_change_of_beta():
    assert diagnose_kl(8).is_healthy
    assert diagnose_probe(0.3, 6).is_healthy
    assert "Lower beta" in diagnose_kl(0.01).advice
    assert "Raise beta" in diagnose_probe(0.95, 6).advice


@pytest.mark.slow
def test_estimate_training_seconds_grows_with_the_epoch_count():
    short, long = (
        estimate_training_seconds(build_tiny_photos_config(renderer_epochs=epochs), torch.device("cpu"))
        for epochs in (1, 1e4)
    )
    assert np.isfinite(long)
    assert 0 < short < long


def test_save_config_round_trips(tmp_path):
    checkpoint.save_config(tmp_path, build_tiny_photos_config())
    assert checkpoint.load_config(tmp_path) == build_tiny_photos_config()
