"""Formats the report of an outside data set as text."""

from gcm.evaluation import comparison_text
from gcm.evaluation.outside_data import FPR_METRIC
from gcm.evaluation.report_text import METRIC_TITLES, describe_rank, format_operating_point, format_table
from gcm.evaluation.schema import Estimate, OutsideReport
from gcm.gates import find_gate, get_all_gates

COLUMN_TITLES = METRIC_TITLES | {FPR_METRIC: "FPR at 95% TPR"}
COLUMN_METRICS = ("auroc", FPR_METRIC, "macro_f1", "harmonic_mean", "seen_accepted", "unseen_rejected")


def format_outside_report(report: OutsideReport) -> str:
    """Returns the text that `gcm evaluate --dataset` prints."""
    seen_count = report["seen_samples"]
    unseen_count = report["test_samples"] - seen_count
    lines = [
        f"{report['dataset']}: {seen_count:,} samples of seen classes and {unseen_count:,} of unseen ones. "
        "The metrics are percentages, with 95% intervals.",
        "",
        *format_table(_build_gate_rows(report)),
        "",
        f"The verdict comes from the gate '{find_gate(report['gate']).title}', "
        f"at the threshold {report['thresholds'][report['gate']]:.4g}.",
        *format_operating_point(report),
    ]
    if seen_count and unseen_count:
        lines += [
            describe_rank(report, "auroc"),
            "FPR at 95% TPR is the rate of unseen samples accepted when 95% of these seen samples are accepted.",
        ]
        if "oscr" in report["metrics"]:  # An open-set model.
            lines.append('Macro-F1 averages over "unseen" and each class that is present or predicted.')
    else:
        lines.append("AUROC and FPR at 95% TPR need samples of both seen and unseen classes.")
    if seen_count:
        lines.append(f"Closed-set accuracy: {report['metrics']['closed_set_accuracy']:.1%}")
    for is_seen in (False, True):
        if rows := _build_class_rows(report, is_seen):
            lines += ["", *format_table(rows)]
    return "\n".join(lines)


def _build_gate_rows(report: OutsideReport) -> list[dict[str, str]]:
    intervals = report["intervals"]
    return [
        {"Gate": gate.title}
        | {
            COLUMN_TITLES[metric]: _format_estimate(intervals[metric][name])
            for metric in COLUMN_METRICS
            if metric in intervals
        }
        for name, gate in get_all_gates().items()
        if name in report["gates"]
    ]


def _format_estimate(estimate: Estimate) -> str:
    """Omits an interval without width: if the classes are separated in every resample, the bootstrap gives no bound."""
    lower, upper = estimate["interval"]
    return f"{100 * estimate['value']:.1f}" if lower == upper else comparison_text.format_estimate(estimate)


def _build_class_rows(report: OutsideReport, is_seen: bool) -> list[dict[str, str]]:
    return [
        {
            "Seen class" if is_seen else "Unseen class": name,
            "Samples": f"{values['samples']:,}",
            "Rejected": comparison_text.format_interval(values["rejected"], values["interval"]),
        }
        for name, values in report["classes"].items()
        if values["seen"] == is_seen
    ]
