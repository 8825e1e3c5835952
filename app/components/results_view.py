"""The stored benchmark results, beside the published ones."""

from collections.abc import Iterable

import streamlit as st

from components.text import escape_markdown
from gcm.analysis import result_tables as tables
from gcm.analysis.benchmark_results import load_experiment, load_result
from gcm.data.registry import BENCHMARKS
from gcm.evaluation.comparison_text import join_phrases
from gcm.gates import find_gate

OPEN_SET_EXPERIMENTS = tables.OPEN_SET_DATASETS
ZERO_SHOT_EXPERIMENTS = tuple(f"{dataset}-full" for dataset in tables.ZERO_SHOT_DATASETS)
ENTANGLED_EXPERIMENTS = tuple(f"{dataset}-entangled" for dataset in tables.ZERO_SHOT_DATASETS)
EQUAL_TIME_EXPERIMENTS = tuple(f"equal-time-{dataset}" for dataset in tables.OPEN_SET_DATASETS)


def show_table(rows: list[tables.Row], *experiments: str) -> None:
    """Shows `rows`, which come from `experiments`. Published rows are in italics, and our gate's row is bold."""
    if not rows:
        st.info("This benchmark has not been run yet.", icon=":material/info:")
        return
    _show_recipe_notice(experiments)
    columns = list(dict.fromkeys(column for row in rows for column in row))
    st.table([{column: _format_cell(row, column) for column in columns} for row in rows], hide_index=True)


def show_results() -> None:
    baseline_rows = tables.build_baseline_table()
    st.markdown(
        "**F1 over the paper's five splits (its Table 6), in percent.** Every row uses the paper's F1, the harmonic "
        "mean of macro precision and macro recall, which is usually higher than the standard macro-F1. The bundled "
        "open-set models are split 1, the **development split**: its test results guided our design. "
        + _describe_baselines(baseline_rows)
    )
    with st.container(key="f1_table"):
        show_table(tables.build_f1_table(), *OPEN_SET_EXPERIMENTS)
    st.caption(
        "Measured rows give the mean and the standard deviation over splits. They share our classifier and our rule "
        "for the threshold, so compare the two Softmax rows before crediting a difference from the paper to "
        "counterfactuals. The paper's gate and CGDL run on our compact networks. The paper's Table 6 differs from the "
        "mean of its own Table A4, so both are listed. One model serves all splits of CIFAR+10 and CIFAR+50."
    )
    st.header("The strongest baseline on each data set", anchor=False)
    st.caption(
        "A positive lead means that the baseline beats our gate, and a few tenths of a point may be noise. FLO and "
        "colored digits are zero-shot: **H** is the harmonic mean of the accuracies on seen and on unseen classes."
    )
    with st.container(key="baseline_table"):
        show_table(baseline_rows, *OPEN_SET_EXPERIMENTS, *ZERO_SHOT_EXPERIMENTS, *EQUAL_TIME_EXPERIMENTS)
    st.header("Our gate without the development split, and in standard metrics", anchor=False)
    show_table(tables.build_default_gate_table(), *OPEN_SET_EXPERIMENTS)
    st.header("CIFAR-10 on the splits of ARPL, which later papers use", anchor=False)
    show_table(tables.build_gate_table("arpl", ("auroc", "oscr", "macro_f1")), "arpl")
    st.caption("ARPL has five splits, of which the first two are identical.")
    st.caption(
        "The commands `python -m benchmarks.open_set` and `python -m benchmarks.zero_shot` wrote these results to "
        "`benchmarks/results/`."
    )


def show_zero_shot_results(metrics: tuple[str, ...]) -> None:
    for dataset, experiment in zip(tables.ZERO_SHOT_DATASETS, ZERO_SHOT_EXPERIMENTS, strict=True):
        st.header(BENCHMARKS[dataset].title, anchor=False)
        show_table(tables.build_gate_table(experiment, metrics), experiment)
    st.header("GCM-CF on the paper's data sets", anchor=False)
    show_table(tables.build_published_zero_shot_table())
    st.caption(
        "Values are percentages, with the standard deviation over seeds. **U** and **S** are the mean per-class "
        "accuracies on unseen and seen classes, and **H** is their harmonic mean."
    )


def show_ablation() -> None:
    rows = tables.build_ablation_table()
    if all(row["Source"] == tables.PUBLISHED for row in rows):
        st.info("Our ablation has not been run yet: `python -m benchmarks.ablation` runs it.", icon=":material/info:")
    show_table(rows, *(f"ablation-{variant}" for variant in tables.ABLATION_TITLES))


def _show_recipe_notice(experiments: Iterable[str]) -> None:
    """Counts the results of `experiments` that predate the present training code, which records its revisions."""
    results = [
        result for name in experiments for result in (*load_experiment(name).values(), load_result(name)) if result
    ]
    if outdated_count := sum("code_revisions" not in result for result in results):
        st.markdown(
            f":orange-badge[Earlier recipe] {outdated_count} of the {len(results)} runs in this table used an earlier "
            "training recipe, so a new run can give other values."
        )


def _describe_baselines(rows: list[tables.Row]) -> str:
    wins = [
        f"**{row['Baseline']}** on {row['Data']} ({row['Its score']} against {row['Our gate']})"
        for row in rows
        if float(row["Its lead"]) > 0
    ]
    return f"Our gate is beaten by {join_phrases(wins)}." if wins else "No baseline beats our gate in these results."


def _format_cell(row: tables.Row, column: str) -> str:
    text = row.get(column, "")
    if text in ("", tables.NOT_RUN):
        return text and f":gray[{text}]"
    text = escape_markdown(text)
    if row.get("Source") == tables.PUBLISHED:
        return f":violet[*{text}*]"
    return f"**{text}**" if row.get("Method") == find_gate(tables.DEFAULT_GATE).title else text
