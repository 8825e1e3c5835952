"""Runs saved in format 1 can be exported, and can be opened from a zip that was made by hand."""

import shutil

import numpy as np
import pytest

import gcm
from gcm.cli import main

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", ["pixel", "renderer", "retrieval", "zero-shot", "backbone"])
def test_zipped_format1_run_gives_the_same_predictions(extract_run, name):
    run_directory = extract_run(name)
    inputs = np.load("expected.npz")["inputs"]
    expected = gcm.load(run_directory, "cpu").predict(inputs)
    main(["export", "run", "--out", "exported.zip", "--device", "cpu"])
    for path in ("exported.zip", shutil.make_archive("manual", "zip", ".", "run")):
        model = gcm.load(path, "cpu")
        assert model.predict(inputs) == expected
        assert len(model.explain(inputs[0]).counterfactuals) == len(model.classes)
