"""What the Embeddings page's chart draws over its points: the current sample, and the names of the clusters."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import plotly.graph_objects as go

from charts.common import FONT_SIZE, escape_plotly
from gcm.plotting import style

# The approximate size of one character of a label, as fractions of the plot's width and height.
CHARACTER_SIZE = np.array([0.013, 0.06])
LABEL_PADDING_CHARACTERS = 2
MAX_CLUSTER_LABELS = 16  # More would cover the points on a phone.


@dataclass(frozen=True)
class ProjectedSample:
    """Parallel arrays: the sample, its counterfactual for each of `classes`, then any prior-z generations."""

    classes: list[str]
    vectors: np.ndarray
    coordinates: np.ndarray
    is_exact: np.ndarray  # False where a position is estimated from neighbors.

    def split_generations(self, values: np.ndarray) -> list[np.ndarray]:
        """Returns the entries of `values` for the counterfactuals, and those for the prior-z generations."""
        return np.split(values[1:], [len(self.classes)])

    def measure_nearest_distances(self) -> list[float]:
        """Returns the Euclidean distances to the nearest counterfactual and to the nearest prior-z generation."""
        distances = np.linalg.norm(self.vectors - self.vectors[0], axis=1)
        return [float(values.min()) for values in self.split_generations(distances)]


def _find_first_overlaps(texts: list[str], positions: np.ndarray) -> list[int]:
    """Returns for each label the index of the first kept label that it overlaps, or its own index if it is kept.

    `positions` (labels, 2) are fractions of the plot's size.
    """
    sizes = CHARACTER_SIZE * np.reshape([(len(text) + LABEL_PADDING_CHARACTERS, 1) for text in texts], (-1, 2))
    overlaps: list[int] = []
    for index in range(len(texts)):
        is_overlapping = (np.abs(positions - positions[index]) < (sizes + sizes[index]) / 2).all(1)
        overlaps.append(next((other for other in sorted(set(overlaps)) if is_overlapping[other]), index))
    return overlaps


def build_cluster_labels(
    centers: dict[int, np.ndarray],
    class_names: list[str],
    class_colors: np.ndarray,
    sample: ProjectedSample | None,
    extent: np.ndarray,
) -> list[dict[str, Any]]:
    """Returns an annotation under each of `centers`, unless it would cover that of an earlier one.

    With more than `MAX_CLUSTER_LABELS` clusters, the labels have no box, and keep clear of those of `sample`.
    """
    is_crowded = len(centers) > MAX_CLUSTER_LABELS
    texts = [class_names[label] for label in centers]
    positions = list(centers.values())
    if is_crowded and sample:
        texts = [*(f"as {name}" for name in sample.classes), *texts]
        positions = [*sample.split_generations(sample.coordinates)[0], *positions]
    overlaps = _find_first_overlaps(texts, np.reshape(positions, (-1, 2)) / extent)
    kept_labels = [label for index, label in enumerate(centers, len(texts) - len(centers)) if overlaps[index] == index]
    annotations = []
    for label in kept_labels[:MAX_CLUSTER_LABELS]:
        x, y = centers[label]
        annotation = {"x": x, "y": y, "text": escape_plotly(class_names[label]), "showarrow": False}
        font = {"size": FONT_SIZE, "weight": 700}
        if is_crowded:
            annotation |= {"yshift": -14, "font": font | {"color": class_colors[label]}}
        else:
            box = {"bgcolor": "#1b1f24", "bordercolor": class_colors[label], "borderwidth": 3, "borderpad": 2}
            annotation |= {"yshift": -28, "font": font | {"color": "white"}} | box
        annotations.append(annotation)
    return annotations


def _format_target_labels(classes: list[str], positions: np.ndarray) -> list[str]:
    """Returns one label per class. Of those that would overlap, the first counts the others, which are empty."""
    texts = [f"as {name}" for name in classes]
    counts = np.bincount(_find_first_overlaps(texts, positions), minlength=len(texts))
    return [
        f"<b>{escape_plotly(text)}</b>{f' (+{count - 1})' if count > 1 else ''}" if count else ""
        for text, count in zip(texts, counts.tolist(), strict=True)
    ]


def _build_lines(start: np.ndarray, ends: np.ndarray, **line: object) -> go.Scatter:
    # Plotly breaks the line at each NaN.
    points = np.stack([np.broadcast_to(start, ends.shape), ends, np.full_like(ends, np.nan)], 1).reshape(-1, 2)
    return go.Scatter(x=points[:, 0], y=points[:, 1], mode="lines", line=line, hoverinfo="skip", showlegend=False)


def build_sample_traces(sample: ProjectedSample, extent: np.ndarray, foreground_color: str) -> list[go.Scatter]:
    """Returns a star, solid lines to its counterfactuals, and dashed lines to its prior-z generations if it has any."""
    start = sample.coordinates[0]
    counterfactuals, prior_generations = sample.split_generations(sample.coordinates)

    def build_markers(
        points: np.ndarray, name: str, marker: dict[str, Any], text: list[str] | None = None
    ) -> go.Scatter:
        return go.Scatter(
            x=points[:, 0],
            y=points[:, 1],
            name=name,
            showlegend=bool(name),
            mode="markers+text" if text else "markers",
            marker=marker,
            text=text,
            textposition="top center",
            textfont={"color": foreground_color, "size": FONT_SIZE, "shadow": "auto"},
            unselected={"marker": {"opacity": 1}, "textfont": {"color": foreground_color}},
            hoverinfo="skip",
        )

    outline = {"color": foreground_color, "width": 1}
    prior_marker = {"color": style.PRIOR_COLOR, "symbol": "triangle-up", "size": 13, "line": outline}
    star = {"color": foreground_color, "symbol": "star", "size": 24, "line": {"color": "#f0c419", "width": 2}}
    return [
        _build_lines(start, prior_generations, color=style.PRIOR_COLOR, width=2, dash="dash"),
        _build_lines(start, counterfactuals, color=foreground_color, width=1.2),
        build_markers(prior_generations, "Its random z", prior_marker),
        build_markers(start[None], "Your image" + ("" if sample.is_exact[0] else " (approximate)"), star),
        build_markers(
            counterfactuals,
            "",
            {"color": foreground_color, "symbol": "diamond", "size": 9},
            _format_target_labels(sample.classes, counterfactuals / extent),
        ),
    ]
