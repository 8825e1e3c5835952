"""A bar chart of one sample's z."""

import plotly.graph_objects as go

from charts.common import build_figure
from gcm.plotting import style


def plot_z(z: list[float]) -> go.Figure:
    bars = go.Bar(
        x=list(range(1, len(z) + 1)),
        y=z,
        marker_color=style.COUNTERFACTUAL_COLOR,
        hovertemplate="%{y:.2f}<extra></extra>",
    )
    return build_figure(
        [bars], 130, xaxis={"visible": False}, yaxis={"range": [-3, 3]}, margin={"l": 4, "r": 4, "t": 4, "b": 4}
    )
