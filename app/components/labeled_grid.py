"""A grid of counterfactuals with a label for each row."""

import base64
from html import escape

import streamlit as st


def show_labeled_grid(png: bytes, target_classes: list[str], key: str, is_retrieved: bool = False) -> None:
    """Shows a grid from `build_counterfactual_grid`: real images on top, then one row for each of `target_classes`."""
    preposition = "for" if is_retrieved else "as"
    labels = [escape(label) for label in ("real", *(f"{preposition} {name}" for name in target_classes))]
    cells = "".join(f'<span title="{label}">{label}</span>' for label in labels)
    with st.container(key=f"labeled_grid_{key}", gap=None):
        st.html(f'<div class="row-labels">{cells}</div>')
        # Streamlit deletes a media file when its element is replaced, possibly before a slow browser has fetched it.
        st.image(f"data:image/png;base64,{base64.b64encode(png).decode()}", width="stretch")
