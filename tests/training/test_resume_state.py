"""Resuming rebuilds damaged files, keeps the run's precision, and can be stopped during a download."""

import os
import shutil
import threading
from unittest.mock import Mock

import pytest
import torch

from gcm.config.presets import build_config
from gcm.data.registry import Benchmark
from gcm.engine import loop
from gcm.training import progress, resume_state, run
from gcm.training.jobs import Job
from gcm.training.monitor import Monitor
from gcm.training.run_directory import create_run
from gcm.utils import devices
from gcm.utils.files import write_json
from tests.helpers import write_image_npz


@pytest.fixture(scope="module")
def interrupted_run(tmp_path_factory):
    """Returns a float32 run that stopped while training its GCM, and the model of the same run resumed intact."""
    directory = tmp_path_factory.mktemp("interrupted")
    settings = {"picture_size": 16, "classifier_widths": (24, 24), "classifier_epochs": 3, "gcm_epochs": 4}
    config = build_config(write_image_npz(directory / "data.npz"), "quick", **settings)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loop, "REPORT_INTERVAL_SECONDS", 0)
        patch.setattr(Monitor, "is_stop_requested", lambda monitor: monitor.progress_bar.desc == "feature_gcm")
        with pytest.raises(loop.TrainingInterrupted):
            run.train_model(config, directory / "run", "cpu", "float32")
    return directory / "run", run.resume_training(shutil.copytree(directory / "run", directory / "intact"), "cpu")


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "training/feature_gcm.safetensors",
        "training/features.safetensors",
        "training/data.json",
        "training/progress.json",
        "classifier.safetensors",
        "history.jsonl",
    ],
)
def test_resume_training_rebuilds_a_truncated_file(interrupted_run, tmp_path, name):
    source_directory, expected = interrupted_run
    run_directory = shutil.copytree(source_directory, tmp_path / "run")
    os.truncate(run_directory / name, (run_directory / name).stat().st_size // 2)
    assert (progress.read_progress(run_directory) is None) == name.endswith("progress.json")
    assert Job(run_directory).read_seen_classes() == expected.seen_classes
    actual = run.resume_training(run_directory, "cpu")
    torch.testing.assert_close(actual.networks.state_dict(), expected.networks.state_dict(), rtol=0, atol=0)


@pytest.mark.slow
def test_resume_training_adds_to_the_recorded_time(interrupted_run, tmp_path):
    run_directory = shutil.copytree(interrupted_run[0], tmp_path / "run")
    progress.append_history(run_directory, progress.read_history(run_directory)[-1] | {"seconds": 1000})
    run.resume_training(run_directory, "cpu")
    last_record = progress.read_history(run_directory)[-1]
    assert (last_record["stage"], last_record["step"] > 1) == ("feature_gcm", True)
    assert 1000 <= last_record["seconds"] < 1100


@pytest.mark.slow
def test_resume_training_keeps_the_precision(interrupted_run, tmp_path, monkeypatch):
    for module in (devices, resume_state):
        monkeypatch.setattr(module, "supports_bfloat16", lambda device: True)
    monkeypatch.setattr(run, "train_stage", Mock(wraps=loop.train_stage))
    run.resume_training(shutil.copytree(interrupted_run[0], tmp_path / "run"), "cpu")
    assert [call.args[3] for call in run.train_stage.call_args_list] == [torch.float32]


def test_discard_dependent_files_keeps_only_earlier_components(tmp_path):
    (tmp_path / "training").mkdir()
    kept = ["classifier", "training/feature_gcm", "training/features"]
    for stem in [*kept, "guide", "training/renderer"]:
        (tmp_path / f"{stem}.safetensors").touch()
    resume_state.discard_dependent_files(tmp_path, ["classifier", "feature_gcm", "guide", "renderer"])
    assert set(tmp_path.rglob("*.safetensors")) == {tmp_path / f"{stem}.safetensors" for stem in kept}


def test_atomic_write_flushes_before_renaming(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", Mock(side_effect=OSError("The disk failed.")))
    with pytest.raises(OSError, match="disk failed"):
        write_json(tmp_path / "a.json", 1)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("owner", "function_name"), [(Benchmark, "download"), (run, "Backbone")])
def test_resume_training_stops_during_a_stalled_download(tmp_path, monkeypatch, owner, function_name):
    is_test_finished = threading.Event()

    def stall(*_, **__):
        Job(tmp_path).stop()
        is_test_finished.wait(30)
        raise AssertionError("Training waited for the download.")

    create_run(tmp_path, build_config("digits", "quick", backbone="organization/model"))
    monkeypatch.setattr(owner, function_name, stall)
    try:
        with pytest.raises(loop.TrainingInterrupted):
            run.resume_training(tmp_path, "cpu")
    finally:
        is_test_finished.set()
    assert Job(tmp_path).get_status() == "stopped"
