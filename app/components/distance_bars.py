"""A bar chart of one sample's distances. It is plain HTML, so that the first page does not wait for Plotly to load."""

from html import escape
from pathlib import Path

import streamlit as st

from gcm.inference.explanation import Explanation
from gcm.plotting import style

STYLESHEET_PATH = Path(__file__).with_suffix(".css")
AXIS_MARGIN = 1.05  # The axis ends at this multiple of the largest value.


def show_distance_bars(explanation: Explanation, height: int) -> None:
    """Shows a bar for each displayed class, and the threshold if it applies to distances. `height` is in pixels."""
    distances = {name: explanation.distances[name] for name in explanation.displayed_classes}
    unseen_classes = explanation.ranked_seen_and_unseen[1]
    axis_limit = AXIS_MARGIN * max(*distances.values(), explanation.threshold) or 1
    rows = []
    for name, distance in distances.items():
        label = escape(name) + (" (unseen)" if name in unseen_classes else "")
        color = explanation.bar_colors.get(name, style.MUTED_COLOR)
        rows.append(
            f'<dt title="{label}">{label}</dt>'
            f'<dd style="--fraction: {distance / axis_limit:.4f}; --bar-color: {color}">{distance:.2f}</dd>'
        )
    threshold_marker = (
        ""
        if explanation.networks.config.gate == "eq3"
        else f'<div class="threshold" style="--fraction: {explanation.threshold / axis_limit:.4f}">'
        f"<span>threshold τ = {explanation.threshold:.2f}</span></div>"
    )
    st.html(STYLESHEET_PATH)
    st.html(
        f'<figure class="distance-bars" style="height: {height}px"><dl>{"".join(rows)}</dl>{threshold_marker}'
        "<figcaption>distance to the image</figcaption></figure>"
    )
