import numpy as np
import pytest
import torch
from scipy.linalg import null_space

from gcm.config.schema import Config
from gcm.models.feature_gcm import ClassSpanProjection, FeatureGcm


def create_gcm(class_means):
    torch.manual_seed(0)
    gcm = FeatureGcm(class_means.shape[1], torch.eye(len(class_means)), Config(gcm="feature", generator="orthogonal"))
    gcm.fit(class_means)
    gcm.output.reset_parameters()  # It starts at zero, where z has no effect.
    return gcm.requires_grad_(False)


def test_class_span_projection_matches_the_scipy_null_space():
    class_means, vectors = np.random.default_rng(0).normal(size=(2, 4, 10))
    complement = null_space(class_means[1:] - class_means[0])
    projection = ClassSpanProjection(feature_size=10, class_count=4)
    projection.fit(torch.tensor(class_means).float())
    np.testing.assert_allclose(
        projection(torch.tensor(vectors).float()), vectors @ complement @ complement.T, atol=1e-5
    )


def test_class_span_projection_keeps_half_of_the_dimensions():
    projection = ClassSpanProjection(feature_size=10, class_count=50)
    projection.fit(torch.randn(50, 10, generator=torch.Generator().manual_seed(0)))
    assert torch.linalg.matrix_rank(projection(torch.eye(10)), atol=1e-4) == 5


def test_orthogonal_encoder_ignores_a_change_of_class_mean():
    class_means, residual = torch.randn(5, 12, generator=torch.Generator().manual_seed(1)).split([4, 1])
    z = create_gcm(class_means).encode(class_means + residual).mean
    torch.testing.assert_close(z, z[:1].expand_as(z), atol=1e-5, rtol=0)


def test_orthogonal_generator_cannot_move_toward_another_class():
    class_means = torch.randn(4, 12, generator=torch.Generator().manual_seed(1))
    gcm = create_gcm(class_means)
    generated = gcm.generate(10 * torch.randn(20, gcm.z_size), torch.eye(4)[:1])
    offsets = generated - generated[0]
    assert offsets.norm(dim=1).max() > 1
    torch.testing.assert_close(offsets @ (class_means[1:] - class_means[0]).T, torch.zeros(20, 3), atol=1e-4, rtol=0)


@pytest.mark.parametrize("fixture_name", ["feature_run", "backbone_run"])
def test_separable_distances_equal_those_to_the_generated_embeddings(fixture_name, request):
    model = request.getfixturevalue(fixture_name)
    evidence = model.compute_outputs(model.load_dataset().test.inputs[:5])
    assert model.networks.class_means is not None
    expected = (evidence.generate(evidence.z) - evidence.embeddings[:, None]).norm(dim=2)
    torch.testing.assert_close(evidence.counterfactual_distances, expected, atol=1e-5, rtol=1e-4)
