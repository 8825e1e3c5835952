"""Eq. 1 to 4, which turn counterfactuals into a verdict."""

from functools import partial

import streamlit as st

from components.distance_bars import show_distance_bars
from components.equation_card import show_equation, show_image_pair
from components.outliers import describe_outlier_test
from components.text import escape_markdown
from gcm.data.task import Task
from gcm.evaluation.report_text import describe_calibration
from gcm.inference.explanation import Explanation
from gcm.inference.recognizer import Recognizer

# The title, formula and description of the rule by which a distance gate gives the verdict.
DISTANCE_RULES = {
    Task.OPEN_SET: (
        "Eq. 4: the open-set gate",
        r"b(x) = \text{unseen if } d_{min} > \tau \text{, else seen}",
        "In open-set recognition, nothing is known about the unseen classes, so Eq. 2 is applied to every seen class. "
        r"If the distance to the nearest counterfactual, $d_{min}$, exceeds the threshold $\tau$, every seen class is "
        "ruled out.",
    ),
    Task.ZERO_SHOT: (
        "This model's gate: Eq. 4, relative to the unseen classes",
        r"b(x) = \text{unseen if } d_{min}^{seen} / d_{min}^{unseen} > \tau \text{, else seen}",
        "Eq. 4 rules out every seen class if the nearest seen counterfactual is too far. Here, that distance is "
        "divided by the distance to the nearest unseen counterfactual.",
    ),
}


def show_gate_equations(model: Recognizer, explanation: Explanation | None) -> None:
    """Shows Eq. 1 to 4, with their values for `explanation` if an image is selected."""
    st.header("From counterfactuals to a verdict", anchor=False)
    show_equation(
        "Eq. 1: the consistency rule",
        r"y^*(x) = y \;\Rightarrow\; X_y[z(x)] = x",
        "If the true class $y^*$ is $y$, setting the class to $y$ changes nothing.",
        partial(_show_distance, explanation, 0, "nearest to", "consistency") if explanation else None,
    )
    show_equation(
        "Eq. 2: its contrapositive",
        r"X_y[z(x)] \ne x \;\Rightarrow\; y^*(x) \ne y",
        "If the counterfactual differs from the image, the class is not $y$.",
        partial(_show_distance, explanation, -1, "farthest from", "contraposition") if explanation else None,
    )
    show_equation(
        "Eq. 3: the zero-shot gate",
        r"b(x) = \text{seen if } U^K < S^K \text{, else unseen}",
        "In zero-shot recognition, unseen classes have attributes, so the model can generate their counterfactuals "
        "too. A classifier is trained on those counterfactuals and on real seen samples. $S^K$ and $U^K$ are its mean "
        "top-$K$ probabilities over the seen and the unseen classes.",
        partial(_show_top_k_ratio, model, explanation) if explanation else None,
    )
    title, formula, description = DISTANCE_RULES[model.task if model.config.gate != "eq3" else Task.OPEN_SET]
    if model.config.gate != "eq3":
        description += (
            f" {describe_calibration(model.manifest)} Distances are measured in {model.describe_distances()}."
        )
    description += describe_outlier_test(model)
    show_equation(title, formula, description, partial(_show_distances, model, explanation) if explanation else None)


def _show_distance(explanation: Explanation, rank: int, relation: str, key: str) -> None:
    target = explanation.ranked_classes[rank]
    caption = f"{explanation.format_caption(target)}\ndistance {explanation.distances[target]:.2f}"
    show_image_pair(explanation, target, ("your image", caption), key)
    st.caption(f"Your image is {relation} its counterfactual for **{escape_markdown(target)}**.")


def _show_top_k_ratio(model: Recognizer, explanation: Explanation) -> None:
    if model.config.gate == "eq3":
        st.latex(rf"\log(U^K / S^K) = {explanation.score:.3g}, \quad \tau = {explanation.threshold:.3g}")
        st.caption(
            f"This value comes from our fast approximation of that classifier, with K = {model.config.top_k}. The "
            f"verdict compares it with a calibrated threshold instead of 0. {describe_calibration(model.manifest)}"
        )
    elif model.task is Task.ZERO_SHOT:
        st.markdown("This model's verdict comes from the rule below. The Gate page compares it with Eq. 3.")
    else:
        st.markdown("This model has no attributes for unseen classes, so $U^K$ is undefined. It uses Eq. 4.")


def _show_distances(model: Recognizer, explanation: Explanation) -> None:
    if model.config.gate == "eq3":
        st.markdown("This model's verdict comes from Eq. 3.")
    else:
        show_distance_bars(explanation, 300)
