"""Decides where a finished run looks for its data, which is not always the path that `config.json` names."""

from dataclasses import replace
from pathlib import Path, PureWindowsPath

from gcm.config.schema import Config
from gcm.errors import GcmError
from gcm.utils.files import read_json, write_json
from gcm.utils.paths import expand_path

EXPORT_MARKER_FILE = "exported.json"  # Marks a run that came from a zip, and so possibly from another person.
DATA_LOCATION_FILE = "data_location.json"  # Written by `gcm relocate`. It is never exported or extracted.
MISSING_DATA_DIRECTORY = "missing-data"  # Never created.


def is_imported(directory: Path) -> bool:
    """Returns whether the run in `directory` was extracted from a zip."""
    return (directory / EXPORT_MARKER_FILE).exists()


def mark_exported(directory: Path) -> None:
    write_json(directory / EXPORT_MARKER_FILE, {})


def get_base_name(path: str) -> str:
    """Returns the last component of a POSIX or Windows `path`. It cannot refer to a parent directory or a drive."""
    name = PureWindowsPath(path).name
    return name if name.strip(". ") else "data"


def replace_data_directory(config: Config, directory: str) -> Config:
    """Returns `config` with the paths of its data set and its attributes table moved into `directory`."""
    return replace(
        config,
        dataset=config.dataset if config.benchmark else f"{directory}/{get_base_name(config.dataset)}",
        attributes=config.attributes and f"{directory}/{get_base_name(config.attributes)}",
    )


def apply_data_location(directory: Path, config: Config) -> Config:
    """Returns the stored `config` of the run in `directory`, with the data paths that may be read on this machine.

    The paths in an imported run are not trusted. Until the owner relocates it, they point to files that do not exist.
    """
    if (directory / DATA_LOCATION_FILE).exists():
        location = read_json(directory / DATA_LOCATION_FILE)
        return replace(config, dataset=str(location["dataset"]), attributes=str(location["attributes"]))
    if is_imported(directory):
        return replace_data_directory(config, str(directory.absolute() / MISSING_DATA_DIRECTORY))
    return config


def save_data_location(directory: Path, config: Config) -> None:
    """Makes the run in `directory` read the data set and the attributes table of `config`."""
    write_json(directory / DATA_LOCATION_FILE, {"dataset": config.dataset, "attributes": config.attributes})


def find_missing_data(config: Config) -> dict[str, str]:
    """Returns the base name of each data path that does not exist, by its setting: "dataset" or "attributes"."""
    paths = {"dataset": "" if config.benchmark else config.dataset, "attributes": config.attributes}
    return {setting: get_base_name(path) for setting, path in paths.items() if path and not expand_path(path).exists()}


def check_data_exists(config: Config) -> None:
    """Raises `GcmError`, naming the remedy, if the data set or the attributes table of a finished run is missing."""
    if missing := find_missing_data(config):
        options = " ".join(f"--{setting} PATH" for setting in missing)
        raise GcmError(
            f"This run's data ({' and '.join(missing.values())}) has been moved, or is on another machine; "
            f"name its location with gcm relocate RUN {options}."
        )
