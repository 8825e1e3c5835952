"""Isolates the paper's Table A6 on MNIST: removes each term of Eq. 5, and then all, under the paper's own gate.

python -m benchmarks.ablation [NAME...]    NAME selects the runs with that prefix, such as ablation-no-nu
"""

import sys
from typing import Any

from benchmarks.results import collect_run_metadata, ensure_results, format_markdown_table, write_section
from benchmarks.runs import train_or_resume
from gcm.analysis.benchmark_results import Result, format_mean_and_std, load_result
from gcm.analysis.result_tables import ABLATION_TITLES
from gcm.config.presets import build_config
from gcm.config.schema import Config

SEEDS = range(3)
# The paper's open-set code has no critic, so `--preset paper` has rho = 0. These runs add it, to have all three terms.
RHO = 1.0
CLASSIFIER_EPOCHS = 1.0  # The paper's gate does not use the classifier, which only names the accepted images.
VARIANT_OVERRIDES: dict[str, dict[str, Any]] = {
    "full": {},
    "no-beta": {"beta": 0.0},
    "no-nu": {"nu": 0.0},
    "no-rho": {"rho": 0.0},
    "entangled": {"beta": 0.0, "nu": 0.0, "rho": 0.0},
}


def build_configs() -> dict[str, Config]:
    settings: dict[str, Any] = {"rho": RHO, "classifier_epochs": CLASSIFIER_EPOCHS}
    return {
        f"ablation-{variant}-{seed}": build_config("mnist", "paper", seed=seed, **settings | overrides)
        for seed in SEEDS
        for variant, overrides in VARIANT_OVERRIDES.items()
    }


def run_experiment(name: str, config: Config) -> Result:
    model = train_or_resume(name, config)
    return collect_run_metadata(model) | {key: model.manifest.report[key] for key in ("metrics", "gates")}


def format_table() -> str:
    rows = []
    for variant, title in ABLATION_TITLES.items():
        if results := [result for seed in SEEDS if (result := load_result(f"ablation-{variant}-{seed}"))]:
            metrics = ("paper_f1", "auroc", "faithful", "z_probe")
            cells = [format_mean_and_std(result["metrics"][metric] for result in results) for metric in metrics]
            rows.append([title, str(len(results)), *cells])
    return format_markdown_table(["loss", "seeds", "paper's F1", "AUROC", "faithful swaps", "class read from z"], rows)


def main() -> None:
    ensure_results(build_configs(), run_experiment, sys.argv[1:])
    write_section("open-set.md", "ablation", format_table())


if __name__ == "__main__":
    main()
