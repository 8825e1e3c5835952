import shutil

import numpy as np
import pytest

from gcm.config.presets import build_config
from gcm.data.loading import DataSpec, load_dataset
from gcm.data.stored import find_stored_directory, store_samples
from gcm.errors import GcmError
from gcm.training.run_directory import create_run, delete_unused_stored_data

FEATURES = np.arange(80, dtype=np.float32).reshape(40, 2)
LABELS = ["cat"] * 15 + ["dog"] * 15 + ["fox"] * 10


@pytest.fixture(autouse=True)
def home_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("GCM_HOME", str(tmp_path / "home"))


def test_store_samples_keeps_splits_labels_and_thumbnails():
    splits = (["train"] * 9 + ["validation"] * 3 + ["test"] * 3) * 2 + ["test"] * 10
    thumbnails = np.broadcast_to(np.arange(40, dtype=np.uint8).reshape(40, 1, 1, 1), (40, 6, 8, 3))
    dataset = load_dataset(DataSpec(str(store_samples(FEATURES, LABELS, splits, thumbnails)), kind="features"))
    assert (dataset.classes, dataset.unseen_classes) == (["cat", "dog"], ["fox"])
    for split in ("train", "validation", "test"):
        samples = getattr(dataset, split)
        indices = samples.inputs[:, 0].astype(int) // 2
        assert sorted(indices) == [index for index, name in enumerate(splits) if name == split]
        assert samples.thumbnails.shape[1:] == (6, 6, 3)
        assert samples.thumbnails[:, 0, 0, 0].tolist() == indices.tolist()
        assert [["cat", "dog", "fox"][label] for label in samples.labels] == [LABELS[index] for index in indices]


def test_store_samples_names_path_by_content():
    path = store_samples(FEATURES, LABELS, name="pets")
    assert path.name == "pets.npz"
    assert store_samples(FEATURES.copy(), np.array(LABELS), name="pets") == path
    assert store_samples(FEATURES, LABELS[::-1], name="pets") != path
    assert find_stored_directory(path) == path.parent
    assert find_stored_directory(path.parents[1] / ".." / "pets.npz") is None
    assert find_stored_directory("mnist") is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((LABELS[:3],), "labels must have one entry for each of the 40"), ((LABELS, ["dev"] * 40), "not 'dev'")],
)
def test_store_samples_raises_on_invalid_input(arguments, message):
    with pytest.raises(GcmError, match=message):
        store_samples(FEATURES, *arguments)


def test_stored_data_is_deleted_with_last_run(tmp_path):
    path = store_samples(FEATURES, LABELS)
    directories = [tmp_path / "home" / "runs" / "inside", tmp_path / "outside"]
    for directory in directories:
        create_run(directory, build_config(str(path), "quick"))
    for directory in directories:
        delete_unused_stored_data(path)
        assert path.exists()
        shutil.rmtree(directory)
    delete_unused_stored_data(path)
    assert not path.parent.exists()
