import shutil
from pathlib import Path

import pytest

ARCHIVE_DIRECTORY = Path(__file__).parent.parent / "fixtures" / "format1"


@pytest.fixture
def extract_run(tmp_path, monkeypatch):
    """Returns a function that extracts a format 1 fixture, and returns its run directory.

    The run names its data by a relative path, so the function also changes the working directory.
    """

    def extract(name, directory_name="fixture"):
        shutil.unpack_archive(ARCHIVE_DIRECTORY / f"{name}.zip", tmp_path / directory_name)
        monkeypatch.chdir(tmp_path / directory_name)
        return tmp_path / directory_name / "run"

    return extract
