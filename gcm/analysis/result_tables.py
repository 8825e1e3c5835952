"""The papers' result tables, with the stored benchmark results beside the published figures. Values are in percent."""

from collections.abc import Iterable, Mapping

from gcm.analysis import published_results as published
from gcm.analysis.benchmark_results import (
    collect_gate_metric,
    find_strongest_baseline,
    format_mean_and_std,
    load_experiment,
    load_result,
)
from gcm.data.registry import BENCHMARKS
from gcm.evaluation.report_text import METRIC_TITLES
from gcm.gates import find_gate, get_all_gates
from gcm.inference.experts import UNSEEN_EXPERT_TITLES

Row = dict[str, str]  # Cells by column title.

MEASURED = "measured here"
PUBLISHED = "published"
NOT_RUN = "not run"
DEFAULT_GATE = "counterfactual"
DEVELOPMENT_SPLIT = 1
OPEN_SET_DATASETS = tuple(published.SPLIT_F1)
ZERO_SHOT_DATASETS = ("flo", "colored-digits")
ACCURACY_METRICS = ("unseen_accuracy", "seen_accuracy", "harmonic_mean")
PUBLISHED_METHODS = {"cgdl": "CGDL", "openmax": "OpenMax", "softmax": "Softmax"}  # By the gate that implements each.
ABLATION_TITLES = {
    "full": "All three terms",
    "no-beta": "β = 0",
    "no-nu": "ν = 0",
    "no-rho": "ρ = 0",
    "entangled": "None of them",
}


def build_f1_table() -> list[Row]:
    """Table 6: the paper's F1 of each gate. Each published method follows the gate that implements it."""
    results = {dataset: load_experiment(dataset).values() for dataset in OPEN_SET_DATASETS}
    published_rows = {gate: {method: published.MEAN_F1[method]} for gate, method in PUBLISHED_METHODS.items()}
    published_rows[DEFAULT_GATE] = {
        "GCM-CF, mean of Table A4": published.REFERENCE_F1["GCM-CF"],
        "GCM-CF, Table 6": published.MEAN_F1["GCM-CF"],
    }
    rows = []
    for name, gate in get_all_gates().items():
        values = {dataset: collect_gate_metric(results[dataset], name, "paper_f1") for dataset in results}
        if any(values.values()):
            rows.append(_build_measured_split_row(gate.title, values))
        rows += [_build_published_split_row(*entry) for entry in published_rows.get(name, {}).items()]
    return rows


def build_default_gate_table() -> list[Row]:
    """The default gate under the standard metrics, and without the development split."""
    results = {dataset: load_experiment(dataset) for dataset in OPEN_SET_DATASETS}
    rows = []
    for metric in ("paper_f1", "macro_f1", "auroc"):
        for title, first_split in (("all splits", 1), ("splits 2-5", DEVELOPMENT_SPLIT + 1)):
            cells = {
                BENCHMARKS[dataset].title: _format_fractions(
                    collect_gate_metric((runs[split] for split in runs if split >= first_split), DEFAULT_GATE, metric)
                )
                for dataset, runs in results.items()
            }
            rows.append({"Metric": f"{METRIC_TITLES[metric]}, {title}"} | cells)
    return rows


def build_baseline_table() -> list[Row]:
    """The strongest other gate on each data set, and a plain classifier with the same training time."""
    experiments = {dataset: (dataset, "paper_f1") for dataset in OPEN_SET_DATASETS}
    experiments |= {dataset: (f"{dataset}-full", "harmonic_mean") for dataset in ZERO_SHOT_DATASETS}
    comparisons = []
    for dataset, (experiment, metric) in experiments.items():
        title = BENCHMARKS[dataset].title
        if results := load_experiment(experiment):
            baseline, baseline_mean, mean = find_strongest_baseline(results.values(), DEFAULT_GATE, metric)
            comparisons.append((title, metric, find_gate(baseline).title, baseline_mean, mean))
        if (plain := load_result(f"equal-time-{dataset}")) and DEVELOPMENT_SPLIT in results:
            values = (plain["gates"]["max_logit"][metric], results[DEVELOPMENT_SPLIT]["gates"][DEFAULT_GATE][metric])
            comparisons.append((f"{title}, split 1", metric, "Largest logit, equal training time", *values))
    return [
        {
            "Data": title,
            "Metric": METRIC_TITLES[metric],
            "Baseline": baseline,
            "Its score": f"{100 * baseline_mean:.1f}",
            "Our gate": f"{100 * mean:.1f}",
            "Its lead": f"{100 * (baseline_mean - mean):+z.1f}",
        }
        for title, metric, baseline, baseline_mean, mean in sorted(comparisons, key=lambda entry: entry[4] - entry[3])
    ]


def build_split_table() -> list[Row]:
    """Table A4: the paper's F1 on each split."""
    rows = []
    for dataset, published_values in published.SPLIT_F1.items():
        results = load_experiment(dataset)
        published_cells = {split: f"{value:.2f}" for split, value in enumerate(published_values, 1)}
        measured_cells = {
            split: _format_fractions([results[split]["gates"][DEFAULT_GATE]["paper_f1"]] if split in results else [])
            for split in published_cells
        }
        rows += [
            {"Data": BENCHMARKS[dataset].title, "Source": source} | {f"Split {split}": cells[split] for split in cells}
            for source, cells in ((MEASURED, measured_cells), (PUBLISHED, published_cells))
        ]
    return rows


def build_class_split_table() -> list[Row]:
    """Table A3: the class labels of each split, as training uses them."""
    shared = BENCHMARKS["mnist"]
    return [
        {
            "Split": str(index + 1),
            "Seen": ", ".join(map(str, shared.seen_labels[index])),
            "Unseen": ", ".join(map(str, shared.unseen_labels[index])),
            "Unseen in CIFAR+10": ", ".join(map(str, BENCHMARKS["cifar+10"].unseen_labels[index])),
            "Unseen in CIFAR+50": ", ".join(map(str, BENCHMARKS["cifar+50"].unseen_labels[index])),
        }
        for index in range(shared.split_count)
    ]


def build_closed_set_table() -> list[Row]:
    """Table A5: the accuracy on seen classes without a gate."""
    values = {
        dataset: collect_gate_metric(load_experiment(dataset).values(), DEFAULT_GATE, "closed_set_accuracy")
        for dataset in OPEN_SET_DATASETS
    }
    published_rows = [_build_published_split_row(*entry, 1) for entry in published.CLOSED_SET_ACCURACY.items()]
    return [_build_measured_split_row("Our classifier", values), *published_rows]


def build_ablation_table() -> list[Row]:
    """Table A6 on split 1 of MNIST: the paper's gate, with each term of Eq. 5 removed, and then all."""
    rows = []
    for variant, title in ABLATION_TITLES.items():
        results = load_experiment(f"ablation-{variant}").values()
        cells = {
            METRIC_TITLES[metric]: _format_fractions(collect_gate_metric(results, "paper", metric))
            for metric in ("paper_f1", "auroc")
        }
        if results:
            rows.append({"Loss": title, "Source": MEASURED} | cells | {"Seeds": str(len(results))})
    published_f1 = {"Disentangled": published.SPLIT_F1["mnist"][0], "Entangled": published.ENTANGLED_MNIST_F1}
    return rows + [
        {"Loss": title, "Source": PUBLISHED, METRIC_TITLES["paper_f1"]: f"{value:.2f}"}
        for title, value in published_f1.items()
    ]


def build_gate_table(experiment: str, metrics: Iterable[str], gates: Iterable[str] | None = None) -> list[Row]:
    """Returns `metrics` for each of `gates` (by default, all) that `experiment` measured. It may have no rows."""
    results = load_experiment(experiment).values()
    values = {
        gate: {METRIC_TITLES[metric]: collect_gate_metric(results, gate, metric) for metric in metrics}
        for gate in gates or get_all_gates()
    }
    return [
        {"Method": find_gate(gate).title, "Source": MEASURED, "Runs": str(max(map(len, columns.values())))}
        | {title: _format_fractions(fractions) for title, fractions in columns.items()}
        for gate, columns in values.items()
        if any(columns.values())
    ]


def build_published_zero_shot_table() -> list[Row]:
    """Tables 3 and 4: the published results of GCM-CF."""
    return [
        {"Data": BENCHMARKS[dataset].title, "Source": PUBLISHED}
        | _format_accuracies(accuracies)
        | {METRIC_TITLES["cvb"]: f"{published.ZERO_SHOT_CVB[dataset]:.1f}"}
        for dataset, accuracies in published.ZERO_SHOT_ACCURACY.items()
    ]


def build_expert_table(dataset: str) -> list[Row]:
    """Tables 5 and A1: H of each two-stage gate with each unseen expert."""
    results = load_experiment(f"{dataset}-full").values()
    return [
        {
            "Stage one": gate.title,
            "H with the default expert": _format_fractions(values),
            f"H with the {UNSEEN_EXPERT_TITLES['softmax_unseen']}": _format_fractions(
                [result["second_expert"][name] for result in results if name in result.get("second_expert", ())]
            ),
        }
        for name, gate in get_all_gates().items()
        if gate.experts == find_gate(DEFAULT_GATE).experts
        and (values := collect_gate_metric(results, name, "harmonic_mean"))
    ]


def build_entanglement_table() -> list[Row]:
    """Table A2: zero-shot accuracy with and without faithful training."""
    rows = []
    for dataset in ZERO_SHOT_DATASETS:
        for recipe, title in (("full", "faithful"), ("entangled", "entangled")):
            results = load_experiment(f"{dataset}-{recipe}").values()
            cells = {
                METRIC_TITLES[metric]: _format_fractions(collect_gate_metric(results, DEFAULT_GATE, metric))
                for metric in ACCURACY_METRICS
            }
            rows.append({"Data": BENCHMARKS[dataset].title, "Training": title, "Source": MEASURED} | cells)
    tables = {"faithful": published.ZERO_SHOT_ACCURACY, "entangled": published.ENTANGLED_ZERO_SHOT_ACCURACY}
    return rows + [
        {"Data": BENCHMARKS[dataset].title, "Training": title, "Source": PUBLISHED} | _format_accuracies(table[dataset])
        for dataset in published.ZERO_SHOT_ACCURACY
        for title, table in tables.items()
    ]


def build_gune_table() -> list[Row]:
    """Table 1 of Gune et al., on FLO."""
    return build_gate_table("flo-full", ACCURACY_METRICS, published.GUNE_FLO_ACCURACY) + [
        {"Method": find_gate(gate).title, "Source": PUBLISHED} | _format_accuracies(accuracies)
        for gate, accuracies in published.GUNE_FLO_ACCURACY.items()
    ]


def _format_fractions(fractions: list[float]) -> str:
    return format_mean_and_std(fractions) if fractions else NOT_RUN


def _format_accuracies(percentages: Iterable[float]) -> Row:
    return {METRIC_TITLES[metric]: f"{value:.1f}" for metric, value in zip(ACCURACY_METRICS, percentages, strict=True)}


def _build_measured_split_row(method: str, values: Mapping[str, list[float]]) -> Row:
    """A cell states its number of splits if some are missing, because its mean is then not comparable."""
    row = {"Method": method, "Source": MEASURED}
    for dataset, fractions in values.items():
        benchmark = BENCHMARKS[dataset]
        suffix = f" ({len(fractions)} of {benchmark.split_count})" if 0 < len(fractions) < benchmark.split_count else ""
        row[benchmark.title] = _format_fractions(fractions) + suffix
    return row


def _build_published_split_row(method: str, percentages: Mapping[str, float], decimals: int = 2) -> Row:
    cells = {BENCHMARKS[dataset].title: f"{value:.{decimals}f}" for dataset, value in percentages.items()}
    return {"Method": method, "Source": PUBLISHED} | cells
