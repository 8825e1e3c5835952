"""Lists the members of a zip archive, which are read without extraction."""

import zipfile
import zlib
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

from gcm.data.file_tree import Components
from gcm.data.names import is_hidden
from gcm.data.readers.sample_index import FileReaders
from gcm.errors import GcmError

MAX_ZIP_BYTES = 4 * 10**9
MAX_MEMBER_BYTES = 5 * 10**8  # A member is decompressed in memory.


def open_zip(file: Path | BinaryIO) -> zipfile.ZipFile:
    """Opens `file` and checks its declared size, which is reliable because `zipfile` never reads past it.

    A file object must have a `name`.
    """
    path = file if isinstance(file, Path) else Path(file.name)
    try:
        # macOS and Linux write UTF-8 names without setting the UTF-8 flag.
        archive = zipfile.ZipFile(file, metadata_encoding="utf-8")
    except UnicodeDecodeError as error:
        raise GcmError(f"{path} has file names that are not UTF-8; extract it and pass the directory.") from error
    except (zipfile.BadZipFile, OSError, NotImplementedError, ValueError) as error:
        raise GcmError(f"{path} is damaged, or is not a {path.suffix} file.") from error
    if sum(member.file_size for member in archive.infolist()) > MAX_ZIP_BYTES:
        archive.close()
        raise GcmError(f"{path} would unpack to over {MAX_ZIP_BYTES / 1e9:g} GB; extract it and pass the directory.")
    return archive


def list_zip_files(archive: zipfile.ZipFile) -> FileReaders:
    """Returns a reader for each non-hidden path in `archive`. Of several members with one path, it reads the last."""
    return {components: partial(read_member, archive, member) for components, member in list_zip_members(archive)}


def list_zip_members(archive: zipfile.ZipFile) -> list[tuple[Components, zipfile.ZipInfo]]:
    """Returns each non-hidden file of `archive` with its path."""
    members = []
    for member in archive.infolist():
        path = PureWindowsPath(member.filename)  # Parses both separators, and drive letters.
        if path.anchor or ".." in path.parts:
            raise GcmError(f"{archive.filename} contains '{member.filename}', a path outside the archive.")
        if member.flag_bits & 1:
            raise GcmError(f"{archive.filename} needs a password; extract it and pass the directory.")
        if path.parts and not member.is_dir() and not any(map(is_hidden, path.parts)):
            members.append((path.parts, member))
    return members


def read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, max_bytes: int = MAX_MEMBER_BYTES) -> bytes:
    """Returns the decompressed content of `member`, or raises `GcmError` if it is damaged or exceeds `max_bytes`."""
    if member.file_size > max_bytes:
        raise GcmError(f"{member.filename} would unpack to over {max_bytes / 1e6:g} MB.")
    try:
        with archive.open(member) as file:
            return file.read(member.file_size + 1)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise GcmError(f"{member.filename} is damaged in the zip.") from error
    except NotImplementedError as error:
        raise GcmError(
            f"{archive.filename} uses unsupported compression; extract it and pass the directory."
        ) from error
