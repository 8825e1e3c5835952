"""The two cards at the top of the Heatmaps page: one explains the gate, and the other the classifier."""

from html import escape
from pathlib import Path

import numpy as np
import streamlit as st

from components.heatmap_results import MASKED_FRACTION, ClassHeatmaps, GateHeatmap
from components.outliers import is_outlier
from gcm.analysis.saliency import CLASS_COLOR, CLEAR_FRACTION, overlay_saliency
from gcm.inference.prediction import Prediction
from gcm.inference.recognizer import Recognizer
from gcm.plotting.grids import encode_data_uri

STYLESHEET_PATH = Path(__file__).with_suffix(".css")


def describe_verdict(prediction: Prediction) -> str:
    if prediction.is_rejected_as_outlier:
        return "unseen, outlier"
    return prediction.verdict + ("" if prediction.label is None else f", class {prediction.label}")


def show_input_image(image: np.ndarray) -> None:
    st.html(f'<img class="heatmap-input" src="{encode_data_uri(image)}" alt="The model\'s input">')


def show_gate_card(heatmap: GateHeatmap, model: Recognizer, opacity: float) -> None:
    original = heatmap.predictions[0]
    # The smallest mask that changes the verdict is the most informative one.
    fraction = next(
        (fraction for fraction, masked in heatmap.predictions.items() if masked.verdict != original.verdict),
        MASKED_FRACTION,
    )
    masked = heatmap.predictions[fraction]
    text = (
        f"The gate's score is <b>{original.score:.3f}</b>, {'above' if heatmap.is_above_threshold else 'within'} the "
        f"threshold of {original.threshold:.3f}. "
    )
    title = f"What makes it {original.verdict}?"
    if original.is_rejected_as_outlier:
        title = "What keeps its score low?"
        text += "The image is still <b>unseen</b>, because the outlier test, which this map does not show, rejects it. "
    elif is_outlier(original, model):
        text += "This score comes from the outlier test of colors and textures, not from a counterfactual. "
    effect = (original.score - masked.score) * (1 if heatmap.is_above_threshold else -1)
    if effect > heatmap.min_effect:
        change = "becomes" if masked.verdict != original.verdict else "stays"
        text += (
            f"With the hottest {fraction:.0%} masked, it is <b>{masked.score:.3f}</b>, and the verdict {change} "
            f"<b>{escape(describe_verdict(masked))}</b>."
        )
    else:
        text += (
            f"<b>No single region is the cause:</b> with the hottest {fraction:.0%} masked, it is {masked.score:.3f}."
        )
    _show_card(
        title,
        heatmap.render(opacity),
        text,
        heatmap.get_color(),
        f"Effect on the score: 0 to {max(heatmap.min_effect, heatmap.values.max()):.3f}",
    )


def show_class_card(heatmaps: ClassHeatmaps, opacity: float) -> None:
    """Shows the first of `heatmaps`."""
    name = heatmaps.class_names[0]
    margin = heatmaps.margins[0]
    _show_card(
        f"What points to class {name}?",
        overlay_saliency(heatmaps.images, heatmaps.maps, opacity)[0],
        f"The classifier's margin for {escape(name)} over the best other class is <b>{margin:.1f}</b> logits. With the "
        f"hottest {MASKED_FRACTION:.0%} masked, it is <b>{heatmaps.masked_margins[0]:.1f}</b>.",
        CLASS_COLOR,
        "From no evidence to the strongest" if heatmaps.maps[0].max() > 0 else "No region supports this class",
    )


def _show_card(title: str, overlay: np.ndarray, text_html: str, color: str, scale_label: str) -> None:
    st.html(
        f'<section class="heatmap-card"><img src="{encode_data_uri(overlay)}" alt="Heatmap: {escape(title)}">'
        f"<h2>{escape(title)}</h2><p>{text_html}</p>"
        f'<small><i style="background: linear-gradient(to right, transparent {CLEAR_FRACTION:.0%}, {color})"></i>'
        f"{scale_label}</small></section>"
    )
