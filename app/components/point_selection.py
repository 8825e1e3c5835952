"""The selected points of the Embeddings page, which the view stores as a compressed bit mask."""

import base64
import zlib
from collections.abc import Callable, Hashable

import numpy as np
import plotly.graph_objects as go
import streamlit as st

from view_state import get_view, read_parameter, update_view


def encode_mask(mask: np.ndarray) -> str:
    return base64.urlsafe_b64encode(zlib.compress(np.packbits(mask).tobytes())).decode().rstrip("=")


def decode_mask(text: str, length: int) -> np.ndarray:
    """Inverts `encode_mask`. Raises ValueError if `text` does not encode a mask of `length` entries."""
    byte_count = (length + 7) // 8
    try:
        packed = zlib.decompressobj().decompress(base64.urlsafe_b64decode(f"{text}=="), byte_count + 1)
    except zlib.error as error:
        raise ValueError(f"'{text}' is not a compressed mask.") from error
    if len(packed) != byte_count:
        raise ValueError(f"'{text}' is not a mask of {length} entries.")
    return np.unpackbits(np.frombuffer(packed, np.uint8), count=length).astype(bool)


def select_points(plot: Callable[[np.ndarray], go.Figure], point_count: int, figure_inputs: Hashable) -> np.ndarray:
    """Shows the figure that `plot` builds from a selection mask, and returns the mask (`point_count`,) of the view.

    Streamlit resets a chart's zoom whenever its figure changes. So the figure gets the current selection only if
    `figure_inputs` changed, or if the selection did not come from the chart itself.
    """
    state = st.session_state
    mask = read_parameter("points", np.zeros(point_count, bool), lambda text: decode_mask(text, point_count))
    is_mounted = "chart_key" in state and state.chart_key in state  # Opening another page discards the chart.
    if not is_mounted or state.chart_source != (figure_inputs, get_view().get("points")):
        state.chart_count = state.get("chart_count", 0) + 1
        state.chart_key = f"chart-{state.chart_count}"
        state.chart_source = (figure_inputs, get_view().get("points"))
        state.chart_mask = mask

    def handle_selection() -> None:
        indices = {point.get("customdata") for point in state[state.chart_key].selection.points}
        new_mask = np.array([index in indices for index in range(point_count)])
        update_view(points=encode_mask(new_mask) if new_mask.any() else None)
        state.chart_source = (figure_inputs, get_view().get("points"))

    st.plotly_chart(
        plot(state.chart_mask), key=state.chart_key, on_select=handle_selection, config={"displaylogo": False}
    )
    return mask
