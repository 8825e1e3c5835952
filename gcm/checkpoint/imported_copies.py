"""Tracks which zips the extracted copies in GCM_HOME came from. A copy may hold images, so it must not outlive them."""

import hashlib
import os
import shutil
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from gcm.utils.files import read_json, write_json
from gcm.utils.paths import get_home_directory

SOURCES_DIRECTORY = ".sources"  # Beside the copies of one content hash. It has a JSON file for each zip.


def get_imports_directory() -> Path:
    return get_home_directory() / "imported"


def hash_archive(path: Path) -> str:
    """Returns the content hash of the zip at `path`. The file is read again only if it has changed."""
    return _hash_file(path.resolve(), _read_file_version(path))


def record_source(copies_directory: Path, archive_path: Path) -> None:
    """Keeps `copies_directory` from being deleted while the zip at `archive_path` has its content."""
    archive_path = archive_path.resolve()
    record = {"path": str(archive_path), "version": _read_file_version(archive_path)}
    record_name = hashlib.sha256(os.fsencode(repr(record))).hexdigest()[:16]
    if not (record_path := copies_directory / SOURCES_DIRECTORY / f"{record_name}.json").exists():
        with suppress(OSError):  # In a read-only GCM_HOME, nothing can be deleted either.
            write_json(record_path, record)


def delete_orphaned_copies() -> None:
    """Deletes each copy whose zips have all been deleted, moved or replaced. Opening a zip extracts it again."""
    for directory in get_imports_directory().glob("[!.]*"):
        record_paths = (directory / SOURCES_DIRECTORY).glob("[!.]*.json")
        if not any(_is_source_present(path, directory.name) for path in record_paths):
            shutil.rmtree(directory, ignore_errors=True)


def _is_source_present(record_path: Path, content_hash: str) -> bool:
    try:
        record = read_json(record_path)
        path = Path(record["path"])
        return _read_file_version(path) == tuple(record["version"]) or hash_archive(path) == content_hash
    except (OSError, ValueError):
        return False


def _read_file_version(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@lru_cache(maxsize=256)
def _hash_file(path: Path, file_version: tuple[int, ...]) -> str:
    """`file_version` is only a cache key."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
