"""The banner that compares the classifier's answer, the gate's verdict and the true class."""

from html import escape

import streamlit as st

from components.outliers import is_outlier
from components.text import format_probability
from gcm.evaluation.borderline import find_borderline
from gcm.plotting.style import get_verdict_color
from session import SessionContext, get_user_file_name


def show_verdict(session: SessionContext) -> None:
    """Shows the banner. A borderline verdict is hatched, and a wrong one has a filled last cell."""
    explanation = session.explanation
    classifier_label, probability = explanation.classifier_prediction
    is_borderline = find_borderline([explanation], session.model, session.test_set.scores)[0]
    error = find_error(session)
    css_classes = ["verdict", *(["borderline"] if is_borderline else []), *(["wrong"] if error else [])]
    classifier_mark = "" if session.true_class in (None, classifier_label) else "✗&nbsp;"
    borderline_tag = " <mark>Borderline</mark>" if is_borderline else ""
    st.html(
        f'<div class="{" ".join(css_classes)}" style="--verdict-color: {get_verdict_color(explanation.verdict)}">'
        f'<div class="classifier"><small>Classifier alone</small> '
        f"<b>{classifier_mark}Calls it {escape(classifier_label)}</b> "
        f"{format_probability(probability)} confident</div> "
        f'<div class="gate"><small>With the counterfactual gate{borderline_tag}</small> '
        f"<b>{escape(explanation.headline)}</b> {escape(_describe_reason(session))}</div> "
        f'<div class="ground-truth">{_format_ground_truth(session, error)}</div></div>'
    )


def _describe_reason(session: SessionContext) -> str:
    """An outlier's score is not a distance, so it is stated also if the distances alone reject the image."""
    explanation = session.explanation
    nearest_distance = explanation.distances[explanation.nearest_class]
    if is_outlier(explanation, session.model) and explanation.threshold < nearest_distance < explanation.score:
        return f"{explanation.reason} The outlier test also rejects it, with a score of {explanation.score:.3f}."
    return explanation.reason


def find_error(session: SessionContext) -> str | None:
    """Returns the kind of the model's error, or None if it is correct or the true class is unknown."""
    if session.sample_index is None:
        return None
    is_seen = session.test_set.scores.is_seen[session.sample_index]
    if is_seen != (session.explanation.verdict == "seen"):
        return "Wrongly rejected" if is_seen else "Wrongly accepted"
    expected_label = session.true_class if session.true_class in session.model.classes else None
    return None if session.explanation.label == expected_label else "Wrongly named"


def _format_ground_truth(session: SessionContext, error: str | None) -> str:
    if session.sample_index is None:
        file_name = get_user_file_name()
        name_line = (
            f'<small class="file-name" title="{escape(file_name)}">{escape(file_name)}</small> ' if file_name else ""
        )
        return f"{name_line}This is your image, so its true class is unknown."
    true_class = escape(str(session.true_class))
    domain = "Seen" if session.test_set.scores.is_seen[session.sample_index] else "Unseen"
    outcome = f"✗&nbsp;{error}" if error else "✓&nbsp;Gate correct"
    return f"<small>True class: {true_class}</small> <b>{outcome}</b> {domain} in training"
