"""A run that is interrupted in every stage ends with the weights and thresholds of an uninterrupted run."""

import pytest
import torch

from gcm.config.presets import build_config
from gcm.engine import loop
from gcm.training import gune_objective, stages
from gcm.training.monitor import Monitor
from gcm.training.run import resume_training, train_model
from gcm.training.run_directory import create_run
from gcm.training.stages import baselines
from tests.helpers import write_image_npz, write_xlsa17

pytestmark = pytest.mark.slow

SETTINGS = {"classifier_epochs": 3, "classifier_batch": 16, "gcm_epochs": 3, "gcm_batch": 16, "gcm_width": 8}
IMAGE_SETTINGS = SETTINGS | {"kind": "photos", "picture_size": 16, "classifier_widths": (24, 24)}
VARIANTS = {
    "pixel": (
        IMAGE_SETTINGS
        | {"gcm": "pixel", "shortcut_pictures": 32, "gates": "all", "rival_epochs": 4, "baseline_width": 8},
        ["classifier", "pixel_gcm", "shortcut", "cgdl"],
    ),
    "renderer": (
        IMAGE_SETTINGS
        | {"renderer_epochs": 5, "distillation_epochs": 1, "renderer_widths": (16, 16, 16), "renderer_batch": 32},
        ["classifier", "feature_gcm", "guide", "teacher", "renderer"],
    ),
    "features": (SETTINGS | {"gates": "all", "rho": 1.0}, ["classifier", "feature_gcm", "gune", "gune_pretrained"]),
}


def test_variants_cover_every_stage():
    assert {name for _, stage_names in VARIANTS.values() for name in stage_names} == set(stages._STAGE_FACTORIES)


@pytest.mark.parametrize("variant", VARIANTS)
def test_resume_training_reproduces_the_uninterrupted_run(tmp_path, monkeypatch, variant):
    settings, stage_names = VARIANTS[variant]
    data = write_xlsa17(tmp_path / "data") if variant == "features" else write_image_npz(tmp_path / "data.npz")
    config = build_config(str(data), "quick", **settings)
    for module in (gune_objective, baselines):
        monkeypatch.setattr(module, "STEPS_PER_EPOCH", 2)
        monkeypatch.setattr(module, "MAX_EPOCHS", 7)
    monkeypatch.setattr(gune_objective, "MAX_PRETRAINING_EPOCHS", 2)  # The WGAN is frozen before the interruption.
    monkeypatch.setattr(Monitor, "_run_validation", lambda *_: {})
    expected = train_model(config, tmp_path / "expected", "cpu")

    interrupted_stages = []

    def is_stop_requested(monitor):
        is_halfway = monitor.progress_bar.n == monitor.progress_bar.total // 2
        if is_halfway:
            interrupted_stages.append(monitor.progress_bar.desc)
        return is_halfway

    monkeypatch.setattr(loop, "REPORT_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(Monitor, "is_stop_requested", is_stop_requested)
    if variant == "features":
        stage_names = stage_names + [f"holdout fold 1, {name}" for name in stage_names]
    create_run(tmp_path / "actual", config)
    for _ in stage_names:
        with pytest.raises(loop.TrainingInterrupted):
            resume_training(tmp_path / "actual", "cpu")
    actual = resume_training(tmp_path / "actual", "cpu")
    assert interrupted_stages == stage_names
    torch.testing.assert_close(actual.networks.state_dict(), expected.networks.state_dict(), rtol=0, atol=0)
    assert actual.manifest.thresholds == expected.manifest.thresholds
