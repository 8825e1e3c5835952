"""The directories of data sets, runs, caches and bundled resources."""

import os
from pathlib import Path

import platformdirs


def expand_path(path: str | Path) -> Path:
    """Expands a leading `~`. Unlike `Path.expanduser`, it keeps `~name` unchanged if there is no such user."""
    return Path(os.path.expanduser(path))


def get_data_directory() -> Path:
    """Returns GCM_DATA_DIR, which holds the downloaded data sets."""
    return _read_path_variable("GCM_DATA_DIR", platformdirs.user_data_path("gcm") / "data")


def get_home_directory() -> Path:
    """Returns GCM_HOME, which holds the runs and the cache."""
    return _read_path_variable("GCM_HOME", platformdirs.user_data_path("gcm"))


def get_runs_directory() -> Path:
    return get_home_directory() / "runs"


def get_cache_directory() -> Path:
    return get_home_directory() / "cache"


def get_resource_directory(name: str) -> Path:
    """Returns `app`, `assets` or `checkpoints`, which a wheel has inside the package and a checkout beside it."""
    package_directory = Path(__file__).resolve().parents[1]
    return package_directory / name if (package_directory / name).is_dir() else package_directory.parent / name


def _read_path_variable(variable: str, default: Path) -> Path:
    return expand_path(os.environ.get(variable) or default).resolve()
