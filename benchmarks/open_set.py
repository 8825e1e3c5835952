"""Trains and evaluates every split of the open-set benchmarks, and writes the tables of docs/open-set.md.

python -m benchmarks.open_set [NAME...]    NAME selects the runs with that prefix, such as mnist or cifar10-3
"""

import sys
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.results import (
    collect_run_metadata,
    describe_outdated_results,
    ensure_results,
    format_markdown_table,
    format_training_time,
    write_section,
)
from benchmarks.runs import train_or_resume
from gcm.analysis.benchmark_results import Result, collect_gate_metric, format_mean_and_std, load_result
from gcm.analysis.published_results import REFERENCE_F1
from gcm.config.presets import DatasetStats, build_config
from gcm.config.schema import Config
from gcm.data.loading import DataSpec, load_dataset
from gcm.data.registry import SEEN_CLASS_SPLITS
from gcm.data.task import Task
from gcm.evaluation.comparison_text import format_estimate
from gcm.evaluation.jackknife import compute_jackknife_estimate
from gcm.evaluation.report import evaluate_model
from gcm.evaluation.schema import Report, get_stored_report
from gcm.evaluation.scores import Scores
from gcm.evidence import Evidence
from gcm.gates import get_all_gates
from gcm.inference.recognizer import Recognizer
from gcm.utils.files import atomic_write
from gcm.utils.paths import get_home_directory

SPLITS = range(1, 6)
BENCHMARKS = {"mnist": "MNIST", "cifar10": "CIFAR-10", "cifar+10": "CIFAR+10", "cifar+50": "CIFAR+50"}
METRIC_TITLES = {"macro_f1": "F1", "paper_f1": "paper's F1", "auroc": "AUROC", "oscr": "OSCR"}
# Plain classifiers trained as long as our classifier and GCM together. On photos, strong augmentation helps the logit.
EQUAL_TIME_OVERRIDES: dict[str, dict[str, Any]] = {
    "mnist": {"classifier_epochs": 18.0, "classifier_widths": (24, 48, 192), "gcm_epochs": 0.01},
    "cifar10": {"classifier_epochs": 32.0, "classifier_widths": (32, 96, 256), "augmentation": "strong"},
}
CIFAR10_CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
# The splits of Chen et al. (ARPL, TPAMI 2021), which most published AUROCs use. Their list has one split twice.
ARPL_SEEN_LABELS = ((0, 1, 4, 6, 7, 9), (0, 1, 4, 6, 7, 9), (1, 3, 4, 5, 7, 9), (0, 1, 6, 7, 8, 9), (1, 2, 4, 6, 7, 9))
DINOV2_IMAGE_COUNT = 2000  # For training, and as many for testing; all 40,000 would take a CPU more than an hour.


def build_configs() -> dict[str, Config]:
    """The gate needs no renderer, so no run has one. Split 1 of MNIST and of CIFAR-10 also trains the baselines."""
    configs = {
        f"{dataset}-{split}": build_config(dataset, "full" if dataset in BENCHMARKS else "quick", split=split)
        for dataset in (*BENCHMARKS, "svhn-subset")
        for split in SPLITS
    }
    configs = {name: replace(config, renderer_epochs=0.0) for name, config in configs.items()}
    for dataset, overrides in EQUAL_TIME_OVERRIDES.items():
        configs[f"equal-time-{dataset}"] = replace(configs[f"{dataset}-1"], **overrides)
        configs[f"{dataset}-1"] = replace(configs[f"{dataset}-1"], gates="all")
    for split, seen_labels in enumerate(ARPL_SEEN_LABELS, 1):
        unseen = ",".join(name for label, name in enumerate(CIFAR10_CLASSES) if label not in seen_labels)
        configs[f"arpl-{split}"] = (
            configs[f"cifar10-{SEEN_CLASS_SPLITS.index(seen_labels) + 1}"]
            if seen_labels in SEEN_CLASS_SPLITS
            else build_config("cifar10", unseen=unseen, renderer_epochs=0.0)
        )
    subset_path = get_home_directory() / "benchmarks" / "cifar10-part.npz"
    stats = DatasetStats("photos", Task.OPEN_SET, DINOV2_IMAGE_COUNT, 32)
    configs["dinov2-1"] = build_config(str(subset_path), stats=stats, backbone="facebook/dinov2-small")
    return configs


@cache
def train_cifar_plus_model() -> tuple[Recognizer, Evidence]:
    """Returns the model and its training evidence, which all ten CIFAR+ splits share: only unseen classes differ."""
    model = train_or_resume("cifar+10-1", build_configs()["cifar+10-1"])
    return model, Evidence.from_dataset(model.networks, model.load_dataset().train.inputs)


def build_result(model: Recognizer, report: Report, scores: Scores) -> Result:
    def estimate_metric(gate: str, metric: str) -> Result:
        value, interval = compute_jackknife_estimate(
            lambda mask: scores[mask].compute_metrics(gate, report["thresholds"][gate])[metric], len(scores.labels)
        )
        return {"value": value, "interval": interval}

    jackknife_intervals = {
        metric: {gate: estimate_metric(gate, metric) for gate in report["gates"]}
        for metric in METRIC_TITLES
        if metric not in report["intervals"]
    }
    return collect_run_metadata(model) | {
        "metrics": report["metrics"],
        "gates": report["gates"],
        "intervals": report["intervals"] | jackknife_intervals,
    }


def run_experiment(_: str, config: Config) -> Result:
    if config.dataset.startswith("cifar+"):
        model, train = train_cifar_plus_model()
        return build_result(model, *evaluate_model(model, load_dataset(config.data_spec), train=train))
    if config.backbone:
        write_dinov2_subset(Path(config.dataset))
    first_name = next(other_name for other_name, other_config in build_configs().items() if other_config == config)
    model = train_or_resume(first_name, config)  # Experiments with equal configs share one run.
    return build_result(model, get_stored_report(model.manifest), Scores.load(model.directory))


def write_dinov2_subset(path: Path) -> None:
    """Saves a random subset of CIFAR-10's split 1 as user data."""
    dataset = load_dataset(DataSpec("cifar10"))
    train = dataset.train[:DINOV2_IMAGE_COUNT]
    test = dataset.test[:DINOV2_IMAGE_COUNT]
    class_names = np.array(dataset.classes + dataset.unseen_classes)
    with atomic_write(path) as temporary_path:
        np.savez(
            temporary_path,
            x_train=train.inputs,
            y_train=class_names[train.labels],
            x_test=test.inputs,
            y_test=class_names[test.labels],
        )


def format_gate_metric(results: list[Result], gate: str, metric: str) -> str:
    """Returns the mean and standard deviation over `results` or, for a single one, its 95% interval."""
    if len(results) == 1:
        return format_estimate(results[0]["intervals"][metric][gate])
    return format_mean_and_std(collect_gate_metric(results, gate, metric))


def format_gate_table(results: dict[str, Result], dataset: str = "") -> str:
    rows = []
    for name, gate in get_all_gates().items():
        metrics_by_run = {run: result["gates"][name] for run, result in results.items() if name in result["gates"]}
        holdout_metrics = [values for run, values in metrics_by_run.items() if not run.endswith("-1")]
        if metrics_by_run:
            title = gate.title + (" (split 1 only)" if len(metrics_by_run) < len(results) else "")
            cells = [format_gate_metric([results[run] for run in metrics_by_run], name, key) for key in METRIC_TITLES]
            cells += [
                format_mean_and_std(values[metric] for values in holdout_metrics) if holdout_metrics else ""
                for metric in ("macro_f1", "auroc")
            ]
            rows.append([f"**{title}**" if name == "counterfactual" else title, *cells])
    for method, scores in REFERENCE_F1.items():
        if dataset in scores:
            rows.append([f"*published: {method}*", "", f"*{scores[dataset]:.1f}*", "", "", "", ""])
    header = ["gate", *METRIC_TITLES.values(), "F1, splits 2-5", "AUROC, splits 2-5"]
    column_count = len(header) if len(results) > 1 else 1 + len(METRIC_TITLES)
    accuracy, faithful = (
        format_mean_and_std(result["metrics"][metric] for result in results.values())
        for metric in ("closed_set_accuracy", "faithful")
    )
    summary = f"Splits run: {len(results)}. Closed-set accuracy: {accuracy}. Faithful swaps: {faithful}."
    if all("spread" in result["metrics"] for result in results.values()):
        spread = format_mean_and_std(result["metrics"]["spread"] for result in results.values())
        summary += f" Their spread within a target, in percent of real images': {spread}."
    summary += f" Training a split's classifier and GCM took {format_training_time(results.values())}."
    return f"{format_markdown_table(header[:column_count], [row[:column_count] for row in rows])}\n\n{summary}"


def format_equal_time_table() -> str:
    rows = []
    for dataset in EQUAL_TIME_OVERRIDES:
        if (gcm_result := load_result(f"{dataset}-1")) and (baseline_result := load_result(f"equal-time-{dataset}")):
            for title, result, gate in (
                ("counterfactual", gcm_result, "counterfactual"),
                ("largest logit, same classifier", gcm_result, "max_logit"),
                ("largest logit, equal time", baseline_result, "max_logit"),
            ):
                scores = [format_gate_metric([result], gate, metric) for metric in ("macro_f1", "auroc")]
                rows.append([BENCHMARKS[dataset], title, f"{result['config']['classifier_epochs']:g}", *scores])
    return format_markdown_table(["split 1 of", "gate", "classifier's epochs", "F1", "AUROC"], rows)


def format_arpl_table(results: dict[str, Result]) -> str:
    """Returns the AUROC of each split, and their mean once all have been run."""
    rows = []
    for split, seen_labels in enumerate(ARPL_SEEN_LABELS, 1):
        cells = _format_arpl_cells([results[f"arpl-{split}"]]) if f"arpl-{split}" in results else ["not run", "", ""]
        rows.append([", ".join(CIFAR10_CLASSES[label] for label in seen_labels), *cells])
    if len(results) == len(ARPL_SEEN_LABELS):
        rows.append(["**mean**", *_format_arpl_cells(list(results.values()))])
    return format_markdown_table(["seen classes", "our gate", "largest logit", "training time"], rows)


def _format_arpl_cells(results: list[Result]) -> list[str]:
    aurocs = [format_gate_metric(results, gate, "auroc") for gate in ("counterfactual", "max_logit")]
    return [*aurocs, format_training_time(results)]


def main() -> None:
    configs = build_configs()
    ensure_results(configs, run_experiment, sys.argv[1:])
    for dataset in (*BENCHMARKS, "arpl", "svhn-subset", "dinov2"):
        results = {f"{dataset}-{split}": result for split in SPLITS if (result := load_result(f"{dataset}-{split}"))}
        table = format_arpl_table(results) if dataset == "arpl" else format_gate_table(results, dataset)
        write_section("open-set.md", dataset, table + describe_outdated_results(results, configs))
    names = [name for dataset in EQUAL_TIME_OVERRIDES for name in (f"{dataset}-1", f"equal-time-{dataset}")]
    write_section("open-set.md", "equal-time", format_equal_time_table() + describe_outdated_results(names, configs))


if __name__ == "__main__":
    main()
