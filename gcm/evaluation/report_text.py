"""Formats an evaluation report as text, and test scores as CSV."""

from typing import Any

from gcm.checkpoint import Manifest
from gcm.data.dataset import Dataset, format_sample_id
from gcm.data.outside import format_file_names
from gcm.evaluation import comparison_text
from gcm.evaluation.changed_data import list_class_names
from gcm.evaluation.schema import Eq3Comparison, GateResults, ImageQuality, Metrics, Report
from gcm.evaluation.scores import Scores
from gcm.evaluation.validation_scores import compute_accept_rate_interval
from gcm.gates import find_gate, get_all_gates
from gcm.inference.recognizer import Recognizer
from gcm.utils.csv_format import format_csv

GATE_ACCURACY_TITLES = {"seen_accepted": "Seen accepted", "unseen_rejected": "Unseen rejected"}
OPEN_SET_METRIC_TITLES = {
    "macro_f1": "Macro-F1",
    "paper_f1": "Paper's F1",
    "auroc": "AUROC",
    "oscr": "OSCR",
} | GATE_ACCURACY_TITLES
ZERO_SHOT_METRIC_TITLES = {
    "unseen_accuracy": "U",
    "seen_accuracy": "S",
    "harmonic_mean": "H",
    "ausuc": "AUSUC",
    "auroc": "AUROC",
    **GATE_ACCURACY_TITLES,
    "cvb": "CVb",
}
METRIC_TITLES = OPEN_SET_METRIC_TITLES | ZERO_SHOT_METRIC_TITLES


def get_metric_titles(report: Report) -> dict[str, str]:
    """Returns the titles, by metric name, of the table metrics that `report` contains."""
    titles = ZERO_SHOT_METRIC_TITLES if "ausuc" in report["metrics"] else OPEN_SET_METRIC_TITLES
    return {name: title for name, title in titles.items() if name in report["metrics"]}


def build_gate_table(report: Report) -> list[dict[str, str]]:
    """Returns one row of percentages per gate."""
    return [
        {"Gate": gate.title}
        | {title: f"{100 * report['gates'][name][metric]:.1f}" for metric, title in get_metric_titles(report).items()}
        for name, gate in get_all_gates().items()
        if name in report["gates"]
    ]


def describe_rank(report: GateResults, metric: str) -> str:
    """Names the gates that beat or tie with the report's gate on `metric`."""
    value = round(100 * report["gates"][report["gate"]][metric], 1)
    titles = {name: gate.title for name, gate in get_all_gates().items() if name in report["gates"]}
    titles.pop(report["gate"])
    if "intervals" in report:
        estimates = {title: report["intervals"][metric][name] for name, title in titles.items()}
        clauses = comparison_text.describe_outcomes(estimates, ("is beaten by", "ties with"))
        outcome = ". It ".join(clauses) or "beats every other gate"
    else:
        values = {title: round(100 * report["gates"][name][metric], 1) for name, title in titles.items()}
        higher = [f"{title} at {other}" for title, other in values.items() if other > value]
        outcome = f"is below that of {comparison_text.join_phrases(higher)}" if higher else "is not exceeded"
    return f"Its {METRIC_TITLES[metric]} of {value} {outcome}."


def describe_gate_ranking(report: Report) -> str:
    """Compares the gate that gives the verdict with the other gates."""
    sentences = [f"The verdict comes from the gate '{find_gate(report['gate']).title}'."]
    ranked_metrics = [
        metric for metric in ("macro_f1", "harmonic_mean", "auroc") if metric in get_metric_titles(report)
    ]
    sentences += [describe_rank(report, metric) for metric in ranked_metrics]
    if not ranked_metrics:
        sentences.append("The test data has no unseen class, so rejection could not be measured.")
    elif "intervals" not in report:
        sentences.append("The stored report has no intervals, so small differences may be ties.")
    return " ".join(sentences)


def describe_faithfulness(metrics: Metrics) -> str:
    sentence = f"{metrics['faithful']:.1%} of swaps are faithful: their nearest training sample is of the target class."
    if "spread" not in metrics:
        return sentence
    return (
        f"{sentence} Their spread within a target class is {metrics['spread']:.2f} times that of real samples. "
        "A class mean would be faithful too, but with a spread of 0."
    )


def describe_calibration(manifest: Manifest) -> str:
    """States how the threshold was set."""
    if operating_point := manifest.operating_point:
        sample_count = operating_point.validation_sample_count
        lower, upper = compute_accept_rate_interval(sample_count, operating_point.accept_rate)
        return (
            f"The threshold for an accept rate of {100 * operating_point.accept_rate:g}% rests on {sample_count:,} "
            f"validation samples. It accepts {lower:.1%} to {upper:.1%} of samples like them, with 95% probability."
        )
    if manifest.holdout_fold_count:
        return "The threshold maximizes H on folds in which some seen classes were held out as unseen."
    return f"The threshold rejects {manifest.rejection_rate:.1%} of the validation samples."


def describe_test_rates(report: Report) -> str:
    metrics = report["metrics"]
    rejection = f", and rejects {metrics['unseen_rejected']:.1%} of the unseen ones" if "auroc" in metrics else ""
    return f"It accepts {metrics['seen_accepted']:.1%} of the seen test samples{rejection}."


def describe_eq3_comparison(eq3: Eq3Comparison) -> str:
    exact = eq3["exact"]
    fast = eq3["fast"]
    auroc_sentence = f" Their AUROC there is {exact['auroc']:.1%} and {fast['auroc']:.1%}." if "auroc" in exact else ""
    return (
        f"On {eq3['samples']:,} random test samples, the exact and fast forms of Eq. 3 give the same verdict for "
        f"{eq3['agreement']:.1%}, and their scores have a rank correlation of {eq3['rank_correlation']:.2f}."
        f"{auroc_sentence}"
    )


def format_optional(value: float | None, format_spec: str = ".1%") -> str:
    return "n/a" if value is None else format(value, format_spec)


def format_image_quality(quality: ImageQuality) -> list[str]:
    by_target = ", ".join(
        f"{name} {format_optional(rate)}" for name, rate in quality["effectiveness_by_target"].items()
    )
    return [
        f"Counterfactuals of {quality['sources']} test images, evaluated by {quality['judge']}",
        f"Evaluator accuracy on real images of all classes: {format_optional(quality['judge_accuracy'])}",
        f"Effectiveness (swaps classified as their target): {format_optional(quality['effectiveness'])} ({by_target})",
        "Effectiveness of unseen sources' swaps to their nearest class: "
        + format_optional(quality["effectiveness_unseen_nearest"]),
        f"Diversity (spread within a target; real images have 1): {format_optional(quality['diversity'], '.2f')}",
        f"Seen sources whose own-class image is the nearest: {format_optional(quality['own_class_nearest'])}",
        f"A swap is nearer to its source than to {format_optional(quality['keeps_source'])} of other test images",
        f"Composition (own-class pixel error): {format_optional(quality['composition'], '.1f')} of 255",
        f"Reversibility (pixel error after swapping back): {format_optional(quality['reversibility'], '.1f')} of 255",
        f"Realism (Frechet distance in the evaluator's features): {format_optional(quality['realism'], '.2f')}",
    ]


def format_table(rows: list[dict[str, str]]) -> list[str]:
    """Returns a header line and a line for each row. Only the first column is left-aligned."""
    cells = [list(rows[0]), *(list(row.values()) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in cells]


def format_operating_point(report: GateResults) -> list[str]:
    """Returns a line about the accept rate, or no line if the thresholds are those that training set."""
    if not (summary := report.get("operating_point")):
        return []
    return [
        f"Accept rate: {100 * summary['accept_rate']:g}%, from {summary['validation_samples']:,} validation samples"
    ]


def format_abduction(report: Report) -> list[str]:
    if "abduction" not in report:
        return [comparison_text.describe_missing_abduction(report)]
    abduction = report["abduction"]
    lines = [
        f"The effect of abduction on {comparison_text.describe_abduction_samples(report)}, with 95% intervals.",
        comparison_text.TIE_DEFINITION,
    ]
    summaries = comparison_text.describe_abduction(abduction)
    for summary, estimates in zip(summaries, abduction["auroc"].values(), strict=True):
        lines += ["", summary, *format_table(comparison_text.build_abduction_rows(estimates))]
    return lines


def format_report(report: Report) -> str:
    """Returns the text that `gcm evaluate` prints."""
    metrics = report["metrics"]
    features = f", features from {report['features']}" if report["features"] else ""
    lines = [
        f"{report['dataset']}, split {report['split']}{features}: {report['test_samples']:,} test samples. "
        "The metrics are percentages.",
        "",
        *format_table(build_gate_table(report)),
        "",
        describe_gate_ranking(report),
        *format_operating_point(report),
        *([describe_eq3_comparison(report["eq3"])] if "eq3" in report else []),
        *([f"Capacity (H under a perfect gate): {metrics['capacity']:.1%}"] if "capacity" in metrics else []),
        f"Closed-set accuracy: {metrics['closed_set_accuracy']:.1%}",
        describe_faithfulness(metrics),
        f"KL of z: {metrics['kl']:.1f} nats",
        f"Accuracy of a linear probe from z to the class: {metrics['z_probe']:.1%}",
        "",
        *format_abduction(report),
    ]
    if image_quality := report.get("pictures"):
        lines += ["", *format_image_quality(image_quality)]
    return "\n".join(lines)


def format_scores_csv(model: Recognizer, dataset: Dataset, scores: Scores) -> str:
    """Returns one row per test sample of the run's own `dataset`."""
    class_names = list_class_names(dataset)
    true_classes = [class_names[label] for label in scores.labels]
    file_names = format_file_names(model.config.dataset, dataset.test_sample_names)
    return format_predictions_csv(model, scores, class_names[: len(model.classes)], true_classes, file_names)


def format_predictions_csv(
    model: Recognizer, scores: Scores, class_names: list[str], true_classes: list[str], file_names: list[str]
) -> str:
    """Returns one row per sample. `class_names` names the model's classes, and `file_names` may be empty.

    The label is empty if the model predicts no known class.
    """
    gate = model.config.gate
    predicted_names = [*class_names, None]
    columns: dict[str, list[Any]] = {
        "truth": true_classes,
        "truth_seen": scores.is_seen.astype(int).tolist(),
        "label": [predicted_names[label] for label in scores.predict_labels(gate, model.threshold)],
        "score": scores.gate_scores[gate].tolist(),
        "sample": [format_sample_id(content_hash) for content_hash in scores.content_hashes.tolist()],
    }
    if file_names:
        columns["file"] = file_names
    return format_csv([list(columns), *zip(*columns.values(), strict=True)])
