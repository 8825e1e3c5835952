from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Barrier
from unittest.mock import Mock

import numpy as np
import pytest

from gcm.data.loading import load_bundled_inputs


def explain_first_sample(model):
    return model.explain_preprocessed(load_bundled_inputs(model.config.data_spec)[0])


def test_chosen_class_is_rendered_alone_once_and_as_in_a_batch(cifar10):
    renderer = Mock(wraps=cifar10.renderer)
    explanation = replace(explain_first_sample(cifar10), renderer=renderer)
    image = explanation.render_counterfactual("frog")
    assert explanation.displayed_counterfactuals["frog"] is image
    assert [len(call.args[1]) for call in renderer.render.call_args_list] == [1, 5]
    # Kernels that depend on the batch size may round a pixel to the next gray level.
    assert np.abs(explanation.counterfactuals.astype(int) - explanation.render_attributes(None)).max() <= 1


def test_two_explanations_render_concurrently(mnist):
    barrier = Barrier(2, timeout=30)

    def render(evidence, attributes, prior, boldness):
        barrier.wait()  # Raises if the other thread is blocked by a lock.
        return np.zeros((1, len(attributes), 28, 28, 1), np.uint8)

    explanations = [replace(explain_first_sample(mnist), renderer=Mock(render=render)) for _ in range(2)]
    with ThreadPoolExecutor(2) as executor:
        results = list(executor.map(lambda explanation: explanation.displayed_counterfactuals, explanations))
    assert [list(images) for images in results] == [mnist.classes] * 2


def test_classifier_prediction_is_largest_softmax_probability(mnist):
    explanation = explain_first_sample(mnist)
    explanation.evidence.logits = explanation.evidence.logits.new_tensor([[1, 1, 4, 2, 1, 1]]).log()
    assert explanation.classifier_prediction == ("4", pytest.approx(0.4))
