"""The layout and helpers that the Plotly figures share."""

from html import escape
from typing import Any

import plotly.graph_objects as go

FONT_SIZE = 14  # In pixels. Streamlit's Plotly theme has smaller ticks and legends.
THRESHOLD_LINE = {"color": "#808890", "dash": "dash", "width": 2}


def escape_plotly(text: str) -> str:
    """Escapes `text` for a Plotly label, which would interpret HTML tags and TeX between dollar signs."""
    return escape(text, quote=False).replace("$", "&#36;")


def build_figure(traces: list[Any], height: int, x_title: str = "", y_title: str = "", **layout: Any) -> go.Figure:
    """Builds a figure with the app's default layout. Entries of `layout` override the defaults."""
    default_layout = {
        "height": height,
        "margin": {"l": 4, "r": 8, "t": 26, "b": 4},
        "legend": {"orientation": "h", "yanchor": "bottom", "y": 1, "x": 0},
        "xaxis": {"title": {"text": x_title, "standoff": 10}, "automargin": True} | layout.pop("xaxis", {}),
        "yaxis": {"title": {"text": y_title, "standoff": 10}, "automargin": True} | layout.pop("yaxis", {}),
    }
    return set_font_size(go.Figure(traces, default_layout | layout))


def set_font_size(figure: go.Figure) -> go.Figure:
    """Sets the text of `figure` to `FONT_SIZE`, in place. Call it for a figure that `build_figure` did not build."""
    font = {"size": FONT_SIZE}
    axis = {"tickfont": font, "title": {"font": font}}
    return figure.update_layout(
        {name: axis for name in ("xaxis", "yaxis", *figure.layout) if name.startswith(("xaxis", "yaxis"))},
        font=font,
        hoverlabel={"font": font},
        legend={"font": font, "title": {"font": font}},
    )


def build_threshold_line(threshold: float) -> dict[str, Any]:
    """Returns the layout shape of a vertical line at `threshold`."""
    return {"type": "line", "x0": threshold, "x1": threshold, "y0": 0, "y1": 1, "yref": "paper", "line": THRESHOLD_LINE}
