"""Tests of opening a run from a zip."""

import json
import shutil
import stat
import zipfile

import pytest

import gcm
from gcm import checkpoint
from gcm.checkpoint import archive, discovery
from gcm.checkpoint.discovery import list_archive_errors
from gcm.checkpoint.imported_copies import SOURCES_DIRECTORY
from gcm.utils.paths import get_home_directory, get_runs_directory

pytestmark = pytest.mark.usefixtures("empty_directories")


def write_run_zip(path, prefix="", extra_members=(), **settings):
    """Writes the JSON files and the attributes of a bundled model, which suffice for `find_run_directory`."""
    source = checkpoint.find_run_directory("mnist")
    config = json.loads((source / "config.json").read_bytes())
    config["config"] |= settings
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as file:
        file.writestr(f"{prefix}config.json", json.dumps(config))
        for name in ("model.json", "attributes.safetensors"):
            file.write(source / name, prefix + name)
        for member, content in extra_members:
            file.writestr(member, content)
    return path


def list_imported_files():
    paths = (get_home_directory() / "imported").rglob("*")
    return sorted(path.name for path in paths if path.is_file() and path.parent.name != SOURCES_DIRECTORY)


def create_symlink_member():
    member = zipfile.ZipInfo("gates.safetensors")
    member.external_attr = (stat.S_IFLNK | 0o777) << 16
    return member


def create_bzip2_member():
    member = zipfile.ZipInfo("gates.safetensors")
    member.compress_type = zipfile.ZIP_BZIP2
    return member


@pytest.mark.parametrize("prefix", ["", "my run/", "outer/größe/", "windows\\"])
def test_find_run_directory_extracts_only_run_files(tmp_path, prefix):
    other_names = [f"__MACOSX/{prefix}._model.json"] + [
        prefix + name for name in (".DS_Store", "data_location.json", "backbone/pytorch_model.bin", "training/log.txt")
    ]
    path = write_run_zip(tmp_path / "run.zip", prefix, [(name, "{}") for name in other_names])
    directory = checkpoint.find_run_directory(str(path))
    assert directory.name == "run"
    assert checkpoint.load_manifest(directory).classes == list("234678")
    assert list_imported_files() == ["attributes.safetensors", "config.json", "exported.json", "model.json"]


def test_extraction_is_cached_by_content(tmp_path):
    path = write_run_zip(tmp_path / "run.zip", seed=1)
    first = checkpoint.find_run_directory(path)
    (first / "marker").touch()
    (tmp_path / "copy").mkdir()
    (tmp_path / "copy" / "run.zip").write_bytes(path.read_bytes())
    assert (checkpoint.find_run_directory(tmp_path / "copy" / "run.zip") / "marker").exists()
    second = checkpoint.find_run_directory(write_run_zip(path, seed=22))
    assert [checkpoint.load_config(directory).seed for directory in (first, second)] == [1, 22]


@pytest.mark.parametrize(
    ("members", "expected_message"),
    [
        (["../gates.safetensors"], "outside the archive"),
        (["maps\\..\\..\\gates.safetensors"], "outside the archive"),
        (["/gates.safetensors"], "outside the archive"),
        (["C:gates.safetensors"], "outside the archive"),
        ([create_symlink_member()], "symbolic link"),
        ([create_bzip2_member()], "unsupported compression"),
        (["second/config.json", "second/model.json"], "one finished run .* not 2"),
    ],
)
def test_invalid_member_is_refused(tmp_path, members, expected_message):
    path = write_run_zip(tmp_path / "run.zip", extra_members=[(member, "x") for member in members])
    with pytest.raises(gcm.GcmError, match=expected_message):
        checkpoint.find_run_directory(path)
    assert list_imported_files() == []


@pytest.mark.parametrize(
    ("limit", "expected_message"),
    [("MAX_EXTRACTED_BYTES", "over the limit"), ("MAX_DOCUMENT_BYTES", "config.json"), ("MAX_MEMBER_COUNT", "3 files")],
)
def test_oversized_zip_is_refused(tmp_path, monkeypatch, limit, expected_message):
    monkeypatch.setattr(archive, limit, 2)
    with pytest.raises(gcm.GcmError, match=expected_message):
        checkpoint.find_run_directory(write_run_zip(tmp_path / "run.zip"))


def test_damaged_zip_is_refused_without_leaving_files(tmp_path):
    content = write_run_zip(tmp_path / "run.zip", extra_members=[("gates.safetensors", "original")]).read_bytes()
    (tmp_path / "truncated.zip").write_bytes(content[:-100])
    (tmp_path / "corrupt.zip").write_bytes(content.replace(b"original", b"modified"))
    write_run_zip(tmp_path / "invalid.zip", split=9)
    for name, cause in {"truncated": "not a zip", "corrupt": "CRC", "invalid": "split must be"}.items():
        with pytest.raises(gcm.GcmError, match=f"{name}.zip.*{cause}"):
            checkpoint.find_run_directory(tmp_path / f"{name}.zip")
    assert list_imported_files() == []


def test_zip_in_runs_directory_is_listed():
    write_run_zip(get_runs_directory() / "received.zip")
    (get_runs_directory() / "broken.zip").write_text("text")
    assert checkpoint.list_finished_runs() == {"received.zip": checkpoint.find_run_directory("received")}
    assert ["broken.zip is damaged" in message for message in list_archive_errors()] == [True]


def test_imported_config_does_not_resolve_to_the_paths_that_it_names(tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "table.csv").touch()
    path = write_run_zip(
        tmp_path / "run.zip", dataset=str(tmp_path / "private"), attributes=str(tmp_path / "table.csv")
    )
    directory = checkpoint.find_run_directory(path)
    config = checkpoint.load_config(directory)
    assert config.dataset_name == "private"
    for value in (config.dataset, config.attributes):
        assert value.startswith(str(directory))
        assert not (directory / value).exists()


def test_backbone_that_names_other_weights_is_refused(tmp_path):
    member = ("backbone/config.json", json.dumps({"transformers_weights": "../other.safetensors"}))
    with pytest.raises(gcm.GcmError, match=r"run\.zip has a backbone that loads its weights from"):
        checkpoint.find_run_directory(write_run_zip(tmp_path / "run.zip", extra_members=[member]))


def test_extracted_copy_is_deleted_with_its_last_zip(tmp_path):
    first_path = write_run_zip(tmp_path / "run.zip")
    second_path = tmp_path / "copy.zip"
    shutil.copy(first_path, second_path)
    directories = [checkpoint.find_run_directory(path) for path in (first_path, second_path)]
    first_path.unlink()
    second_path.touch()
    checkpoint.list_finished_runs()
    assert directories[1].exists()
    write_run_zip(second_path, seed=22)
    checkpoint.list_finished_runs()
    assert list_imported_files() == []


def test_new_process_deletes_orphaned_copies_but_keeps_that_of_a_moved_zip(tmp_path):
    moved, deleted = (checkpoint.find_run_directory(write_run_zip(tmp_path / f"{n}.zip", seed=n)) for n in (1, 2))
    (moved / "marker").touch()
    (tmp_path / "2.zip").unlink()
    (tmp_path / "other").mkdir()
    path = (tmp_path / "1.zip").rename(tmp_path / "other" / "1.zip")
    discovery._delete_orphaned_copies_once.cache_clear()
    assert (checkpoint.find_run_directory(path) / "marker").exists()
    assert not deleted.exists()
