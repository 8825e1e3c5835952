"""The paper's Fig. 7: each sample's reconstruction by CGDL, above its counterfactuals."""

from dataclasses import dataclass
from html import escape

import numpy as np
import streamlit as st

import cache
from components.picker import show_compact_picker, show_missing_image_notice
from gcm.analysis.reconstructions import reconstruct_with_cgdl
from gcm.analysis.saliency import compute_saliency, overlay_saliency
from gcm.analysis.testset_index import SampleFilter
from gcm.inference.explanation import Explanation
from gcm.inference.recognizer import Recognizer
from gcm.plotting import style
from gcm.plotting.grids import encode_data_uri
from session import SessionContext, get_session

HEATMAP_OPACITY = 0.7
CLASSES_PER_GROUP = 4
RENDERED_CLASSES_PER_GROUP = 2  # A renderer takes much longer per image.


@dataclass(frozen=True)
class Column:
    explanation: Explanation
    title: str
    expected_verdict: str | None  # None for the user's image, whose class is unknown.


def show_reconstructions(rank: int = 0, has_heatmaps: bool = False) -> None:
    """Shows the selected image, then one test image for each of several unseen and seen classes.

    Each is the available image of its class at index `rank`, so no image is chosen for its result.
    """
    session = get_session()
    columns = _select_columns(session, rank)
    grid_column, text_column = st.columns([3, 2], gap="medium")
    with grid_column:
        if columns:
            with st.spinner("Generating the counterfactuals…"):
                st.html(_render_table(session.model, columns, has_heatmaps))
        else:
            show_missing_image_notice()
    with text_column:
        st.markdown(
            "**CGDL** infers the class from the image and reconstructs it, so it can also reproduce an unseen class "
            "and accept it. A **counterfactual** is generated for a given seen class, so it should match only an "
            "image of that class."
        )
        st.caption(
            "A border marks the counterfactual that is nearest in our gate's space. The last two rows give each "
            "gate's verdict, and whether it is correct. This CGDL is small and briefly trained, so its images are "
            "blurred."
            + (" The first column is the selected image." if session.has_image else "")
            + (
                " Each heatmap shows where the classifier finds the row's class, or its predicted class in the top two "
                "rows."
                if has_heatmaps
                else ""
            )
        )
        show_compact_picker()


def _select_columns(session: SessionContext, rank: int) -> list[Column]:
    test_set = session.test_set
    labels = test_set.scores.labels
    class_count = RENDERED_CLASSES_PER_GROUP if "renderer" in session.model.networks else CLASSES_PER_GROUP
    sample_indices = [] if session.sample_index is None else [session.sample_index]
    for sample_filter in (SampleFilter.UNSEEN, SampleFilter.SEEN):
        candidates = test_set.filter_available(test_set.find_indices(sample_filter))
        candidates = candidates[candidates != session.sample_index]
        for label in list(dict.fromkeys(labels[candidates].tolist()))[:class_count]:
            sample_indices.append(int(candidates[labels[candidates] == label][: rank + 1][-1]))
    columns = [
        Column(
            cache.explain_sample(session.model_key, index),
            test_set.get_true_class(index),
            "seen" if test_set.scores.is_seen[index] else "unseen",
        )
        for index in sample_indices
    ]
    is_user_image = session.has_image and session.sample_index is None
    return [Column(session.explanation, "yours", None), *columns] if is_user_image else columns


def _render_verdict(verdict: str, expected_verdict: str | None) -> str:
    if expected_verdict is None:
        return f"<td>{verdict}</td>"
    return f"<td>✓ {verdict}</td>" if verdict == expected_verdict else f"<td><b>✗ {verdict}</b></td>"


def _render_column(model: Recognizer, column: Column, classes: list[str], has_heatmaps: bool) -> list[str]:
    """Returns the HTML cells of one sample, from top to bottom."""
    explanation = column.explanation
    reconstruction = reconstruct_with_cgdl(model, explanation)
    images = np.stack([explanation.image, reconstruction.image, *map(explanation.render_counterfactual, classes)])
    if has_heatmaps:
        predicted_label = int(explanation.evidence.logits.argmax())
        targets = [predicted_label, predicted_label, *map(model.classes.index, classes)]
        images = overlay_saliency(images, compute_saliency(model, images, targets), HEATMAP_OPACITY)
    border_colors = [None, None, *map(explanation.border_colors.get, classes)]
    group = column.expected_verdict
    underline_color = style.get_verdict_color(group) if group else style.MUTED_COLOR
    return [
        f'<th style="border-color: {underline_color}">{escape(column.title)}<small>{group or "&nbsp;"}</small></th>',
        *(
            f'<td><img alt="" src="{encode_data_uri(image)}" style="border-color: {color or "transparent"}"></td>'
            for image, color in zip(images, border_colors, strict=True)
        ),
        *(_render_verdict(verdict, group) for verdict in (reconstruction.verdict, explanation.verdict)),
    ]


def _render_table(model: Recognizer, columns: list[Column], has_heatmaps: bool) -> str:
    first = columns[0].explanation
    classes = first.displayed_classes
    titles = ["", "real", "CGDL", *map(first.format_caption, classes), "CGDL gate", "our gate"]
    cells = [_render_column(model, column, classes, has_heatmaps) for column in columns]
    rows = "".join(
        f'<tr><th scope="row">{escape(title)}</th>{"".join(row)}</tr>'
        for title, *row in zip(titles, *cells, strict=True)
    )
    return f'<div class="reconstructions"><table>{rows}</table></div>'
