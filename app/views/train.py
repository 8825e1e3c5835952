"""The Train page: starts and monitors runs, and compares any two finished ones."""

import uuid
from pathlib import Path

import streamlit as st

from access import can_open_run, is_owner
from components.run_comparison import show_run_comparison
from components.run_deletion import clear_deletion_report, show_deletion_report
from components.run_form import show_run_form, show_time_estimate
from components.run_import import show_run_import
from components.run_view import show_run_view
from components.runs_table import show_runs_table
from components.text import show_error, strip_path
from gcm import checkpoint
from gcm.errors import GcmError
from gcm.training.jobs import ACTIVE_STATUSES, Job, list_jobs
from gcm.utils.paths import get_resource_directory
from session import open_in_explore
from view_state import get_view, update_view, write_url

STYLESHEET_PATH = Path(__file__).with_suffix(".css")
COMPARISON_OPTION = "Two runs side by side"


def show_run_directory_input() -> None:
    if is_owner() and (
        path := st.text_input(
            "Open a run from another directory",
            placeholder="The directory passed to gcm train --out, or an exported zip",
        )
    ):
        try:
            directory = checkpoint.find_run_directory(Path(strip_path(path)))
            checkpoint.load_manifest(directory)
        except GcmError as error:
            show_error(error)
        else:
            open_in_explore(model=str(directory.resolve()))


def scroll_to_started_run() -> None:
    script_container = st.empty()
    if st.session_state.get("is_scroll_requested"):
        # The unique comment makes the browser execute the script again for each start.
        script = f'document.querySelector(".st-key-run_panel").scrollIntoView(); // {uuid.uuid4().hex}'
        script_container.html(f"<script>{script}</script>", unsafe_allow_javascript=True)
        st.session_state.is_scroll_requested = False


def reconcile_selection_with_view() -> None:
    """A pair of runs in the view selects the comparison, unless a run was just selected or started on any page."""
    state = st.session_state
    if state.get("selected_run", COMPARISON_OPTION) not in (COMPARISON_OPTION, state.get("displayed_run")):
        update_view(left=None, right=None)
        write_url()
    elif get_view().keys() & {"left", "right"}:
        state.selected_run = COMPARISON_OPTION


def show_page() -> None:
    st.html(STYLESHEET_PATH)
    form_column, run_column = st.columns([3, 7], gap="large")
    with form_column:
        form_result = show_run_form()
        if not is_owner():
            st.info(
                "To train on your own data, or to open or delete your runs, use the **owner link** that the app "
                "printed in its terminal.",
                icon=":material/key:",
            )
    with run_column, st.container(key="run_panel"):
        with st.container(key="deletion_report"):
            show_deletion_report()
        user_jobs = {job.directory.name: job for job in list_jobs() if can_open_run(job.directory)}
        bundled_jobs = {
            f"{name} (bundled)": Job(get_resource_directory("checkpoints") / name)
            for name in checkpoint.list_bundled_models()
        }
        options = [COMPARISON_OPTION, *user_jobs, *bundled_jobs]
        reconcile_selection_with_view()
        if st.session_state.get("selected_run") not in options:
            # A reload, a second tab or a restarted server selects an unfinished run, preferring an active one.
            unfinished_names = sorted(
                (name for name in user_jobs if user_jobs[name].get_status() != "finished"),
                key=lambda name: user_jobs[name].get_status() not in ACTIVE_STATUSES,
            )
            st.session_state.selected_run = next(iter(unfinished_names), COMPARISON_OPTION)
        selected_run = st.selectbox(
            "Show",
            options,
            key="selected_run",
            on_change=clear_deletion_report,
            persist_state="session",
        )
        st.session_state.displayed_run = selected_run
        if selected_run == COMPARISON_OPTION:
            with st.container(key="pair"):
                show_run_comparison()
        else:
            show_run_view((user_jobs | bundled_jobs)[selected_run], is_user_run=selected_run in user_jobs)

    st.header("Finished runs", anchor=False)
    with st.container(key="runs_table"):
        show_runs_table()
    show_run_directory_input()
    show_run_import()
    scroll_to_started_run()
    if form_result:
        config, estimate_container = form_result
        with estimate_container:
            show_time_estimate(config)


show_page()
