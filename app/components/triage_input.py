"""Creates, selects and deletes the batches of the Triage page."""

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx
from streamlit.runtime.uploaded_file_manager import UploadedFile

from access import is_owner
from browser_cookie import get_browser_id
from components.text import escape_markdown, format_count, strip_path
from components.triage_actions import defer_gcm_errors
from gcm.analysis.testset_index import TestSetIndex
from gcm.analysis.triage.batch import TriageBatch
from gcm.analysis.triage.files import MAX_UPLOADED_FILES, list_directory_files, list_sample_files, list_uploaded_files
from gcm.analysis.triage.scoring import get_weights_key
from gcm.utils.paths import expand_path
from triage_store import StoredBatch, get_store
from view_state import get_view, update_view

SAMPLE_BATCH_ID = "sample"  # In the URL, it stands for the sample batch of the selected model.
SAMPLE_BATCH_TITLE = "sample images"
MAX_LABEL_LENGTH = 20


def find_selected_batch(test_set: TestSetIndex) -> StoredBatch | None:
    """Returns the batch that the view selects. If it is unavailable, shows why and returns None."""
    if (batch_id := get_view().get("batch")) is None:
        return None
    if batch_id == SAMPLE_BATCH_ID:
        if test_set.bundled_samples:
            return _get_sample_batch(test_set)
        st.info("This model has no sample batch.", icon=":material/info:")
        return None
    if (entry := get_store().find_batch(get_browser_id(), batch_id, is_owner())) is None:
        st.warning(
            "This batch is not available. A batch opens only in the browser that created it, until it is deleted, "
            "the browser or the server restarts, or the server needs its memory.",
            icon=":material/link_off:",
        )
    return entry


def show_batch_sources(test_set: TestSetIndex) -> None:
    """Shows the ways to create a batch, and a button for each existing batch of this browser."""
    upload_key = f"triage_upload_{st.session_state.setdefault('triage_upload_count', 0)}"
    st.file_uploader(
        "Drop images or zip files",
        accept_multiple_files=True,
        key=upload_key,
        on_change=_add_uploaded_batch,
        args=(upload_key, test_set),
    )
    st.caption(
        f"Up to {MAX_UPLOADED_FILES:,} images; a zip file uploads faster than many files. They are scored in the "
        "server's memory, and no other visitor can open them."
    )
    if is_owner():
        with st.form("triage_directory_form", border=False), st.container(horizontal=True, vertical_alignment="bottom"):
            st.text_input("Or name a directory on this machine", key="triage_directory", placeholder="~/new-images")
            st.form_submit_button("Score the directory", on_click=_add_directory_batch, args=(test_set,))
    if test_set.bundled_samples:
        st.button(
            "Try a sample batch",
            type="primary",
            icon=":material/science:",
            on_click=_select_batch,
            args=(SAMPLE_BATCH_ID,),
        )
    if entries := _list_user_batches():
        st.header("Your batches", anchor=False)
    for entry in reversed(entries):
        label = f"{escape_markdown(entry.batch.title)} ({format_count(len(entry.batch.files), 'file')})"
        st.button(
            label, key=f"open_batch_{entry.id}", icon=":material/inbox:", on_click=_select_batch, args=(entry.id,)
        )


def show_batch_controls(entry: StoredBatch) -> None:
    title = entry.batch.title
    label = title if len(title) <= MAX_LABEL_LENGTH else f"{title[: MAX_LABEL_LENGTH - 1]}…"
    with st.popover(f"Batch: {escape_markdown(label)}", icon=":material/inbox:", key=f"batch_menu_{entry.id}"):
        st.markdown("Deleting this batch discards its results and tags. It changes no file on disk.")
        st.button("Delete the batch", icon=":material/delete:", on_click=_delete_batch, args=(entry,))
    st.button("New batch", icon=":material/add:", on_click=_select_batch, args=(None,), help="This batch is kept.")


def _list_user_batches() -> list[StoredBatch]:
    entries = get_store().list_batches(get_browser_id(), is_owner())
    return [entry for entry in entries if not entry.id.startswith(SAMPLE_BATCH_ID)]


def _select_batch(batch_id: str | None) -> None:
    update_view(batch=batch_id, results=None)


def _delete_batch(entry: StoredBatch) -> None:
    get_store().delete_batch(entry)
    _select_batch(None)


def _get_sample_batch(test_set: TestSetIndex) -> StoredBatch:
    batch_id = f"{SAMPLE_BATCH_ID}{hash(get_weights_key(test_set.model))}"
    if entry := get_store().find_batch(get_browser_id(), batch_id, is_owner()):
        return entry
    files = list_sample_files(test_set)
    batch = TriageBatch(SAMPLE_BATCH_TITLE, files, sum(len(file.read_content()) for file in files))
    return get_store().add_batch(batch, test_set.model, get_browser_id(), is_owner(), batch_id)


def _add_batch(batch: TriageBatch, test_set: TestSetIndex) -> None:
    _select_batch(get_store().add_batch(batch, test_set.model, get_browser_id(), is_owner()).id)


@defer_gcm_errors
def _add_uploaded_batch(upload_key: str, test_set: TestSetIndex) -> None:
    if not (uploads := st.session_state[upload_key]):
        return
    contents = [(upload.name, upload.getvalue()) for upload in uploads]
    _clear_uploader(uploads)
    title = uploads[0].name if len(uploads) == 1 else f"{uploads[0].name} and {len(uploads) - 1:,} more"
    byte_count = sum(len(content) for _, content in contents)
    _add_batch(TriageBatch(title, list_uploaded_files(contents), byte_count), test_set)


def _clear_uploader(uploads: list[UploadedFile]) -> None:
    """Streamlit would otherwise keep the files in memory until the session ends."""
    context = get_script_run_ctx()
    assert context is not None
    for upload in uploads:
        context.uploaded_file_mgr.remove_file(context.session_id, upload.file_id)  # type: ignore[attr-defined]
    st.session_state.triage_upload_count += 1


@defer_gcm_errors
def _add_directory_batch(test_set: TestSetIndex) -> None:
    if is_owner() and (path := strip_path(st.session_state.triage_directory)):
        directory = expand_path(path).absolute()
        _add_batch(TriageBatch(directory.name or path, list_directory_files(directory)), test_set)
