"""Atomic file writes, and JSON files."""

import json
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which is renamed to `path` only if the block raises no exception."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield temporary_path
        # Without this, a power failure can persist the rename but not the content. Windows needs write access for it.
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        # On Windows, the rename fails while another process has `path` open, so it is retried for a second.
        for _ in range(20):
            with suppress(PermissionError):
                return os.replace(temporary_path, path)
            time.sleep(0.05)
        os.replace(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)


def find_write_problem(directory: Path) -> str | None:
    """Returns why no file can be written in `directory`, or None if one can. The directory is not created."""
    existing_path = next(
        (path for path in (directory, *directory.absolute().parents) if os.path.lexists(path)), directory
    )
    # `tempfile` would retry almost forever in a read-only directory on Windows.
    test_path = existing_path / f".{uuid.uuid4().hex}"
    try:
        test_path.write_text("test", encoding="utf-8")
    except OSError as error:
        return error.strerror or str(error)
    finally:
        with suppress(OSError):
            test_path.unlink()
    return None


def write_bytes_atomically(path: Path, content: bytes) -> None:
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(content)


def write_json(path: Path, content: Any) -> None:
    with atomic_write(path) as temporary_path:
        temporary_path.write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())
