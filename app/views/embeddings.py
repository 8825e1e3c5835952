"""The Embeddings page: real samples and counterfactuals in one two-dimensional projection."""

from pathlib import Path

import numpy as np
import streamlit as st

from charts import projection_chart
from charts.projection_chart import ColorMode
from charts.projection_overlays import ProjectedSample
from components import point_details
from components.chart_display import get_foreground_color
from components.download import show_download_prompt
from components.picker import show_compact_picker, show_missing_image_notice
from components.point_export import show_export_button
from components.point_preview import show_point_preview
from components.point_selection import select_points
from components.segments import select_segment
from components.text import escape_markdown, show_error
from gcm.analysis.projections import PROJECTION_KEYS, ProjectionCache, ProjectionKey, ProjectionMethod
from gcm.evaluation.embeddings import (
    COUNTERFACTUAL_LAYER,
    PRIOR_LAYER,
    REAL_SEEN_LAYER,
    REAL_UNSEEN_LAYER,
    EmbeddingSet,
    EmbeddingSpace,
    embed_explanation,
)
from gcm.inference.explanation import Explanation
from gcm.utils.processes import read_last_log_line
from session import SessionContext, get_session
from view_state import bind_choice, bind_choices

# The labels are also the values of the URL parameters `map` and `space`.
METHOD_LABELS = {ProjectionMethod.UMAP: "UMAP", ProjectionMethod.TSNE: "t-SNE", ProjectionMethod.PCA: "PCA"}
SPACE_DESCRIPTIONS = {
    EmbeddingSpace.FEATURES: (
        "Features",
        "This space holds the classifier's features. A faithful counterfactual lies among real images of its target "
        "class.",
    ),
    EmbeddingSpace.Z: (
        "Style z",
        "The style z encodes everything except the class. After successful training, the classes overlap here, and a "
        "class swap barely moves a sample.",
    ),
    EmbeddingSpace.Y: (
        "Class y",
        "This space holds the class attribute y that the model infers. A class swap should move a sample to the "
        "cluster of its target class.",
    ),
}
TOOL_LABELS = {"pan": "Click", "lasso": "Lasso"}  # By Plotly drag mode.
COLOR_LABELS = {ColorMode.LAYER: "Layer", ColorMode.CLASS: "Class", ColorMode.SCORE: "Score"}
PRIOR_LINES_LAYER = -1  # The paper's Fig. 4b. It belongs to the current sample, so no stored entry has this layer.
LAYER_LABELS = {layer: name for layer, (name, _, _) in projection_chart.LAYER_STYLES.items()} | {
    PRIOR_LINES_LAYER: "Lines to random z"
}
# The values of the URL parameter `layers`.
LAYER_NAMES = {
    REAL_SEEN_LAYER: "seen",
    REAL_UNSEEN_LAYER: "unseen",
    COUNTERFACTUAL_LAYER: "counterfactuals",
    PRIOR_LAYER: "random",
    PRIOR_LINES_LAYER: "prior_lines",
}
STYLESHEET_PATH = Path(__file__).with_suffix(".css")


@st.fragment(run_every=2)
def wait_for_projection(projections: ProjectionCache, projection_key: ProjectionKey) -> None:
    if projection_key in projections.completed_keys:
        st.rerun()
    if projections.is_worker_running():
        st.progress(
            len(projections.completed_keys) / len(PROJECTION_KEYS),
            f"This model's projections are being computed: {len(projections.completed_keys)} of {len(PROJECTION_KEYS)} "
            "are ready.",
        )
        st.caption(
            "PCA takes seconds, and UMAP takes a minute or two. The results are saved, even if you leave this page."
        )
    else:
        show_error(f"The projections could not be computed. {read_last_log_line(projections.log_path)}")
        if st.button("Try again"):
            projections.start_background_worker()


def describe_approximation(sample: ProjectedSample | None) -> str:
    if sample is None or sample.is_exact.all():
        return ""
    subject = "Your image's generations are" if sample.is_exact[0] else "Your image and its generations are"
    return f" {subject} not in the stored projection, so their positions are estimated from their nearest neighbors."


def show_prior_comparison(sample: ProjectedSample) -> None:
    """States the paper's Fig. 4 in the original space, because a projection distorts the lengths of the lines."""
    counterfactual_distance, prior_distance = sample.measure_nearest_distances()
    st.markdown(
        f"The nearest counterfactual (solid lines) is at distance **{counterfactual_distance:.2f}** before the "
        f"projection, and the nearest generation from a random z (dashed) at **{prior_distance:.2f}**. This is the "
        "paper's Fig. 4."
    )


def project_sample(
    explanation: Explanation,
    embedding_set: EmbeddingSet,
    space: EmbeddingSpace,
    coordinates: np.ndarray,
    includes_prior: bool,
) -> ProjectedSample:
    vectors = embed_explanation(explanation, space)
    if includes_prior:
        vectors = np.concatenate([vectors, embed_explanation(explanation, space, prior=True)[1:]])
    return ProjectedSample(
        explanation.displayed_classes, vectors, *embedding_set.estimate_coordinates(vectors, space, coordinates)
    )


def show_projection(
    session: SessionContext, projections: ProjectionCache, key: ProjectionKey, layers: list[int], color_mode: ColorMode
) -> None:
    test_set = session.test_set
    embedding_set = point_details.load_embedding_set(session.model_key)
    space = key[1]
    coordinates = projections.load_coordinates(*key)
    chart_column, detail_column = st.columns([7, 3], gap="medium")
    with detail_column:
        tool_binding = bind_choice("tool", TOOL_LABELS, "pan")
        with st.container(horizontal=True, vertical_alignment="bottom"):
            # A Streamlit chart supports click selection or lasso selection, but not both at once.
            tool = select_segment("Select by", TOOL_LABELS, tool_binding)
            show_compact_picker()

    sample = None
    if session.has_image:
        sample = project_sample(session.explanation, embedding_set, space, coordinates, PRIOR_LINES_LAYER in layers)
    is_visible = np.isin(embedding_set.layers, layers)
    with chart_column:
        is_selected = is_visible & select_points(
            lambda mask: projection_chart.plot_projection(
                test_set,
                embedding_set,
                coordinates,
                layers,
                mask & is_visible,
                sample,
                color_mode,
                get_foreground_color(),
            ).update_layout(dragmode=tool),
            len(coordinates),
            (session.model_key, key, tool, tuple(layers), color_mode, sample and sample.vectors.tobytes()),
        )
        unfaithful_count = projection_chart.find_unfaithful(test_set, embedding_set).sum()
        swap_count = embedding_set.find_swaps(test_set.scores.labels).sum()
        st.caption(
            f"{escape_markdown(SPACE_DESCRIPTIONS[space][1])} A class is named where it forms a cluster. A ring marks "
            "an unfaithful swap, whose nearest real sample is not of the target class "
            f"({unfaithful_count} of {swap_count} swaps)." + describe_approximation(sample)
        )
        show_point_preview(
            lambda index: point_details.build_embedding_thumbnail(session.model_key, index).image,
            projection_chart.find_available(test_set, embedding_set),
            str(hash(session.model_key)),  # The key itself holds a path, which a visitor must not see.
        )
    with detail_column:
        if sample is None:
            show_missing_image_notice()
        else:
            if PRIOR_LINES_LAYER in layers:
                show_prior_comparison(sample)
            point_details.show_neighbors(session, embedding_set, sample.vectors[0], space)
        point_details.show_selection(session, embedding_set, is_selected)
        show_export_button(test_set, embedding_set, coordinates, is_selected if is_selected.any() else is_visible)


def show_page(session: SessionContext) -> None:
    test_set = session.test_set
    projections = ProjectionCache.from_run(session.model.directory)
    if not projections.has_embeddings and test_set.find_default_index() is None:
        st.info("This run stores no map, and computing one requires its test images.", icon=":material/info:")
        show_download_prompt(test_set)
        return

    st.html(STYLESHEET_PATH)
    space_titles = {space: title for space, (title, _) in SPACE_DESCRIPTIONS.items()}
    method_binding = bind_choice("map", METHOD_LABELS, projections.default_method)
    space_binding = bind_choice("space", space_titles, EmbeddingSpace.FEATURES)
    color_binding = bind_choice("color", list(ColorMode), ColorMode.LAYER)
    layer_binding = bind_choices("layers", LAYER_NAMES, [REAL_SEEN_LAYER, REAL_UNSEEN_LAYER, COUNTERFACTUAL_LAYER])
    with st.container(key="map_controls", horizontal=True, vertical_alignment="bottom", gap="small"):
        method = select_segment("Projection", METHOD_LABELS, method_binding)
        space = select_segment("Space", space_titles, space_binding)
        color_mode = select_segment("Color by", COLOR_LABELS, color_binding)
        layers = st.pills(
            "Layers", LAYER_LABELS, selection_mode="multi", format_func=LAYER_LABELS.__getitem__, **layer_binding
        )

    if (method, space) not in projections.completed_keys:
        projections.start_background_worker()
        wait_for_projection(projections, (method, space))
    else:
        show_projection(session, projections, (method, space), layers, color_mode)


show_page(get_session())
