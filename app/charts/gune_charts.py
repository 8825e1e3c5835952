"""The figures of Gune et al.: the domain classifier's training history, and the effect of gamma."""

import numpy as np
import plotly.graph_objects as go

from charts.common import THRESHOLD_LINE, build_figure, build_threshold_line
from gcm.data.task import Task
from gcm.evaluation import metrics
from gcm.evaluation.scores import Scores
from gcm.models.domain_classifier import CONFIDENCE_BIN_COUNT, DomainClassifier
from gcm.plotting import style

HEIGHT = 260


def plot_wasserstein(classifier: DomainClassifier) -> go.Figure:
    values = classifier.wasserstein[: int(classifier.epoch_count)].tolist()
    line = go.Scatter(x=list(range(1, len(values) + 1)), y=values, mode="lines", line_color=style.COUNTERFACTUAL_COLOR)
    return build_figure([line], HEIGHT, "epoch", "Wasserstein estimate", yaxis={"rangemode": "tozero"})


def plot_confidence_histograms(classifier: DomainClassifier, epoch: int) -> go.Figure:
    domains = (("real, seen", style.SEEN_COLOR), ("pseudo-unseen", style.UNSEEN_COLOR))
    bars = [
        go.Bar(
            x=(np.arange(CONFIDENCE_BIN_COUNT) + 0.5) / CONFIDENCE_BIN_COUNT, y=fractions, name=name, marker_color=color
        )
        for fractions, (name, color) in zip(classifier.histograms[epoch - 1].tolist(), domains, strict=True)
    ]
    return build_figure(
        bars, HEIGHT - 70, "top-2 confidence", "correctly classified", yaxis={"range": [0, 1], "tickformat": ".0%"}
    )


def plot_gamma_sweep(scores: Scores, gate: str, gamma: float) -> go.Figure:
    """Plots S, U and H against gamma. A zero-shot run also shows the capacity, which is H with a perfect gate."""
    gammas = np.linspace(0, 1, 41)
    seen_accuracy, unseen_accuracy = np.array(
        [scores.compute_accuracies(gate, scores.compute_rejections(gate, value)) for value in gammas]
    ).T
    curves = (
        ("S", seen_accuracy, style.SEEN_COLOR),
        ("U", unseen_accuracy, style.UNSEEN_COLOR),
        ("H", list(map(metrics.compute_harmonic_mean, seen_accuracy, unseen_accuracy)), style.COUNTERFACTUAL_COLOR),
    )
    lines = [go.Scatter(x=gammas, y=y, name=name, mode="lines", line_color=color) for name, y, color in curves]
    if scores.task is Task.ZERO_SHOT:
        capacity = scores.compute_metrics(gate, gamma)["capacity"]
        lines.append(
            go.Scatter(x=[0, 1], y=[capacity] * 2, name="capacity", mode="lines", line=THRESHOLD_LINE | {"dash": "dot"})
        )
    return build_figure(lines, HEIGHT, "γ", yaxis={"tickformat": ".0%"}, shapes=[build_threshold_line(gamma)])
