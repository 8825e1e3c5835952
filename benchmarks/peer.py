"""Runs the detectors of pytorch-ood on our classifiers, and writes the table of docs/open-set.md.

python -m benchmarks.peer PYTHON [NAME...]

PYTHON is an interpreter that has pytorch-ood, torchmetrics and scikit-learn. NAME selects the MNIST and CIFAR-10 runs
of `benchmarks.open_set` with that prefix. A run that is not finished is trained first.
"""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import tyro
from sklearn.metrics import roc_auc_score

from benchmarks import open_set
from benchmarks.results import describe_outdated_results, ensure_results, format_markdown_table, write_section
from benchmarks.runs import train_or_resume
from gcm.analysis.benchmark_results import Result, format_mean_and_std, load_experiment
from gcm.config.schema import Config
from gcm.evidence import Evidence

DATASETS = ("mnist", "cifar10")
RESULT_PREFIX = "peer-"
DETECTORS_SCRIPT = Path(__file__).with_name("peer_detectors.py")
LISTED_DETECTOR_COUNT = 3


def evaluate_detectors(python: Path, name: str, config: Config) -> Result:
    """Returns the AUROC of our gate and that of each detector, which gets the features that feed the logits."""
    model = train_or_resume(name.removeprefix(RESULT_PREFIX), config)
    dataset = model.load_dataset()
    head = model.networks.classifier.head
    train, test = (
        Evidence.from_dataset(model.networks, samples.inputs).features[:, : head.in_features].cpu().numpy()
        for samples in (dataset.train, dataset.test)
    )
    is_unseen = dataset.test.labels >= len(model.seen_classes)
    with tempfile.TemporaryDirectory() as directory:
        features_path, scores_path = Path(directory, "features.npz"), Path(directory, "scores.npz")
        weight = head.weight.cpu().numpy()
        np.savez(features_path, weight=weight, train=train, labels=dataset.train.labels, test=test)
        # -P keeps the script's directory, whose modules could shadow others, out of the import path.
        subprocess.run([python, "-P", DETECTORS_SCRIPT, features_path, scores_path], check=True)
        with np.load(scores_path) as scores:
            aurocs = {detector: float(roc_auc_score(is_unseen, values)) for detector, values in scores.items()}
    return {"gate_auroc": model.manifest.report["metrics"]["auroc"], "detector_aurocs": aurocs}


def build_row(dataset: str, results: list[Result]) -> list[str]:
    aurocs = {name: [result["detector_aurocs"][name] for result in results] for name in results[0]["detector_aurocs"]}
    best_names = sorted(aurocs, key=lambda name: -sum(aurocs[name]))[:LISTED_DETECTOR_COUNT]
    loss_count = sum(max(result["detector_aurocs"].values()) > result["gate_auroc"] for result in results)
    return [
        f"{len(results)} splits of `{dataset}`",
        format_mean_and_std(result["gate_auroc"] for result in results),
        "; ".join(f"{name} {format_mean_and_std(aurocs[name])}" for name in best_names),
        f"{loss_count} of {len(results)}",
    ]


def main(python: Path, names: tuple[str, ...] = DATASETS, /) -> None:
    configs = {
        RESULT_PREFIX + name: config for name, config in open_set.build_configs().items() if name.startswith(DATASETS)
    }
    ensure_results(configs, partial(evaluate_detectors, python), [RESULT_PREFIX + name for name in names])
    results = {dataset: list(load_experiment(RESULT_PREFIX + dataset).values()) for dataset in DATASETS}
    rows = [build_row(dataset, results[dataset]) for dataset in DATASETS if results[dataset]]
    header = ["classifiers", "our gate", "the best detectors", "splits on which a detector beats the gate"]
    write_section(
        "open-set.md", "peer", format_markdown_table(header, rows) + describe_outdated_results(configs, configs)
    )


if __name__ == "__main__":
    tyro.cli(main)
