import os

import pytest
import torch

import gcm
from gcm.config.presets import build_config
from gcm.data import sources
from gcm.training import gune_objective
from gcm.training.run import train_model
from gcm.training.stages import baselines
from gcm.utils.processes import THREAD_COUNT_VARIABLES
from tests.helpers import (
    build_tiny_digits_config,
    build_tiny_features_config,
    build_tiny_photos_config,
    write_backbone,
    write_photos,
    write_source,
    write_xlsa17,
)

TRAINED_RUN_FIXTURES = {
    "feature_run",
    "backbone_run",
    "digits_run",
    "surrogate_run",
    "photo_run",
    "run_without_renderer",
}


def pytest_configure():
    os.environ["HF_HUB_OFFLINE"] = "1"
    if "PYTEST_XDIST_WORKER" in os.environ:  # Multithreaded workers that share cores slow each other down severalfold.
        os.environ.update(dict.fromkeys(THREAD_COUNT_VARIABLES, "1"))
        torch.set_num_threads(1)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks the tests that use a trained run as `slow`, and those that use Chromium as `browser`."""
    for item in items:
        # A parameter can name a fixture for `request.getfixturevalue`.
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        fixture_names = {*item.fixturenames, *(value for value in parameters if isinstance(value, str))}
        if fixture_names & TRAINED_RUN_FIXTURES:
            item.add_marker(pytest.mark.slow)
        if "browser" in item.fixturenames:
            item.add_marker(pytest.mark.browser)


@pytest.fixture(scope="session", autouse=True)
def isolated_directories(tmp_path_factory):
    """Hides the user's data and runs from the tests. The only data set present is a synthetic `svhn-subset`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GCM_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("GCM_DATA_DIR", str(tmp_path_factory.mktemp("data")))
        write_source(sources.SVHN_SUBSET, "train", 30)
        write_source(sources.SVHN_SUBSET, "test", 8)
        yield


@pytest.fixture
def empty_directories(tmp_path, monkeypatch):
    monkeypatch.setenv("GCM_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("GCM_DATA_DIR", str(tmp_path / "data"))


@pytest.fixture(scope="session")
def mnist():
    return gcm.load("mnist", "cpu")


@pytest.fixture(scope="session")
def cifar10():
    return gcm.load("cifar10", "cpu", "float32")


@pytest.fixture(scope="session")
def colored_digits():
    return gcm.load("colored-digits", "cpu")


@pytest.fixture(scope="session")
def feature_run(tmp_path_factory, isolated_directories):
    """A zero-shot run on features, with every gate."""
    data = write_xlsa17(tmp_path_factory.mktemp("birds"), seen_class_count=12, unseen_class_count=3, attribute_count=12)
    with pytest.MonkeyPatch.context() as patch:
        for module in (gune_objective, baselines):
            patch.setattr(module, "STEPS_PER_EPOCH", 5)
        return train_model(
            build_tiny_features_config(data, gates="all", exact_samples=30), tmp_path_factory.mktemp("features"), "cpu"
        )


@pytest.fixture(scope="session")
def backbone_run(tmp_path_factory, isolated_directories):
    """A run on backbone features of user photos, with no unseen class."""
    directory = tmp_path_factory.mktemp("user_data")
    config = build_config(str(write_photos(directory)), "quick", backbone=str(write_backbone(directory / "backbone")))
    return train_model(config, directory / "run", "cpu")


@pytest.fixture(scope="session")
def digits_run(tmp_path_factory, isolated_directories):
    return train_model(build_tiny_digits_config(gates="all"), tmp_path_factory.mktemp("digits"), "cpu")


@pytest.fixture(scope="session")
def surrogate_run(tmp_path_factory, isolated_directories):
    return train_model(build_tiny_digits_config(shortcut_pictures=3000), tmp_path_factory.mktemp("surrogate"), "cpu")


@pytest.fixture(scope="session")
def photo_run(tmp_path_factory, isolated_directories):
    return train_model(build_tiny_photos_config(gates="all"), tmp_path_factory.mktemp("photos"), "cpu")


@pytest.fixture(scope="session")
def run_without_renderer(tmp_path_factory, isolated_directories):
    return train_model(build_tiny_photos_config(renderer_epochs=0), tmp_path_factory.mktemp("no_renderer"), "cpu")
