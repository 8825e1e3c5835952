"""Tests of the demo's content. tests/app/test_demo_page.py opens it in Chromium."""

from collections import Counter

import numpy as np
import pytest

import gcm
from gcm.analysis.testset_index import TestSetIndex
from gcm.export.demo_data import build_demo_data
from gcm.export.demo_samples import select_samples
from gcm.export.run_archive import export_run


def test_select_samples_follows_the_stated_rule(mnist):
    test_set = TestSetIndex(mnist)
    candidates = np.array(list(test_set.asset_samples))
    groups = select_samples(test_set, candidates)
    assert len({index for indices in groups.values() for index in indices} & set(candidates)) == 60
    scores = test_set.scores
    margins = scores.gate_scores["counterfactual"] - mnist.threshold
    is_correct = np.where(margins > 0, ~scores.is_seen, scores.expert_predictions["seen"] == scores.labels)
    assert is_correct[groups["seen"] + groups["unseen"]].all()
    assert not is_correct[groups["errors"]].any()
    assert Counter(scores.labels[groups["seen"]]) == dict.fromkeys(range(6), 4)
    assert Counter(scores.labels[groups["unseen"]]) == dict.fromkeys(range(6, 10), 4)
    assert np.abs(margins[groups["borderline"]]).tolist() == np.sort(np.abs(margins[candidates]))[:8].tolist()


def test_demo_has_user_images_only_on_request(backbone_run):
    test_set = TestSetIndex(backbone_run)
    data = build_demo_data(test_set, include_images=False)
    assert data["images"] == []
    assert all(len(sample["targets"]) == 4 for sample in data["samples"])
    assert len(build_demo_data(test_set, include_images=True)["images"]) > len(data["samples"])


@pytest.mark.parametrize("include_images", [False, True])
def test_demo_of_imported_run_has_no_image_by_default(backbone_run, tmp_path, include_images):
    export_run(TestSetIndex(backbone_run), tmp_path / "run.zip", include_images)
    data = build_demo_data(TestSetIndex(gcm.load(tmp_path / "run.zip", "cpu")), include_images=False)
    assert data["images"] == []
    assert {len(sample["targets"]) for sample in data["samples"]} == {4 if include_images else 0}
