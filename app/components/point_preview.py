"""The image that appears above the hovered point of the Embeddings page's chart."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import streamlit as st

from components.custom_component import register_component
from components.text import catch_gcm_errors
from gcm.plotting.grids import encode_data_uri

KEY = "point_preview"

_preview = register_component(Path(__file__).with_suffix(".js"), '<img hidden alt="The image of the hovered point">')


@st.fragment
@catch_gcm_errors
def show_point_preview(get_image: Callable[[int], np.ndarray], has_image: np.ndarray, scope: str) -> None:
    """Serves one image per hover, because rendering every counterfactual in advance can take minutes.

    `has_image` (points,) masks the valid arguments of `get_image`. The browser caches the images under `scope`.
    """
    index = st.session_state.get(KEY, {}).get("hovered")
    # The index comes from the browser, so it is validated.
    is_valid = isinstance(index, int) and 0 <= index < len(has_image) and has_image[index]
    data = {
        "scope": scope,
        "index": index if is_valid else None,
        "source": encode_data_uri(get_image(index)) if is_valid else None,
    }
    _preview(key=KEY, data=data, on_hovered_change=lambda: None)
