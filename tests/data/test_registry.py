import os
import random
import subprocess
import sys
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement

from gcm.data import registry, sources
from gcm.data.dataset import compute_content_hashes
from gcm.data.loading import DataSpec, load_bundled_inputs, load_dataset, load_test_split
from gcm.data.readers.colored_digits import COLORS
from gcm.data.registry import BENCHMARKS
from gcm.errors import GcmError
from tests.helpers import CLASS_NAMES, generate_colored_noise, write_parquet, write_source

pytestmark = pytest.mark.usefixtures("empty_directories")


@pytest.mark.parametrize(("split", "seed"), list(enumerate([777, 1234, 2731, 3925, 5432])))
def test_class_splits_match_paper_seeds(split, seed):
    pool = list(registry.CIFAR100_ANIMALS)
    assert registry.SEEN_CLASS_SPLITS[split] == tuple(sorted(random.Random(seed).sample(range(10), 6)))
    assert registry.CIFAR_PLUS_10_UNSEEN_SPLITS[split] == tuple(sorted(random.Random(seed).sample(pool, 10)))
    assert registry.CIFAR_PLUS_50_UNSEEN_SPLITS[split] == tuple(sorted(random.Random(seed).sample(pool, 50)))


@pytest.mark.parametrize(
    ("name", "seen_class_count", "unseen_class_count"),
    [("svhn", 6, 4), ("cifar10", 6, 4), ("cifar+10", 4, 10), ("cifar+50", 4, 50)],
)
def test_load_dataset_keeps_unseen_classes_in_test_split(name, seen_class_count, unseen_class_count):
    for source, split in registry.BENCHMARKS[name].list_files():
        names = [f"animal {label}" for label in range(100)] if source == sources.CIFAR100 else CLASS_NAMES
        write_source(source, split, 12 if split == "train" else 2, names)
    dataset = load_dataset(DataSpec(name, 2))
    assert (len(dataset.classes), len(dataset.unseen_classes)) == (seen_class_count, unseen_class_count)
    assert set(dataset.train.labels) == set(dataset.validation.labels) == set(range(seen_class_count))
    assert np.bincount(dataset.test.labels).tolist() == [2] * (seen_class_count + unseen_class_count)
    assert len(set(dataset.train.content_hashes) | set(dataset.validation.content_hashes)) == 12 * seen_class_count


def test_fingerprint_depends_on_content_and_not_row_order():
    labels = np.arange(100) % 10
    images = generate_colored_noise(labels)
    path = sources.CIFAR10.get_path("train")
    write_source(sources.CIFAR10, "test", 1)
    fingerprints = []
    for indices in (np.arange(100), np.arange(100)[::-1], np.arange(90)):
        write_parquet(path, images[indices], labels[indices], CLASS_NAMES)
        fingerprints.append(load_dataset(DataSpec("cifar10", 1)).fingerprint)
    assert fingerprints[0] == fingerprints[1] != fingerprints[2]


@pytest.mark.slow
def test_registry_imports_no_heavy_modules():
    code = "import sys, gcm.data.registry; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "numpy", "scipy", "pyarrow", "PIL"} & set(modules)


def test_unseen_classes_override_benchmark_split():
    spec = DataSpec("cifar10", unseen_classes=("Truck", "馬"))
    assert not BENCHMARKS["cifar10"].is_downloaded(("test",))
    write_source(sources.CIFAR10, "test", 2)
    assert BENCHMARKS["cifar10"].is_downloaded(("test",))
    test = load_test_split(spec)
    write_source(sources.CIFAR10, "train", 4)
    dataset = load_dataset(spec)
    assert (len(dataset.classes), dataset.unseen_classes) == (8, ["馬", "truck"])
    assert np.array_equal(test.inputs, dataset.test.inputs)
    assert np.array_equal(test.labels, dataset.test.labels)


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        (DataSpec("mnsit"), "no data set, file or directory 'mnsit'.*mnist"),
        (DataSpec("digits", 6), "no split 6"),
        (DataSpec("digits", unseen_classes=("11",)), "no class '11'"),
        (DataSpec("cub", unseen_classes=("crow",)), "its own unseen classes"),
    ],
)
def test_load_dataset_raises_on_invalid_spec(spec, cause):
    with pytest.raises(GcmError, match=cause):
        load_dataset(spec)


@pytest.mark.slow
def test_colored_digits_trains_on_seen_classes_and_tests_on_all():
    grayscale = load_bundled_inputs(DataSpec("mnist"))[10:1210, ..., 0]
    for split in ("train", "test"):
        write_parquet(sources.MNIST.get_path(split), grayscale, np.arange(1200) % 10, list("0123456789"), "image")
    spec = DataSpec("colored-digits")
    dataset = load_dataset(spec)
    assert (len(dataset.classes), len(dataset.unseen_classes)) == (45, 15)
    assert "green 7" in dataset.unseen_classes
    assert (set(dataset.train.labels), set(dataset.test.labels)) == (set(range(45)), set(range(60)))
    unseen_counts = dataset.attributes[45:].sum(0)
    assert (set(unseen_counts[:10]), set(unseen_counts[10:])) == ({1, 2}, {2, 3})
    names = dataset.classes + dataset.unseen_classes
    for name, attribute_vector in zip(names, dataset.attributes, strict=True):
        color, digit = name.split()
        assert np.array(dataset.attribute_names)[attribute_vector == 1].tolist() == [f"digit {digit}", color]
    for split in (dataset.train, dataset.test):
        colors = np.array([COLORS[names[label].split()[0]] for label in split.labels])
        assert np.abs(split.inputs.max((1, 2)) - colors).max() < 8
    assert set(dataset.test.content_hashes) == set(compute_content_hashes(load_bundled_inputs(spec)[10:1210]))
    assert np.array_equal(load_test_split(spec).content_hashes, dataset.test.content_hashes)


def test_load_test_split_raises_on_damaged_file():
    sources.MNIST.get_path("test").parent.mkdir(parents=True)
    sources.MNIST.get_path("test").write_bytes(b"PAR1 and no more")
    with pytest.raises(GcmError, match=r"test-00000-of-00001\.parquet is damaged"):
        load_test_split(DataSpec("mnist", 1))


def test_download_error_names_target_directory():
    with pytest.raises(GcmError, match=r"mnist is missing.*ylecun/mnist") as error:
        load_dataset(DataSpec("mnist", 1))
    assert str(sources.MNIST.get_path("train").parent) in str(error.value)
    assert not list(sources.MNIST.get_path("train").parent.iterdir())


def test_download_error_names_innermost_cause(monkeypatch):
    def fail_download(*_, **__):
        raise RuntimeError("Check your connection.") from OSError("certificate verify failed\nDetails")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", fail_download)
    with pytest.raises(GcmError, match=r"\(OSError: certificate verify failed\): put"):
        sources.MNIST.download("test")


class HubHandler(BaseHTTPRequestHandler):
    """Mocks the Hugging Face hub. Each file contains its own URL path."""

    def do_HEAD(self):
        self.send_response(200)
        for name, value in {"ETag": '"abc"', "X-Repo-Commit": "0" * 40, "Content-Length": len(self.path)}.items():
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.path.encode())


@pytest.fixture
def run_python_with_hub(tmp_path):
    with HTTPServer(("127.0.0.1", 0), HubHandler) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        # The user's Hugging Face settings, such as a token or timeouts, must not apply to the mock.
        env = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        env |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path)}
        yield lambda *arguments: subprocess.check_output([sys.executable, *arguments], env=env, text=True)
        hub.shutdown()


@pytest.mark.slow
def test_download_command_fetches_hub_files(run_python_with_hub):
    run_python_with_hub("-m", "gcm", "download", "cifar10")
    test = sources.CIFAR10.get_path("test")
    assert test.read_text() == f"/datasets/uoft-cs/cifar10/resolve/main/plain_text/{test.name}"
    assert sorted(test.parent.iterdir()) == [test, sources.CIFAR10.get_path("train")]


@pytest.mark.slow
def test_download_reports_progress(run_python_with_hub):
    fractions = run_python_with_hub("-c", "from gcm.data.sources import MNIST; MNIST.download('test', print)").split()
    assert (float(fractions[0]), float(fractions[-1])) == (0, 1)


def test_requirements_exclude_the_hub_client_that_cannot_report_progress():
    """In huggingface_hub 1.0, `hf_hub_download` has no `tqdm_class` parameter."""
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    (requirement,) = [Requirement(text) for text in project["dependencies"] if text.startswith("huggingface_hub")]
    assert not list(requirement.specifier.filter(["1.0.0", "1.0.1"]))
