"""The header of every page: the product's name, the title, the model selector or the lesson, and any notices."""

from pathlib import Path

import streamlit as st

from access import redact_paths
from components import lesson_bar
from components.lesson_steps import STEP_BUILDERS
from components.text import escape_markdown, format_model_name
from gcm.utils.devices import resolve_device
from session import list_model_names
from view_state import get_view, show_history_script, update_view

STYLESHEET_PATH = Path(__file__).with_name("style.css")
PRODUCT_NAME = "Counterfactual recognition"


def show_header(question: str, page_name: str, notices: list[str]) -> None:
    """Shows the header of the page `page_name`. In the lesson, the step replaces `question` and the selector."""
    st.html(STYLESHEET_PATH)
    # The containers always exist, so that their content does not shift the later elements and make them rerender.
    with st.container(key="header_area", gap="xsmall"):
        title_row = st.container(key="header", horizontal=True, vertical_alignment="center", gap="xsmall")
        with title_row.container(key="product_name"):
            st.html(f'<div class="product-name">{PRODUCT_NAME}</div>')
        if step_number := lesson_bar.read_step_number():
            step = STEP_BUILDERS[step_number]()
            with title_row:
                st.title(f"Step {step_number} of {len(STEP_BUILDERS)}: {step.title}", anchor=False, width="stretch")
                lesson_bar.show_step_controls(step_number, step, page_name)
            lesson_bar.show_step_text(step)
        else:
            with title_row:
                st.title(question, anchor=False, width="stretch")
                _show_model_selector()
                lesson_bar.show_start_button()
    show_history_script()
    with st.container(key="notices"):
        for notice in notices:
            st.warning(escape_markdown(redact_paths(notice)), icon=":material/link_off:")


def _show_model_selector() -> None:
    device = resolve_device().type.upper()
    st.badge(device, icon=":material/memory:", color="gray", help="The networks run on this device.")
    st.session_state.model_choice = get_view()["model"]
    st.selectbox(
        "Model",
        list_model_names(),
        format_func=format_model_name,
        key="model_choice",
        on_change=lambda: update_view(model=st.session_state.model_choice),
        label_visibility="collapsed",
        width=230,
    )
