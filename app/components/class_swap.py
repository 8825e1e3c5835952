"""Explore's main panel: the sample, its counterfactual of the target class, and the distances behind the verdict."""

import streamlit as st

from components.attributes import show_attribute_changes
from components.distance_bars import show_distance_bars
from components.picker import show_target_picker
from components.strips import show_counterfactual_strip
from components.text import escape_markdown
from components.thumbnails import show_large_image
from gcm.data.task import Task
from gcm.inference.explanation import Explanation
from gcm.inference.recognizer import Recognizer
from gcm.plotting.grids import render_difference
from session import SessionContext
from view_state import bind_choice, get_view

BOLDNESS_LABELS = {step / 4: f"{step / 4:g}" for step in range(9)}  # The values of the URL parameter `boldness`.
DEFAULT_BOLDNESS = 1.0


def show_class_swap(session: SessionContext) -> None:
    """Shows the panel. The other classes are rendered last, after the large image has been sent to the browser."""
    explanation = session.explanation
    show_target_picker("Redraw it as" if session.model.generates_images else "Swap the class to")
    image_column, distance_column = st.columns([13, 7], gap="small")
    has_renderer = "renderer" in session.model.networks
    with distance_column:
        show_distance_bars(explanation, 230 if has_renderer else 310)
        if has_renderer:
            _show_boldness_slider()
    with image_column:
        with st.container(key="large_images"):
            _show_large_images(session)
        show_counterfactual_strip(explanation, "strip", session.target)


def get_boldness(model: Recognizer, view: dict[str, str]) -> float:
    """Returns the boldness of the screen and of exports."""
    boldness = {label: value for value, label in BOLDNESS_LABELS.items()}.get(view.get("boldness", ""))
    return DEFAULT_BOLDNESS if boldness is None or "renderer" not in model.networks else boldness


def _show_large_images(session: SessionContext) -> None:
    explanation = session.explanation
    counterfactual = explanation.render_counterfactual(session.target, get_boldness(session.model, get_view()))
    source_column, counterfactual_column, difference_column = st.columns(3, gap="xsmall")
    with source_column:
        show_large_image(explanation.image, explanation.image_caption)
    with counterfactual_column, st.container(key="counterfactual"):
        show_large_image(counterfactual, _format_swap_caption(explanation, session.target))
    with difference_column:
        if session.model.generates_images:
            show_large_image(
                render_difference(explanation.image, counterfactual), ":green[Brighter] and :violet[darker]"
            )
        elif session.model.task is Task.ZERO_SHOT:
            show_attribute_changes()


def _show_boldness_slider() -> None:
    st.select_slider(
        "Boldness of the rendered class",
        list(BOLDNESS_LABELS),
        format_func=lambda value: {0: "subtle", 1: "default", 2: "bold"}.get(value, f"{value:g}"),
        **bind_choice("boldness", BOLDNESS_LABELS, DEFAULT_BOLDNESS),
    )


def _format_swap_caption(explanation: Explanation, target: str) -> str:
    label = f"**{escape_markdown(target)}**" + (" (unseen)" if target not in explanation.seen_classes else "")
    if explanation.networks.generates_images:
        return f"Counterfactual: {label}"
    if explanation.shows_placeholders:
        return f"No image for {label}: the run was exported without images."
    retrieved_class = explanation.find_retrieved_class(explanation.get_attributes(target))
    return f"Real image retrieved for {label}" + (
        f". Its true class is {escape_markdown(retrieved_class)}." if retrieved_class != target else ""
    )
