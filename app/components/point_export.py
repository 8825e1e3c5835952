"""The CSV export of the Embeddings page's points."""

import numpy as np
import streamlit as st

from charts.projection_chart import LAYER_STYLES, find_unfaithful
from components.text import format_count
from gcm.analysis.testset_index import TestSetIndex
from gcm.evaluation.embeddings import EmbeddingSet
from gcm.utils.csv_format import format_csv


def format_projection_csv(
    test_set: TestSetIndex, embedding_set: EmbeddingSet, coordinates: np.ndarray, mask: np.ndarray
) -> str:
    """Returns one CSV row for each entry of `embedding_set` that `mask` selects."""
    columns = (
        embedding_set.sample_indices,
        embedding_set.layers,
        embedding_set.targets,
        find_unfaithful(test_set, embedding_set),
        coordinates,
    )
    rows = [
        (
            test_set.sample_ids[sample_index],
            LAYER_STYLES[layer][0],
            test_set.get_true_class(sample_index),
            test_set.class_names[target] if target >= 0 else None,
            int(is_unfaithful),
            *xy,
        )
        for sample_index, layer, target, is_unfaithful, xy in zip(
            *(column[mask].tolist() for column in columns), strict=True
        )
    ]
    return format_csv([["sample", "layer", "truth", "target", "unfaithful", "x", "y"], *rows])


def show_export_button(
    test_set: TestSetIndex, embedding_set: EmbeddingSet, coordinates: np.ndarray, mask: np.ndarray
) -> None:
    st.download_button(
        f"Export CSV ({format_count(mask.sum(), 'point')})",
        lambda: format_projection_csv(test_set, embedding_set, coordinates, mask).encode("utf-8-sig"),
        "map.csv",
        "text/csv",
        on_click="ignore",
        icon=":material/download:",
    )
