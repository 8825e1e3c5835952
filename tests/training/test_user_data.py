import io
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

import gcm
from gcm.analysis.saliency import compute_saliency
from gcm.config.presets import build_config, get_dataset_stats, suggest_backbone
from gcm.config.schema import format_unseen_classes
from gcm.engine.loop import TrainingInterrupted
from gcm.errors import GcmError
from gcm.evaluation.report_text import format_report
from gcm.models.backbone import Backbone
from gcm.training.monitor import Monitor
from gcm.training.run import resume_training, train_model
from gcm.training.run_directory import create_run
from tests.helpers import write_backbone, write_photos

TINY_SETTINGS = {"classifier_widths": (24, 24), "classifier_epochs": 20, "gcm_epochs": 40, "gcm_width": 32}


def test_preprocess_matches_the_preprocessing_of_training_images(backbone_run):
    dataset = backbone_run.load_dataset()
    with zipfile.ZipFile(backbone_run.config.dataset) as archive:
        preprocessed = backbone_run.preprocess([io.BytesIO(archive.read(name)) for name in archive.namelist()])
    expected = np.concatenate([split.inputs for split in (dataset.train, dataset.validation, dataset.test)])
    assert sorted(image.tobytes() for image in preprocessed) == sorted(image.tobytes() for image in expected)


def test_run_without_unseen_classes_has_a_threshold_and_no_auroc(backbone_run):
    report = backbone_run.manifest.report
    assert report["metrics"]["closed_set_accuracy"] > 0.9
    assert 0 < backbone_run.threshold < 1
    assert "auroc" not in report["metrics"]
    assert "could not be measured" in format_report(report)


@pytest.mark.slow
def test_backbone_run_is_self_contained(tmp_path):
    backbone = write_backbone(tmp_path / "data" / "backbone", is_convolutional=True)
    config = build_config(str(write_photos(tmp_path / "data", ("a", "b"))), "quick", backbone=str(backbone))
    trained = train_model(config, tmp_path / "run", "cpu")
    images = trained.load_dataset().test.inputs[:2]
    shutil.rmtree(tmp_path / "data")
    model = gcm.load(tmp_path / "run", "cpu")
    assert model.predict(images) == trained.predict(images)
    assert model.counterfactuals(images).shape == (2, 2, *images.shape[1:])
    assert compute_saliency(model, images, [0, 1]).shape == images.shape[:3]


def test_extract_cached_features_reuses_the_cache(backbone_run, monkeypatch):
    backbone = Backbone(backbone_run.config.backbone, torch.device("cpu"))
    images = backbone_run.load_dataset().test.inputs
    expected = backbone_run.compute_outputs(images).features
    monkeypatch.delattr(Backbone, "compute_features_and_activations")
    torch.testing.assert_close(backbone.extract_cached_features(images), expected, rtol=1e-3, atol=1e-4)


@pytest.mark.slow
def test_train_model_with_attribute_table_is_zero_shot(tmp_path):
    (tmp_path / "table.csv").write_text("class;warm;dark\nA;1;0\nb;0;1\nc;0,5;0,5\n")
    data = str(write_photos(tmp_path, "abc"))
    config = build_config(data, "quick", attributes=str(tmp_path / "table.csv"), unseen="c", **TINY_SETTINGS)
    model = train_model(config, tmp_path / "run", "cpu")
    assert (model.classes, model.manifest.attribute_names) == (list("abc"), ["warm", "dark"])
    assert model.manifest.report["metrics"]["capacity"] > 0.9
    assert "--backbone" in suggest_backbone(config, get_dataset_stats(data))


def test_unseen_setting_supports_commas_in_class_names():
    assert build_config("digits", unseen='a, "fox, red" ,b').data_spec.unseen_classes == ("a", "fox, red", "b")
    for names in ((), ("fox, red", '6" nail', "b")):
        assert build_config("digits", unseen=format_unseen_classes(list(names))).data_spec.unseen_classes == names


def test_resume_training_raises_on_changed_data(tmp_path, monkeypatch):
    config = build_config(str(write_photos(tmp_path, "ab")), "quick", **TINY_SETTINGS)
    create_run(tmp_path / "run", config)
    monkeypatch.setattr("gcm.engine.loop.REPORT_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(Monitor, "is_stop_requested", lambda self: True)
    with pytest.raises(TrainingInterrupted):
        resume_training(tmp_path / "run", "cpu")
    write_photos(Path(config.dataset).parent, "ab", samples_per_class=21)
    with pytest.raises(GcmError, match="changed since"):
        resume_training(tmp_path / "run", "cpu")
