"""The form in which the owner points a run at the new location of its data."""

import streamlit as st

from access import is_owner
from components.text import escape_markdown, show_error, strip_path
from gcm import checkpoint
from gcm.analysis.testset_index import TestSetIndex
from gcm.checkpoint.data_location import find_missing_data
from gcm.checkpoint.relocation import relocate_data
from gcm.errors import GcmError

INPUT_LABELS = {"dataset": "Path of the data set", "attributes": "Path of the attributes table"}


def show_relocation_prompt(test_set: TestSetIndex, key: str) -> None:
    """Shows nothing unless a file that the run was trained on is missing or unreadable."""
    config = test_set.model.config
    missing_names = list(find_missing_data(config).values())
    if not missing_names and (config.benchmark or test_set.has_training_data):
        return
    if not test_set.is_complete:
        st.caption(_describe_missing_data(test_set, missing_names))
    if not is_owner():
        return
    with st.expander("Locate the data", icon=":material/folder_open:"), st.form(key, border=False):
        paths = {
            setting: strip_path(st.text_input(INPUT_LABELS[setting], key=f"{key}_{setting}"))
            for setting in INPUT_LABELS
            if (config.attributes if setting == "attributes" else not config.benchmark)
        }
        st.caption("The data is used only if its samples are those that the run was trained on.")
        if st.form_submit_button("Use this data"):
            try:
                with st.spinner("Checking the data…"):
                    relocate_data(test_set.model.directory, paths.get("dataset", ""), paths.get("attributes", ""))
            except (GcmError, OSError) as error:
                show_error(error)
            else:
                st.rerun()


def _describe_missing_data(test_set: TestSetIndex, missing_names: list[str]) -> str:
    config = test_set.model.config
    names = escape_markdown(" and ".join(missing_names))
    if not missing_names:
        cause = f"{escape_markdown(config.dataset_name)} can no longer be read (gcm evaluate prints the cause)"
    elif checkpoint.is_imported(test_set.model.directory):
        cause = f"the run was exported without its data ({names})"
    else:
        cause = f"its data ({names}) cannot be found"
    remedy = "Stored scores and maps" if config.kind == "features" else "Uploads, stored scores and maps"
    return f"This run's test images cannot be shown, because {cause}. {remedy} still work."
