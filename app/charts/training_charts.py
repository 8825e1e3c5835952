"""The curves of the Train page, from a run's history."""

from typing import Any

import plotly.graph_objects as go

from charts.common import THRESHOLD_LINE, build_figure, escape_plotly
from gcm.plotting import style

History = list[dict[str, Any]]
LOSS_TERM_LABELS = {
    "reconstruction": "squared error (Eq. 6)",
    "contrastive": "contrastive (Eq. 7)",
    "swap": "swap",
    "perceptual": "perceptual",
    "inference": "inference of y",
    "regressor": "regressor",
    "domain": "domain classifier",
}
LINE_COLORS = (style.COUNTERFACTUAL_COLOR, style.PRIOR_COLOR, "#e69f00", style.MUTED_COLOR, "#8064c8", "#56b4e9")
HEIGHT = 230
COMPARED_TERM_LABELS = {
    "reconstruction": "squared error",
    "contrastive": "contrastive loss",
    "kl": "KL of z (nats)",
    "z_probe": "probe accuracy on z",
}


def _build_line(history: History, stage: str, term: str, name: str, color: str) -> go.Scatter:
    records = [record for record in history if record["stage"] == stage and term in record]
    return go.Scatter(
        x=[record["step"] for record in records],
        y=[record[term] for record in records],
        name=name,
        mode="lines" if len(records) > 5 else "lines+markers",
        line_color=color,
    )


def _get_value_axis(term: str) -> dict[str, Any]:
    return {"range": [0, 1], "tickformat": ".0%"} if term == "z_probe" else {"rangemode": "tozero"}


def plot_losses(history: History, stage: str) -> go.Figure:
    logged_terms = {term for record in history if record["stage"] == stage for term in record}
    terms = {term: name for term, name in LOSS_TERM_LABELS.items() if term in logged_terms} or {"loss": "loss"}
    lines = [
        _build_line(history, stage, term, name, color)
        for (term, name), color in zip(terms.items(), LINE_COLORS, strict=False)
    ]
    return build_figure(lines, HEIGHT + 40, "step", "loss", yaxis={"type": "log", "dtick": 1}, showlegend=True)


def plot_diagnostic(history: History, stage: str, term: str, title: str, limit: float) -> go.Figure:
    """Plots the diagnostic `term` over training, with a horizontal line at its healthy `limit`."""
    line = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": limit, "y1": limit, "line": THRESHOLD_LINE}
    return build_figure(
        [_build_line(history, stage, term, title, LINE_COLORS[0])],
        HEIGHT - 40,
        "step",
        title,
        shapes=[line],
        yaxis=_get_value_axis(term),
    )


def plot_run_comparison(runs: list[tuple[str, History, str]], term: str) -> go.Figure:
    """Plots `term` for each of two `runs`, given as (name, history, stage). The second run's line is dashed."""
    lines = [
        _build_line(history, stage, term, escape_plotly(name), color).update(line_dash=dash)
        for (name, history, stage), color, dash in zip(runs, LINE_COLORS, ("solid", "dash"), strict=False)
    ]
    return build_figure(lines, HEIGHT, "step", COMPARED_TERM_LABELS[term], yaxis=_get_value_axis(term), showlegend=True)
