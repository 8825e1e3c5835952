"""The Gate page's curves, with one line per gate."""

import streamlit as st

from charts import gate_charts
from components.chart_display import show_chart
from gcm.evaluation.curves import Curve, compute_zoom_limits
from gcm.gates import find_gate

# Curve name -> caption, x-axis title, y-axis title.
CURVE_LABELS = {
    "roc": (
        "The **ROC curve** sweeps the threshold. The top left corner is ideal.",
        "unseen accepted",
        "seen accepted",
    ),
    "oscr": (
        "The **OSCR curve** also requires the predicted class to be correct.",
        "unseen accepted",
        "seen accepted and correct",
    ),
    "openness": ("The **openness curve** shows F1 as unseen classes are added.", "openness", "macro-F1"),
    "seen_unseen": (
        "The **seen-unseen curve** sweeps the threshold. The top right corner is ideal, and AUSUC is the area under "
        "the curve.",
        "accuracy on seen classes, S",
        "accuracy on unseen classes, U",
    ),
}


def show_curves(curves: dict[str, dict[str, Curve]], gate: str) -> None:
    """Shows `curves`, by curve name and then by gate."""
    st.header(f"{find_gate(gate).title} (thick line) versus the other gates", anchor=False)
    st.caption(
        "The axes are zoomed to where the curves differ. Double-click a chart to see all of it, and click a name to "
        "hide its curve."
    )
    for name, column in zip(curves, st.columns(len(curves), gap="medium"), strict=True):
        with column:
            caption, x_title, y_title = CURVE_LABELS[name]
            zoom = None if name == "openness" else compute_zoom_limits(curves[name], gate)
            show_chart(gate_charts.plot_curves(curves[name], gate, x_title, y_title, zoom), name)
            st.caption(caption)
