"""The scatter plot of the Embeddings page."""

from collections.abc import Collection
from enum import StrEnum, auto
from typing import Any

import numpy as np
import plotly.graph_objects as go
from plotly.colors import qualitative

from charts.common import FONT_SIZE, build_figure, escape_plotly
from charts.projection_overlays import ProjectedSample, build_cluster_labels, build_sample_traces
from gcm.analysis.clusters import locate_clusters
from gcm.analysis.testset_index import TestSetIndex
from gcm.evaluation.embeddings import (
    COUNTERFACTUAL_LAYER,
    PRIOR_LAYER,
    REAL_SEEN_LAYER,
    REAL_UNSEEN_LAYER,
    EmbeddingSet,
)
from gcm.plotting import style

LAYER_STYLES = {
    REAL_SEEN_LAYER: ("Real, seen", style.SEEN_COLOR, "circle"),
    REAL_UNSEEN_LAYER: ("Real, unseen", style.UNSEEN_COLOR, "square"),
    COUNTERFACTUAL_LAYER: ("Counterfactuals", style.COUNTERFACTUAL_COLOR, "diamond"),
    PRIOR_LAYER: ("Random z", style.PRIOR_COLOR, "triangle-up"),
}
NO_IMAGE_LABEL = "No image available"
CLASS_COLORS = qualitative.D3  # They repeat if there are more classes.
CHART_HEIGHT = 500


class ColorMode(StrEnum):
    """The values are those of the URL parameter `color`."""

    LAYER = auto()
    CLASS = auto()
    SCORE = auto()


def find_unfaithful(test_set: TestSetIndex, embedding_set: EmbeddingSet) -> np.ndarray:
    return embedding_set.find_unfaithful(test_set.scores.labels, len(test_set.model.classes))


def find_available(test_set: TestSetIndex, embedding_set: EmbeddingSet) -> np.ndarray:
    """Returns the mask of entries whose image can be shown. A generated entry needs the image of its source."""
    return np.isin(embedding_set.sample_indices, test_set.filter_available(embedding_set.sample_indices))


def describe_embedding(test_set: TestSetIndex, embedding_set: EmbeddingSet, embedding_index: int) -> str:
    true_class = test_set.get_true_class(embedding_set.sample_indices[embedding_index])
    target = test_set.class_names[embedding_set.targets[embedding_index]]
    return {COUNTERFACTUAL_LAYER: f"{true_class} as {target}", PRIOR_LAYER: f"random {target}"}.get(
        embedding_set.layers[embedding_index], true_class
    )


def get_gate_scores(test_set: TestSetIndex, embedding_set: EmbeddingSet) -> np.ndarray:
    """Returns the gate's score (entries,) of each real entry, and of each generated entry's source."""
    return test_set.scores.gate_scores[test_set.model.config.gate][embedding_set.sample_indices]


def _get_labels(test_set: TestSetIndex, embedding_set: EmbeddingSet) -> np.ndarray:
    """Returns the true class index (entries,) of each real entry, and the target of each generated one."""
    return np.where(embedding_set.is_real, test_set.scores.labels[embedding_set.sample_indices], embedding_set.targets)


def _build_score_axis(scores: np.ndarray, threshold: float) -> dict[str, Any]:
    """Returns a color axis that runs from the seen color to the unseen color, and is gray at `threshold`."""
    lowest, highest = np.quantile(scores, (0.02, 0.98)).tolist()
    min_extent = max(highest - lowest, 1e-6) / 8  # Keeps the threshold inside the axis, and apart from its ends.
    ticks = [min(lowest, threshold - min_extent), threshold, max(highest, threshold + min_extent)]
    stops = np.interp(ticks, ticks[::2], (0, 1)).tolist()
    return {
        "cmin": ticks[0],
        "cmax": ticks[2],
        "colorscale": list(zip(stops, (style.SEEN_COLOR, style.MUTED_COLOR, style.UNSEEN_COLOR), strict=True)),
        "colorbar": {
            "tickvals": ticks,
            "ticktext": [f"{ticks[0]:.2f}<br>seen", f"{threshold:.2f}<br>threshold", f"{ticks[2]:.2f}<br>unseen"],
            "tickfont": {"size": FONT_SIZE},
            "thickness": 12,
            "len": 0.8,
        },
    }


def _build_legend_entry(name: str, color: str, symbol: str) -> go.Scatter:
    marker = {"color": color, "symbol": symbol, "size": 9}
    return go.Scatter(x=[None], y=[None], name=name, mode="markers", marker=marker)


def plot_projection(
    test_set: TestSetIndex,
    embedding_set: EmbeddingSet,
    coordinates: np.ndarray,
    layers: Collection[int],
    is_selected: np.ndarray,
    sample: ProjectedSample | None,
    color_mode: ColorMode,
    foreground_color: str,
) -> go.Figure:
    """Plots the embeddings of `layers`, and `sample`. A marker's `customdata` is its index in `embedding_set`.

    If only some entries have an image, the others have hollow markers.
    """
    has_image = find_available(test_set, embedding_set)
    is_hollow = ~has_image & has_image.any()
    labels = _get_labels(test_set, embedding_set)
    scores = get_gate_scores(test_set, embedding_set)
    is_real = embedding_set.is_real
    is_visible = np.isin(embedding_set.layers, list(layers))

    def build_scatter(mask: np.ndarray, **marker: object) -> go.Scatter:
        indices = np.flatnonzero(mask)
        return go.Scatter(
            x=coordinates[indices, 0],
            y=coordinates[indices, 1],
            customdata=indices.tolist(),
            text=[
                escape_plotly(describe_embedding(test_set, embedding_set, index))
                + (f", score {scores[index]:.2f}" if color_mode is ColorMode.SCORE and is_real[index] else "")
                + ("" if has_image[index] else f" ({NO_IMAGE_LABEL.lower()})")
                for index in indices.tolist()
            ],
            mode="markers",
            marker=marker,
            selectedpoints=np.flatnonzero(is_selected[indices]).tolist() if is_selected.any() else None,
            unselected={"marker": {"opacity": 0.25}},
            hovertemplate="%{text}<extra></extra>",
            showlegend=False,
        )

    traces = []
    legend_entries = []
    for layer, (name, color, symbol) in LAYER_STYLES.items():
        if layer not in layers:
            continue
        mask = embedding_set.layers == layer
        colors: dict[str, Any] = {"color": color}
        if color_mode is ColorMode.CLASS:
            colors = {"color": np.take(CLASS_COLORS, labels[mask], mode="wrap").tolist()}
        elif color_mode is ColorMode.SCORE and layer in (REAL_SEEN_LAYER, REAL_UNSEEN_LAYER):
            colors = {"color": scores[mask], "coloraxis": "coloraxis"}
        # If some images are missing, the markers that have one must stand out among the hollow ones.
        size, opacity = (11, 1.0) if is_hollow.any() else (6, 0.75)
        if color_mode is ColorMode.SCORE and "coloraxis" not in colors:
            size, opacity = 4, 0.4  # Generated entries have no score, and must not cover those that do.
        traces.append(
            build_scatter(
                mask,
                symbol=np.where(is_hollow[mask], f"{symbol}-open", symbol).tolist(),
                size=np.where(is_hollow[mask], 5, size).tolist(),
                opacity=np.where(is_hollow[mask], 0.55, opacity).tolist(),
                line_width=0,
                **colors,
            )
        )
        is_uniform = isinstance(colors["color"], str)
        legend_entries.append(_build_legend_entry(name, color if is_uniform else style.MUTED_COLOR, symbol))
    if (is_unfaithful := find_unfaithful(test_set, embedding_set) & is_visible).any():
        traces.append(build_scatter(is_unfaithful, color=foreground_color, symbol="circle-open", size=12))
        legend_entries.append(_build_legend_entry("Unfaithful", foreground_color, "circle-open"))
    if is_hollow.any():
        legend_entries.append(_build_legend_entry(NO_IMAGE_LABEL, foreground_color, "square-open"))
    if color_mode is ColorMode.CLASS and len(test_set.class_names) <= len(CLASS_COLORS):
        legend_entries += [
            _build_legend_entry(escape_plotly(test_set.class_names[label]), CLASS_COLORS[label], "circle")
            for label in np.unique(labels[is_visible]).tolist()
        ]

    extent = np.ptp(coordinates, axis=0).clip(1e-12)
    is_named = is_visible & is_real if (is_visible & is_real).any() else is_visible
    centers = locate_clusters(coordinates[is_named], labels[is_named])
    all_labels = np.arange(len(test_set.class_names))
    label_colors = np.where(all_labels < test_set.scores.seen_class_count, style.SEEN_COLOR, style.UNSEEN_COLOR)
    if color_mode is ColorMode.CLASS:
        label_colors = np.take(CLASS_COLORS, all_labels, mode="wrap")
    hidden_axis = {"visible": False}
    figure = build_figure(
        [*traces, *(build_sample_traces(sample, extent, foreground_color) if sample else ()), *legend_entries],
        CHART_HEIGHT,
        xaxis=hidden_axis,
        yaxis=hidden_axis,
        coloraxis=_build_score_axis(scores[is_real], test_set.model.threshold),
        annotations=build_cluster_labels(centers, test_set.class_names, label_colors, sample, extent),
        showlegend=True,
        modebar={"orientation": "v"},  # A horizontal toolbar would cover the legend.
    )
    # A layer hidden through the legend would still be in the view and in the export.
    return figure.update_legends(itemclick=False, itemdoubleclick=False)
