"""Opens a run that is stored in a zip file, by extracting it once into GCM_HOME. The file is untrusted input."""

import re
import shutil
import stat
import tempfile
import zipfile
import zlib
from pathlib import Path, PureWindowsPath

from gcm.checkpoint.data_location import get_base_name, mark_exported
from gcm.checkpoint.format import BACKBONE_DIRECTORY, CONFIG_FILE, MANIFEST_FILE
from gcm.checkpoint.imported_copies import get_imports_directory, hash_archive, record_source
from gcm.checkpoint.storage import load_manifest, translate_read_errors
from gcm.data.names import is_hidden
from gcm.errors import GcmError
from gcm.utils.files import read_json

ARCHIVE_SUFFIX = ".zip"
MAX_EXTRACTED_BYTES = 8 * 10**9
MAX_DOCUMENT_BYTES = 2 * 10**8  # A JSON file is parsed in memory.
MAX_MEMBER_COUNT = 10_000
# Any other file in a Hugging Face directory could hold a pickle, or name another path to load.
BACKBONE_FILES = tuple(
    f"{BACKBONE_DIRECTORY}/{name}" for name in ("config.json", "preprocessor_config.json", "model.safetensors")
)
RUN_FILE_PATTERN = re.compile(
    r"(config|model)\.json|history\.jsonl|preview\.png|(maps/)?[\w-]+\.safetensors", flags=re.ASCII
)

# By path and content hash, so that the app does not extract a damaged zip again on every page run.
_refusal_messages: dict[tuple[Path, str], str] = {}


def is_archive(path: Path) -> bool:
    return path.suffix.lower() == ARCHIVE_SUFFIX and path.is_file()


def extract_archive(path: Path) -> Path:
    """Returns the directory `GCM_HOME/imported/<content hash>/<stem>` of the run in the zip at `path`.

    The directory appears atomically, and is reused while the content is the same. Only the files of the checkpoint
    format are extracted. Raises `GcmError` with the cause if the zip is refused.
    """
    content_hash = hash_archive(path)
    imports_directory = get_imports_directory()
    directory = imports_directory / content_hash / get_base_name(path.stem)
    if directory.is_dir():
        record_source(directory.parent, path)
        return directory
    if message := _refusal_messages.get((path, content_hash)):
        raise GcmError(message)
    imports_directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=imports_directory) as temporary_directory:
        staging_directory = Path(temporary_directory) / "run"
        try:
            _extract_run(path, staging_directory)
        except OSError as error:  # The cause, such as a full disk, may pass, so it is not remembered.
            raise GcmError(f"{path} could not be extracted: {error.strerror or error}.") from error
        except GcmError as error:
            _refusal_messages[path, content_hash] = str(error)
            raise
        record_source(directory.parent, path)
        try:
            staging_directory.rename(directory)
        except OSError:
            if not directory.is_dir():  # Otherwise, another process has extracted the same content.
                raise
    return directory


def _extract_run(path: Path, directory: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            for name, member in _select_run_members(path, _validate_members(path, archive.infolist())).items():
                (directory / name).parent.mkdir(parents=True, exist_ok=True)
                with archive.open(member) as source, (directory / name).open("wb") as target:
                    shutil.copyfileobj(source, target)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise GcmError(f"{path} is damaged, or is not a zip file: {str(error) or 'it is truncated'}.") from error
    except NotImplementedError as error:
        raise GcmError(f"{path} uses an unsupported zip feature: {error}.") from error
    mark_exported(directory)
    try:
        _validate_run(directory)
    except GcmError as error:
        raise GcmError(str(error).replace(str(directory), str(path))) from error


def _validate_run(directory: Path) -> None:
    """Raises `GcmError` if a JSON file is invalid, or selects weights by a name that could lead out of the run."""
    for name in load_manifest(directory).components:
        if not name.isidentifier():
            raise GcmError(f"{directory} has the invalid component name '{name}'.")
    if (backbone_config_path := directory / BACKBONE_FILES[0]).exists():
        with translate_read_errors(backbone_config_path):
            if weights_name := read_json(backbone_config_path).get("transformers_weights"):
                raise GcmError(f"{directory} has a backbone that loads its weights from '{weights_name}'.")


def _validate_members(path: Path, members: list[zipfile.ZipInfo]) -> dict[tuple[str, ...], zipfile.ZipInfo]:
    """Returns the non-hidden files by their path components. `zipfile` never reads past a declared size."""
    if len(members) > MAX_MEMBER_COUNT:
        raise GcmError(f"{path} has {len(members):,} files, but a run has at most {MAX_MEMBER_COUNT:,}.")
    if (byte_count := sum(member.file_size for member in members)) > MAX_EXTRACTED_BYTES:
        raise GcmError(
            f"{path} would unpack to {byte_count / 1e9:.3g} GB, over the limit of {MAX_EXTRACTED_BYTES / 1e9:g} GB."
        )
    files = {}
    for member in members:
        member_path = PureWindowsPath(member.filename)  # Parses both separators, and drive letters.
        if member_path.anchor or ".." in member_path.parts:
            raise GcmError(f"{path} contains '{member.filename}', a path outside the archive.")
        if stat.S_ISLNK(member.external_attr >> 16):
            raise GcmError(f"{path} contains '{member.filename}', a symbolic link.")
        if member.flag_bits & 1:
            raise GcmError(f"{path} needs a password; extract it and pass the directory.")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # Others can exhaust the memory.
            raise GcmError(f"{path} uses unsupported compression; extract it and pass the directory.")
        if member_path.suffix in (".json", ".jsonl") and member.file_size > MAX_DOCUMENT_BYTES:
            raise GcmError(f"{path}: '{member.filename}' would unpack to over {MAX_DOCUMENT_BYTES / 1e6:g} MB.")
        if member_path.parts and not member.is_dir() and not any(map(is_hidden, member_path.parts)):
            files[member_path.parts] = member
    return files


def _select_run_members(path: Path, files: dict[tuple[str, ...], zipfile.ZipInfo]) -> dict[str, zipfile.ZipInfo]:
    """Returns the run's files by their names in the run, which may be inside wrapper directories."""
    roots = [parts[:-1] for parts in files if parts[-1] == MANIFEST_FILE and (*parts[:-1], CONFIG_FILE) in files]
    if len(roots) != 1:
        raise GcmError(
            f"{path} must hold one finished run (a directory with {CONFIG_FILE} and {MANIFEST_FILE}), not {len(roots)}."
        )
    depth = len(roots[0])
    members = {"/".join(parts[depth:]): member for parts, member in files.items() if parts[:depth] == roots[0]}
    return {name: members[name] for name in members if name in BACKBONE_FILES or RUN_FILE_PATTERN.fullmatch(name)}
