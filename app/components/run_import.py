"""The uploader with which the owner adds an exported run to GCM_HOME."""

from itertools import chain, count
from pathlib import Path

import streamlit as st

from access import is_owner
from components.text import show_error
from gcm import checkpoint
from gcm.checkpoint.archive import ARCHIVE_SUFFIX
from gcm.checkpoint.data_location import get_base_name
from gcm.checkpoint.discovery import list_archive_errors
from gcm.errors import GcmError
from gcm.utils.files import write_bytes_atomically
from gcm.utils.paths import get_runs_directory
from session import open_in_explore


def show_run_import() -> None:
    """Shows the owner the uploader, and the cause for each zip among the runs that is refused."""
    if not is_owner():
        return
    upload = st.file_uploader("Open an exported run (the zip that gcm export writes)", type="zip", key="run_upload")
    if upload is not None:
        try:
            path = save_run_archive(upload.name, upload.getvalue())
        except (GcmError, OSError) as error:
            show_error(error)
        else:
            open_in_explore(model=path.name)
    for message in list_archive_errors():
        show_error(message)


def save_run_archive(file_name: str, content: bytes) -> Path:
    """Saves a zip among the runs without replacing another, and returns its path. A refused zip is not kept."""
    stem = Path(get_base_name(file_name)).stem.lstrip(".") or "run"
    stems = chain([stem], (f"{stem}-{number}" for number in count(2)))
    candidates = (get_runs_directory() / f"{stem}{ARCHIVE_SUFFIX}" for stem in stems)
    path = next(path for path in candidates if not path.exists() or (path.is_file() and path.read_bytes() == content))
    if not path.exists():
        write_bytes_atomically(path, content)
        try:
            checkpoint.find_run_directory(path)
        except GcmError:
            path.unlink()
            raise
    return path
