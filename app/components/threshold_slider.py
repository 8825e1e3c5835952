"""The Gate page's score histogram, and the threshold slider that shares its horizontal axis."""

import math

import streamlit as st

from charts import gate_charts
from components.chart_display import show_chart
from components.outliers import find_outliers
from components.text import format_count
from gcm.analysis.testset_index import TestSetIndex
from gcm.gates import find_gate
from view_state import bind_parameter, update_view

THUMB_INSET = 6  # In pixels: the distance of the thumb's center from each end of the slider.


def count_decimals(limits: tuple[float, float]) -> int:
    """Returns the number of decimals that distinguishes two scores that are 1% of `limits` apart."""
    return max(3, math.ceil(-math.log10((limits[1] - limits[0]) / 100)))


def select_threshold(test_set: TestSetIndex, gate: str) -> float:
    """Shows the histogram and a slider that starts exactly at the calibrated threshold, and returns its value."""
    calibrated = test_set.thresholds[gate]
    is_signed = find_gate(gate).is_signed_confidence
    lower, upper = limits = gate_charts.compute_score_range(test_set.scores, gate, calibrated)
    step = (upper - lower) / 100
    offsets = range(int(((0 if is_signed else lower) - calibrated) / step), int((upper - calibrated) / step) + 1)

    def format_threshold(offset: int) -> str:
        return f"{calibrated + offset * step:.{count_decimals(limits)}f}"

    def parse_offset(text: str) -> int:
        return offsets[offsets.index(round((float(text) - calibrated) / step))]

    binding = bind_parameter("threshold", 0, parse_offset, format_threshold)
    offset = st.session_state[binding["key"]]
    threshold = calibrated + offset * step
    with st.container(gap=None):
        show_chart(
            gate_charts.plot_score_histograms(test_set.scores, gate, threshold, limits, THUMB_INSET), "histograms"
        )
        st.select_slider(
            "Confidence γ" if is_signed else "Threshold τ",
            offsets,
            format_func=format_threshold,
            label_visibility="collapsed",
            **binding,
        )
    _align_slider(
        (calibrated + offsets[0] * step - lower) / (upper - lower),
        (upper - calibrated - offsets[-1] * step) / (upper - lower),
    )
    outlier_count = find_outliers(test_set, gate).sum()
    outlier_note = f" The outlier test rejects {format_count(outlier_count, 'sample')}." if outlier_count else ""
    with st.container(key="slider_note", horizontal=True, vertical_alignment="center"):
        st.caption(
            f"Drag {'γ' if is_signed else 'τ'} to see its effect. The slider is never saved, because a threshold tuned "
            "on test samples would overstate the model's performance." + outlier_note,
            width="stretch",
        )
        st.button("Reset", disabled=offset == 0, on_click=lambda: update_view(threshold=None))
    return threshold


def _align_slider(left_fraction: float, right_fraction: float) -> None:
    """Insets the slider by the fractions of the histogram's axis that lie outside the slider's range."""
    left, right = (
        f"calc({fraction:.5f} * (100% - {2 * THUMB_INSET}px))" for fraction in (left_fraction, right_fraction)
    )
    st.html(f"<style>.st-key-threshold {{ padding-left: {left}; padding-right: {right}; }}</style>")
