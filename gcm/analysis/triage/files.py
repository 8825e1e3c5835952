"""Lists the files of a batch: uploads, the members of uploaded zip files, a directory, or the bundled images.

A file is read only when it is scored. One that cannot be an image stays in the list, and reading it raises the cause.
"""

import io
import os
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from gcm.analysis.testset_index import TestSetIndex
from gcm.data.image_files import has_image_suffix
from gcm.data.images import to_pil_image
from gcm.data.names import is_hidden, normalize_name
from gcm.data.readers.archives import MAX_MEMBER_BYTES, list_zip_members, open_zip, read_member
from gcm.data.readers.sample_index import read_file
from gcm.errors import GcmError
from gcm.inference.batch import find_image_files
from gcm.plotting.grids import encode_png

MAX_UPLOADED_FILES = 20_000  # Including the members of zip files.
MAX_DIRECTORY_FILES = 200_000
MAX_IMAGE_BYTES = 10**8
MAX_SAMPLE_FILES = 300
# Each member has one such record. macOS adds a hidden member per file, and directories are members too.
ZIP_RECORD_SIGNATURE = b"PK\x01\x02"
MAX_ZIP_RECORDS = 3 * MAX_UPLOADED_FILES
# `zipfile` limits the output of each decompression step only for these methods.
BOUNDED_COMPRESSION_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


@dataclass(frozen=True, slots=True)
class BatchFile:
    name: str  # Unique in its batch. It is a relative path with forward slashes.
    read_content: Callable[[], bytes]

    def open(self) -> io.BytesIO:
        """Returns the content as a named file object, or raises `GcmError` with the cause."""
        return _create_named_file(self.name, self.read_content())


def list_uploaded_files(uploads: Iterable[tuple[str, bytes]]) -> list[BatchFile]:
    """Returns the files of the (name, content) pairs `uploads`. A zip file is replaced by its non-hidden members."""
    files: list[BatchFile] = []
    for name, content in uploads:
        if name.lower().endswith(".zip"):
            try:
                files += _list_archive_files(name, content)
            except GcmError as error:
                files.append(_create_unreadable_file(name, str(error)))
        elif not is_hidden(name):
            files.append(_create_file(name, partial(bytes, content)))
        _check_file_count(len(files), MAX_UPLOADED_FILES, "The upload")
    if not files:
        raise GcmError("The upload has only hidden files.")
    return list(_make_names_unique(files))


def list_directory_files(directory: Path) -> list[BatchFile]:
    """Returns the files under `directory` that `gcm predict` reads, followed by those that it skips."""
    if not os.path.isdir(directory):
        raise GcmError(f"{directory} {'is not a directory' if os.path.exists(directory) else 'does not exist'}.")
    paths, skip_reasons = find_image_files([directory])
    if reason := skip_reasons.get(directory):
        raise GcmError(f"{directory} {reason}.")
    if not paths:
        raise GcmError(f"{directory} has no image file, such as .png or .jpg.")
    _check_file_count(len(paths) + len(skip_reasons), MAX_DIRECTORY_FILES, str(directory))
    files = []
    for path in [*paths, *skip_reasons]:
        # A name that is not valid UTF-8 could not be sent to a browser.
        name = path.relative_to(directory).as_posix().encode(errors="replace").decode()
        if path in skip_reasons:
            files.append(_create_unreadable_file(name, f"{name} {skip_reasons[path]}."))
        else:
            files.append(BatchFile(name, partial(_read_unchanged_file, name, path, _get_file_version(path))))
    return list(_make_names_unique(files))


def list_sample_files(test_set: TestSetIndex) -> list[BatchFile]:
    """Returns up to `MAX_SAMPLE_FILES` of the test images that need no data set, named after their true classes."""
    files = []
    for number, index in enumerate(sorted(test_set.bundled_samples)[:MAX_SAMPLE_FILES], 1):
        content = encode_png(to_pil_image(test_set.get_image(index)))
        files.append(BatchFile(f"{test_set.get_true_class(index)}/{number:03}.png", partial(bytes, content)))
    return files


def _list_archive_files(name: str, content: bytes) -> list[BatchFile]:
    # Checked before parsing, which allocates several times the size of each record.
    if content.count(ZIP_RECORD_SIGNATURE) > MAX_ZIP_RECORDS:
        raise GcmError(f"{name} has over {MAX_UPLOADED_FILES:,} files; split it into smaller zip files.")
    archive = open_zip(_create_named_file(name, content))
    files = []
    for components, member in sorted(list_zip_members(archive), key=lambda entry: entry[0]):
        member_name = "/".join(components)
        if member.compress_type in BOUNDED_COMPRESSION_METHODS:
            files.append(_create_file(member_name, partial(read_member, archive, member, MAX_IMAGE_BYTES)))
        else:
            message = f"{member_name} uses unsupported compression; create {name} with the deflate method."
            files.append(_create_unreadable_file(member_name, message))
    if not files:
        raise GcmError(f"{name} has no files.")
    return files


def _create_file(name: str, read_content: Callable[[], bytes]) -> BatchFile:
    if not has_image_suffix(name):
        return _create_unreadable_file(name, f"{name} does not have an image file extension.")
    return BatchFile(name, read_content)


def _create_unreadable_file(name: str, message: str) -> BatchFile:
    def raise_error() -> bytes:
        raise GcmError(message)

    return BatchFile(name, raise_error)


def _create_named_file(name: str, content: bytes) -> io.BytesIO:
    file = io.BytesIO(content)
    file.name = name
    return file


def _check_file_count(file_count: int, max_count: int, source_name: str) -> None:
    if file_count > max_count:
        raise GcmError(f"{source_name} has over {max_count:,} files; split it into smaller batches.")


def _make_names_unique(files: list[BatchFile]) -> Iterator[BatchFile]:
    """Appends " (2)", " (3)" and so on to a repeated name."""
    used_names: set[str] = set()
    counts: Counter[str] = Counter()
    for file in files:
        name = original_name = normalize_name(file.name)
        while name in used_names:
            counts[original_name] += 1
            name = f"{original_name} ({counts[original_name] + 1})"
        used_names.add(name)
        yield replace(file, name=name)


def _get_file_version(path: Path) -> tuple[int, int] | None:
    """Returns the size and the modification time, or None if the file is inaccessible."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def _read_unchanged_file(name: str, path: Path, expected_version: tuple[int, int] | None) -> bytes:
    """Refuses a file that has changed, because the batch's results and tags belong to its earlier content."""
    if expected_version and expected_version[0] > MAX_MEMBER_BYTES:
        raise GcmError(f"{name} has over {MAX_MEMBER_BYTES / 1e6:g} MB; save a smaller copy.")
    content = read_file(name, path.read_bytes)
    if _get_file_version(path) != expected_version:
        raise GcmError(f"{name} has changed since this batch was created; create a new batch.")
    return content
