"""The prompt to obtain a model's missing test images: a download, or the new location of the user's data."""

from concurrent.futures import ThreadPoolExecutor, wait

import streamlit as st

from access import can_train
from components.relocation import show_relocation_prompt
from components.text import escape_markdown, show_error
from gcm.analysis.testset_index import TestSetIndex
from gcm.data.registry import Benchmark
from gcm.errors import GcmError

_download_executor = ThreadPoolExecutor(1)


def _download_with_progress(benchmark: Benchmark) -> None:
    """Downloads the test split in a worker thread, so that a rerun of the page does not interrupt it."""
    progress_bar = st.empty()
    progress_fractions = [0.0]
    future = _download_executor.submit(benchmark.download, ("test",), progress_fractions.append)
    while wait([future], timeout=0.2).not_done:
        progress_bar.progress(progress_fractions[-1], "Downloading…")
    progress_bar.empty()
    future.result()


def show_download_prompt(test_set: TestSetIndex, key: str = "download") -> None:
    """Explains why test images are missing, and offers a remedy to a session that is allowed to apply it."""
    show_relocation_prompt(test_set, f"{key}_relocation")
    if test_set.is_complete or not (benchmark := test_set.model.config.benchmark):
        return
    title = escape_markdown(benchmark.title)
    st.caption(
        f"Only {len(test_set.bundled_samples):,} of the {len(test_set.sample_ids):,} {title} test images are bundled."
    )
    if can_train() and st.button("Download the rest", key=key, icon=":material/download:"):
        try:
            _download_with_progress(benchmark)
        except GcmError as error:
            show_error(error)
        else:
            st.rerun()
