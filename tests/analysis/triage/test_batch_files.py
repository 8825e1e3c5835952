import io
import zipfile

import pytest

from gcm.analysis.triage import files as batch_files
from gcm.analysis.triage.files import list_directory_files, list_uploaded_files
from gcm.errors import GcmError


def create_zip(members, compression=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, content in members:
            archive.writestr(name, content)
    return buffer.getvalue()


def read_files(files):
    """Returns the content or the error message of each file by name."""
    contents = {}
    for file in files:
        try:
            contents[file.name] = file.open().read()
        except GcmError as error:
            contents[file.name] = str(error)
    return contents


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_list_uploaded_files_expands_zip_and_keeps_duplicate_names():
    members = [
        *[("a.png", b"2"), ("a.png", b"3"), ("x/y/", b""), ("x/y/b.JPG", b"4"), ("x/notes.txt", b"5")],
        *[("__MACOSX/x/._b.JPG", b""), ("x/._c.png", b""), (".DS_Store", b"")],
    ]
    files = list_uploaded_files([("a.png", b"1"), ("._a.png", b""), ("new.ZIP", create_zip(members))])
    assert read_files(files) == {
        "a.png": b"1",
        "a.png (2)": b"2",
        "a.png (3)": b"3",
        "x/notes.txt": "x/notes.txt does not have an image file extension.",
        "x/y/b.JPG": b"4",
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"text", "bad.zip is damaged"),
        (create_zip([]), "bad.zip has no files"),
        (create_zip([("../b.png", b"")]), "a path outside the archive"),
        (create_zip([("b.png", b"1")], zipfile.ZIP_BZIP2), "unsupported compression"),
        (create_zip([("b.png", bytes(101))]), "would unpack to over"),
        (create_zip([(f"{index}.png", b"") for index in range(6)]), "split it into smaller zip files"),
        (create_zip([("b.png", b"123")], zipfile.ZIP_STORED).replace(b"123", b"124"), "b.png is damaged in the zip"),
    ],
    ids=["not a zip", "empty", "escaping path", "bzip2", "large member", "many members", "checksum"],
)
def test_list_uploaded_files_gives_bad_zip_a_separate_entry(content, message, monkeypatch):
    monkeypatch.setattr(batch_files, "MAX_IMAGE_BYTES", 100)
    monkeypatch.setattr(batch_files, "MAX_ZIP_RECORDS", 5)
    error_message, other_content = read_files(list_uploaded_files([("bad.zip", content), ("a.png", b"1")])).values()
    assert message in error_message
    assert other_content == b"1"


def test_list_uploaded_files_limits_file_count(monkeypatch):
    monkeypatch.setattr(batch_files, "MAX_UPLOADED_FILES", 2)
    with pytest.raises(GcmError, match="over 2 files"):
        list_uploaded_files([("a.png", b""), ("b.zip", create_zip([("b.png", b""), ("c.png", b"")]))])


def test_list_directory_files_reports_skipped_changed_and_deleted_files(tmp_path):
    (tmp_path / "x").mkdir()
    with pytest.raises(GcmError, match="has no image file"):
        list_directory_files(tmp_path)
    with pytest.raises(GcmError, match="does not exist"):
        list_directory_files(tmp_path / "missing")
    for name in ("x/a.png", "changed.png", "deleted.png", "notes.txt"):
        (tmp_path / name).write_bytes(b"1")
    files = list_directory_files(tmp_path)
    (tmp_path / "changed.png").write_bytes(b"22")
    (tmp_path / "deleted.png").unlink()
    contents = read_files(files)
    assert contents["x/a.png"] == b"1"
    assert "has changed" in contents["changed.png"]
    assert "cannot be opened" in contents["deleted.png"]
    assert "image file extension" in contents["notes.txt"]
