import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from scipy.io import loadmat

from gcm.data import sources
from gcm.data.loading import DataSpec, load_dataset, load_test_split, summarize_dataset
from gcm.data.registry import BENCHMARKS
from gcm.data.task import Task
from gcm.errors import GcmError, MissingDataError
from gcm.utils.paths import get_data_directory
from tests.helpers import CLASS_NAMES, generate_colored_noise, write_parquet, write_xlsa17

pytestmark = pytest.mark.usefixtures("empty_directories")


def test_read_xlsa17_aligns_samples_labels_and_attributes(tmp_path):
    spec = DataSpec(str(write_xlsa17(tmp_path)))
    dataset = load_dataset(spec)
    assert (dataset.classes[0], dataset.unseen_classes) == ("Bird 4", ["Bird 1", "Bird 2", "Bird 3"])
    assert [len(split) for split in (dataset.train, dataset.validation, dataset.test)] == [78, 12, 90]
    file = loadmat(tmp_path / "res101.mat")
    attributes = loadmat(tmp_path / "att_splits.mat")["att"]
    for split in (dataset.train, dataset.validation, dataset.test):
        columns = np.abs(split.inputs[:, :, None] - file["features"]).sum(1).argmin(1)
        assert np.allclose(dataset.attributes[split.labels], attributes.T[file["labels"][columns, 0] - 1])
        assert split.inputs.dtype == np.float32
    assert np.array_equal(load_test_split(spec).content_hashes, np.sort(dataset.test.content_hashes))
    summary = summarize_dataset(spec.dataset)
    assert (summary.kind, len(summary.classes), summary.sample_count, summary.task) == (
        "features",
        9,
        180,
        Task.ZERO_SHOT,
    )


def test_read_xlsa17_selects_feature_file():
    directory = write_xlsa17(get_data_directory() / "flo", feature_file="dino.mat", allclasses_names=None)
    dataset = load_dataset(DataSpec("flo"))
    assert (dataset.feature_file_name, dataset.classes[0]) == ("dino.mat", "class 4")
    write_xlsa17(directory, feature_file="clip.mat")
    with pytest.raises(GcmError, match="several feature files"):
        load_dataset(DataSpec("flo"))
    write_xlsa17(directory)
    assert load_dataset(DataSpec("flo")).feature_file_name == "res101.mat"


def test_read_xlsa17_aligns_thumbnails_and_uses_their_class_names(tmp_path):
    write_xlsa17(tmp_path, allclasses_names=None)
    labels = np.arange(180) % 9
    images = generate_colored_noise(labels)
    images[:, 0, 0, 0] = labels
    write_parquet(tmp_path / "thumbnails.parquet", images, labels, list("abcdefghi"), "image")
    dataset = load_dataset(DataSpec(str(tmp_path)))
    assert dataset.unseen_classes == ["a", "b", "c"]
    assert np.array_equal(dataset.test.display_images[:, 0, 0, 0], (dataset.test.labels + 3) % 9)
    write_parquet(tmp_path / "thumbnails.parquet", images[1:], labels[1:], CLASS_NAMES, "image")
    with pytest.raises(GcmError, match=r"thumbnails\.parquet: 'label'"):
        load_dataset(DataSpec(str(tmp_path)))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"att": None}, "att_splits.mat has no field 'att'"),
        ({"features": None}, "res101.mat has no field 'features'"),
        ({"features": np.zeros((180, 16))}, "res101.mat: 'features' has 16 columns"),
        ({"features": np.full((16, 180), np.nan)}, "res101.mat: 'features' contains NaN"),
        ({"labels": np.arange(180) % 9}, "res101.mat: 'labels' contains 0"),
        ({"att": np.ones((5, 8))}, "'labels' contains 9, but the classes of 'att'"),
        ({"test_seen_loc": [181]}, "att_splits.mat: 'test_seen_loc' contains 181"),
        ({"test_seen_loc": [4]}, "image 4 is in both"),
        ({"test_unseen_loc": [180]}, "class 9 is in both"),
        ({"trainval_loc": "all"}, "'trainval_loc' is empty, or is not"),
        ({"allclasses_names": ["a", "b"]}, "'allclasses_names' has 2 entries"),
    ],
)
def test_read_xlsa17_raises_on_invalid_field(tmp_path, changes, cause):
    with pytest.raises(GcmError, match=cause):
        load_dataset(DataSpec(str(write_xlsa17(tmp_path, **changes))))


def test_read_xlsa17_raises_on_damaged_file(tmp_path):
    file = write_xlsa17(tmp_path) / "res101.mat"
    file.write_bytes(file.read_bytes()[:50])
    with pytest.raises(GcmError, match=r"res101\.mat is damaged"):
        load_dataset(DataSpec(str(tmp_path)))


@pytest.fixture
def archive_server(tmp_path, monkeypatch):
    """Serves `sent_fraction` of an xlsa17 archive on localhost."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for file in write_xlsa17(tmp_path / "made").iterdir():
            archive.write(file, f"xlsa17/data/CUB/{file.name}")
            archive.writestr(f"xlsa17/data/SUN/{file.name}", "another data set")

    class ArchiveHandler(BaseHTTPRequestHandler):
        sent_fraction = 1
        request_count = 0

        def do_GET(self):
            ArchiveHandler.request_count += 1
            self.send_response(200 if self.path == "/xlsa17.zip" else 404)
            self.send_header("Content-Length", content.tell())
            self.end_headers()
            self.wfile.write(content.getvalue()[: round(self.sent_fraction * content.tell())])

    with HTTPServer(("127.0.0.1", 0), ArchiveHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(sources, "XIAN_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        yield ArchiveHandler
        server.shutdown()


def test_download_recovers_from_interruption(archive_server):
    archive_server.sent_fraction = 0.6
    with pytest.raises(MissingDataError, match=r"cub is missing.*the connection closed.*xlsa17\.zip"):
        BENCHMARKS["cub"].download()
    assert not list((get_data_directory() / "cub").iterdir())
    archive_server.sent_fraction = 1
    fractions = []
    BENCHMARKS["cub"].download(on_progress=fractions.append)
    assert fractions[-1] == 1
    assert sorted(file.name for file in (get_data_directory() / "cub").iterdir()) == ["att_splits.mat", "res101.mat"]
    assert len(load_dataset(DataSpec("cub")).classes) == 6


def test_download_fetches_shared_archive_once(archive_server):
    for name in ("cub", "sun"):
        BENCHMARKS[name].download()
    assert archive_server.request_count == 1
    assert sorted(path.name for path in get_data_directory().iterdir()) == ["cub", "sun"]
    assert (get_data_directory() / "sun" / "res101.mat").read_text() == "another data set"


def test_download_error_names_http_status(archive_server):
    with pytest.raises(MissingDataError, match=r"flo is missing.*HTTP Error 404"):
        BENCHMARKS["flo"].download()
