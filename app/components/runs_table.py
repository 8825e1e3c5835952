"""The table of all finished runs that the session may open."""

import streamlit as st

import cache
from components.text import escape_markdown
from gcm import checkpoint
from gcm.errors import GcmError

METRIC_LABELS = {
    "faithful": "Faithful swaps",
    "spread": "Spread of swaps",
    "z_probe": "Probe on z",
    "macro_f1": "Macro-F1",
    "auroc": "AUROC",
    "harmonic_mean": "H",
}


def show_runs_table() -> None:
    rows = []
    for name, directory in cache.list_model_directories().items():
        try:
            config = checkpoint.load_config(directory)
            metrics = checkpoint.load_manifest(directory).report["metrics"]
        except GcmError:
            continue  # The error is shown when the run is selected as the model.
        split_suffix = f", split {config.split}" if config.benchmark and config.benchmark.split_count > 1 else ""
        settings = {
            "Run": escape_markdown(name),
            "Data": escape_markdown(config.dataset_name) + split_suffix,
            "Preset": config.preset,
        }
        weights = {"β": f"{config.beta:g}", "ν": f"{config.nu:g}", "ρ": f"{config.rho:g}", "KL": f"{metrics['kl']:.1f}"}
        rows.append(
            settings
            | weights
            | {label: f"{metrics[metric]:.1%}" if metric in metrics else "" for metric, label in METRIC_LABELS.items()}
        )
    st.table(rows, hide_index=True)
