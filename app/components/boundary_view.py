"""The paper's Fig. 2, for a seen and an unseen class that the user selects."""

import streamlit as st

import cache
from access import redact_paths
from charts.boundary_chart import compute_axis_ranges, plot_boundary
from components.chart_display import get_foreground_color, show_chart
from components.download import show_download_prompt
from components.text import escape_markdown
from gcm.analysis.boundaries import BoundaryPanel, compare_boundaries, find_nearest_seen_class
from gcm.errors import GcmError
from gcm.plotting import style
from session import get_session
from view_state import bind_choice

PANEL_STYLES = {
    "prior": ("Fitted on prior samples", style.PRIOR_COLOR),
    "counterfactual": ("Fitted on counterfactuals", style.COUNTERFACTUAL_COLOR),
}


@st.cache_data(max_entries=64, show_spinner="Fitting the boundaries…")
def _compare_boundaries(
    model_key: cache.ModelKey, seen_class: str, unseen_class: str, is_complete: bool
) -> dict[str, BoundaryPanel]:
    """`is_complete` is part of the cache key, because a download adds samples."""
    return compare_boundaries(cache.load_test_set(model_key), seen_class, unseen_class)


def show_boundaries() -> None:
    session = get_session()
    model = session.model
    unseen_classes = model.classes[len(model.seen_classes) :]
    with st.container(horizontal=True, vertical_alignment="bottom"):
        unseen_binding = bind_choice("unseen_class", unseen_classes, unseen_classes[0])
        unseen_class = st.selectbox("Unseen class", unseen_classes, width=170, **unseen_binding)
        seen_binding = bind_choice("seen_class", model.seen_classes, find_nearest_seen_class(model, unseen_class))
        seen_class = st.selectbox("Seen class", model.seen_classes, width=170, **seen_binding)
        summary_container = st.container(key="boundary_summary")
    try:
        panels = _compare_boundaries(session.model_key, seen_class, unseen_class, session.test_set.is_complete)
    except GcmError as error:
        st.info(escape_markdown(redact_paths(error)), icon=":material/info:")
        show_download_prompt(session.test_set)
        return
    summary_container.markdown(_describe_outcome(panels["prior"], panels["counterfactual"]))
    corners = compute_axis_ranges(list(panels.values()))
    for column, (name, (title, color)) in zip(st.columns(2, gap="medium"), PANEL_STYLES.items(), strict=True):
        panel = panels[name]
        with column:
            st.markdown(
                f"**{title}.** Correct: {panel.seen_accuracy:.0%} of {len(panel.seen)} seen, and "
                f"{panel.unseen_accuracy:.0%} of {len(panel.unseen)} unseen."
            )
            show_chart(plot_boundary(panel, corners, color, get_foreground_color()), f"boundary_{name}")
    panel = panels["prior"]
    st.caption(
        f"Each dashed line is a linear SVM in the gate's {model.networks.feature_size:,}-dimensional space. It is "
        f"fitted on {panel.fitted_seen_count} **test** samples of {escape_markdown(seen_class)}, which are not shown, "
        f"and on the {len(panel.generated)} generated samples of {escape_markdown(unseen_class)}, whose z comes from "
        "the prior or is abducted from seen test samples. The paper fits on training samples, which a run does not "
        "store. The real samples shown are other test samples, and give the accuracies. These boundaries affect no "
        "verdict. The plane contains both boundaries' normals, so each point is on the same side "
        "as in the full space."
    )


def _describe_outcome(prior: BoundaryPanel, counterfactual: BoundaryPanel) -> str:
    prior_accuracy, counterfactual_accuracy = (
        (panel.seen_accuracy + panel.unseen_accuracy) / 2 for panel in (prior, counterfactual)
    )
    if prior_accuracy == counterfactual_accuracy:
        outcome = "Here both boundaries are equally accurate"
    else:
        better_source = "prior samples" if prior_accuracy > counterfactual_accuracy else "counterfactuals"
        outcome = f"Here the boundary from {better_source} is more accurate"
    return (
        f"The paper finds that prior samples give an imbalanced boundary. **{outcome}.** They lie {prior.position:.0%} "
        f"(prior) and {counterfactual.position:.0%} (counterfactuals) of the way from the real seen to the real unseen "
        "mean; 50% is balanced."
    )
