"""Any two finished runs side by side: their counterfactuals, metrics, settings and training curves."""

from dataclasses import dataclass
from html import escape

import numpy as np
import streamlit as st

import cache
from charts.training_charts import COMPARED_TERM_LABELS, plot_run_comparison
from components.chart_display import show_chart
from components.labeled_grid import show_labeled_grid
from components.runs_table import METRIC_LABELS
from components.text import catch_gcm_errors, escape_markdown, format_model_name
from gcm.analysis.run_differences import SettingPair, compare_settings, has_same_test_set, select_samples
from gcm.analysis.testset_index import TestSetIndex
from gcm.config.schema import SETTING_HELP
from gcm.errors import GcmError
from gcm.inference.explanation import RETRIEVAL_NOTICE
from gcm.plotting.grids import build_counterfactual_grid, encode_png
from gcm.rendering.retrieval import PLACEHOLDER_NOTICE, RetrievalRenderer
from gcm.training import progress
from gcm.training.monitor import PREVIEW_CLASS_COUNT
from session import list_model_names, resolve_model_key
from view_state import bind_parameter

DEFAULT_RUNS = {"left": "mnist", "right": "mnist-entangled"}  # By URL parameter.
SAMPLE_COUNT = 8
RENDERED_SAMPLE_COUNT = 4  # A renderer takes much longer per image.
LABEL_WIDTH = 88  # In pixels, as in style.css.
MAX_CELL_WIDTH = 54


@dataclass(frozen=True)
class ComparedRun:
    side: str
    name: str
    model_key: cache.ModelKey
    test_set: TestSetIndex

    @property
    def title(self) -> str:
        """A run that the owner opened by its path is called after its directory."""
        is_listed = self.name in cache.list_model_directories()
        return format_model_name(self.name) if is_listed else self.test_set.model.directory.name


@catch_gcm_errors
def show_run_comparison() -> None:
    columns = st.columns(2, gap="medium")
    names = {}
    for column, side in zip(columns, DEFAULT_RUNS, strict=True):
        with column:
            names[side] = _select_run(side)
    model_keys = {side: resolve_model_key(name) for side, name in names.items()}
    left, right = (ComparedRun(side, names[side], key, cache.load_test_set(key)) for side, key in model_keys.items())
    has_renderer = any("renderer" in run.test_set.model.networks for run in (left, right))
    sample_count = RENDERED_SAMPLE_COUNT if has_renderer else SAMPLE_COUNT
    shared_ids = select_samples(left.test_set, sample_count, right.test_set)
    for column, run in zip(columns, (left, right), strict=True):
        with column:
            _show_grid(run, shared_ids or select_samples(run.test_set, sample_count))
            _show_metrics(run)
    st.caption(_describe_comparison(left, right, bool(shared_ids)))
    _show_settings(left, right)
    _show_curves(left, right)


def _parse_run_name(name: str) -> str:
    try:
        resolve_model_key(name)
    except (GcmError, OSError) as error:
        raise KeyError(name) from error
    return name


def _select_run(side: str) -> str:
    binding = bind_parameter(side, DEFAULT_RUNS[side], _parse_run_name, str)
    # The owner may follow a link that names an unlisted run by its path.
    options = list(dict.fromkeys([*list_model_names(), st.session_state[side]]))
    return st.selectbox(
        f"{side.capitalize()} run", options, format_func=format_model_name, label_visibility="collapsed", **binding
    )


@st.cache_data(max_entries=16, show_spinner="Generating the counterfactuals…")
def _render_grid(model_key: cache.ModelKey, sample_ids: list[str], labels: list[int]) -> bytes:
    test_set = cache.load_test_set(model_key)
    indices = np.array([test_set.indices_by_id[sample_id] for sample_id in sample_ids])
    attributes = test_set.model.networks.attributes[labels]
    counterfactuals = test_set.model.render_counterfactuals(test_set.compute_outputs(indices), attributes)
    return encode_png(build_counterfactual_grid(test_set.get_samples(indices).display_images, counterfactuals))


def _show_grid(run: ComparedRun, sample_ids: list[str]) -> None:
    if not sample_ids:
        st.info("None of this run's test images is available, so it has no grid.", icon=":material/image:")
        return
    model = run.test_set.model
    class_count = len(model.classes)
    # Evenly spaced, so that a zero-shot run also shows unseen classes.
    labels = np.linspace(0, class_count - 1, min(class_count, PREVIEW_CLASS_COUNT)).round().astype(int).tolist()
    png = _render_grid(run.model_key, sample_ids, labels)
    with st.container(width=LABEL_WIDTH + MAX_CELL_WIDTH * len(sample_ids)):
        show_labeled_grid(png, [model.classes[label] for label in labels], run.side, not model.generates_images)
    if isinstance(model.renderer, RetrievalRenderer):
        st.caption(RETRIEVAL_NOTICE if model.renderer.has_images else PLACEHOLDER_NOTICE)
    if len(labels) < class_count:
        st.caption(f"These are {len(labels)} of the {class_count:,} classes.")


def _show_metrics(run: ComparedRun) -> None:
    metrics = run.test_set.report["metrics"]
    with st.container(horizontal=True, gap="xsmall"):
        for metric in filter(metrics.__contains__, METRIC_LABELS):
            st.metric(METRIC_LABELS[metric], f"{metrics[metric]:.1%}", width=112)


def _describe_comparison(left: ComparedRun, right: ComparedRun, has_shared_samples: bool) -> str:
    sentences = [
        "Both grids start from the same real images, in the top row."
        if has_shared_samples
        else "The runs have no available test image in common, so each grid starts from its own."
    ]
    if not has_same_test_set(left.test_set, right.test_set):
        sentences.append("**Their test samples or seen classes differ, so the metrics are not comparable.**")
    sentences.append(
        "A swap is **faithful** if its nearest real training image belongs to the target class. The **spread** of "
        "swaps is relative to that of real images of the class, so a class mean is faithful but has a spread of 0. "
        "The **probe** predicts the class from z."
    )
    if {left.name, right.name} == set(DEFAULT_RUNS.values()):
        sentences.append(
            "The entangled run omits the losses that keep the class out of z. Its generator can then ignore y, so most "
            "counterfactuals reproduce the source image. The effect depends on β; to measure it, train with the "
            "Entangled switch and another β."
        )
    return " ".join(sentences)


def _render_settings(settings: list[SettingPair], left: ComparedRun, right: ComparedRun) -> str:
    rows = "".join(
        f'<tr class="{"different" if setting.is_different else ""}" title="{escape(SETTING_HELP[setting.name])}">'
        f"<td>{setting.name}</td><td>{escape(setting.left)}</td><td>{escape(setting.right)}</td></tr>"
        for setting in settings
    )
    header = "".join(f"<th>{escape(title)}</th>" for title in ("Setting", left.title, right.title))
    return f'<table class="settings"><tr>{header}</tr>{rows}</table>'


def _show_settings(left: ComparedRun, right: ComparedRun) -> None:
    settings = compare_settings(left.test_set.model.config, right.test_set.model.config)
    differences = [setting for setting in settings if setting.is_different]
    st.header(f"Settings that differ: {len(differences)} of {len(settings)}", anchor=False)
    if differences:
        st.html(_render_settings(differences, left, right))
    st.expander("All settings").html(_render_settings(settings, left, right))


def _show_curves(left: ComparedRun, right: ComparedRun) -> None:
    st.header("Training curves of the GCM", anchor=False)
    runs = [
        (run.title, progress.read_history(run.test_set.model.directory), run.test_set.model.config.gcm_name)
        for run in (left, right)
    ]
    logged_terms = {
        term for _, history, stage in runs for record in history if record["stage"] == stage for term in record
    }
    terms = [term for term in COMPARED_TERM_LABELS if term in logged_terms]
    for index, term in enumerate(terms):
        if index % 2 == 0:
            columns = st.columns(2, gap="medium")
        with columns[index % 2]:
            show_chart(plot_run_comparison(runs, term), f"compared_{term}")
    if missing_titles := [title for title, history, _ in runs if not history]:
        st.caption(f"No training history is stored for {escape_markdown(' and '.join(missing_titles))}.")
    elif left.test_set.model.config.gcm != right.test_set.model.config.gcm:
        st.caption("One GCM generates pixels and the other features, so their losses have different units.")
