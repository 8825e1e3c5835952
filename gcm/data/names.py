"""Normalizes, matches, sorts and formats the names of files and classes."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import lru_cache

SYSTEM_FILES = {"__macosx", "thumbs.db", "desktop.ini"}


def is_hidden(name: str) -> bool:
    """Returns whether one path component names a hidden file or an operating system file."""
    return name.startswith(".") or name.casefold() in SYSTEM_FILES


def normalize_name(name: str) -> str:
    """Returns `name` stripped and in Unicode NFC, because macOS stores file names decomposed."""
    return unicodedata.normalize("NFC", name).strip()


@lru_cache(maxsize=65536)
def fold_name(name: str) -> str:
    """Returns the form in which names that differ just in case, spaces, `_` or `+` are equal."""
    return " ".join(re.sub("[_+]", " ", normalize_name(name).casefold()).split())


def find_name(name: str, names: Collection[str]) -> str | None:
    """Returns the exact match in `names`, else the only one that differs just in case, spaces, `_` or `+`."""
    if normalize_name(name) in names:
        return normalize_name(name)
    folded_name = fold_name(name)
    matches = [other for other in names if fold_name(other) == folded_name] if folded_name else []
    return matches[0] if len(matches) == 1 else None


def sort_naturally(names: Iterable[str]) -> list[str]:
    """Sorts case-insensitively and compares runs of digits as numbers, so that 2 precedes 10."""
    return sorted(names, key=lambda name: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.casefold()), name))


def format_names(names: Collection[str], max_count: int = 12) -> str:
    """Returns the first `max_count` names, quoted and comma-separated, and the count of the rest."""
    listed_names = ", ".join(f"'{name}'" for name in list(names)[:max_count])
    return listed_names if len(names) <= max_count else f"{listed_names} and {len(names) - max_count} more"
