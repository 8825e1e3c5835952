"""Writes the output of the commands: data to stdout or a file, and progress and errors to stderr."""

import json
import sys
from pathlib import Path

from gcm.errors import GcmError
from gcm.utils.files import write_bytes_atomically


def format_json(content: object) -> str:
    """JSON has no NaN or infinity, so an undefined value becomes null."""
    return json.dumps(json.loads(json.dumps(content), parse_constant=lambda _: None), indent=1)


def write_output(path: Path, content: bytes) -> None:
    try:
        write_bytes_atomically(path, content)
    except OSError as error:
        raise GcmError(f"{path} could not be written: {error.strerror}.") from error


def print_stderr(message: str) -> None:
    print(message, file=sys.stderr)
