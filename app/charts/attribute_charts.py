"""Plotly figures of the attributes that describe the classes of a zero-shot model."""

import numpy as np
import plotly.graph_objects as go

from charts.common import build_figure, escape_plotly
from gcm.plotting import style


def plot_attribute_changes(changes: dict[str, float], height: int = 190) -> go.Figure:
    """Plots each attribute's change as a signed fraction of its range."""
    bars = go.Bar(
        x=list(changes.values()),
        y=[escape_plotly(name) for name in changes],
        orientation="h",
        marker_color=[style.COUNTERFACTUAL_COLOR if change > 0 else style.PRIOR_COLOR for change in changes.values()],
        hovertemplate="%{y}: %{x:+.0%} of its range<extra></extra>",
    )
    return build_figure(
        [bars],
        height,
        xaxis={"range": [-1, 1], "tickvals": [-0.7, 0, 0.7], "ticktext": ["less", "0", "more"], "fixedrange": True},
        yaxis={"type": "category", "autorange": "reversed", "fixedrange": True, "dtick": 1},
        margin={"l": 4, "r": 4, "t": 4, "b": 4},
    )


def plot_correlation_matrix(matrix: np.ndarray, attribute_names: list[str]) -> go.Figure:
    names = [escape_plotly(name) for name in attribute_names]
    heatmap = go.Heatmap(
        z=matrix,
        x=names,
        y=names,
        zmin=-1,
        zmax=1,
        colorscale="PRGn",
        hovertemplate="%{y} and %{x}: %{z:+.2f}<extra></extra>",
    )
    axis = {"type": "category", "fixedrange": True, "dtick": 1}
    return build_figure([heatmap], 430, xaxis=axis, yaxis=axis | {"autorange": "reversed"})
