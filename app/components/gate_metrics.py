"""The Gate page's headline metrics, and its table of all gates."""

from dataclasses import dataclass

import streamlit as st

from components.text import escape_markdown
from gcm.analysis.testset_index import TestSetIndex
from gcm.data.task import Task
from gcm.evaluation.comparison_text import TIE_DEFINITION
from gcm.evaluation.report_text import (
    METRIC_TITLES,
    build_gate_table,
    describe_eq3_comparison,
    describe_gate_ranking,
)
from gcm.evaluation.schema import Report
from gcm.gates import find_gate

SEEN_ACCEPTED_TOOLTIP = "This is the fraction of seen-class samples that the gate accepts as seen."
ZERO_SHOT_GLOSSARY = (
    "**U** and **S** are the mean per-class accuracies on unseen and seen classes, and **H** is their harmonic mean. "
    "**CVb** is 0 when the gate is equally accurate on seen and unseen samples."
)


@dataclass(frozen=True)
class MetricHelp:
    """The explanations of one task's metrics."""

    tooltips: dict[str, str]  # The headline metrics by name, in display order.
    glossary: str  # Shown below the table of gates.


METRIC_HELP = {
    Task.OPEN_SET: MetricHelp(
        tooltips={
            "macro_f1": 'This is the mean F1 score over the seen classes and "unseen".',
            "seen_accepted": SEEN_ACCEPTED_TOOLTIP,
            "unseen_rejected": "This is the fraction of unseen-class samples that the gate rejects as unseen.",
        },
        glossary=(
            '**Macro-F1** averages F1 over the seen classes and "unseen"; the **paper\'s F1** is a more lenient '
            "variant. **OSCR** is like AUROC, but also requires the predicted class to be correct."
        ),
    ),
    Task.ZERO_SHOT: MetricHelp(
        tooltips=dict.fromkeys(("harmonic_mean", "seen_accuracy", "unseen_accuracy"), ZERO_SHOT_GLOSSARY)
        | {"seen_accepted": SEEN_ACCEPTED_TOOLTIP},
        glossary=ZERO_SHOT_GLOSSARY,
    ),
}


def show_metrics(test_set: TestSetIndex, gate: str, threshold: float) -> None:
    """Shows the headline metrics at `threshold`, and their change from the calibrated threshold."""
    calibrated = test_set.thresholds[gate]
    metrics = test_set.scores.compute_metrics(gate, threshold)
    calibrated_metrics = test_set.scores.compute_metrics(gate, calibrated)
    tooltips = METRIC_HELP[test_set.model.task].tooltips
    row = st.container(key="gate_metrics", horizontal=True, gap="xsmall")
    for name in filter(metrics.__contains__, tooltips):
        delta = f"{100 * (metrics[name] - calibrated_metrics[name]):+.1f}" if threshold != calibrated else None
        row.metric(METRIC_TITLES[name], f"{metrics[name]:.1%}", delta, help=tooltips[name])


def show_gate_table(test_set: TestSetIndex, report: Report) -> None:
    st.header("All gates on the full test set", anchor=False)
    st.markdown(describe_gate_ranking(report))
    st.table(build_gate_table(report), hide_index=True)
    notes = [
        "Values are percentages, and each threshold is set without test data. **AUROC** is the probability "
        "that an unseen sample scores above a seen one.",
        METRIC_HELP[test_set.model.task].glossary,
        "The two **controls** are the counterfactual gate without abduction. Other papers' gates run on our compact "
        "networks, so these are not their published results.",
    ]
    if "intervals" in report:
        notes.append(TIE_DEFINITION)
    if "capacity" in report["metrics"]:
        notes.append(
            f"With a perfect gate, the same experts would reach H = {100 * report['metrics']['capacity']:.1f}."
        )
    if "eq3" in report:
        notes.append(describe_eq3_comparison(report["eq3"]))
    if test_set.model.config.gates != "all":
        notes.append("Train with `--gates all` to include the gates that need their own networks.")
    notes += [
        f"{escape_markdown(find_gate(name).title)} was added after this run, and evaluating it requires the run's data."
        for name in test_set.unevaluated_gates
    ]
    st.caption(" ".join(notes))
