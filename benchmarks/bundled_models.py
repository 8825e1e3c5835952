"""Writes the tables of docs/pictures.md on the bundled models' faithfulness and on what abduction adds.

python -m benchmarks.bundled_models
"""

import torch

import gcm
from benchmarks.results import format_markdown_table, write_section
from gcm import checkpoint
from gcm.analysis.benchmark_results import format_mean_and_std
from gcm.evaluation.bootstrap import is_tie
from gcm.evaluation.comparison_text import SPACE_TITLES, Z_SOURCES, format_estimate
from gcm.evaluation.faithfulness import compute_diagnostics
from gcm.evaluation.schema import Report, get_stored_report
from gcm.evidence import Evidence

DIAGNOSTIC_TITLES = {"kl": "KL of z, nats", "spread": "spread", "faithful": "faithful swaps", "z_probe": "probe"}
SUBSET_COUNT = 5


def load_report(model_name: str) -> Report:
    return get_stored_report(checkpoint.load_manifest(checkpoint.find_run_directory(model_name)))


def format_diagnostics(model_name: str) -> list[str]:
    """Returns the mean and standard deviation of each diagnostic over disjoint subsets of the test images."""
    model = gcm.load(model_name)
    dataset = model.load_dataset()
    train = Evidence.from_dataset(model.networks, dataset.train.inputs)
    train_labels = torch.tensor(dataset.train.labels, device=model.device)
    results = []
    for index in range(SUBSET_COUNT):
        subset = dataset.test[index::SUBSET_COUNT]
        labels = torch.tensor(subset.labels, device=model.device)
        results.append(compute_diagnostics(model.compute_outputs(subset.inputs), labels, train, train_labels))
    return [
        format_mean_and_std((result[name] for result in results), scale=1 if name == "kl" else 100)
        for name in DIAGNOSTIC_TITLES
    ]


def format_faithfulness_table() -> str:
    rows = []
    for name in ("mnist", "mnist-entangled", "cifar10"):
        report = load_report(name)
        estimates = [report["intervals"][metric][report["gate"]] for metric in ("macro_f1", "auroc")]
        rows.append([f"`{name}`", *format_diagnostics(name), *map(format_estimate, estimates)])
    return format_markdown_table(["model", *DIAGNOSTIC_TITLES.values(), "F1", "AUROC"], rows)


def format_abduction_table() -> str:
    rows = []
    for name in ("mnist", "cifar10"):
        abduction = load_report(name)["abduction"]
        for space, estimates in abduction["auroc"].items():
            cells = [
                format_estimate(estimates[source])
                + (", tie" if source != "abducted" and is_tie(estimates[source]) else "")
                for source in Z_SOURCES
            ]
            rows.append([f"`{name}`, in {SPACE_TITLES[space]}", f"{abduction['samples']:,}", *cells])
    return format_markdown_table(["AUROC", "test images", *(titles[0] for titles in Z_SOURCES.values())], rows)


def main() -> None:
    write_section("pictures.md", "faithfulness", format_faithfulness_table())
    write_section("pictures.md", "abduction", format_abduction_table())


if __name__ == "__main__":
    main()
