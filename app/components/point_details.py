"""The images beside the Embeddings page's chart: the sample's neighbors, and the selected points."""

from dataclasses import replace

import numpy as np
import streamlit as st

import cache
from charts import projection_chart
from components.download import show_download_prompt
from components.thumbnails import Thumbnail, build_sample_thumbnails, select_page, show_thumbnails
from gcm.analysis.projections import ProjectionCache
from gcm.evaluation.embeddings import PRIOR_LAYER, EmbeddingSet, EmbeddingSpace
from session import SessionContext, open_in_explore
from view_state import get_view, update_view

SELECTION_PAGE_SIZE = 12


@st.cache_resource(max_entries=8, show_spinner=False)
def load_embedding_set(model_key: cache.ModelKey) -> EmbeddingSet:
    return ProjectionCache.from_run(cache.load_test_set(model_key).model.directory).load_embeddings()


def show_neighbors(
    session: SessionContext, embedding_set: EmbeddingSet, vector: np.ndarray, space: EmbeddingSpace
) -> None:
    test_set = session.test_set
    st.header("Nearest real images", anchor=False)
    neighbor_indices, distances = embedding_set.find_neighbors(
        vector[None], space, len(embedding_set.sample_indices), real_only=True
    )
    sample_indices = embedding_set.sample_indices[neighbor_indices[0]]
    distance_by_sample = dict(zip(sample_indices.tolist(), distances[0], strict=True))
    neighbor_thumbnails = build_sample_thumbnails(
        test_set, test_set.filter_available(sample_indices[sample_indices != session.sample_index])[:3]
    )
    thumbnails = [
        replace(thumbnail, caption=f"{thumbnail.caption}\n{distance_by_sample[thumbnail.id]:.2f}")
        for thumbnail in neighbor_thumbnails
    ]
    show_thumbnails([Thumbnail(session.explanation.image, "★ yours"), *thumbnails], "neighbors", 4)
    if not thumbnails:
        st.caption("No test image is available to compare it with.")
        return
    candidates = "the projected real images" if test_set.is_complete else "the bundled images"
    st.caption(f"The nearest of {candidates}, with their distances before the projection.")


@st.cache_data(max_entries=200, show_spinner=False)
def build_embedding_thumbnail(model_key: cache.ModelKey, embedding_index: int) -> Thumbnail:
    test_set = cache.load_test_set(model_key)
    embedding_set = load_embedding_set(model_key)
    sample_index = int(embedding_set.sample_indices[embedding_index])
    layer = embedding_set.layers[embedding_index]
    if embedding_set.is_real[embedding_index]:
        return build_sample_thumbnails(test_set, [sample_index])[0]
    target = test_set.model.networks.attributes[int(embedding_set.targets[embedding_index]), None]
    image = test_set.model.render_counterfactuals(
        cache.explain_sample(model_key, sample_index).evidence, target, prior=layer == PRIOR_LAYER
    )[0, 0]
    caption = projection_chart.describe_embedding(test_set, embedding_set, embedding_index) + (
        " (unfaithful)" if projection_chart.find_unfaithful(test_set, embedding_set)[embedding_index] else ""
    )
    if not test_set.model.generates_images:
        caption = f"retrieved for {caption}"
    return Thumbnail(image, caption, sample_index, projection_chart.LAYER_STYLES[layer][1])


def show_selection(session: SessionContext, embedding_set: EmbeddingSet, is_selected: np.ndarray) -> None:
    test_set = session.test_set
    has_image = projection_chart.find_available(test_set, embedding_set)
    if not is_selected.any():
        st.header("Selected points", anchor=False)
        st.caption(
            "Click a point, or choose Lasso and draw a loop around several."
            + (" Hover over a point to see its image." if has_image.any() else "")
        )
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        st.header(f"Selected points: {is_selected.sum():,}", anchor=False, width="stretch")
        st.button("Clear", type="tertiary", icon=":material/close:", on_click=lambda: update_view(points=None))
    available_indices = np.flatnonzero(is_selected & has_image).tolist()
    grid_container = st.container()
    page_indices = available_indices[select_page("points_page", len(available_indices), SELECTION_PAGE_SIZE)]
    with grid_container:
        thumbnails = [replace(build_embedding_thumbnail(session.model_key, index), id=index) for index in page_indices]
        embedding_index = show_thumbnails(thumbnails, "selected", 4, is_clickable=True)
    if embedding_index is not None:
        target = (
            get_view().get("target")
            if embedding_set.is_real[embedding_index]
            else test_set.class_names[embedding_set.targets[embedding_index]]
        )
        open_in_explore(sample=test_set.sample_ids[embedding_set.sample_indices[embedding_index]], target=target)
    if available_indices:
        st.caption("Click an image to open it in Explore.")
    if missing_count := is_selected.sum() - len(available_indices):
        st.caption(f"No image is available for {missing_count:,} of the selected points.")
        show_download_prompt(test_set, "download_selected")
