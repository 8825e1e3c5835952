"""Deleting a run removes its cached data, and no work depends on a writable cache."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from gcm import checkpoint
from gcm.analysis.projections import ProjectionCache
from gcm.checkpoint.data_location import save_data_location
from gcm.config.presets import build_config
from gcm.data.dataset import Samples
from gcm.data.loading import load_dataset
from gcm.evaluation import cnn_evaluator
from gcm.training.jobs import Job
from gcm.training.run import train_model
from gcm.training.run_directory import create_run
from gcm.utils.paths import get_cache_directory, get_runs_directory
from tests.helpers import generate_colored_noise, write_backbone, write_photos

pytestmark = pytest.mark.usefixtures("empty_directories")


@pytest.fixture
def backbone_config(tmp_path):
    backbone = str(write_backbone(tmp_path / "backbone", is_convolutional=True))
    photos = str(write_photos(tmp_path / "photos", "ab", samples_per_class=8))
    return build_config(photos, "quick", backbone=backbone, classifier_epochs=1, gcm_epochs=1)


@pytest.fixture
def unwritable_home(tmp_path, monkeypatch):
    """A regular file blocks every write below it, even for the root user."""
    (tmp_path / "blocked").touch()
    monkeypatch.setenv("GCM_HOME", str(tmp_path / "blocked"))


def list_cached_files():
    return {path for path in get_cache_directory().rglob("*") if path.is_file()}


def write_file(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()


@pytest.mark.slow
def test_delete_removes_cached_data_with_its_last_run(backbone_config, tmp_path):
    other_config = build_config(str(write_photos(tmp_path / "other", "cd", samples_per_class=6)))
    create_run(get_runs_directory() / "other", other_config)
    load_dataset(other_config.data_spec)
    other_files = list_cached_files()

    first = train_model(backbone_config, get_runs_directory() / "first", "cpu").directory
    second = shutil.copytree(first, get_runs_directory() / "second")
    write_file(ProjectionCache.from_run(first).directory / "embeddings.safetensors")
    all_files = list_cached_files()
    assert len(all_files) >= len(other_files) + 3 > 3
    write_file(get_cache_directory() / "backbone-v1" / "weights" / "legacy.safetensors")
    shutil.rmtree(tmp_path / "photos")

    Job(first).delete()
    assert list_cached_files() == all_files
    Job(second).delete()
    assert list_cached_files() == other_files


@pytest.mark.slow
def test_train_model_works_without_a_writable_cache(backbone_config, unwritable_home, tmp_path):
    model = train_model(backbone_config, tmp_path / "run", "cpu")
    assert checkpoint.load_manifest(model.directory).classes == ["a", "b"]
    projections = ProjectionCache.from_run(model.directory)
    write_file(projections.log_path)
    assert ProjectionCache.from_run(model.directory).log_path.exists()


def test_fit_cnn_evaluator_works_without_a_writable_cache(unwritable_home, monkeypatch):
    monkeypatch.setattr(cnn_evaluator._EvaluatorStage, "step_count", 2)
    labels = np.arange(8) % 2
    samples = Samples(generate_colored_noise(labels), labels)
    evaluator = cnn_evaluator.fit_cnn_evaluator(samples, 2, torch.device("cpu"))
    assert evaluator.classify_images(samples.inputs)[1].shape == (8,)


def test_fit_cnn_evaluator_reuses_cached_weights(monkeypatch):
    monkeypatch.setattr(cnn_evaluator._EvaluatorStage, "step_count", 2)
    labels = np.arange(8) % 2
    samples = Samples(generate_colored_noise(labels), labels)
    expected = cnn_evaluator.fit_cnn_evaluator(samples, 2, torch.device("cpu")).state_dict()
    monkeypatch.delattr(cnn_evaluator, "train_stage")
    actual = cnn_evaluator.fit_cnn_evaluator(samples, 2, torch.device("cpu")).state_dict()
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def test_delete_removes_the_cache_of_data_that_was_relocated(tmp_path):
    config = build_config(str(write_photos(tmp_path / "photos", "ab", samples_per_class=6)))
    directory = get_runs_directory() / "run"
    create_run(directory, config)
    load_dataset(config.data_spec)
    assert list_cached_files()
    save_data_location(directory, replace(config, dataset=str(tmp_path / "moved")))
    Job(directory).delete()
    assert not list_cached_files()
