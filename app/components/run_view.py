"""The live view of one run: its progress, losses, diagnostics and counterfactuals."""

from contextlib import suppress
from pathlib import Path

import streamlit as st

import cache
from access import can_control_run, can_open_run, is_owner
from charts.training_charts import plot_diagnostic, plot_losses
from components.chart_display import show_chart
from components.labeled_grid import show_labeled_grid
from components.run_deletion import show_delete_button
from components.run_form import format_duration
from components.text import catch_gcm_errors, escape_markdown, show_error
from gcm import checkpoint
from gcm.config.schema import Config
from gcm.training import diagnostics, progress
from gcm.training.jobs import ACTIVE_STATUSES, Job
from gcm.training.monitor import PREVIEW_CLASS_COUNT
from session import open_in_explore

STAGE_LABELS = {
    "classifier": "the classifier",
    "pixel_gcm": "the pixel GCM",
    "feature_gcm": "the feature GCM",
    "guide": "the guidance classifier",
    "teacher": "the renderer's teacher",
    "renderer": "the renderer",
    "shortcut": "the embedding surrogate",
    "cgdl": "the CGDL baseline",
    "gune": "the cooperative domain classifier",
    "gune_pretrained": "the pretrained domain classifier",
}
STATUS_COLORS = {"finished": "green", "failed": "red", "running": "violet"}


def show_run_view(job: Job, is_user_run: bool) -> None:
    """Shows `job`, refreshing while it is active. Only a user's run can be stopped, resumed or deleted."""
    was_active = job.get_status() in ACTIVE_STATUSES

    @st.fragment(run_every=1.5 if was_active else None)
    @catch_gcm_errors
    def show_fragment() -> None:
        status = job.get_status()
        if not (job.directory.exists() and can_open_run(job.directory)) or (status in ACTIVE_STATUSES) != was_active:
            st.rerun()
        _show_controls(job, status, is_user_run)
        config = checkpoint.load_config(job.directory)
        st.caption(escape_markdown(_describe_settings(config)))
        _show_history(job, config)

    show_fragment()


def _describe_settings(config: Config) -> str:
    """Returns the settings that the Train form sets. Of a path, it includes only the last component."""
    has_splits = config.benchmark and config.benchmark.split_count > 1
    settings = {
        "Data": f"{config.dataset_name}, split {config.split}" if has_splits else config.dataset_name,
        "Unseen classes": ", ".join(config.data_spec.unseen_classes),
        "Attributes": Path(config.attributes).name,
        "Backbone": Path(config.backbone).name,
        "Input": "" if config.benchmark else config.kind,
        "Preset": config.preset,
        "Gates": "all" if config.gates == "all" else "",
    }
    weights = f"β = {config.beta:g}, ν = {config.nu:g}, ρ = {config.rho:g}, swap loss {config.swap:g}"
    return " · ".join([*(f"{label}: {value}" for label, value in settings.items() if value), weights])


def _show_controls(job: Job, status: str, is_user_run: bool) -> None:
    with st.container(horizontal=True, vertical_alignment="center", key="run_controls"):
        st.markdown(f":{STATUS_COLORS.get(status, 'gray')}-badge[{status}]", width="content")
        if status == "finished" and st.button("Open in Explore", type="primary", icon=":material/swap_horiz:"):
            names_by_directory = {directory: name for name, directory in cache.list_model_directories().items()}
            open_in_explore(model=names_by_directory[job.directory])
        if is_user_run and can_control_run(job.directory):
            if status in ACTIVE_STATUSES:
                st.button("Stop", icon=":material/stop:", on_click=job.stop, disabled=status == "stopping")
            else:
                if status != "finished":
                    st.button("Resume", type="primary", icon=":material/play_arrow:", on_click=job.submit)
                show_delete_button(job)
        if status == "queued":
            st.caption("This run is waiting for an earlier run to finish.")
        elif status != "finished":
            _show_progress_bar(job, status)
    if status == "failed":
        show_error(job.get_error_message() if can_control_run(job.directory) else "This run failed.")
    if is_owner() and (skipped_path := job.directory / progress.SKIPPED_FILE).exists():
        skipped_files = skipped_path.read_text(encoding="utf-8").splitlines()
        st.expander(f"Skipped files: {len(skipped_files):,}").text("\n".join(skipped_files[:200]))


def _show_progress_bar(job: Job, status: str) -> None:
    state = progress.read_progress(job.directory)
    if state is None or not state.step_count:
        st.progress(
            0,
            f"{escape_markdown(state.stage.capitalize()) if state else 'Starting'}…"
            if status in ACTIVE_STATUSES
            else None,
        )
        return
    time_suffix = (
        f", about {format_duration(state.remaining_seconds)} left in this stage"
        if state.remaining_seconds and status == "running"
        else ""
    )
    activity = f"Calibration fold {state.holdout_fold}. Training" if state.holdout_fold else "Training"
    st.progress(
        state.step / state.step_count,
        f"{activity} {STAGE_LABELS[state.stage]}: step {state.step} of {state.step_count}{time_suffix}",
    )


def _show_history(job: Job, config: Config) -> None:
    history = progress.read_history(job.directory)
    if not history:
        return
    loss_column, preview_column = st.columns(2, gap="medium")
    with loss_column:
        stage = config.gcm_name if job.get_status() == "finished" else history[-1]["stage"]
        st.caption(f"Losses of {STAGE_LABELS[stage]}")
        show_chart(plot_losses(history, stage), "losses")
    # On Windows, reading the preview raises PermissionError while the worker replaces it.
    with preview_column, st.container(key="preview"), suppress(PermissionError):
        if (preview_path := job.directory / progress.PREVIEW_FILE).exists():
            is_retrieved = config.gcm == "feature" and not any(record["stage"] == "renderer" for record in history)
            content = (
                "retrieved real images, each the nearest to a counterfactual" if is_retrieved else "counterfactuals"
            )
            st.caption(f"The top row shows validation images. The other rows show {content}.")
            target_classes = job.read_target_classes()[:PREVIEW_CLASS_COUNT]
            show_labeled_grid(preview_path.read_bytes(), target_classes, "preview", is_retrieved)
        elif job.get_status() != "finished":
            st.caption("Counterfactuals appear here once the classifier is trained.")

    probe_records = [record for record in history if record["stage"] == config.gcm_name and "z_probe" in record]
    if not probe_records:
        return
    class_count = len(job.read_seen_classes())
    # A finished run states the test values of its report, as every other table of runs does.
    is_finished = job.get_status() == "finished"
    values = checkpoint.load_manifest(job.directory).report["metrics"] if is_finished else probe_records[-1]
    checks = (
        ("kl", "KL of z (nats)", diagnostics.MIN_HEALTHY_KL, diagnostics.diagnose_kl(values["kl"])),
        (
            "z_probe",
            "validation probe accuracy",
            diagnostics.compute_max_probe_accuracy(class_count),
            diagnostics.diagnose_probe(values["z_probe"], class_count),
        ),
    )
    for column, (term, title, limit, diagnosis) in zip(st.columns(2, gap="medium"), checks, strict=True):
        with column:
            show_chart(plot_diagnostic(history, config.gcm_name, term, title, limit), term)
            (st.caption if diagnosis.is_healthy else st.warning)(
                f"{'✓ ' if diagnosis.is_healthy else ''}{diagnosis.advice}"
            )
