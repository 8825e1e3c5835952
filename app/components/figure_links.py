"""Buttons that open the view of a figure, on any page."""

from collections.abc import Iterable
from pathlib import Path

import streamlit as st

import cache
from components.custom_component import register_component
from components.paper_figures import Figure, Link
from session import resolve_model_key
from view_state import PARAMETER_DEPENDENCIES, switch_page, update_view

# A link resets every other parameter, so that an earlier choice does not alter the figure.
PRESERVED_PARAMETERS = ("model", "step", "batch", "section", "figure")

_scroll_script = register_component(Path(__file__).with_suffix(".js"))


def list_link_keys(figure: Figure) -> dict[str, Link]:
    """Returns the links of `figure` by widget key."""
    return {f"link_{figure.id}_{index}": link for index, link in enumerate(figure.links)}


def show_scroll_script(figures: Iterable[Figure]) -> None:
    """Mounts the invisible script that scrolls to the element of a followed link."""
    targets = {key: link.element for figure in figures for key, link in list_link_keys(figure).items()}
    _scroll_script(key="figure_scroll_script", data={"targets": targets})


def show_link(link: Link, key: str) -> None:
    is_clicked = st.button(
        link.label,
        key=key,
        icon=":material/arrow_forward:",
        icon_position="right",
        on_click=_apply_link if link.page == "method" else None,
        args=(link,),
    )
    if is_clicked and link.page != "method":
        _apply_link(link)
        switch_page(link.page)


def _apply_link(link: Link) -> None:
    test_set = cache.load_test_set(resolve_model_key(link.model)) if link.model and link.sample else None
    reset_names = [name for name in PARAMETER_DEPENDENCIES if name not in PRESERVED_PARAMETERS]
    update_view(**(dict.fromkeys(reset_names) | link.build_parameters(test_set)))
