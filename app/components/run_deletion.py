"""The dialog that confirms the deletion of a run, and the report that follows it."""

from pathlib import Path

import streamlit as st

from access import is_owner
from components.text import catch_gcm_errors, escape_markdown
from gcm.checkpoint.discovery import read_run_id
from gcm.training.jobs import Job


def show_delete_button(job: Job) -> None:
    if is_owner() and st.button("Delete", icon=":material/delete:", key=f"delete_{job.directory.name}"):
        _show_confirmation(job, read_run_id(job.directory))


def show_deletion_report() -> None:
    """Names the run that the session last deleted, until `clear_deletion_report` is called."""
    directory: Path | None = st.session_state.get("deleted_run")
    if directory and not directory.exists():
        st.success(f"Deleted the run **{escape_markdown(directory.name)}**.", icon=":material/delete:")


def clear_deletion_report() -> None:
    st.session_state.pop("deleted_run", None)


@st.dialog("Delete this run?")
@catch_gcm_errors
def _show_confirmation(job: Job, run_id: int | None) -> None:
    """The dialog is bound to one run, so a repeated or delayed click cannot delete another."""
    st.markdown(f"The run **{escape_markdown(job.directory.name)}** and its trained networks cannot be recovered.")
    with st.container(horizontal=True):
        is_confirmed = st.button("Delete permanently", type="primary", key=f"confirm_delete_{job.directory.name}")
        is_canceled = st.button("Cancel")
    if is_confirmed and is_owner() and run_id is not None and read_run_id(job.directory) == run_id:
        st.session_state.deleted_run = job.directory  # Set first, because a second click can interrupt this function.
        job.delete()
    if is_confirmed or is_canceled:
        st.rerun()
