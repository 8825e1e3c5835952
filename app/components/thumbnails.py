"""A grid of captioned, optionally clickable thumbnails."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import streamlit as st

from components.custom_component import register_component
from components.outliers import find_outliers
from gcm.analysis.testset_index import TestSetIndex
from gcm.plotting import style
from gcm.plotting.grids import encode_data_uri, encode_png, upscale_image
from view_state import bind_choice

_thumbnail_grid = register_component(Path(__file__).with_suffix(".js"), '<div class="grid"></div>')


@dataclass(frozen=True)
class Thumbnail:
    image: np.ndarray
    caption: str = ""
    id: int = 0
    border_color: str | None = None
    is_selected: bool = False
    tooltip: str = ""
    name: str = ""  # One line above the caption, truncated to fit.
    badge: str = ""  # A short label over the image.
    is_checked: bool = False


def show_thumbnails(
    thumbnails: Iterable[Thumbnail],
    key: str,
    column_count: int | None = None,
    min_width: int = 56,
    on_select: Callable[[int], None] | None = None,
    is_clickable: bool = False,
    on_toggle: Callable[[int, bool], None] | None = None,
) -> int | None:
    """Shows `thumbnails` in a grid, and returns the id of the one clicked since the last run, if any.

    The grid has `column_count` columns or, if that is None, as many columns of at least `min_width` pixels as fit.
    Thumbnails are clickable if `on_select` is given or `is_clickable` is true. With `on_toggle`, each has a
    checkbox, and the function gets its id and state. Change `key` to override the states that the user has set.
    """
    thumbnails = list(thumbnails)
    # A clicked id comes from the browser, so it is validated against the displayed thumbnails.
    displayed_ids = [thumbnail.id for thumbnail in thumbnails]

    def handle_click() -> None:
        if on_select and (clicked_id := st.session_state[key].clicked) in displayed_ids:
            on_select(clicked_id)

    def handle_toggle() -> None:
        for toggled_id, is_checked in st.session_state[key].toggled or ():
            if on_toggle and toggled_id in displayed_ids:
                on_toggle(toggled_id, bool(is_checked))

    serialized = [
        {field: value for field, value in vars(thumbnail).items() if field != "image"}
        | {"source": encode_data_uri(thumbnail.image)}
        for thumbnail in thumbnails
    ]
    grid_template = (
        f"repeat({column_count}, minmax(0, 1fr))" if column_count else f"repeat(auto-fill, minmax({min_width}px, 1fr))"
    )
    data = {
        "thumbnails": tuple(serialized),
        "columns": grid_template,
        "clickable": is_clickable or on_select is not None,
        "checkable": on_toggle is not None,
    }
    clicked_id = _thumbnail_grid(
        key=key, data=data, on_clicked_change=handle_click, on_toggled_change=handle_toggle
    ).clicked
    return clicked_id if clicked_id in displayed_ids else None


def select_page(parameter: str, item_count: int, page_size: int) -> slice:
    """Returns the items on the page that the view's `parameter` selects. Shows page buttons if there are several."""
    page_count = max(math.ceil(item_count / page_size), 1)
    binding = bind_choice(parameter, range(1, page_count + 1), 1)
    page = st.pagination(page_count, max_visible_pages=5, **binding) if page_count > 1 else 1
    return slice((page - 1) * page_size, page * page_size)


def build_sample_thumbnails(
    test_set: TestSetIndex, sample_indices: Iterable[int], selected_index: int | None = None
) -> list[Thumbnail]:
    """Returns thumbnails of test images, with the true class as the caption and a seen or unseen border color."""
    return [
        Thumbnail(
            test_set.get_image(sample_index),
            test_set.get_true_class(sample_index),
            int(sample_index),
            style.SEEN_COLOR if test_set.scores.is_seen[sample_index] else style.UNSEEN_COLOR,
            bool(sample_index == selected_index),
        )
        for sample_index in sample_indices
    ]


def build_score_thumbnails(test_set: TestSetIndex, sample_indices: Iterable[int], gate: str) -> list[Thumbnail]:
    """Like `build_sample_thumbnails`, for a grid that shows the scores of `gate`. An outlier has a badge."""
    is_outlier = find_outliers(test_set, gate)
    return [
        replace(thumbnail, badge="outlier" if is_outlier[thumbnail.id] else "")
        for thumbnail in build_sample_thumbnails(test_set, sample_indices)
    ]


def show_border_legend() -> None:
    st.caption(
        f'A blue <span style="color: {style.SEEN_COLOR}">■</span> border marks a seen class, and an orange '
        f'<span style="color: {style.UNSEEN_COLOR}">■</span> border marks an unseen class.',
        unsafe_allow_html=True,
    )


def show_large_image(image: np.ndarray, caption: str | None = None) -> None:
    st.image(encode_png(upscale_image(image, 256)), caption, width="stretch", output_format="PNG")
