"""The actions of the Triage page on a set of images: tag them, open one in Explore, or train a run with them."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec

import streamlit as st

from access import is_owner
from components.run_form import start_lock
from components.text import catch_gcm_errors, escape_markdown, format_count, show_error
from gcm.analysis.testset_index import TestSetIndex
from gcm.analysis.triage.results import ScoredImage
from gcm.errors import GcmError
from gcm.inference.recognizer import Recognizer
from gcm.training.class_addition import MIN_NEW_CLASS_SAMPLES, create_run_with_class, find_addition_problem
from session import UserImage, select_user_image
from triage_store import StoredBatch
from view_state import switch_page

P = ParamSpec("P")


def defer_gcm_errors(callback: Callable[P, None]) -> Callable[P, None]:
    """Decorator that stores the `GcmError` of a widget's callback, which runs before the page, for the page to show."""

    @wraps(callback)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> None:
        try:
            callback(*args, **kwargs)
        except GcmError as error:
            st.session_state.triage_error = str(error)

    return wrapper


def show_action_error() -> None:
    if message := st.session_state.pop("triage_error", None):
        show_error(message)


def clear_selection(entry: StoredBatch) -> None:
    entry.selected_indices.clear()
    entry.selection_version += 1


def show_tag_controls(entry: StoredBatch, images: list[ScoredImage], placeholder: str, key: str) -> None:
    """Shows a box that adds a new or an existing tag to `images`, and one that removes a tag if they have any."""
    batch = entry.batch
    indices = [image.index for image in images]

    @defer_gcm_errors
    def apply_choice(widget_key: str, update_tags: Callable[[list[int], str], None]) -> None:
        tag = st.session_state[widget_key]
        st.session_state[widget_key] = None
        if tag is not None:
            update_tags(indices, tag)
            clear_selection(entry)

    st.selectbox(
        "Add a tag",
        batch.list_tags(),
        index=None,
        placeholder=placeholder,
        accept_new_options=True,
        key=f"add_tag_{key}",
        on_change=apply_choice,
        args=(f"add_tag_{key}", batch.add_tag),
        label_visibility="collapsed",
        width=220,
    )
    if present_tags := sorted({tag for index in indices for tag in batch.tags.get(index, ())}):
        st.selectbox(
            "Remove a tag",
            present_tags,
            index=None,
            placeholder="Remove a tag",
            key=f"remove_tag_{key}",
            on_change=apply_choice,
            args=(f"remove_tag_{key}", batch.remove_tag),
            label_visibility="collapsed",
            width=160,
        )


@catch_gcm_errors
def open_image_in_explore(entry: StoredBatch, image: ScoredImage) -> None:
    """Opens `image` with the class that it was given, or else the one that it came nearest to, as the target."""
    file = entry.batch.files[image.index].open()
    select_user_image(UserImage("triage", file), image.prediction.label or image.nearest_class)
    entry.opened_index = image.index
    switch_page("explore")


def show_class_addition(entry: StoredBatch, group_images: list[ScoredImage], test_set: TestSetIndex) -> None:
    """Shows the form that trains a new run with `group_images` as a class, or why that is not possible."""
    with st.popover("Train with this group as a class", icon=":material/model_training:"), st.container(width=420):
        if not is_owner():
            st.markdown("Training on new images needs the **owner link** that the app printed in its terminal.")
        elif problem := find_addition_problem(test_set.model, test_set.has_training_data):
            st.markdown(escape_markdown(problem))
        else:
            _show_class_form(entry, group_images, test_set.model)


def _show_class_form(entry: StoredBatch, group_images: list[ScoredImage], model: Recognizer) -> None:
    st.markdown("A new run gets a copy of this run's data and settings, plus this class. This run does not change.")
    indices = [image.index for image in group_images]
    if selected_count := len(entry.selected_indices.intersection(indices)):
        if st.checkbox(f"Leave out the {format_count(selected_count, 'image')} that you selected", value=True):
            indices = [index for index in indices if index not in entry.selected_indices]
    else:
        st.caption("To leave images out, select their checkboxes in the grid first.")
    if len(indices) < MIN_NEW_CLASS_SAMPLES:
        st.warning(f"A class needs at least {MIN_NEW_CLASS_SAMPLES} images, but this one would have {len(indices)}.")
        return
    with st.form("class_addition", border=False):
        class_name = st.text_input("Class name", key="new_class_name")
        label = f"Train a new run with {format_count(len(indices), 'image')}"
        if st.form_submit_button(label, key="start_class_addition", type="primary", icon=":material/play_arrow:"):
            _start_training(entry, indices, class_name, model)


@catch_gcm_errors
def _start_training(entry: StoredBatch, indices: list[int], class_name: str, model: Recognizer) -> None:
    with st.spinner("Copying the data…"), start_lock:
        inputs = model.preprocess(entry.batch.files[index].open() for index in indices)
        job = create_run_with_class(model, class_name, inputs)
        job.submit()
    st.session_state.selected_run = job.directory.name
    switch_page("train")
