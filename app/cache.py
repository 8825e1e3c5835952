"""Caches that all sessions share: models, and explanations of test samples. Uploads are never cached here."""

from pathlib import Path

import streamlit as st

import gcm
from access import can_open_run
from gcm import checkpoint
from gcm.analysis.testset_index import TestSetIndex
from gcm.checkpoint.sharing import list_shared_runs
from gcm.inference.explanation import Explanation
from gcm.utils.paths import get_resource_directory
from render_queue import QueuedRenderer

# The run directory and its manifest's modification time, because a new run may reuse a deleted run's name.
ModelKey = tuple[str, int]


def list_model_directories() -> dict[str, Path]:
    """Returns the directory of each model that the session may open by name, with the default model first."""
    bundled_names = sorted(checkpoint.list_bundled_models(), key=lambda name: (name != "mnist", name))
    directories = {name: get_resource_directory("checkpoints") / name for name in bundled_names}
    for name, directory in checkpoint.list_finished_runs().items():
        directories[f"runs/{name}" if name in directories else name] = directory
    for number, directory in enumerate(list_shared_runs(), 1):
        is_listed = directory in map(Path.resolve, directories.values())
        if not is_listed and (directory / checkpoint.MANIFEST_FILE).is_file():
            name = directory.name
            directories[f"shared-{number}/{name}" if name in directories else name] = directory
    # Names are assigned before filtering, so that a link names the same model for the owner and for a visitor.
    return {name: directory for name, directory in directories.items() if can_open_run(directory)}


def get_model_key(directory: Path) -> ModelKey:
    return str(directory), (directory / checkpoint.MANIFEST_FILE).stat().st_mtime_ns


@st.cache_resource(max_entries=8, show_spinner="Loading the model…")
def load_test_set(model_key: ModelKey) -> TestSetIndex:
    model = gcm.load(Path(model_key[0]))
    if "renderer" in model.networks:  # Only the flow renderer is slow enough to need a queue.
        model.renderer = QueuedRenderer(model.renderer)
    return TestSetIndex(model)


@st.cache_resource(max_entries=200, show_spinner=False)
def explain_sample(model_key: ModelKey, sample_index: int) -> Explanation:
    return load_test_set(model_key).explain_sample(sample_index)
