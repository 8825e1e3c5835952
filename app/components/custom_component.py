"""Registers the components that the app implements in JavaScript."""

from pathlib import Path

import streamlit as st
from streamlit.components.v2.types import ComponentRenderer


def register_component(script_path: Path, html: str | None = None) -> ComponentRenderer:
    """Registers the script `script_path` under its stem, with the stylesheet of that stem if there is one.

    On Explore, pass a sequence in `data` as a tuple: Streamlit imports pandas to inspect a list or a dictionary.
    """
    stylesheet_path = script_path.with_suffix(".css")
    return st.components.v2.component(
        script_path.stem,
        html=html,
        css=stylesheet_path.read_text(encoding="utf-8") if stylesheet_path.exists() else None,
        js=script_path.read_text(encoding="utf-8"),
    )
