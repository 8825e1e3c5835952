"""Explore's panels that vary the style or blend classes."""

import streamlit as st

import cache
from components.strips import show_counterfactual_strip, show_prior_strip
from components.thumbnails import Thumbnail, build_sample_thumbnails, show_large_image, show_thumbnails
from gcm.analysis.testset_index import SampleFilter
from session import SessionContext
from view_state import bind_choice, read_parameter, update_view

STYLE_CANDIDATE_COUNT = 10
BLEND_PERCENT_STEP = 5


def show_prior_comparison(session: SessionContext) -> None:
    explanation = session.explanation
    source_column, strip_column = st.columns([1, 4], gap="small", vertical_alignment="center")
    with source_column, st.container(key="prior_source"):
        show_large_image(explanation.image, explanation.image_caption)
    with strip_column, st.container():
        st.markdown("**With abduction,** the style z is inferred from this image.")
        show_counterfactual_strip(explanation, "strip", session.target)
        st.markdown("**Without abduction,** z is random, so these do not depend on the image.")
        show_prior_strip(explanation, "prior")
        st.caption("Each number is a distance to the image, measured as the gate does.")


def show_blend(session: SessionContext) -> None:
    explanation = session.explanation
    image_column, controls_column = st.columns([1, 2], gap="medium")
    left_column, right_column = controls_column.columns(2, gap="xsmall", wrap=False)
    classes = explanation.classes
    start_class = left_column.selectbox("From", classes, **bind_choice("from", classes, explanation.nearest_class))
    end_class = right_column.selectbox("To", classes, **bind_choice("to", classes, explanation.ranked_classes[-1]))
    percent = controls_column.slider(
        "Interpolation weight",
        0,
        100,
        step=BLEND_PERCENT_STEP,
        format="%d%%",
        **bind_choice("blend", range(0, 101, BLEND_PERCENT_STEP), 50),
    )
    controls_column.caption("A class is an attribute vector y, so two classes can be interpolated.")
    with image_column, st.container(key="blended"):
        show_large_image(explanation.render_interpolation(start_class, end_class, percent / 100))


def show_style_swap(session: SessionContext) -> None:
    test_set = session.test_set
    explanation = session.explanation
    seen_indices = test_set.filter_available(test_set.find_indices(SampleFilter.SEEN))
    candidate_indices: list[int] = seen_indices[seen_indices != session.sample_index][:STYLE_CANDIDATE_COUNT].tolist()
    if not candidate_indices:
        st.caption("A style swap requires a second test image.")
        return
    default_index = next(
        (index for index in candidate_indices if test_set.get_true_class(index) != explanation.nearest_class),
        candidate_indices[0],
    )
    candidates_by_id = {test_set.sample_ids[index]: index for index in candidate_indices}
    sample_index = read_parameter("style", default_index, candidates_by_id.__getitem__)
    st.markdown("Choose a second image, B, to exchange styles with.")
    show_thumbnails(
        build_sample_thumbnails(test_set, candidate_indices, sample_index),
        "second",
        STYLE_CANDIDATE_COUNT,
        on_select=lambda index: update_view(style=test_set.sample_ids[index]),
    )
    other_explanation = cache.explain_sample(session.model_key, sample_index)
    first_class, second_class = (entry.label or entry.nearest_class for entry in (explanation, other_explanation))
    thumbnails = [
        Thumbnail(explanation.image, "A"),
        Thumbnail(other_explanation.image, "B"),
        Thumbnail(other_explanation.render_counterfactual(first_class), f"A's class ({first_class}), B's style z"),
        Thumbnail(explanation.render_counterfactual(second_class), f"B's class ({second_class}), A's style z"),
    ]
    show_thumbnails(thumbnails, "swapped", 4)
