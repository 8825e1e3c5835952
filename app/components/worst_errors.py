"""The Gate page's worst errors of each type."""

from dataclasses import replace

import numpy as np
import streamlit as st

from components.download import show_download_prompt
from components.picker import FILTER_LABELS
from components.thumbnails import Thumbnail, build_score_thumbnails, show_thumbnails
from gcm.analysis.testset_index import SampleFilter, TestSetIndex
from session import open_error_in_explore

ERRORS_PER_TYPE = 10
ERROR_DESCRIPTIONS = {
    SampleFilter.FALSE_ACCEPT: "These unseen samples were predicted as seen.",
    SampleFilter.FALSE_REJECT: "These seen samples were predicted as unseen.",
    SampleFilter.MISCLASSIFIED: "The gate was correct, but the predicted class is wrong.",
}


def build_error_thumbnails(
    test_set: TestSetIndex, error_indices: np.ndarray, gate: str, threshold: float
) -> list[Thumbnail]:
    """Returns the first available samples of `error_indices`, captioned with their prediction, rank and score."""
    predictions = test_set.scores.predict_labels(gate, threshold)
    prediction_names = [*test_set.model.classes, "none"]
    shown_indices = test_set.filter_available(error_indices)[:ERRORS_PER_TYPE]
    ranks = {index: rank for rank, index in enumerate(error_indices.tolist(), 1)}
    return [
        replace(
            thumbnail,
            caption=f"{thumbnail.caption} → {prediction_names[predictions[thumbnail.id]]}\n"
            f"rank {ranks[thumbnail.id]:,}\nscore {test_set.scores.gate_scores[gate][thumbnail.id]:.3f}",
        )
        for thumbnail in build_score_thumbnails(test_set, shown_indices, gate)
    ]


def show_worst_errors(test_set: TestSetIndex, gate: str, threshold: float) -> None:
    model = test_set.model
    errors = {error_type: test_set.find_indices(error_type, gate, threshold) for error_type in ERROR_DESCRIPTIONS}
    worst_indices = np.concatenate([indices[:ERRORS_PER_TYPE] for indices in errors.values()])
    if len(test_set.filter_available(worst_indices)) == len(worst_indices):
        heading = "The worst errors"
    else:
        heading = f"The worst errors are not all available{' offline' if model.config.benchmark else ''}"
    st.header(heading, anchor=False)
    st.caption(
        "Each caption gives the true class → the prediction, the rank among errors of its type (1 is the worst), and "
        "the gate's score. Click an image to open it in Explore."
    )
    for column, (error_type, indices) in zip(st.columns(3, gap="medium"), errors.items(), strict=True):
        with column:
            st.markdown(f"**{FILTER_LABELS[error_type]}: {len(indices):,}**  \n{ERROR_DESCRIPTIONS[error_type]}")
            if not (thumbnails := build_error_thumbnails(test_set, indices, gate, threshold)):
                st.caption(
                    "None of these images is available." if len(indices) else "There are none at this threshold."
                )
            elif (index := show_thumbnails(thumbnails, error_type, min_width=72, is_clickable=True)) is not None:
                open_error_in_explore(test_set, index, gate, threshold)
    if (gate, threshold) != (model.config.gate, model.threshold):
        st.caption("Explore uses the model's own gate and saved threshold, so its verdict may differ.")
    show_download_prompt(test_set)
