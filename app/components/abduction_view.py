"""The comparison of the abducted z with other sources of z, for the Gate and Method pages."""

import streamlit as st

from gcm.evaluation import comparison_text
from gcm.evaluation.report_text import describe_faithfulness
from gcm.evaluation.schema import Report


def show_abduction(report: Report) -> None:
    if "abduction" in report:
        st.markdown(
            "**Abduction** infers the style z (pose, stroke, background) from the sample. To measure what it adds, the "
            "counterfactual gate runs again with a z that does not come from the sample, and with each class's mean in "
            "place of its counterfactual. That gate normally measures distances in the classifier's feature space."
        )
    show_abduction_tables(report)
    st.caption(f"A **swap** is a counterfactual of another class. {describe_faithfulness(report['metrics'])}")


def show_abduction_tables(report: Report) -> None:
    """Shows the AUROC of each source of z in each space, or why `report` has none."""
    if "abduction" not in report:
        st.markdown(comparison_text.describe_missing_abduction(report))
        return
    abduction = report["abduction"]
    summaries = comparison_text.describe_abduction(abduction)
    columns = st.columns(2, gap="medium")
    for column, summary, (space, estimates) in zip(columns, summaries, abduction["auroc"].items(), strict=False):
        column.markdown(f"**Distances in {comparison_text.SPACE_TITLES[space]}**")
        column.table(comparison_text.build_abduction_rows(estimates), hide_index=True)
        column.markdown(summary)
    st.caption(
        "**AUROC** is the probability, in percent, that an unseen sample scores above a seen one; guessing gives 50. "
        f"It is measured on {comparison_text.describe_abduction_samples(report)}, with 95% intervals in parentheses. "
        + comparison_text.TIE_DEFINITION
    )
