"""Escapes and displays text: class names, model names and error messages."""

import re
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec

import streamlit as st

from access import redact_paths
from gcm.errors import GcmError

P = ParamSpec("P")

BUNDLED_MODEL_TITLES = {
    "mnist": "Handwritten digits",
    "mnist-entangled": "Digits, entangled model",
    "cifar10": "CIFAR-10 photos",
    "colored-digits": "Colored digits, zero-shot",
}


def format_model_name(name: str) -> str:
    """Returns the title of the bundled model `name`. A user's run keeps its name."""
    return BUNDLED_MODEL_TITLES.get(name, name)


def format_probability(probability: float) -> str:
    """Formats `probability` as a percentage that does not round up to 100%."""
    return "over 99.9%" if probability > 0.999 else f"{probability:.1%}"


def format_count(count: int, noun: str) -> str:
    """Returns `count` with `noun`, which has a regular plural."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def strip_path(text: str) -> str:
    """Returns an entered path without whitespace, and without the quotes that Windows adds to a copied path."""
    return text.strip().strip('"')


def escape_markdown(text: object) -> str:
    """Escapes all ASCII punctuation, so that Streamlit displays `text` literally."""
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", str(text))


def show_error(message: object) -> None:
    st.error(escape_markdown(redact_paths(message)), icon=":material/error:")


def catch_gcm_errors(function: Callable[P, None]) -> Callable[P, None]:
    """Decorator that shows a `GcmError` as a message. Each fragment needs it, because its errors do not propagate."""

    @wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> None:
        try:
            function(*args, **kwargs)
        except GcmError as error:
            show_error(error)

    return wrapper
