"""Trains and evaluates the zero-shot data sets with three seeds, and writes the tables of docs/zero-shot.md.

python -m benchmarks.zero_shot [NAME...]    NAME selects the runs with that prefix, such as flo or flo-quick
"""

import sys

from benchmarks.results import (
    collect_run_metadata,
    describe_outdated_results,
    ensure_results,
    format_markdown_table,
    write_section,
)
from benchmarks.runs import train_or_resume
from gcm.analysis.benchmark_results import Result, format_mean_and_std, load_result
from gcm.config.presets import build_config, to_entangled_config
from gcm.config.schema import Config
from gcm.evaluation.report_text import ZERO_SHOT_METRIC_TITLES
from gcm.evaluation.scores import Scores
from gcm.gates import DEFAULT_EXPERTS, get_all_gates
from gcm.inference.experts import UNSEEN_EXPERT_TITLES

DATASETS = ("flo", "colored-digits")
SEEDS = range(3)
EXACT_SAMPLE_COUNT = 100
METRIC_NAMES = ("unseen_accuracy", "seen_accuracy", "harmonic_mean", "ausuc", "seen_accepted", "unseen_rejected", "cvb")
RECIPE_METRIC_TITLES = {name: ZERO_SHOT_METRIC_TITLES[name] for name in METRIC_NAMES[:3]} | {
    "capacity": "capacity",
    "faithful": "faithful swaps",
    "spread": "spread of swaps",
}


def build_configs() -> dict[str, Config]:
    configs = {}
    for seed in SEEDS:
        for dataset in DATASETS:
            configs[f"{dataset}-full-{seed}"] = build_config(
                dataset, seed=seed, gates="all", exact_samples=EXACT_SAMPLE_COUNT
            )
        configs[f"flo-entangled-{seed}"] = to_entangled_config(build_config("flo", seed=seed))
        for preset in ("quick", "paper"):
            configs[f"flo-{preset}-{seed}"] = build_config("flo", preset, seed=seed)
    return configs


def run_experiment(name: str, config: Config) -> Result:
    model = train_or_resume(name, config)
    report = model.manifest.report
    scores = Scores.load(model.directory).with_unseen_expert("softmax_unseen")
    softmax_expert_h = {
        gate: scores.compute_metrics(gate, threshold)["harmonic_mean"]
        for gate, threshold in report["thresholds"].items()
    }
    capacity = scores.compute_metrics(config.gate, model.threshold)["capacity"]
    report_sections: Result = {key: report[key] for key in ("features", "metrics", "gates", "eq3") if key in report}
    return collect_run_metadata(model) | report_sections | {"second_expert": softmax_expert_h | {"capacity": capacity}}


def load_seed_results(name: str) -> list[Result]:
    return [result for seed in SEEDS if (result := load_result(f"{name}-{seed}"))]


def format_gate_table(results: list[Result]) -> str:
    rows = []
    for name, gate in get_all_gates().items():
        if name in results[0]["gates"]:
            cells = [
                format_mean_and_std(result["gates"][name][metric] for result in results) for metric in METRIC_NAMES
            ]
            softmax_expert_h = (
                ""
                if gate.experts != DEFAULT_EXPERTS
                else format_mean_and_std(result["second_expert"][name] for result in results)
            )
            rows.append([f"**{gate.title}**" if name == "counterfactual" else gate.title, *cells, softmax_expert_h])
    for form, title in (("exact", "Eq. 3 as written"), ("fast", "Eq. 3, fast")):
        cells = [format_mean_and_std(result["eq3"][form][metric] for result in results) for metric in METRIC_NAMES]
        rows.append([f"{title}: {EXACT_SAMPLE_COUNT} samples, threshold 0", *cells, ""])
    default_expert_h, softmax_expert_h = (
        format_mean_and_std(result[key]["capacity"] for result in results) for key in ("metrics", "second_expert")
    )
    rows.append(["*a perfect gate (capacity)*", "", "", default_expert_h, "", "", "", "", softmax_expert_h])
    header = [
        "gate",
        *(ZERO_SHOT_METRIC_TITLES[metric] for metric in METRIC_NAMES),
        f"H with the {UNSEEN_EXPERT_TITLES['softmax_unseen']}",
    ]
    agreement, rank_correlation = (
        format_mean_and_std(result["eq3"][key] for result in results) for key in ("agreement", "rank_correlation")
    )
    features = f" Features: `{results[0]['features']}`." if results[0]["features"] else ""
    return (
        f"{format_markdown_table(header, rows)}\n\nSeeds run: {len(results)}.{features} "
        f"The two forms of Eq. 3 agree on "
        f"{agreement}% of verdicts; the rank correlation of their scores is {rank_correlation}%."
    )


def format_metric(results: list[Result], metric: str) -> str:
    if any(metric not in result["metrics"] for result in results):
        return "not measured"
    return format_mean_and_std(result["metrics"][metric] for result in results)


def format_recipe_table() -> str:
    rows = [
        [f"`{dataset}`", recipe, str(len(results))]
        + [format_metric(results, metric) for metric in RECIPE_METRIC_TITLES]
        for dataset in DATASETS
        for recipe in ("full", "entangled", "quick", "paper")
        if (results := load_seed_results(f"{dataset}-{recipe}"))
    ]
    return format_markdown_table(["data", "recipe", "seeds", *RECIPE_METRIC_TITLES.values()], rows)


def main() -> None:
    configs = build_configs()
    ensure_results(configs, run_experiment, sys.argv[1:])
    for dataset in DATASETS:
        notice = describe_outdated_results((f"{dataset}-full-{seed}" for seed in SEEDS), configs)
        write_section("zero-shot.md", dataset, format_gate_table(load_seed_results(f"{dataset}-full")) + notice)
    write_section(
        "zero-shot.md",
        "recipes",
        format_recipe_table() + describe_outdated_results(configs, configs),
    )


if __name__ == "__main__":
    main()
