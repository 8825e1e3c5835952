"""The figures of the Gate page, from a model's stored test scores."""

import numpy as np
import plotly.graph_objects as go

from charts.common import build_figure, build_threshold_line
from gcm.evaluation.curves import Curve, Zoom
from gcm.evaluation.scores import Scores
from gcm.gates import find_gate
from gcm.plotting import style

# Okabe and Ito's palette, without the yellow and black that vanish in one theme. Further curves are dashed.
CURVE_COLORS = (style.COUNTERFACTUAL_COLOR, "#e69f00", style.PRIOR_COLOR, "#56b4e9", "#0072b2", "#d55e00", "#8a8f98")
CURVE_DASHES = ("solid", "dot", "dash")
CURVE_PLOT_HEIGHT = 320
LEGEND_ROW_HEIGHT = 20


def compute_score_range(scores: Scores, gate: str, threshold: float) -> tuple[float, float]:
    """Returns histogram limits that include `threshold` and exclude outliers, which would compress the other bins."""
    if find_gate(gate).is_signed_confidence:
        return -1.0, 1.0
    low, high = np.quantile(scores.gate_scores[gate], [0.002, 0.98])
    low, high = min(float(low), threshold), max(float(high), threshold)
    margin = 0.05 * (high - low) or 0.5
    return low - margin, high + margin


def plot_score_histograms(
    scores: Scores, gate: str, threshold: float, limits: tuple[float, float], side_margin: int
) -> go.Figure:
    """The horizontal axis spans exactly `limits`, and the figure's width less `side_margin` pixels on each side."""
    bin_edges = np.linspace(*limits, 61)
    clipped_scores = scores.gate_scores[gate].astype(float).clip(*limits)
    bars = [
        go.Bar(
            x=(bin_edges[1:] + bin_edges[:-1]) / 2,
            y=np.histogram(clipped_scores[mask], bin_edges)[0],
            name=name,
            marker_color=color,
            opacity=0.7,
        )
        for name, mask, color in (
            (f"{scores.is_seen.sum():,} seen", scores.is_seen, style.SEEN_COLOR),
            (f"{(~scores.is_seen).sum():,} unseen test samples", ~scores.is_seen, style.UNSEEN_COLOR),
        )
    ]
    x_title = "score (rejected above the threshold τ)"
    shapes = [build_threshold_line(threshold)]
    if find_gate(gate).is_signed_confidence:
        x_title = "confidence (all classes are searched within ±γ)"
        shapes += [build_threshold_line(-threshold)]
    return build_figure(
        bars,
        270,
        x_title,
        barmode="overlay",
        bargap=0,
        shapes=shapes,
        legend={"orientation": "h", "yanchor": "bottom", "y": 1, "x": 0},
        margin={"l": side_margin, "r": side_margin, "t": 28, "b": 54, "pad": 0, "autoexpand": False},
        xaxis={"range": limits, "fixedrange": True, "automargin": False},
        yaxis={"ticklabelposition": "inside top", "fixedrange": True, "automargin": False, "nticks": 5},
    )


def plot_curves(
    curves: dict[str, Curve], selected_gate: str, x_title: str, y_title: str, zoom: Zoom | None
) -> go.Figure:
    """Plots one named curve per gate, with `selected_gate` thick and in front. A gate has one style in every chart."""
    lines = [
        go.Scatter(
            x=x,
            y=y,
            name=find_gate(gate).title,
            mode="lines" if len(x) > 1 else "markers",
            line={
                "color": CURVE_COLORS[index % len(CURVE_COLORS)],
                "dash": CURVE_DASHES[index // len(CURVE_COLORS) % len(CURVE_DASHES)],
                "width": 4 if gate == selected_gate else 1.75,
            },
            legendrank=index,
            hoverlabel={"namelength": -1},
        )
        for index, (gate, (x, y)) in sorted(enumerate(curves.items()), key=lambda entry: entry[1][0] == selected_gate)
    ]
    x_axis, y_axis = ({"tickformat": ".1~%", "range": limits} for limits in zoom or (None, None))
    legend = {
        "orientation": "h",
        "yref": "container",
        "yanchor": "bottom",
        "y": 0,
        "xref": "container",
        "x": 0,
        "maxheight": 0.6,
    }
    height = CURVE_PLOT_HEIGHT + LEGEND_ROW_HEIGHT * len(curves)
    return build_figure(lines, height, x_title, y_title, showlegend=True, legend=legend, xaxis=x_axis, yaxis=y_axis)
