"""The Gate page: scores, threshold, errors, the abduction ablation and baseline gates, on the whole test set."""

import copy
from pathlib import Path

import streamlit as st

import cache
from components import accept_rate
from components.abduction_view import show_abduction
from components.confusion_matrix import show_confusion_matrix
from components.gate_curves import show_curves
from components.gate_metrics import show_gate_table, show_metrics
from components.gune_view import show_gune_view
from components.text import show_error
from components.threshold_slider import select_threshold
from components.worst_errors import show_worst_errors
from gcm.analysis.testset_index import TestSetIndex
from gcm.errors import GcmError
from gcm.evaluation.curves import Curve, compute_gate_curves
from gcm.evaluation.operating_point import update_report
from gcm.evaluation.report_text import describe_calibration
from gcm.evaluation.schema import Report
from gcm.gates import find_gate
from gcm.inference.recognizer import Recognizer
from session import SessionContext, get_session
from view_state import bind_choice, create_view_fragment

STYLESHEET_PATH = Path(__file__).with_suffix(".css")


@st.cache_resource(max_entries=8, show_spinner="Evaluating the gates that were added after training…")
def evaluate_new_gates(model_key: cache.ModelKey) -> TestSetIndex:
    return cache.load_test_set(model_key).evaluate_new_gates()


# Streamlit does not hash `_test_set`, which the other two arguments determine.
@st.cache_data(max_entries=16, show_spinner=False)
def compute_curves(
    model_key: cache.ModelKey, thresholds: dict[str, float], _test_set: TestSetIndex
) -> dict[str, dict[str, Curve]]:
    return compute_gate_curves(_test_set.scores, thresholds)


@st.cache_data(max_entries=16, show_spinner="Comparing the gates at this accept rate…")
def compute_report(model_key: cache.ModelKey, thresholds: dict[str, float], _test_set: TestSetIndex) -> Report:
    report = _test_set.report
    return report if report.get("thresholds") == thresholds else update_report(report, _test_set.scores, thresholds)


def select_gate(test_set: TestSetIndex) -> str:
    default_gate = test_set.model.config.gate
    titles = {gate: find_gate(gate).title for gate in sorted(test_set.thresholds, key=default_gate.__ne__)}
    binding = bind_choice("gate", titles, default_gate)
    return st.selectbox("Gate", titles, format_func=titles.__getitem__, width=190, **binding)


def describe_threshold(model: Recognizer, previewed_model: Recognizer | None, gate: str) -> str:
    manifest = (previewed_model or model).manifest
    if manifest.operating_point and find_gate(gate).is_signed_confidence:
        return "An accept rate does not apply to this gate, so it keeps its trained γ."
    if previewed_model and gate not in manifest.thresholds:
        return "This gate was added after training, so it follows an accept rate only once that is saved."
    return describe_calibration(manifest) + (" **This is a preview on this page only.**" if previewed_model else "")


def show_controls(session: SessionContext, test_set: TestSetIndex) -> tuple[TestSetIndex, str]:
    """Returns `test_set` with the thresholds of the selected accept rate, and the selected gate."""
    row = st.container(key="gate_controls", horizontal=True, vertical_alignment="bottom")
    with row:
        gate = select_gate(test_set)
        accept_rate.show_accept_rate_selector(session.model)
    previewed_model = None
    try:
        previewed_model = accept_rate.load_previewed_model(session.model_key)
    except GcmError as error:
        show_error(f"{error} The saved threshold is shown instead.")
    with row:
        accept_rate.show_save_button(session.model, previewed_model)
        st.caption(
            f"{find_gate(gate).summary} {describe_threshold(session.model, previewed_model, gate)}", width="stretch"
        )
    if previewed_model:
        test_set = copy.copy(test_set)
        previewed = previewed_model.manifest.thresholds
        test_set.thresholds = {name: previewed.get(name, value) for name, value in test_set.thresholds.items()}
    return test_set, gate


@create_view_fragment
def show_threshold_analysis(test_set: TestSetIndex, gate: str) -> None:
    """Shows the threshold slider and everything that depends on it."""
    score_column, confusion_column = st.columns([4, 3], gap="medium")
    with score_column:
        metric_container = st.container()
        threshold = select_threshold(test_set, gate)
        with metric_container:
            show_metrics(test_set, gate, threshold)
    with confusion_column:
        show_confusion_matrix(test_set, gate, threshold)
    show_worst_errors(test_set, gate, threshold)


def show_page(session: SessionContext) -> None:
    st.html(STYLESHEET_PATH)
    test_set = session.test_set
    if test_set.unevaluated_gates and test_set.has_training_data:
        test_set = evaluate_new_gates(session.model_key)
    test_set, gate = show_controls(session, test_set)
    show_threshold_analysis(test_set, gate)
    st.header("What does abduction add?", anchor=False)
    show_abduction(test_set.report)
    show_gate_table(test_set, compute_report(session.model_key, test_set.thresholds, test_set))
    if not test_set.scores.is_seen.all():
        show_curves(compute_curves(session.model_key, test_set.thresholds, test_set), gate)
        if "gune" in session.model.networks:
            show_gune_view(test_set)


show_page(get_session())
