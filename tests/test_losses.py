import math

import numpy as np
import pytest
import torch
from scipy import integrate, stats
from torch import tensor

from gcm import losses
from gcm.engine.optimizer import orthogonalize
from gcm.models.critic import Critic
from gcm.models.gaussian import DiagonalGaussian
from gcm.training.gcm_objective import sample_candidate_classes


def test_faithful_objective_weights_its_terms():
    assert losses.compute_faithful_objective(tensor(1.0), tensor(10.0), tensor(100.0), nu=2, rho=3) == 321


def test_beta_vae_loss_matches_worked_example():
    error = losses.compute_squared_error(tensor([[1.0, 2], [0, 0]]), tensor([[0.0, 0], [1, 0]]))  # (5 + 1) / 2
    kl = losses.compute_kl_divergence(DiagonalGaussian(tensor([[2.0], [0]]), torch.zeros(2, 1)))  # (2 + 0) / 2
    assert losses.compute_beta_vae_loss(error, kl, beta=4) == 7


def test_kl_divergence_matches_numerical_integration():
    q, p = stats.norm(0.7, 0.4), stats.norm(-0.2, 1)
    expected, _ = integrate.quad(lambda z: q.pdf(z) * (q.logpdf(z) - p.logpdf(z)), -6, 6)
    posterior = DiagonalGaussian(tensor([[0.7]]), tensor([[math.log(0.16)]]))
    assert losses.compute_kl_divergence(posterior, -0.2).item() == pytest.approx(expected)


@pytest.mark.parametrize("temperature", [1, 2])
def test_contrastive_loss_matches_worked_example(temperature):
    generated = tensor([[[0.0, 1], [3, 4], [0, -2]]])  # The distances from the origin are 1, 5 and 2.
    weights = [math.exp(-temperature * distance) for distance in (1, 5, 2)]
    loss = losses.compute_contrastive_loss(torch.zeros(1, 2), generated, temperature)
    assert loss.item() == pytest.approx(-math.log(weights[0] / sum(weights)), rel=1e-5)


def test_wgan_loss_matches_worked_example():
    # D(x) = 3 x1 + 4 x2 has slope 5 everywhere. Real: (7 + 6) / 2. Generated: (0 + 4) / 2.
    loss = losses.compute_wgan_loss(
        lambda x: x @ tensor([3.0, 4]), tensor([[1.0, 1], [2, 0]]), tensor([[0.0, 0], [0, 1]]), penalty_weight=10
    )
    assert loss.item() == pytest.approx(6.5 - 2 - 10 * 16)


def test_wgan_loss_penalizes_gradient_at_interpolated_samples():
    # D(x) = x^2 / 2 has slope x, uniform on (0, 1), and the mean of (x - 1)^2 there is 1/3.
    torch.manual_seed(0)
    loss = losses.compute_wgan_loss(
        lambda x: x[:, 0] ** 2 / 2, torch.ones(20000, 1), torch.zeros(20000, 1), penalty_weight=1
    )
    assert loss.item() == pytest.approx(1 / 2 - 1 / 3, abs=0.01)


def test_critic_reversed_gradient_negates_only_critic_parameters():
    torch.manual_seed(0)
    critic = Critic(3, 2)
    x = torch.randn(8, 3)
    y = torch.rand(8, 2)
    generated = torch.randn(8, 3).requires_grad_()
    inputs = (generated, critic.layers[0].weight)
    torch.manual_seed(1)
    plain_gradients = torch.autograd.grad(losses.compute_wgan_loss(lambda s: critic(s, y), x, generated), inputs)
    torch.manual_seed(1)
    reversed_gradients = torch.autograd.grad(
        losses.compute_wgan_loss(lambda s: critic.score_with_reversed_gradient(s, y), x, generated), inputs
    )
    torch.testing.assert_close(reversed_gradients, (plain_gradients[0], -plain_gradients[1]))


def test_regression_loss_matches_worked_example():
    # The unit vectors (0.6, 0.8) and (0, 1) differ by (0.6, -0.2).
    loss = losses.compute_regression_loss(tensor([[3.0, 4]]), tensor([[0.0, 9]]))
    assert loss.item() == pytest.approx((0.216 + 0.008) / 0.4**0.5)


def test_prototype_loss_penalizes_margin_violations():
    # The distances are 3 to the true class (1 above the margin), 1 to the second (1 below it) and 7 to the third.
    loss = losses.compute_prototype_loss(tensor([[3.0]]), tensor([[0.0], [4], [10]]), tensor([0]), tensor(2.0))
    assert loss.item() == pytest.approx(2)


def test_flow_matching_loss_is_zero_for_true_velocity():
    torch.manual_seed(0)
    images = torch.rand(5, 3, 4, 4)
    loss, estimated_images = losses.compute_flow_matching_loss(
        lambda x, time: (images - x) / (1 - time[:, None, None, None]), images
    )
    assert loss < 1e-9
    torch.testing.assert_close(estimated_images, images)


def test_gaussian_fuse_weights_means_by_precision():
    fused = DiagonalGaussian(tensor([0.0]), tensor([0.0])).fuse(DiagonalGaussian(tensor([4.0]), tensor([math.log(3)])))
    assert (fused.mean.item(), fused.log_variance.exp().item()) == pytest.approx((1, 0.75))


def test_sample_candidate_classes_returns_true_class_then_distinct_others():
    torch.manual_seed(0)
    labels = torch.arange(60) % 6
    candidates = sample_candidate_classes(labels, 6, 3)
    assert candidates[:, 0].equal(labels)
    assert {len(set(row)) for row in candidates.tolist()} == {4}


def test_orthogonalize_equalizes_singular_values():
    torch.manual_seed(0)
    matrix = torch.randn(8, 40) * torch.linspace(1, 10, 8)[:, None]
    singular_values = np.linalg.svd(orthogonalize(matrix[None])[0].numpy(), compute_uv=False)
    assert 0.6 < singular_values.min() <= singular_values.max() < 1.25
