"""Runs saved by release d0d655b open, render and resume. `tests/fixtures/format1/generate.py` wrote them."""

import os
from dataclasses import asdict, fields, replace
from itertools import count

import numpy as np
import pytest
import torch

import gcm
from gcm import checkpoint
from gcm.analysis.projections import ProjectionCache
from gcm.checkpoint.migrations import format1
from gcm.checkpoint.storage import read_version
from gcm.config.schema import Config
from gcm.data.spec import PREPROCESSING_VERSION
from gcm.engine import loop
from gcm.evaluation.scores import Scores
from gcm.gates import eq3, neighbours, openmax
from gcm.models import softmax_regression
from gcm.training import progress
from gcm.training.jobs import Job
from gcm.training.run import resume_training
from gcm.utils.files import read_json, write_json
from gcm.utils.tensors import load_tensors, save_tensors

pytestmark = pytest.mark.slow

FINISHED_RUNS = ["pixel", "shortcut", "renderer", "retrieval", "zero-shot", "backbone"]


class SimulatedKill(BaseException):
    pass


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def compute_scores(run_directory):
    model = gcm.load(run_directory, "cpu")
    with np.load(run_directory.parent / "expected.npz") as expected:
        evidence = model.compute_outputs(expected["inputs"])
    return {f"gate.{gate}": model.compute_scores(evidence, gate).numpy() for gate in model.gate_states}


def assert_released_outputs(run_directory):
    """The tolerance allows for float32 rounding on another CPU."""
    with np.load(run_directory.parent / "expected.npz") as archive:
        expected_scores = dict(archive)
    inputs = expected_scores.pop("inputs")
    torch.testing.assert_close(compute_scores(run_directory), expected_scores, rtol=1e-4, atol=1e-4)
    predictions = gcm.load(run_directory, "cpu").predict(inputs)
    for actual, expected in zip(predictions, read_json(run_directory.parent / "expected.json"), strict=True):
        assert asdict(actual) == expected | {
            "score": pytest.approx(expected["score"], rel=1e-4),
            "distances": pytest.approx(expected["distances"], rel=1e-4),
        }


@pytest.mark.parametrize("name", FINISHED_RUNS)
def test_load_reproduces_released_outputs_without_modifying_the_run(extract_run, name):
    run_directory = extract_run(name)
    original_files = read_files(run_directory)
    assert_released_outputs(run_directory)
    resume_training(run_directory, "cpu")
    assert read_files(run_directory) == original_files


@pytest.mark.parametrize("name", FINISHED_RUNS)
def test_upgrade_run_preserves_released_outputs(extract_run, name):
    run_directory = extract_run(name)
    file_count = len(read_files(run_directory))
    checkpoint.upgrade_run(run_directory)
    assert read_version(run_directory) == checkpoint.FORMAT_VERSION
    assert len(read_files(run_directory)) == file_count + 1  # attributes.safetensors
    assert_released_outputs(run_directory)


@pytest.mark.parametrize("name", FINISHED_RUNS)
def test_counterfactuals_depend_on_the_target_class(extract_run, name):
    model = gcm.load(extract_run(name), "cpu", "float32")
    images = model.counterfactuals(model.load_dataset().test.inputs[:2])
    assert images.dtype == np.uint8
    assert images.shape[:2] == (2, len(model.classes))
    assert len(np.unique(images[0], axis=0)) > 1


@pytest.mark.parametrize("name", FINISHED_RUNS)
def test_test_scores_and_history_match_the_manifest(extract_run, name):
    run_directory = extract_run(name)
    manifest = checkpoint.load_manifest(run_directory)
    scores = Scores.load(run_directory)
    assert set(scores.gate_scores) == set(manifest.thresholds)
    for gate, threshold in manifest.thresholds.items():
        assert scores.compute_metrics(gate, threshold) == pytest.approx(manifest.report["gates"][gate])
    assert list(dict.fromkeys(row["stage"] for row in progress.read_history(run_directory))) == manifest.components


def test_projection_cache_loads_stored_projections(extract_run):
    projections = ProjectionCache.from_run(extract_run("retrieval"))
    assert len(projections.completed_keys) == 3
    for method, space in projections.completed_keys:
        assert projections.load_coordinates(method, space).shape == (
            len(projections.load_embeddings().vectors[space]),
            2,
        )


def test_migration_supplies_every_setting_with_released_defaults(tmp_path):
    write_json(tmp_path / "config.json", {"format_version": 1, "config": {"beta": 2.5}})
    config = checkpoint.load_config(tmp_path)
    assert (config.beta, config.power, config.surplus, config.generator) == (2.5, 0.6, 1.0, "mlp")
    assert len(format1.DEFAULT_SETTINGS | format1.ADDED_SETTINGS) == len(fields(Config))


def test_migration_selects_preprocessing_version_1(tmp_path):
    write_json(tmp_path / "config.json", {"format_version": 1, "config": {}})
    assert checkpoint.load_config(tmp_path).data_spec.preprocessing_version == 1
    checkpoint.upgrade_run(tmp_path)
    assert checkpoint.load_config(tmp_path).data_spec.preprocessing_version == 1


def test_new_run_stores_the_current_preprocessing_version(tmp_path):
    checkpoint.save_config(tmp_path, Config())
    assert checkpoint.load_config(tmp_path).data_spec.preprocessing_version == PREPROCESSING_VERSION > 1


@pytest.mark.parametrize("name", ["pixel", "zero-shot"])
def test_scores_ignore_the_defaults_in_the_code(extract_run, monkeypatch, name):
    run_directory = extract_run(name)
    checkpoint.upgrade_run(run_directory)
    for module, constant in [
        (neighbours, "NEIGHBOR_RANK"),
        (openmax, "REVISED_CLASS_COUNT"),
        (eq3, "LOGIT_SCALE"),
        (softmax_regression, "BIAS_INPUT"),
    ]:
        monkeypatch.setattr(module, constant, 2 * getattr(module, constant))
    changed_defaults = [value / 2 if isinstance(value, float) else value for value in Config.__init__.__defaults__]
    monkeypatch.setattr(Config.__init__, "__defaults__", tuple(changed_defaults))
    assert Config().power != format1.DEFAULT_SETTINGS["power"]
    assert_released_outputs(run_directory)


@pytest.mark.parametrize(
    ("name", "setting", "gate"),
    [
        ("pixel", "max_z_norm_ratio", "counterfactual"),
        ("pixel", "max_z_norm_ratio", "paper"),
        ("zero-shot", "probe_logit_scale", "max_logit"),
        ("zero-shot", "class_kernel_sharpness", "counterfactual"),
    ],
)
def test_scores_follow_a_stored_setting(extract_run, name, setting, gate):
    run_directory = extract_run(name)
    original_scores = compute_scores(run_directory)[f"gate.{gate}"]
    checkpoint.upgrade_run(run_directory)
    checkpoint.save_config(run_directory, replace(checkpoint.load_config(run_directory), **{setting: 0.1}))
    assert not np.allclose(compute_scores(run_directory)[f"gate.{gate}"], original_scores)


@pytest.mark.parametrize(
    ("name", "gate", "key"),
    [
        ("pixel", "neighbours", "neighbor_rank"),
        ("pixel", "openmax", "revised_class_count"),
        ("zero-shot", "eq3", "logit_scale"),
        ("zero-shot", "prior_classifier", "bias_input"),
        ("zero-shot", "stacking", "bias_input"),
    ],
)
def test_scores_follow_a_stored_gate_constant(extract_run, name, gate, key):
    run_directory = extract_run(name)
    original_scores = compute_scores(run_directory)[f"gate.{gate}"]
    checkpoint.upgrade_run(run_directory)
    state = load_tensors(run_directory / "gates.safetensors")
    state[f"{gate}.{key}"] *= 2
    save_tensors(run_directory / "gates.safetensors", state)
    assert not np.allclose(compute_scores(run_directory)[f"gate.{gate}"], original_scores)


@pytest.mark.parametrize(
    ("name", "stage", "step", "last_step"),
    [("unfinished-renderer", "renderer", 4, 8), ("unfinished-rehearsal", "feature_gcm", 20, 40)],
)
def test_resume_continues_from_the_stored_step(extract_run, monkeypatch, name, stage, step, last_step):
    run_directory = extract_run(name)
    job = Job(run_directory)
    stored_progress = progress.read_progress(run_directory)
    assert (job.get_status(), stored_progress.stage, stored_progress.step) == ("stopped", stage, step)
    seen_classes = job.read_seen_classes()
    reported_steps = []
    monkeypatch.setattr(loop, "REPORT_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(progress, "write_progress", lambda _, state: reported_steps.append((state.stage, state.step)))
    model = resume_training(run_directory, "cpu", "float32")
    assert [entry for entry in reported_steps if entry[1]] == [(stage, n) for n in range(step + 1, last_step + 1)]
    assert read_version(run_directory) == checkpoint.FORMAT_VERSION
    assert model.seen_classes == seen_classes
    assert model.counterfactuals(model.load_dataset().test.inputs[:1]).shape[:2] == (1, len(model.classes))


def test_resume_gives_the_thresholds_of_the_uninterrupted_released_run(extract_run):
    expected = checkpoint.load_manifest(extract_run("renderer", "finished")).thresholds
    actual = resume_training(extract_run("unfinished-renderer"), "cpu", "float32").manifest.thresholds
    assert {gate: actual[gate] for gate in expected} == pytest.approx(expected, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("has_renames", [False, True])
@pytest.mark.parametrize("name", ["renderer", "unfinished-renderer"])
def test_upgrade_run_survives_a_kill_at_every_file_operation(extract_run, monkeypatch, name, has_renames):
    if has_renames:  # Swapped names would be swapped back if a retry converted a file twice.
        new_stems = {"guide": "renderer", "renderer": "guide", "classifier": "encoder"}
        files = {
            f"{prefix}{old}.safetensors": f"{prefix}{new}.safetensors"
            for old, new in new_stems.items()
            for prefix in ("", "training/")
        }
        monkeypatch.setattr(format1, "RENAMES", replace(format1.RENAMES, files=format1.RENAMES.files | files))
    reference_directory = extract_run(name, "reference")
    checkpoint.upgrade_run(reference_directory)
    expected_files = read_files(reference_directory)
    stems = [path.with_suffix("").as_posix() for path in expected_files if path.suffix == ".safetensors"]

    for kill_index in count():
        run_directory = extract_run(name, f"killed-{kill_index}")
        if not run_until_killed(checkpoint.upgrade_run, run_directory, kill_index):
            break
        for stem in stems:
            with checkpoint.open_tensors(run_directory, stem) as actual:
                torch.testing.assert_close(actual, load_tensors(reference_directory / f"{stem}.safetensors"))
        assert progress.read_history(run_directory) == progress.read_history(reference_directory)
        checkpoint.upgrade_run(run_directory)
        visible_files = {path: data for path, data in read_files(run_directory).items() if path.name[0] != "."}
        assert visible_files == expected_files
    assert kill_index > 5


def run_until_killed(function, argument, kill_index):
    """Fails every rename and deletion from the one at `kill_index` on. Returns whether that one was reached."""
    operation_indices = count()

    def wrap(operation):
        def run_operation(*arguments, **options):
            if next(operation_indices) >= kill_index:
                raise SimulatedKill
            return operation(*arguments, **options)

        return run_operation

    with pytest.MonkeyPatch.context() as patch:
        for name in ("replace", "unlink", "rmdir"):
            patch.setattr(os, name, wrap(getattr(os, name)))
        try:
            function(argument)
        except SimulatedKill:
            return True
    return False
