"""The form that configures and starts a training run."""

import os
import shlex
import subprocess
import threading
from dataclasses import replace
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from access import can_train, is_owner
from components.run_deletion import clear_deletion_report
from components.text import catch_gcm_errors, escape_markdown, show_error
from components.user_data_form import show_user_data_form
from gcm.config.presets import (
    build_config,
    build_train_arguments,
    get_dataset_stats,
    suggest_backbone,
    to_entangled_config,
)
from gcm.config.schema import SETTING_HELP, Config
from gcm.data.registry import BENCHMARKS
from gcm.errors import GcmError
from gcm.training.jobs import Job, find_active_job
from gcm.training.run_directory import create_run, propose_run_directory
from gcm.training.time_estimate import estimate_training_seconds
from gcm.training.validation import validate_config
from gcm.utils.devices import resolve_device

LOSS_WEIGHT_LABELS = {"beta": "Beta β", "nu": "Nu ν", "rho": "Rho ρ"}
USER_DATA_OPTION = "Your own data…"

start_lock = threading.Lock()  # The page runs of two quick clicks can overlap.


def format_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(5, 5 * round(seconds / 5))} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 5400 else f"{seconds / 3600:.1f} hours"


def show_run_form() -> tuple[Config, DeltaGenerator] | None:
    """Returns the config and a container for its time estimate, or None while the form is incomplete or invalid."""
    st.header("New run", anchor=False)
    try:
        if (data_settings := _show_data_form()) is None:
            st.session_state.is_start_requested = False
            return None
        config = _show_config_form(data_settings)
        validate_config(config)
    except GcmError as error:
        st.session_state.is_start_requested = False
        show_error(error)
        return None
    if advice := suggest_backbone(config, data_settings["stats"]):
        st.info(escape_markdown(advice.replace("--backbone", "set the backbone to")), icon=":material/lightbulb:")
    st.button(
        "Start training",
        type="primary",
        icon=":material/play_arrow:",
        # A callback runs before the widgets are read, so it only records the click.
        on_click=lambda: st.session_state.update(is_start_requested=True),
        disabled=not can_train(),
    )
    if st.session_state.get("is_start_requested"):
        _start_training(config)
        st.session_state.is_start_requested = False
    estimate_container = st.container()
    if not can_train():
        st.caption("This server is shared, so training is disabled. Run the command on your own machine.")
    elif config.benchmark and not config.benchmark.is_downloaded():
        st.caption("The data set will be downloaded first.")
    st.caption("This command starts the same run from a terminal:")
    join_arguments = subprocess.list2cmdline if os.name == "nt" else shlex.join
    st.code(join_arguments(["gcm", *build_train_arguments(config, data_settings["stats"])]), "bash", wrap_lines=True)
    return config, estimate_container


def show_time_estimate(config: Config) -> None:
    """Shows the estimated training time. Call it last on the page, because it times real training steps."""
    if can_train():
        # Normalize the settings that do not affect the duration, so that changing them hits the cache.
        timing_config = replace(
            config, split=1, unseen="", beta=1.0, nu=float(config.nu > 0), rho=float(config.rho > 0)
        )
        optional_steps = {"backbone feature extraction": config.backbone, "the baseline gates": config.gates == "all"}
        excluded_steps = [step for step, is_enabled in optional_steps.items() if is_enabled]
        suffix = f", plus {' and '.join(excluded_steps)}" if excluded_steps else ""
        st.caption(
            f"Training on this machine will take about **{format_duration(_estimate_seconds(timing_config))}**{suffix}."
        )


def _show_data_form() -> dict[str, Any] | None:
    dataset_column, split_column = st.columns([3, 1], gap="xsmall", wrap=False)
    titles = {name: benchmark.title for name, benchmark in BENCHMARKS.items() if benchmark.is_obtainable}
    options = list(titles)
    if is_owner():
        options.insert(1, USER_DATA_OPTION)
    dataset = dataset_column.selectbox(
        "Data", options, format_func=lambda name: titles.get(name, name), key="dataset", persist_state="session"
    )
    if dataset == USER_DATA_OPTION:
        return show_user_data_form()
    data_settings = {"dataset": dataset, "stats": get_dataset_stats(dataset)}
    if (split_count := BENCHMARKS[dataset].split_count) == 1:
        return data_settings
    split = split_column.selectbox(
        "Split", range(1, split_count + 1), help=SETTING_HELP["split"], key="split", persist_state="session"
    )
    return data_settings | {"split": split}


def _show_config_form(data_settings: dict[str, Any]) -> Config:
    preset = st.segmented_control(
        "Preset",
        ["quick", "full", "paper"],
        default="quick",
        required=True,
        help=SETTING_HELP["preset"],
        key="preset",
        persist_state="session",
    )
    with st.container(horizontal=True):
        is_entangled = st.toggle(
            "Entangled",
            help="Omit every loss that disentangles z from the class.",
            key="is_entangled",
            persist_state="session",
        )
        has_baselines = st.toggle(
            "Baseline gates",
            help="Also train the networks that other papers' gates need.",
            key="has_baselines",
            persist_state="session",
        )
    config = build_config(preset=preset, gates="all" if has_baselines else "default", **data_settings)
    if is_entangled:
        config = to_entangled_config(config)
    weights: dict[str, Any] = {}
    for column, (name, label) in zip(st.columns(3, gap="xsmall"), LOSS_WEIGHT_LABELS.items(), strict=True):
        default = getattr(config, name)
        # The widget has no bounds: it would display a value outside them, but return the previous one.
        weights[name] = column.number_input(
            label,
            value=float(default),
            step=0.5,
            format="%g",
            help=SETTING_HELP[name],
            key=f"{name}_{default}",
            persist_state="session",
        )
    return replace(config, **weights)


@st.cache_data(max_entries=64, show_spinner=False)
def _estimate_seconds(config: Config) -> float:
    return estimate_training_seconds(config, resolve_device())


@catch_gcm_errors
def _start_training(config: Config) -> None:
    """Selects the queued or running job with `config`, and submits one first if there is none."""
    if not can_train():
        return
    with start_lock:
        if (job := find_active_job(config)) is None:
            job = Job(propose_run_directory(config))
            create_run(job.directory, config)
            job.submit()
    clear_deletion_report()
    st.session_state.update(selected_run=job.directory.name, is_scroll_requested=True)
