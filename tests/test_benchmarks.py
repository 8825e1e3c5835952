from dataclasses import replace

import numpy as np
import pytest

from benchmarks import results, runs, svhn_images
from gcm.analysis import benchmark_results
from gcm.training import run
from tests.helpers import build_tiny_digits_config


@pytest.mark.slow
def test_result_is_redone_on_the_kept_classifier_when_its_recipe_changes(empty_directories, tmp_path, monkeypatch):
    for module in (results, benchmark_results):
        monkeypatch.setattr(module, "get_results_directory", lambda: tmp_path / "results")
    stage_names = []
    build_stage = run.build_stage
    monkeypatch.setattr(
        run, "build_stage", lambda name, context: stage_names.append(name) or build_stage(name, context)
    )

    def run_experiment(name, config):
        return results.collect_run_metadata(runs.train_or_resume(name, config))

    config = build_tiny_digits_config(classifier_epochs=0.5, gcm_epochs=0.2)
    changed_config = replace(config, beta=1.0)
    for current_config in (config, config, changed_config):
        results.ensure_results({"tiny": current_config}, run_experiment, [])
    assert stage_names == ["classifier", "pixel_gcm", "pixel_gcm"]
    assert set(benchmark_results.load_result("tiny")["seconds"]) == {"classifier", "pixel_gcm"}
    assert results.describe_outdated_results(["tiny"], {"tiny": changed_config}) == ""
    assert "1 of these 1 runs" in results.describe_outdated_results(["tiny"], {"tiny": config})


@pytest.mark.parametrize(("digit", "background"), [((200, 30, 30), (20, 20, 90)), ((0, 0, 120), (250, 250, 250))])
def test_extract_colors_separates_the_digit_from_the_background(digit, background):
    image = np.full((32, 32, 3), background, np.uint8)
    image[4:28, 10:22] = digit  # It covers most of the central columns.
    image[:, :4] = (0, 255, 0)  # A neighboring digit.
    np.testing.assert_allclose(svhn_images.extract_colors(image), [digit, background], atol=1e-6)
