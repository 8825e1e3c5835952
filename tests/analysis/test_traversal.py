from types import SimpleNamespace

import numpy as np
import torch

from gcm.analysis.testset_index import TestSetIndex
from gcm.analysis.traversal import compute_dimension_effects, rank_active_dimensions, render_z


def test_dimensions_are_ranked_by_effect_and_inactive_ones_are_dropped():
    weights = torch.tensor([[0.1, -0.3], [0.01, 0.01], [0.5, 0.5], [0.0, 0.0]])  # (z_size, pixels)
    linear_gcm = SimpleNamespace(z_size=4, generate=lambda z, attributes: z @ weights + attributes)
    networks = SimpleNamespace(gcm=linear_gcm, attributes=torch.eye(2), device="cpu")
    np.testing.assert_allclose(compute_dimension_effects(networks), [0.4, 0.02, 1, 0], atol=1e-6)
    assert rank_active_dimensions(networks) == [2, 0]


def test_active_dimensions_are_those_that_vary_among_samples(mnist):
    test_set = TestSetIndex(mnist)
    z = test_set.compute_outputs(np.array(list(test_set.bundled_samples)[:50])).z
    assert sorted(rank_active_dimensions(mnist.networks)) == np.flatnonzero(z.std(0).cpu() > 0.3).tolist()


def test_render_z_with_abducted_z_returns_counterfactual(mnist):
    test_set = TestSetIndex(mnist)
    explanation = test_set.explain_sample(test_set.find_default_index())
    (image,) = render_z(explanation, explanation.evidence.z.cpu().numpy(), "7")
    np.testing.assert_array_equal(image, explanation.render_counterfactual("7"))
