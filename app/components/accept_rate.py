"""The Gate page's accept rate: a preview for everyone, which the owner can save in the run."""

from contextlib import suppress

import streamlit as st

import cache
from access import is_owner
from components.text import escape_markdown, show_error
from gcm.errors import GcmError
from gcm.evaluation import operating_point
from gcm.evaluation.validation_scores import ValidationScores
from gcm.inference.recognizer import Recognizer
from view_state import get_view, update_view

SAVED_OPTION = "saved"
SUGGESTED_RATES = ("0.8", "0.9", "0.95", "0.99")


@st.cache_resource(max_entries=8, show_spinner="Scoring the validation samples…")
def _load_validation_scores(model_key: cache.ModelKey) -> ValidationScores:
    return operating_point.load_validation_scores(cache.load_test_set(model_key).model)


@st.cache_resource(max_entries=16, show_spinner=False)
def _calibrate_model(model_key: cache.ModelKey, accept_rate: float) -> Recognizer:
    model = cache.load_test_set(model_key).model
    return operating_point.calibrate_thresholds(model, _load_validation_scores(model_key), accept_rate)


def parse_accept_rate(text: str) -> float:
    """Parses a fraction, such as "0.95", or a percentage, such as "95%"."""
    try:
        return round(float(text.removesuffix("%")) / (100 if text.endswith("%") else 1), 12)
    except ValueError as error:
        raise GcmError(f"The accept rate must be a number such as 0.95 or 95%, not '{text}'.") from error


def show_accept_rate_selector(model: Recognizer) -> None:
    saved = model.manifest.operating_point
    selected = st.session_state.accept_rate = get_view().get("accept_rate", SAVED_OPTION)

    def format_option(option: str) -> str:
        if option == SAVED_OPTION:
            return f"{100 * saved.accept_rate:g}% (saved)" if saved else "As trained"
        with suppress(GcmError):
            if 0 < (rate := parse_accept_rate(option)) < 1:
                return f"{100 * rate:g}%"
        return option

    def handle_change() -> None:
        text = st.session_state.accept_rate.strip()
        with suppress(GcmError):
            text = str(parse_accept_rate(text))
        update_view(accept_rate=None if text == SAVED_OPTION else text, threshold=None)

    st.selectbox(
        "Accept rate",
        list(dict.fromkeys([SAVED_OPTION, *SUGGESTED_RATES, selected])),
        format_func=format_option,
        key="accept_rate",
        on_change=handle_change,
        accept_new_options=True,
        help="The rate of seen samples that the threshold should accept. Choose one, or type one such as 97%.",
        width=150,
    )


def load_previewed_model(model_key: cache.ModelKey) -> Recognizer | None:
    """Returns the model with the view's accept rate, or None without one. Raises `GcmError` if it is refused."""
    text = get_view().get("accept_rate")
    return None if text is None else _calibrate_model(model_key, parse_accept_rate(text))


def show_save_button(model: Recognizer, previewed_model: Recognizer | None) -> None:
    """Lets the owner save the previewed accept rate or, without a preview, restore the trained thresholds."""
    if not is_owner() or not (previewed_model or model.manifest.operating_point):
        return
    preview = previewed_model.manifest.operating_point if previewed_model else None
    problem = operating_point.find_save_problem(model.directory)
    is_clicked = st.button(
        "Save" if preview else "Restore trained threshold",
        key="save_accept_rate" if preview else "restore_threshold",
        type="primary" if preview else "secondary",
        disabled=problem is not None,
        help=escape_markdown(problem or "Every page, the command line and Python then use this threshold."),
    )
    if not is_clicked:
        return
    try:
        with st.spinner("Saving…"):
            # Every cache of the app is keyed by the manifest's modification time, which this changes.
            operating_point.save_accept_rate(model, preview.accept_rate if preview else None)
    except (GcmError, OSError) as error:
        show_error(error)
    else:
        update_view(accept_rate=None, threshold=None)
        st.rerun()
