"""Reads the results that the benchmarks stored in `benchmarks/results/`, one JSON file per run.

A file is named `<experiment>-<number>.json`, where the number is the split or the seed.
"""

from collections.abc import Iterable
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from gcm.utils.files import read_json
from gcm.utils.paths import get_resource_directory

Result = dict[str, Any]


def get_results_directory() -> Path:
    return get_resource_directory("benchmarks") / "results"


def load_result(name: str) -> Result | None:
    """Returns the result of the run `name`, or None if it has not been run."""
    path = get_results_directory() / f"{name}.json"
    return read_json(path) if path.exists() else None


def load_experiment(experiment: str) -> dict[int, Result]:
    """Returns the results of `experiment` by split or seed, in ascending order."""
    names = (path.stem.rpartition("-") for path in get_results_directory().glob("*.json"))
    numbers = sorted(int(number) for prefix, _, number in names if prefix == experiment and number.isdecimal())
    return {number: result for number in numbers if (result := load_result(f"{experiment}-{number}"))}


def collect_gate_metric(results: Iterable[Result], gate: str, metric: str) -> list[float]:
    """Returns the value of `metric` for `gate` in each of `results` that measured it."""
    return [result["gates"][gate][metric] for result in results if metric in result["gates"].get(gate, {})]


def find_strongest_baseline(results: Iterable[Result], gate: str, metric: str) -> tuple[str, float, float]:
    """Returns the other gate with the largest lead over `gate` in `metric`, its mean, and the mean of `gate`.

    Both means are over the runs that measured the other gate. The lead is negative if no gate beats `gate`.
    """
    results = list(results)
    candidates = []
    for baseline in sorted({name for result in results for name in result["gates"]} - {gate}):
        shared = [result for result in results if baseline in result["gates"]]
        baseline_mean, mean = (fmean(collect_gate_metric(shared, name, metric)) for name in (baseline, gate))
        candidates.append((baseline, baseline_mean, mean))
    return max(candidates, key=lambda candidate: candidate[1] - candidate[2])


def format_mean_and_std(fractions: Iterable[float], scale: float = 100) -> str:
    """Returns the mean of `fractions` times `scale`, with the standard deviation if there are several."""
    values = [scale * fraction for fraction in fractions]
    return f"{fmean(values):.1f}" + (f" ± {stdev(values):.1f}" if len(values) > 1 else "")
