"""A row of buttons of which exactly one is selected."""

from collections.abc import Mapping
from typing import Any, TypeVar

import streamlit as st

from view_state import WidgetBinding

T = TypeVar("T")


def select_segment(label: str, titles: Mapping[T, str], binding: WidgetBinding, **options: Any) -> T:
    """Shows `titles`, and returns the key of the selected one. `options` are those of `st.segmented_control`."""
    selected = st.segmented_control(label, titles, format_func=titles.__getitem__, required=True, **binding, **options)
    assert selected is not None
    return selected
