"""A damaged or unwritable cache changes no result."""

import errno

import numpy as np
import pytest
from safetensors import SafetensorError

from gcm.data import cache, sources
from gcm.data.loading import DataSpec, load_dataset
from gcm.utils.paths import get_cache_directory
from tests.data.helpers import get_identity, write_npz
from tests.helpers import generate_colored_noise, write_source


@pytest.fixture(params=["benchmark", "user data"])
def spec(request, tmp_path, empty_directories):
    if request.param == "benchmark":
        write_source(sources.CIFAR10, "train", 3)
        write_source(sources.CIFAR10, "test", 1)
        return DataSpec("cifar10")
    labels = np.repeat([0, 1], 8)
    return DataSpec(str(write_npz(tmp_path / "d", x=generate_colored_noise(labels), y=labels)))


@pytest.mark.parametrize(
    "damage",
    [lambda content: b"", lambda content: content[:-100], lambda content: content[:-5000] + bytes(5000)],
    ids=["empty", "truncated", "zeroed"],
)
def test_load_dataset_rebuilds_damaged_cache(spec, damage):
    expected = get_identity(load_dataset(spec))
    paths = list(get_cache_directory().rglob("*.safetensors"))
    damaged_contents = {path: damage(path.read_bytes()) for path in paths}
    for path, content in damaged_contents.items():
        path.write_bytes(content)
    assert get_identity(load_dataset(spec)) == expected
    assert paths
    assert all(path.read_bytes() != content for path, content in damaged_contents.items())


@pytest.mark.parametrize("error", [SafetensorError("No space left on device"), OSError(errno.EROFS, "Read-only")])
def test_load_dataset_continues_when_cache_write_fails(spec, monkeypatch, error):
    def raise_error(*_):
        raise error

    with monkeypatch.context() as patch:
        patch.setattr(cache, "save_file", raise_error)
        uncached = get_identity(load_dataset(spec))
    assert not list(get_cache_directory().rglob("*.safetensors"))
    assert uncached == get_identity(load_dataset(spec))


def test_load_dataset_continues_when_cache_directory_cannot_be_created(spec, tmp_path, monkeypatch):
    expected = get_identity(load_dataset(spec))
    (tmp_path / "file").touch()
    monkeypatch.setenv("GCM_HOME", str(tmp_path / "file" / "home"))
    assert get_identity(load_dataset(spec)) == expected
