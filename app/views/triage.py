"""The Triage page: scores a batch of new images, groups the rejected ones, and lets the user tag and export them."""

from pathlib import Path

import streamlit as st

from components.triage_actions import show_action_error
from components.triage_input import find_selected_batch, show_batch_controls, show_batch_sources
from components.triage_results import show_results, show_summary
from gcm.analysis.testset_index import TestSetIndex
from gcm.analysis.triage.results import TriageResults
from session import get_session
from triage_store import StoredBatch, get_store

STYLESHEET_PATH = Path(__file__).with_suffix(".css")


def compute_results_with_progress(entry: StoredBatch, test_set: TestSetIndex) -> TriageResults:
    """A rerun interrupts the scoring when the progress bar is updated, and the next run resumes it."""
    progress_bar = st.empty()
    file_count = len(entry.batch.files)

    def show_progress(scored_count: int) -> None:
        text = f"Scored {scored_count:,} of {file_count:,} files" if scored_count < file_count else "Grouping…"
        progress_bar.progress(scored_count / file_count, text)

    get_store().reserve_memory(entry, test_set.model)
    results = entry.batch.compute_results(test_set, show_progress)
    progress_bar.empty()
    return results


def show_page() -> None:
    st.html(STYLESHEET_PATH)
    test_set = get_session().test_set
    if test_set.model.config.kind == "features":
        st.info(
            "This run was trained on feature vectors, such as those of your own module, so the app cannot score image "
            "files with it. Select another model, or call `model.predict` in Python. Your batches and tags are kept.",
            icon=":material/info:",
        )
        return
    with st.container(key="triage_notices"):
        show_action_error()
        entry = find_selected_batch(test_set)
    if entry is None:
        st.markdown(
            "Score a batch of images. The model sorts them by the gate's score, and groups those that it rejects, so "
            "that a new class appears as one group."
        )
        with st.container():  # It has the position of `results_placeholder`, which replaces it.
            show_batch_sources(test_set)
        return
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        summary_container = st.container(key="triage_summary", width="stretch")
        show_batch_controls(entry)
    # Replacing the container removes the previous results at once, so that none is visible during the scoring.
    summary_placeholder = summary_container.empty()
    results_placeholder = st.empty()
    with summary_placeholder.container():
        results = compute_results_with_progress(entry, test_set)
        show_summary(results, test_set.model)
    with results_placeholder.container(gap="xsmall"):
        show_results(entry, results, test_set)


show_page()
