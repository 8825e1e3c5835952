import math
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from gcm import checkpoint
from gcm.data.loading import load_dataset
from gcm.errors import GcmError
from gcm.evaluation.operating_point import apply_accept_rate
from gcm.training.class_addition import create_run_with_class, find_addition_problem
from gcm.training.run import resume_training
from gcm.utils.paths import get_runs_directory
from tests.helpers import generate_colored_noise


def list_samples(dataset, split):
    samples = getattr(dataset, split)
    names = np.array(dataset.classes + dataset.unseen_classes)[samples.labels]
    return set(zip(samples.content_hashes.tolist(), names.tolist(), strict=True))


@pytest.fixture
def create_run(request):
    """Returns the config and the data set of a new run, which is deleted after the test."""

    def create_and_load(model, class_name, inputs):
        job = create_run_with_class(model, class_name, inputs)
        request.addfinalizer(lambda: shutil.rmtree(job.directory))
        config = checkpoint.load_config(job.directory)
        return config, load_dataset(config.data_spec)

    return create_and_load


def test_new_run_keeps_settings_and_splits(backbone_run, create_run):
    original = backbone_run.load_dataset()
    new_inputs = backbone_run.preprocess(generate_colored_noise(np.full(10, 9)))
    inputs = np.concatenate([new_inputs, new_inputs[:2], original.test.inputs[:1]])
    config, dataset = create_run(backbone_run, " a/b ", inputs)

    assert replace(config, dataset=backbone_run.config.dataset) == backbone_run.config
    assert set(dataset.classes) == {*original.classes, "a/b"}
    for split, new_count in (("train", 6), ("validation", 2), ("test", 2)):
        assert list_samples(dataset, split) >= list_samples(original, split)
        assert [name for _, name in list_samples(dataset, split) - list_samples(original, split)] == ["a/b"] * new_count


def test_new_run_moves_unseen_test_samples_to_the_class(run_without_renderer, create_run):
    original = run_without_renderer.load_dataset()
    class_name, *other_names = original.unseen_classes
    inputs = original.test.inputs[original.test.labels == len(original.classes)][:5]
    inputs = np.concatenate([inputs, generate_colored_noise(np.full(5, 20))])
    _, dataset = create_run(run_without_renderer, class_name.upper(), inputs)

    assert set(dataset.classes) == {*original.classes, class_name}
    assert set(dataset.unseen_classes) == set(other_names)
    assert len(dataset.test) == len(original.test) - 5
    assert len(dataset.train) + len(dataset.validation) == len(original.train) + len(original.validation) + 10
    assert list_samples(dataset, "validation") >= list_samples(original, "validation")


def test_invalid_class_creates_no_run(backbone_run):
    inputs = backbone_run.preprocess(generate_colored_noise(np.full(10, 9)))
    runs = set(get_runs_directory().glob("*"))
    for class_name, class_inputs, message in (
        ("<B>", inputs, "already has the class '<b>'"),
        (" ", inputs, "printable characters"),
        ("-1", inputs, "unlabeled"),
        ("new", inputs[[*range(9), 0]], "only 9 of these 10"),
    ):
        with pytest.raises(GcmError, match=message):
            create_run_with_class(backbone_run, class_name, class_inputs)
    assert set(get_runs_directory().glob("*")) == runs


def test_find_addition_problem_names_the_cause(mnist, colored_digits):
    assert find_addition_problem(mnist, has_training_data=True) is None
    assert "gcm download mnist" in find_addition_problem(mnist, has_training_data=False)
    assert "attribute vector" in find_addition_problem(colored_digits, has_training_data=True)
    assert "gcm.train" in find_addition_problem(SimpleNamespace(config=SimpleNamespace(kind="features")), True)


def test_new_run_finishes_with_the_accept_rate_of_the_original(backbone_run, empty_directories):
    model = apply_accept_rate(backbone_run, 0.6)
    model.config = replace(model.config, classifier_epochs=1, gcm_epochs=1)
    job = create_run_with_class(model, "new", model.preprocess(generate_colored_noise(np.full(10, 9))))
    new_model = resume_training(job.directory, "cpu")  # As `gcm train --resume` does, without the app's worker.
    assert new_model.manifest.report["operating_point"]["accept_rate"] == 0.6
    validation = new_model.load_dataset().validation
    scores = sorted(prediction.score for prediction in new_model.predict_preprocessed(validation.inputs))
    assert new_model.threshold == pytest.approx(scores[math.ceil(0.6 * (len(scores) + 1)) - 1], abs=1e-5)
