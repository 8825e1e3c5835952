"""Computes and caches what the Heatmaps page shows: saliency maps, and the effect of masking their hottest regions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ParamSpec, TypeVar

import numpy as np
import streamlit as st

import cache
from gcm.analysis.gate_saliency import compute_gate_saliency
from gcm.analysis.masking import apply_masks, mask_hottest
from gcm.analysis.saliency import SaliencyMethod, compute_margins, compute_saliency, overlay_saliency
from gcm.inference.prediction import Prediction
from gcm.plotting import style
from session import SessionContext

P = ParamSpec("P")
T = TypeVar("T")

MASKED_FRACTION = 0.1  # Of the pixels, wherever a caption states the effect of masking.
MIN_EFFECT_FRACTION = 0.2  # Of the score's distance from the threshold. A smaller effect does not explain the verdict.
GATE_MASKED_FRACTIONS = (0, 0.05, MASKED_FRACTION, 0.2)


@dataclass(frozen=True)
class GateHeatmap:
    image: np.ndarray
    values: np.ndarray  # (height, width). A positive value supports the side of the threshold that the score is on.
    is_above_threshold: bool  # Of the score. An outlier is rejected even if this is false.
    masked_images: dict[float, np.ndarray]  # By the masked fraction of the pixels.
    predictions: dict[float, Prediction]  # Of `masked_images`.

    @property
    def min_effect(self) -> float:
        """The smallest change of the score that matters. A color scale reaches at least this value."""
        return MIN_EFFECT_FRACTION * abs(self.predictions[0].score - self.predictions[0].threshold)

    def get_color(self, is_opposing: bool = False) -> str:
        return style.UNSEEN_COLOR if self.is_above_threshold != is_opposing else style.SEEN_COLOR

    def render(self, opacity: float, max_value: float | None = None, is_opposing: bool = False) -> np.ndarray:
        """Returns the overlay of the regions that support the gate's decision or, with `is_opposing`, oppose it."""
        values = -self.values if is_opposing else self.values
        max_value = max(float(values.max()) if max_value is None else max_value, self.min_effect)
        return overlay_saliency(self.image[None], values[None], opacity, max_value, self.get_color(is_opposing))[0]


@dataclass(frozen=True)
class ClassHeatmaps:
    """Parallel sequences, with one entry per image."""

    images: np.ndarray
    class_names: list[str]
    maps: np.ndarray
    margins: np.ndarray
    masked_margins: np.ndarray


def call_cached(session: SessionContext, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Calls `function` through a cache. While the session shows an upload, no other session shares that cache."""
    decorator = st.cache_data(
        max_entries=200,
        show_spinner="Computing heatmaps…",
        scope="session" if session.sample_index is None else "global",
    )
    return decorator(function)(*args, **kwargs)


def compute_gate_heatmap(model_key: cache.ModelKey, image: np.ndarray) -> GateHeatmap:
    model = cache.load_test_set(model_key).model
    is_above_threshold = model.predict_preprocessed(image[None])[0].score > model.threshold
    maps = compute_gate_saliency(model, image[None]) * (1 if is_above_threshold else -1)
    masked_images = np.concatenate([mask_hottest(image[None], maps, fraction) for fraction in GATE_MASKED_FRACTIONS])
    # A window's value also covers its background, where masking changes nothing. Only the other pixels are drawn.
    is_maskable = (apply_masks(image[None], np.ones(maps.shape, bool)) != image).any(3)
    return GateHeatmap(
        image,
        (maps * is_maskable)[0],
        is_above_threshold,
        dict(zip(GATE_MASKED_FRACTIONS, masked_images, strict=True)),
        dict(zip(GATE_MASKED_FRACTIONS, model.predict_preprocessed(masked_images), strict=True)),
    )


def compute_class_heatmaps(
    model_key: cache.ModelKey, images: np.ndarray, class_names: list[str], method: SaliencyMethod
) -> ClassHeatmaps:
    model = cache.load_test_set(model_key).model
    targets = [model.classes.index(name) for name in class_names]
    maps = compute_saliency(model, images, targets, method)
    margins, masked_margins = (
        compute_margins(model, model.compute_outputs(batch), targets)
        for batch in (images, mask_hottest(images, maps, MASKED_FRACTION))
    )
    return ClassHeatmaps(images, class_names, maps, margins, masked_margins)
