"""Shared by the benchmarks: one JSON result per run and the tables in the docs."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.runs import build_recipe
from gcm.analysis.benchmark_results import Result, get_results_directory, load_result
from gcm.config.schema import Config
from gcm.evaluation.bootstrap import Statistic, compute_estimates
from gcm.evaluation.comparison_text import format_estimate
from gcm.inference.recognizer import Recognizer
from gcm.training import progress
from gcm.utils.files import write_json

DOCS_DIRECTORY = Path(__file__).parent.parent / "docs"


def collect_run_metadata(model: Recognizer) -> Result:
    seconds = {record["stage"]: record["seconds"] for record in progress.read_history(model.directory)}
    device = torch.cuda.get_device_name(model.device) if model.device.type == "cuda" else "CPU"
    return build_recipe(model.config) | {"device": device, "seconds": seconds}


def is_current(result: Result | None, config: Config) -> bool:
    """Returns whether `result` was measured with the recipe that `config` has today."""
    return result is not None and all(result.get(key) == value for key, value in build_recipe(config).items())


def ensure_results(
    configs: Mapping[str, Config], run_experiment: Callable[[str, Config], Result], prefixes: Sequence[str]
) -> None:
    """Runs each of `configs` that has no current result. With `prefixes`, only the names that start with one."""
    for name, config in configs.items():
        if name.startswith(tuple(prefixes) or "") and not is_current(load_result(name), config):
            result = _round_floats(run_experiment(name, config)) | build_recipe(config)
            write_json(get_results_directory() / f"{name}.json", result)


def describe_outdated_results(names: Iterable[str], configs: Mapping[str, Config]) -> str:
    """Returns a paragraph to append to a table, which counts the stored results of `names` with an earlier recipe."""
    matches = [is_current(result, configs[name]) for name in names if (result := load_result(name))]
    return "" if all(matches) else f"\n\n{matches.count(False)} of these {len(matches)} runs used an earlier recipe."


def format_training_time(results: Iterable[Result]) -> str:
    """Returns the median time to train the classifier and the GCM, for each device."""
    seconds_by_device = defaultdict(list)
    for result in results:
        stages = ("classifier", f"{result['config']['gcm']}_gcm")
        seconds_by_device[result["device"]].append(sum(result["seconds"][stage] for stage in stages))
    medians = {device: np.median(seconds) for device, seconds in seconds_by_device.items()}
    return " and ".join(
        (f"{median / 60:.1f} minutes" if median >= 60 else f"{median:.0f} seconds") + f" on the {device}"
        for device, median in medians.items()
    )


def format_statistic(statistic: Statistic, strata: np.ndarray) -> str:
    """Returns `statistic` in percent, with its bootstrap interval. Resamples keep the size of each of `strata`."""
    return format_estimate(compute_estimates({"statistic": statistic}, "statistic", strata)["statistic"])


def format_markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(record)} |" for record in (header, ["---"] * len(header), *rows))


def write_section(page: str, name: str, text: str) -> None:
    """Replaces the text between <!-- name --> and <!-- end --> in the docs file `page`."""
    path = DOCS_DIRECTORY / page
    pattern = re.compile(f"(?<=<!-- {re.escape(name)} -->\n).*?(?=<!-- end -->)", re.S)
    content, count = pattern.subn(lambda _: f"{text}\n", path.read_text(encoding="utf-8"), count=1)
    if count != 1:
        raise SystemExit(f"{path} has no section '{name}'.")
    path.write_text(content, encoding="utf-8", newline="\n")


def _round_floats(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _round_floats(entry) for key, entry in value.items()}
    return round(value, 5) if isinstance(value, float) else value
