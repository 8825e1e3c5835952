"""Resolves a model's name to its run directory."""

from functools import cache
from pathlib import Path

from gcm.checkpoint.archive import ARCHIVE_SUFFIX, extract_archive, is_archive
from gcm.checkpoint.format import CONFIG_FILE, MANIFEST_FILE
from gcm.checkpoint.imported_copies import delete_orphaned_copies
from gcm.errors import GcmError
from gcm.utils.notices import logger
from gcm.utils.paths import expand_path, get_resource_directory, get_runs_directory


def list_bundled_models() -> list[str]:
    return sorted(path.parent.name for path in get_resource_directory("checkpoints").glob(f"*/{MANIFEST_FILE}"))


def find_run_directory(model: str | Path) -> Path:
    """Resolves `model` as a bundled model's name, a path, or the name of a run in GCM_HOME, in that order.

    A run in a zip file is extracted, and the directory of its copy is returned.
    """
    directory = _resolve_model(model)
    _delete_orphaned_copies_once()  # Last, so that a zip that was only moved keeps its copy and its data location.
    return directory


@cache
def _delete_orphaned_copies_once() -> None:
    """Later calls do nothing, because a model that this process has loaded may still read its copy."""
    delete_orphaned_copies()


def _resolve_model(model: str | Path) -> Path:
    if isinstance(model, str) and model in list_bundled_models():
        bundled_directory = get_resource_directory("checkpoints") / model
        if (Path(model) / CONFIG_FILE).is_file() and not Path(model).samefile(bundled_directory):
            logger.warning("Using the bundled %s. For the run in this directory, write ./%s.", model, model)
        return bundled_directory
    for path in (expand_path(model), get_runs_directory() / model, get_runs_directory() / f"{model}{ARCHIVE_SUFFIX}"):
        if is_archive(path):
            return extract_archive(path)
        if (path / CONFIG_FILE).is_file() or (path / MANIFEST_FILE).is_file():
            return path
    raise GcmError(
        f"There is no model '{model}'; name a run's directory or zip, or one of {', '.join(list_bundled_models())}."
    )


def list_finished_runs() -> dict[str, Path]:
    """Returns the directory of each finished run in GCM_HOME by its file name, including each zip that opens.

    The extracted copy of a zip that no longer exists is deleted.
    """
    directories = {path.parent.name: path.parent for path in get_runs_directory().glob(f"*/{MANIFEST_FILE}")}
    directories |= {name: result for name, result in _open_archives().items() if isinstance(result, Path)}
    delete_orphaned_copies()
    return dict(sorted(directories.items()))


def list_archive_errors() -> list[str]:
    """Returns the cause for each zip among the runs in GCM_HOME that is refused."""
    return [result for result in _open_archives().values() if isinstance(result, str)]


def _open_archives() -> dict[str, Path | str]:
    """Maps the name of each zip among the runs in GCM_HOME to its run directory, or to an error message."""
    results: dict[str, Path | str] = {}
    for path in filter(is_archive, sorted(get_runs_directory().glob("[!.]*"))):
        try:
            results[path.name] = extract_archive(path)
        except (GcmError, OSError) as error:
            results[path.name] = str(error)
    return results


def read_run_id(directory: Path) -> int | None:
    """Returns a value that differs between successive runs in `directory`, or None if it holds no run."""
    try:
        return (directory / CONFIG_FILE).stat().st_mtime_ns
    except OSError:
        return None
