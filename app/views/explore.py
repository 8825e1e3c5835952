"""The Explore page: one sample, its counterfactuals and the gate's verdict."""

from collections.abc import Callable
from html import escape
from pathlib import Path

import streamlit as st

from components.attributes import show_attribute_sliders
from components.class_swap import get_boldness, show_class_swap
from components.demo_export import show_demo_export
from components.download import show_download_prompt
from components.outliers import describe_outlier_test
from components.picker import show_missing_image_notice, show_sample_picker, show_target_picker
from components.style_panels import show_blend, show_prior_comparison, show_style_swap
from components.verdict import show_verdict
from components.z_editor import show_z_editor
from gcm.data.task import Task
from gcm.evaluation.comparison_text import join_phrases
from gcm.inference.explanation import MAX_DISPLAYED_CLASSES
from gcm.inference.recognizer import Recognizer
from gcm.plotting import style
from session import SessionContext, get_session
from view_state import bind_choice, create_view_fragment, get_view

STYLESHEET_PATH = Path(__file__).with_suffix(".css")
# Each value completes the sentence that `describe_gate` starts.
GATE_DESCRIPTIONS = {
    Task.OPEN_SET: (
        "for one of the seen classes. The sample is **seen** if the distance to the nearest counterfactual, $d_{min}$, "
        "does not exceed the threshold."
    ),
    Task.ZERO_SHOT: (
        "for a seen class (blue) or for an unseen class known only by its attributes (orange). The gate compares the "
        "two groups to decide whether the sample is **seen**."
    ),
}

Panel = tuple[str, Callable[[SessionContext], None]]  # The tab's label, and the function that shows its content.


def list_panels(model: Recognizer) -> dict[str, Panel]:
    """Returns the panels that `model` supports, by the value of the URL parameter `panel`. The first is the default."""
    panels: dict[str, Panel] = {"swap": ("Swap the class", show_class_swap)}
    if model.networks.gcm.generates_images:
        panels["z"] = ("Edit the style z", show_z_editor)
    if model.manifest.attribute_names:
        panels["attributes"] = ("Edit attributes y", show_attribute_editor)
    if model.generates_images:
        panels["prior"] = ("Random style", show_prior_comparison)
        panels["blend"] = ("Blend classes", show_blend)
        panels["styles"] = ("Swap styles", show_style_swap)
    return panels


def show_attribute_editor(session: SessionContext) -> None:
    show_target_picker("Start from")
    show_attribute_sliders()


def show_panels(session: SessionContext) -> None:
    """Shows a tab for each panel. Only the open one runs, and a change inside it reruns nothing else."""
    panels = list_panels(session.model)
    names_by_label = {label: name for name, (label, _) in panels.items()}
    tabs = st.tabs(list(names_by_label), **bind_choice("panel", names_by_label, next(iter(names_by_label))))
    for tab, (_, show_panel) in zip(tabs, panels.values(), strict=True):
        if tab.open:
            with tab:
                create_view_fragment(show_panel)(session)


def show_premise(model: Recognizer) -> None:
    """Shows the classes that the model was trained on, and the legend of the thumbnails."""
    names = model.seen_classes
    seen_classes = join_phrases(names) if len(names) <= MAX_DISPLAYED_CLASSES else f"{len(names):,} classes"
    premise = f"This model was trained on <b>{escape(seen_classes)}</b>."
    if model.task is Task.ZERO_SHOT:
        premise += f" It knows <b>{len(model.classes) - len(names):,} more</b> only by their attributes."
    st.html(
        f'<div class="premise">{premise}</div><div class="border-legend">'
        f'<span style="--border-color: {style.SEEN_COLOR}">Seen in training</span> '
        f'<span style="--border-color: {style.UNSEEN_COLOR}">Unseen in training</span></div>'
    )


def describe_distance_space(session: SessionContext) -> str:
    model = session.model
    description = f"Distances are measured in {model.describe_distances()}."
    if not model.generates_images:
        return f"{description} {session.explanation.retrieval_notice}"
    if "shortcut" in model.networks:
        return (
            f"{description} For speed, a surrogate network predicts each counterfactual's features without rendering "
            "it."
        )
    return (
        description
        if model.networks.gcm.generates_images
        else f"{description} Each photo is rendered from those features."
    )


def describe_gate(model: Recognizer) -> str:
    subject = "this image" if model.generates_images else "this sample's feature vector"
    return (
        f"A **counterfactual** is {subject}, regenerated {GATE_DESCRIPTIONS[model.task]}{describe_outlier_test(model)}"
    )


def show_export_buttons(session: SessionContext) -> None:
    explanation = session.explanation
    # The download callback runs outside the page script, so it reads the current values from this dictionary.
    view = get_view()
    with st.container(horizontal=True, gap="xsmall"):
        for extension, export, mime_type in (
            ("png", explanation.to_png, "image/png"),
            ("html", explanation.to_html, "text/html"),
        ):
            st.download_button(
                f"Export {extension.upper()}",
                lambda export=export: export(view["target"], get_boldness(session.model, view)),  # type: ignore[misc]
                f"counterfactuals.{extension}",
                mime_type,
                on_click="ignore",
                icon=":material/download:",
            )
        show_demo_export(session)


def show_page(session: SessionContext) -> None:
    """Shows the page. The stylesheet arranges its areas in two columns or, on a phone, in one."""
    st.html(STYLESHEET_PATH)
    with st.container(key="explore"):
        verdict_area, premise_area, picker_area, panel_area, notes_area, download_area = (
            st.container(key=f"{name}_area") for name in ("verdict", "premise", "picker", "panel", "notes", "download")
        )
    with verdict_area:
        if session.has_image:
            show_verdict(session)
        else:
            show_missing_image_notice()
    with premise_area:
        show_premise(session.model)
    with picker_area:
        show_sample_picker()
    if session.has_image:
        with panel_area:
            show_panels(session)
        with notes_area:
            st.caption(f"{describe_gate(session.model)} {describe_distance_space(session)}")
            show_export_buttons(session)
    with download_area:
        show_download_prompt(session.test_set)


show_page(get_session())
