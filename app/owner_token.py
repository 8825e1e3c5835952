"""The secret that identifies the app's owner, and the cookie in which a browser stores it."""

import hashlib
import os
import secrets
from collections.abc import Mapping
from contextlib import suppress
from functools import cache

from gcm.utils.files import atomic_write
from gcm.utils.paths import get_home_directory

TOKEN_FILE = "owner-token"
TOKEN_LENGTH = 48  # In hexadecimal digits.


def generate_token() -> str:
    return secrets.token_hex(TOKEN_LENGTH // 2)


@cache
def get_owner_token() -> str:
    """Returns GCM_TOKEN if it is set, and otherwise the token in GCM_HOME, which is created on first use."""
    if token := os.environ.get("GCM_TOKEN", ""):
        return token
    path = get_home_directory() / TOKEN_FILE
    with suppress(OSError, UnicodeDecodeError):
        # Windows has no mode bits; there, the file inherits the access list of the user's profile.
        is_private = os.name == "nt" or not path.stat().st_mode & 0o077
        if is_private and len(token := path.read_text(encoding="ascii").strip()) == TOKEN_LENGTH:
            return token
    token = generate_token()
    # If GCM_HOME is read-only or full, the token is valid until the server exits.
    with suppress(OSError), atomic_write(path) as temporary_path:
        temporary_path.touch(mode=0o600)
        temporary_path.write_text(token, encoding="ascii")
    return token


def is_same_token(actual: str, expected: str) -> bool:
    """Compares in constant time. It compares bytes, because `actual` may contain non-ASCII characters."""
    return secrets.compare_digest(actual.encode(errors="replace"), expected.encode())


def get_cookie_name() -> str:
    """Returns a name that depends on the token, because servers on different ports of a host share their cookies."""
    return f"gcm-owner-{hashlib.sha256(get_owner_token().encode()).hexdigest()[:8]}"


def get_cookie_value() -> str:
    """Returns a digest of the token, because GCM_TOKEN may contain characters that a cookie cannot."""
    return hashlib.sha256(f"cookie:{get_owner_token()}".encode()).hexdigest()


def has_owner_cookie(cookies: Mapping[str, str]) -> bool:
    return is_same_token(cookies.get(get_cookie_name(), ""), get_cookie_value())
