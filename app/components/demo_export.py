"""The button that downloads the selected model's interactive demo."""

import streamlit as st

import cache
from access import is_owner
from gcm.export.demo_page import build_demo
from session import SessionContext


@st.cache_resource(max_entries=8, show_spinner=False)
def build_demo_file(model_key: cache.ModelKey, include_images: bool) -> bytes:
    return build_demo(cache.load_test_set(model_key), include_images).html.encode()


def show_demo_export(session: SessionContext) -> None:
    """Shows the button, which builds the file when it is clicked. Only the owner can add the data's images."""
    test_set = session.test_set
    model_key = session.model_key
    include_images = (
        is_owner()
        and not test_set.asset_samples
        and test_set.find_default_index() is not None
        # Each model has its own key, so that the choice for one never applies to another.
        and st.checkbox("Include this run's images in the demo", key=f"demo_images_{model_key}")
    )
    st.download_button(
        "Interactive demo",
        lambda: build_demo_file(model_key, include_images),
        "demo.html",
        "text/html",
        key="demo_export",
        help="One HTML file with about 60 samples and the threshold slider. It works offline, without Python.",
        on_click="ignore",
        icon=":material/download:",
    )
