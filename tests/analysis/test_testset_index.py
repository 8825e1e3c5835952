from dataclasses import replace

import numpy as np
import pytest

import gcm
from gcm import checkpoint
from gcm.analysis.projections import ProjectionCache
from gcm.analysis.testset_index import ERROR_FILTERS, SampleFilter, TestSetIndex
from gcm.data.bundled import load_bundled_images
from gcm.data.sources import MNIST


@pytest.mark.parametrize("model_fixture", ["mnist", "colored_digits"])
def test_worst_digit_errors_are_bundled_for_every_gate(request, model_fixture):
    test_set = TestSetIndex(request.getfixturevalue(model_fixture))
    for gate in test_set.thresholds:
        for error_type in ERROR_FILTERS:
            assert set(test_set.find_indices(error_type, gate)[:10]) <= set(test_set.bundled_samples)


def test_bundled_mnist_image_count_is_within_limit():
    assert len(load_bundled_images(MNIST.name, (28, 28, 1))) <= 2000


@pytest.mark.parametrize("model_name", [name for name in checkpoint.list_bundled_models() if name != "cifar10"])
def test_projected_digits_are_bundled(model_name):
    model = gcm.load(model_name)
    sample_indices = ProjectionCache.from_run(model.directory).load_embeddings().sample_indices
    assert np.isin(sample_indices, list(TestSetIndex(model).bundled_samples)).all()


def test_find_error_target_returns_prediction_or_true_class_if_rejected(mnist):
    test_set = TestSetIndex(mnist)
    accepted_index = test_set.find_indices(SampleFilter.FALSE_ACCEPT)[0]
    assert test_set.find_error_target(accepted_index) == test_set.explain_sample(accepted_index).label
    rejected_index = test_set.find_indices(SampleFilter.FALSE_REJECT)[0]
    assert test_set.find_error_target(rejected_index) == test_set.get_true_class(rejected_index)


def test_borderline_filter_omits_outliers(mnist):
    test_set = TestSetIndex(mnist)
    first_index, *other_indices = test_set.find_indices(SampleFilter.BORDERLINE)
    test_set.scores = replace(test_set.scores, is_outlier=np.arange(len(test_set.sample_ids)) == first_index)
    assert test_set.find_indices(SampleFilter.BORDERLINE).tolist() == other_indices
