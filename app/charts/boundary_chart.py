"""One panel of the paper's Fig. 2."""

import numpy as np
import plotly.graph_objects as go

from charts.common import build_figure
from gcm.analysis.boundaries import BoundaryPanel
from gcm.plotting import style

HEIGHT = 320
BACKGROUND_COLOR = "rgba(136, 136, 136, 0.08)"
PADDING_FRACTION = 0.06


def compute_axis_ranges(panels: list[BoundaryPanel]) -> np.ndarray:
    """Returns the lower and the upper corner (2, 2) of a box around the points of all `panels`."""
    points = np.concatenate([points for panel in panels for points in (panel.generated, panel.seen, panel.unseen)])
    padding = PADDING_FRACTION * np.ptp(points, 0)
    return np.stack([points.min(0) - padding, points.max(0) + padding])


def plot_boundary(panel: BoundaryPanel, corners: np.ndarray, generated_color: str, line_color: str) -> go.Figure:
    """Plots the boundary, its generated samples and the held-out real ones, in the box of `compute_axis_ranges`."""
    layers = (
        (panel.generated, "generated", generated_color, "diamond-open"),
        (panel.seen, "real seen", style.SEEN_COLOR, "circle"),
        (panel.unseen, "real unseen", style.UNSEEN_COLOR, "square"),
    )
    traces = [
        go.Scatter(
            x=points[:, 0],
            y=points[:, 1],
            name=name,
            mode="markers",
            marker={"color": color, "symbol": symbol, "size": 8},
            hoverinfo="skip",
        )
        for points, name, color, symbol in layers
    ]
    # The first axis bisects the two normals, so a boundary always crosses it, and x is a function of y.
    normal_x, normal_y = panel.boundary.normal
    y = corners[:, 1]
    x = -(panel.boundary.offset + normal_y * y) / normal_x
    line = {"color": line_color, "dash": "dash", "width": 2}
    traces.append(go.Scatter(x=x, y=y, mode="lines", line=line, showlegend=False, hoverinfo="skip"))
    axis = {"visible": False, "fixedrange": True}
    return build_figure(
        traces,
        HEIGHT,
        xaxis=axis | {"range": corners[:, 0].tolist()},
        yaxis=axis | {"range": y.tolist()},
        plot_bgcolor=BACKGROUND_COLOR,
    ).update_layout(legend_y=1.03)
