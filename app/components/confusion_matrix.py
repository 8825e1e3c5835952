"""The Gate page's confusion matrix, and the samples of its selected cell."""

from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import streamlit as st

from components.custom_component import register_component
from components.text import escape_markdown, format_count
from components.thumbnails import build_score_thumbnails, select_page, show_thumbnails
from gcm.analysis.testset_index import TestSetIndex
from gcm.evaluation.confusion import Confusion, build_class_confusion, build_outcome_confusion
from gcm.inference.explanation import MAX_DISPLAYED_CLASSES
from gcm.plotting import style
from session import open_error_in_explore
from view_state import read_parameter, update_view

Cell = tuple[int, int]  # A row and a column.
SAMPLES_PER_PAGE = 12
MAX_HORIZONTAL_NAME_LENGTH = 6  # With a longer class name, the column headings are vertical.

_matrix = register_component(Path(__file__).with_suffix(".js"), '<div class="matrix"></div>')


def show_confusion_matrix(test_set: TestSetIndex, gate: str, threshold: float) -> None:
    has_class_columns = len(test_set.model.classes) <= MAX_DISPLAYED_CLASSES
    build_confusion = build_class_confusion if has_class_columns else build_outcome_confusion
    confusion = build_confusion(test_set.scores, gate, threshold, test_set.class_names)
    counts = confusion.counts
    cells = {f"{row}.{column}": (row, column) for row, column in np.ndindex(counts.shape)}
    cell = read_parameter("cell", None, cells.__getitem__)

    def handle_click() -> None:
        clicked = str(st.session_state.confusion.clicked)  # It comes from the browser, so it is validated.
        if clicked in cells:
            update_view(cell=None if cells[clicked] == cell else clicked)

    longest_name_length = max(map(len, confusion.column_names))
    data = {
        "rows": [asdict(row) for row in confusion.rows],
        "columns": confusion.column_names,
        "counts": counts.tolist(),
        "selected": cell,
        "has_vertical_headings": has_class_columns and longest_name_length > MAX_HORIZONTAL_NAME_LENGTH,
        "seen_color": style.SEEN_COLOR,
        "unseen_color": style.UNSEEN_COLOR,
    }
    _matrix(key="confusion", data=data, on_clicked_change=handle_click)
    if cell is None:
        st.caption("Gray cells are correct, and red ones are errors. Click a cell to see its samples.")
    else:
        _show_cell_samples(test_set, gate, threshold, confusion, cell)


def _show_cell_samples(test_set: TestSetIndex, gate: str, threshold: float, confusion: Confusion, cell: Cell) -> None:
    """Shows the available samples of `cell`, starting with the one whose score is farthest from `threshold`."""
    row, column = cell
    gate_scores = test_set.scores.gate_scores[gate]
    indices = confusion.find_indices(row, column)
    available = test_set.filter_available(indices[np.argsort(-np.abs(gate_scores[indices] - threshold), kind="stable")])
    title = escape_markdown(f"{confusion.rows[row].name} → {confusion.column_names[column]}")
    availability = f", {len(available):,} with an image here" if len(available) < len(indices) else ""
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(f"**{title}**: {format_count(len(indices), 'sample')}{availability}", width="stretch")
        st.button("Close", icon=":material/close:", type="tertiary", on_click=lambda: update_view(cell=None))
    grid_container = st.container()
    page_indices = available[select_page("cell_page", len(available), SAMPLES_PER_PAGE)]
    thumbnails = [
        replace(thumbnail, caption=f"{gate_scores[thumbnail.id]:.3f}", tooltip=f"True class: {thumbnail.caption}")
        for thumbnail in build_score_thumbnails(test_set, page_indices, gate)
    ]
    with grid_container:
        if (index := show_thumbnails(thumbnails, "cell_samples", column_count=6, is_clickable=True)) is not None:
            open_error_in_explore(test_set, index, gate, threshold)
