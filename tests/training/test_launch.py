import copy
import json
import random
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import gcm
from gcm import checkpoint
from gcm.cli import main
from gcm.data.preprocessing import RectangularPreprocessor
from gcm.engine.loop import TrainingInterrupted
from gcm.models.backbone_module import ModuleBackbone
from gcm.training import launch, run
from gcm.training.jobs import Job
from gcm.utils.paths import get_home_directory
from tests.helpers import generate_colored_noise, write_photos

pytestmark = pytest.mark.slow

CPU = torch.device("cpu")
CLASSES = ["cat", "dog", "fox", "owl"]
LABELS = np.arange(80) % 4
IMAGES = generate_colored_noise(LABELS)[:, :12, :20]
TENSORS = torch.from_numpy(IMAGES).permute(0, 3, 1, 2) / 255
TINY = {"classifier_epochs": 60, "gcm_epochs": 20, "gcm_width": 16, "device": "cpu"}


class RandomDataset(torch.utils.data.TensorDataset):
    """Draws from every global generator, as a random transform does."""

    classes = CLASSES

    def __getitem__(self, index):
        random.random(), np.random.random(), torch.rand(1)
        return super().__getitem__(index)


def build_module(seed=0, width=12, activation=nn.ReLU):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Conv2d(3, width, 3), nn.BatchNorm2d(width), activation(), nn.Dropout())


def get_random_states():
    return (
        random.getstate(),
        np.random.get_state()[1].tolist(),
        np.random.get_state()[2],
        torch.get_rng_state().tolist(),
    )


def assert_recognizes(predictions):
    """Nine validation samples give only a rough threshold, so the scores are checked apart from it."""
    accepted = {index: prediction.label for index, prediction in enumerate(predictions) if prediction.label}
    assert accepted == {index: CLASSES[LABELS[index]] for index in accepted}
    assert set(accepted.values()) == set(CLASSES[:3])
    scores = np.array([prediction.score for prediction in predictions])
    assert scores[LABELS < 3].max() < scores[LABELS == 3].min()


@pytest.fixture(scope="module")
def module_run(tmp_path_factory):
    """Also checks that training changes neither the module nor a random state."""
    module = build_module()
    original = copy.deepcopy(module)
    random_states = get_random_states()
    dataset = RandomDataset(TENSORS, torch.from_numpy(LABELS))
    model = gcm.train(dataset, backbone=module, output_directory=tmp_path_factory.mktemp("run"), unseen=["owl"], **TINY)
    assert get_random_states() == random_states
    assert all(layer.training for layer in module.modules())
    assert all(parameter.requires_grad and parameter.grad is None for parameter in module.parameters())
    torch.testing.assert_close(module.state_dict(), original.state_dict(), rtol=0, atol=0)
    return model


@pytest.fixture
def captured_configs(monkeypatch, empty_directories):
    """Replaces training with a function that records each config."""
    configs = []

    def record_config(config, *_):
        configs.append(config)
        raise TrainingInterrupted

    for module in (launch, run):
        monkeypatch.setattr(module, "train_model", record_config)
    return configs


def test_module_features_are_pooled_outputs_in_eval_mode(module_run):
    expected = build_module().eval()(TENSORS).mean((2, 3)).detach().numpy()
    np.testing.assert_allclose(module_run.preprocess(TENSORS), expected, atol=1e-6)
    assert_recognizes(module_run.predict(IMAGES))
    assert "classes=['cat', 'dog', 'fox'], input='12x20x3 photos'" in repr(module_run)


def test_load_puts_stored_weights_into_copy_of_module(module_run, tmp_path):
    module = build_module(seed=1)
    model = gcm.load(module_run.directory, "cpu", backbone=module)
    torch.testing.assert_close(module.state_dict(), build_module(seed=1).state_dict())
    Image.fromarray(IMAGES[1]).save(tmp_path / "dog.png")
    explanation = model.explain(tmp_path / "dog.png")
    assert explanation.score == pytest.approx(module_run.predict(TENSORS)[1].score, abs=1e-5)
    np.testing.assert_array_equal(explanation.image, IMAGES[1, :, 4:16])
    assert explanation.to_png().startswith(b"\x89PNG")
    assert [(prediction.file, prediction.label) for prediction in model.predict(tmp_path)] == [
        (str(tmp_path / "dog.png"), "dog")
    ]
    assert model.predict([]) == []
    with pytest.raises(gcm.GcmError, match="load the run without backbone"):
        model.predict(model.preprocess(IMAGES))


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (build_module(width=8), r"shapes differ for '0.weight \(8, 3, 3, 3\), stored as \(12, 3, 3, 3\)'"),
        (nn.Sequential(build_module()), "it lacks '0.bias'.*the run lacks '0.0.bias'"),
        (build_module(activation=nn.Tanh), "computes other features than in training"),
        ("facebook/dinov2-small", "must be an nn.Module, not str"),
    ],
)
def test_load_names_mismatch_of_module(module_run, module, message):
    with pytest.raises(gcm.GcmError, match=message):
        gcm.load(module_run.directory, "cpu", backbone=module)


def test_run_without_its_module_takes_features(module_run, tmp_path, capsys):
    model = gcm.load(module_run.directory, "cpu")
    features = module_run.preprocess(IMAGES)
    assert model.predict(features) == module_run.predict(IMAGES)
    assert model.explain(features[0], IMAGES[0]).image.shape == (12, 12, 3)
    with pytest.raises(gcm.GcmError, match=r"gcm.load\(run, backbone=module\)"):
        model.predict(Image.fromarray(IMAGES[0]))
    np.savez(tmp_path / "new.npz", features=features[:4])
    main(["predict", str(model.directory), str(tmp_path / "new.npz"), "--json"])
    results = json.loads(capsys.readouterr().out)
    assert [result["label"] for result in results] == [prediction.label for prediction in model.predict(features[:4])]
    assert results[3]["file"] == f"{tmp_path / 'new.npz'}:features[3]"
    main(["evaluate", str(model.directory), "--json"])
    assert json.loads(capsys.readouterr().out)["metrics"] == pytest.approx(model.manifest.report["metrics"])


@pytest.mark.usefixtures("empty_directories")
def test_interrupted_module_run_resumes_and_is_deleted_with_its_data(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt, match="gcm train --resume"):
        patch.setattr(run, "train_stage", interrupt)
        gcm.train(write_photos(tmp_path, CLASSES), backbone=build_module(), picture_size=16, unseen="owl", **TINY)
    directory = checkpoint.find_run_directory("photos-quick-1")
    (tmp_path / "photos.zip").unlink()
    run.resume_training(directory, "cpu")
    model = gcm.load(directory, "cpu", backbone=build_module(seed=1))
    assert_recognizes(model.predict(generate_colored_noise(LABELS)))
    Job(directory).delete()
    assert not list((get_home_directory() / "stored").iterdir())


def test_train_retrieves_thumbnails_of_features(tmp_path):
    thumbnails = [Image.fromarray(image) for image in IMAGES]
    model = gcm.train(TENSORS.mean((2, 3)), LABELS, thumbnails, output_directory=tmp_path, **TINY)
    retrieved = model.explain(TENSORS[0].mean((1, 2))).counterfactuals
    assert retrieved.shape == (4, 12, 12, 3)
    np.testing.assert_allclose(retrieved.mean((1, 2)), IMAGES[:4].mean((1, 2)), atol=6)


def test_train_builds_same_config_as_command(captured_configs, tmp_path):
    path = write_photos(tmp_path, CLASSES)
    with pytest.raises(TrainingInterrupted):
        gcm.train(path, unseen=["owl"], classifier_widths=[24, 32], beta=np.float64(2))
    flags = ["--preset", "quick", "--unseen", "owl", "--classifier-widths", "24", "32", "--beta", "2"]
    with pytest.raises(SystemExit):
        main(["train", "--dataset", str(path), *flags])
    assert captured_configs[0] == captured_configs[1]


@pytest.mark.usefixtures("empty_directories")
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"clasifier_epoch": 1}, "no setting 'clasifier_epoch'; the closest is 'classifier_epochs'"),
        ({"z_size": 2.5}, "Invalid setting z_size = 2.5"),
        ({"picture_size": 4}, "picture_size must be from 16 to 512"),
        ({"backbone": len}, "Invalid setting backbone"),
        ({"thumbnails": IMAGES}, "thumbnails is for feature vectors"),
        ({"data": "digits"}, "takes neither labels nor thumbnails"),
        ({"unseen": ["bear"]}, "no class 'bear' to hold out"),
        ({"backbone": nn.Conv2d(1, 4, 3)}, r"failed on images of shape \(3, 3, 12, 20\)"),
        ({"backbone": nn.Flatten(0)}, "must return a tensor"),
        ({"backbone": nn.BatchNorm2d(3, track_running_stats=False)}, "same features in any batch"),
    ],
)
def test_train_raises_on_invalid_input_and_stores_nothing(options, message):
    with pytest.raises(gcm.GcmError, match=message):
        gcm.train(**{"data": IMAGES, "labels": LABELS} | options)
    assert not list(get_home_directory().glob("[rs]*/*"))


def test_module_that_squeezes_gives_features_of_one_image():
    module = nn.AdaptiveAvgPool2d(1)
    module.register_forward_hook(lambda _, inputs, output: output.squeeze())
    backbone = ModuleBackbone(module, RectangularPreprocessor(20, 3, "photos", height=12), CPU)
    np.testing.assert_allclose(backbone.extract_features(IMAGES[:1]), IMAGES[:1].mean((1, 2)) / 255, rtol=1e-5)


def test_predict_directory_skips_unreadable_file(mnist, tmp_path, caplog):
    with pytest.raises(gcm.GcmError, match="Found no image file"):
        mnist.predict(tmp_path)
    seven_path = shutil.copy(mnist.directory.parents[1] / "assets" / "mnist" / "7.png", tmp_path)
    (tmp_path / "broken.png").write_text("text")
    (prediction,) = mnist.predict(str(tmp_path))
    assert (prediction.file, prediction.distances) == (seven_path, mnist.predict(seven_path)[0].distances)
    assert "broken.png" in caplog.text
    assert repr(prediction).startswith(f"FilePrediction(file={seven_path!r}, verdict='seen', label='7', score=0.")
    assert repr(prediction).endswith(", ...})")
