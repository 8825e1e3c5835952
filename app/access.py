"""The access policy. Every page asks it, and a request that proves nothing gets the fewest permissions."""

import re
from enum import Enum, auto
from pathlib import Path

import streamlit as st

from gcm import checkpoint
from gcm.checkpoint.sharing import is_run_shared, list_shared_runs
from gcm.errors import GcmError
from gcm.utils import paths
from owner_token import has_owner_cookie

LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
LOOPBACK_HOST_HEADER = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?", re.IGNORECASE)
PROXY_HEADER = re.compile(r"forwarded|via|x-forwarded-.*|.*-ip", re.IGNORECASE)
# An absolute POSIX, Windows or UNC path. It continues after a space if the next word contains a separator.
ABSOLUTE_PATH = re.compile(r"""(?<![\w:/.])(?:[A-Za-z]:[\\/]|\\\\|[~…]?/|…\\)[^\s'"]+(?: [^\s'"/\\]+[/\\][^\s'"]*)*""")


class Role(Enum):
    VISITOR = auto()  # Opens the bundled models and the shared runs.
    LOCAL = auto()  # Any account on the machine, or a tunnel. Also downloads and trains on built-in data sets.
    OWNER = auto()  # Has the token. Also names paths, opens and deletes any run, and sees tracebacks.


def is_shared() -> bool:
    """Returns whether the server is meant for visitors: it listens on a non-loopback address, or shares runs."""
    return st.get_option("server.address") not in LOOPBACK_HOSTS or bool(list_shared_runs())


def get_role() -> Role:
    """Returns the role of the current session. A proxy can expose a loopback server, so headers are checked too."""
    if has_owner_cookie(st.context.cookies):
        return Role.OWNER
    headers = st.context.headers
    is_direct = LOOPBACK_HOST_HEADER.fullmatch(headers.get("Host", "")) and not any(
        map(PROXY_HEADER.fullmatch, headers)
    )
    return Role.LOCAL if is_direct and not is_shared() else Role.VISITOR


def is_owner() -> bool:
    return get_role() is Role.OWNER


def can_train() -> bool:
    """Returns whether the session may download and train on built-in data sets."""
    return get_role() is not Role.VISITOR


def can_control_run(directory: Path) -> bool:
    """Returns whether the session may stop and resume the run in `directory`."""
    role = get_role()
    return role is Role.OWNER or (role is Role.LOCAL and _uses_only_built_in_data(directory))


def can_open_run(directory: Path) -> bool:
    """Returns whether the session may list and view the run in `directory`."""
    is_bundled = directory.parent == paths.get_resource_directory("checkpoints")
    return is_bundled or is_run_shared(directory) or can_control_run(directory)


def redact_paths(message: object) -> str:
    """Replaces each absolute path in `message` with an ellipsis, unless the session is the owner's."""
    text = str(message)
    if is_owner():
        return text
    # The known directories are replaced first, because a pattern cannot find the end of every path with spaces.
    known_directories = [
        *list_shared_runs(),
        paths.get_data_directory(),
        paths.get_home_directory(),
        paths.get_resource_directory("checkpoints"),
    ]
    for directory in known_directories:
        text = text.replace(str(directory), "…")
    return ABSOLUTE_PATH.sub("…", text)


def _uses_only_built_in_data(directory: Path) -> bool:
    if checkpoint.is_imported(directory):  # Its config is not trusted, and it may store its sender's images.
        return False
    try:
        config = checkpoint.load_config(directory)
    except (GcmError, OSError):
        return False
    return config.benchmark is not None and not config.attributes and not Path(config.backbone).is_absolute()
