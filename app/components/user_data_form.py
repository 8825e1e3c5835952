"""The part of the Train form that selects a user's data set."""

from typing import Any

import streamlit as st

from components.text import escape_markdown, strip_path
from gcm.config.presets import DatasetStats
from gcm.config.schema import SETTING_HELP, format_unseen_classes
from gcm.data.loading import summarize_dataset
from gcm.data.split_summary import SplitSummary
from gcm.data.task import Task


def _show_path_input(label: str, placeholder: str, key: str, help: str | None = None) -> str:
    return strip_path(st.text_input(label, placeholder=placeholder, key=key, help=help, persist_state="session"))


def show_user_data_form() -> dict[str, Any] | None:
    """Returns keyword arguments for `build_config`, or None until a path is entered."""
    path = _show_path_input("Path on this machine", "A directory, or a zip, parquet or npz file", "user_data_path")
    if not path:
        return None
    summary = summarize_dataset(path)
    st.caption(f"The data set has {summary.sample_count:,} samples in {len(summary.classes):,} classes.")
    settings: dict[str, Any] = {"dataset": path, "stats": DatasetStats.from_summary(summary)}
    unseen_classes: list[str] = []
    if summary.task is Task.OPEN_SET:
        unseen_classes = st.multiselect(
            "Unseen classes",
            summary.classes,
            help="These classes are held out of training to test the gate.",
            key="unseen_classes",
            persist_state="session",
        )
        attributes_path = _show_path_input(
            "Attributes (optional)",
            "A CSV file with one row per class",
            "user_attributes_path",
            SETTING_HELP["attributes"],
        )
        settings |= {"unseen": format_unseen_classes(unseen_classes), "attributes": attributes_path}
    st.caption(escape_markdown(SplitSummary.from_summary(summary, unseen_classes).describe()))
    if summary.kind != "features":
        settings["kind"] = st.segmented_control(
            "Image type",
            ("digits", "photos"),
            default=summary.kind,
            required=True,
            help=SETTING_HELP["kind"],
            key=f"kind_{summary.kind}",
            persist_state="session",
        )
        settings["backbone"] = _show_path_input(
            "Backbone (optional)", "facebook/dinov2-small", "user_backbone", SETTING_HELP["backbone"]
        )
    return settings
