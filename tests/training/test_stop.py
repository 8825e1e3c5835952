"""A stop request takes effect inside the long steps that precede training."""

import time

import pytest
import torch

from gcm.config.presets import build_config
from gcm.data.preprocessing import Preprocessor
from gcm.engine.loop import TrainingInterrupted
from gcm.models.backbone import Backbone
from gcm.training import progress
from gcm.training.run import resume_training
from gcm.training.run_directory import create_run
from tests.helpers import write_backbone, write_photos

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("empty_directories")]


def test_stop_interrupts_forward_pass_of_backbone(tmp_path, monkeypatch):
    backbone_directory = write_backbone(tmp_path / "backbone")
    create_run(tmp_path / "run", build_config(str(write_photos(tmp_path)), "quick", backbone=str(backbone_directory)))
    extract_cached_features = Backbone.extract_cached_features

    def stop_and_extract(*arguments):
        progress.get_stop_path(tmp_path / "run").touch()
        monkeypatch.setattr(torch.nn.Linear, "forward", lambda *_: pytest.fail("A layer ran after the stop request."))
        return extract_cached_features(*arguments)

    monkeypatch.setattr(Backbone, "extract_cached_features", stop_and_extract)
    with pytest.raises(TrainingInterrupted):
        resume_training(tmp_path / "run", "cpu")


def test_stop_interrupts_image_decoding(tmp_path, monkeypatch):
    create_run(tmp_path / "run", build_config(str(write_photos(tmp_path)), "quick"))
    decoded_images = []

    def stop_and_decode(preprocessor, image):
        progress.get_stop_path(tmp_path / "run").touch()
        decoded_images.append(image)
        time.sleep(0.1)
        return 0

    monkeypatch.setattr(Preprocessor, "__call__", stop_and_decode)
    with pytest.raises(TrainingInterrupted):
        resume_training(tmp_path / "run", "cpu")
    assert 0 < len(decoded_images) <= 24  # Of 80: at most three for each of up to eight threads.
