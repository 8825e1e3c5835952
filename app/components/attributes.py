"""Widgets and charts for a zero-shot model's attributes."""

import numpy as np
import streamlit as st

import cache
from charts.attribute_charts import plot_attribute_changes, plot_correlation_matrix
from components.chart_display import show_chart
from components.text import escape_markdown
from components.thumbnails import show_large_image
from components.vector_edits import read_vector_edits, write_vector_edits
from gcm.analysis.attributes import AttributeCorrelations, find_largest_changes, rebalance_attributes
from session import get_session

MAX_SLIDERS_WITHOUT_SCROLLING = 20


def show_attribute_changes(height: int = 190) -> None:
    """Shows the largest attribute changes from the sample's predicted class to the target class."""
    session = get_session()
    source_class = session.explanation.label or session.explanation.nearest_class
    if changes := find_largest_changes(
        session.model.manifest, *session.explanation.get_attributes(source_class, session.target)
    ):
        show_chart(plot_attribute_changes(changes, height), "changes")
        st.caption(f"These attributes differ most from {escape_markdown(source_class)}.")
    else:
        st.caption("No attribute changes.")


def show_attribute_sliders() -> None:
    session = get_session()
    explanation = session.explanation
    manifest = session.model.manifest
    image_column, slider_column = st.columns([1, 3], gap="medium")
    minimums, maximums = np.min(manifest.attributes, 0).tolist(), np.max(manifest.attributes, 0).tolist()
    target_vector = np.array(manifest.attributes[session.model.classes.index(session.target)])
    edits = read_vector_edits("attributes", minimums, maximums)
    attribute_vector = [edits.get(index, float(value)) for index, value in enumerate(target_vector)]
    varying_indices = [index for index in range(len(attribute_vector)) if minimums[index] < maximums[index]]
    keys = [f"attribute-{index}" for index in range(len(attribute_vector))]
    for index in varying_indices:
        st.session_state[keys[index]] = attribute_vector[index]

    def rebalance_sliders(changed_index: int) -> None:
        values = np.array(attribute_vector)
        values[changed_index] = st.session_state[keys[changed_index]]
        values = rebalance_attributes(np.array(manifest.attributes), values, changed_index).clip(minimums, maximums)
        changed_indices = np.flatnonzero(values != target_vector).tolist()
        write_vector_edits("attributes", {index: values[index] for index in changed_indices})

    is_scrollable = len(varying_indices) > MAX_SLIDERS_WITHOUT_SCROLLING
    with slider_column.container(
        key="attribute_sliders", height=330 if is_scrollable else "content", border=is_scrollable
    ):
        for index in varying_indices:
            st.slider(
                escape_markdown(manifest.attribute_names[index]),
                minimums[index],
                maximums[index],
                step=(maximums[index] - minimums[index]) / 20,
                format="%.3g",
                key=keys[index],
                on_change=rebalance_sliders,
                args=(index,),
            )
    with image_column, st.container(key="described"):
        origin = (
            ("Edited attributes: the gate did not measure this image" if edits else "Generated image")
            if session.model.generates_images
            else f"Retrieved image ({escape_markdown(explanation.find_retrieved_class(attribute_vector))})"
        )
        show_large_image(
            explanation.render_attributes(attribute_vector)[0],
            f"{origin}. The sliders start at {escape_markdown(session.target)}.",
        )


@st.cache_data(max_entries=8, show_spinner=False)
def _compute_correlations(model_key: cache.ModelKey) -> AttributeCorrelations:
    return AttributeCorrelations.from_manifest(cache.load_test_set(model_key).model.manifest)


def show_attribute_correlations() -> None:
    correlations = _compute_correlations(get_session().model_key)
    st.header("Why unseen classes are hard: entangled attributes", anchor=False)
    st.markdown(
        "If two attributes are strongly correlated among the seen classes, a model cannot learn them separately. "
        "Unseen classes need not have the same correlations (the paper's Fig. A1). "
        f"{escape_markdown(correlations.summary)}"
    )
    for column, domain in zip(st.columns(2, gap="medium"), ("seen", "unseen"), strict=True):
        with column:
            st.caption(f"Correlation of attributes among the **{domain}** classes")
            show_chart(
                plot_correlation_matrix(getattr(correlations, domain), correlations.names), f"entanglement_{domain}"
            )
