"""The losses of section 3.4 of the paper, one function per equation, and the losses that this project adds.

Each loss is a scalar, averaged over the batch.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from gcm.counterfactual import compute_distances
from gcm.models.gaussian import DiagonalGaussian


def compute_faithful_objective(l_z: Tensor, l_y: Tensor, l_f: Tensor, nu: float, rho: float) -> Tensor:
    """Eq. 5. Returns L_Z + nu L_Y + rho L_F. The GCM minimizes the sum, and the critic maximizes L_F."""
    return l_z + nu * l_y + rho * l_f


def compute_beta_vae_loss(reconstruction_error: Tensor, kl: Tensor, beta: float) -> Tensor:
    """Eq. 6. Returns L_Z, where `reconstruction_error` is the negative log-likelihood of x under P(X | Z, Y)."""
    return reconstruction_error + beta * kl


def compute_contrastive_loss(x: Tensor, generated: Tensor, temperature: float = 1.0) -> Tensor:
    """Eq. 7. Returns L_Y for `x` (batch, *x) and `generated` (batch, candidates, *x), with the true class first.

    `temperature` multiplies the distances, and is 1 in the paper.
    """
    return -F.log_softmax(-temperature * compute_distances(x, generated), 1)[:, 0].mean()


def compute_wgan_loss(
    critic: Callable[[Tensor], Tensor], x: Tensor, generated: Tensor, penalty_weight: float = 10.0
) -> Tensor:
    """Eq. 8. Returns L_F for `x` and `generated`, both (batch, *x).

    `critic` is D(., y) with the batch's attributes bound, and `penalty_weight` is lambda.
    """
    alpha = torch.rand(len(x), *[1] * (x.ndim - 1), device=x.device)
    interpolated = (alpha * x + (1 - alpha) * generated).detach().requires_grad_()
    (gradient,) = torch.autograd.grad(critic(interpolated).sum(), interpolated, create_graph=True)
    gradient_norm = gradient.flatten(1).norm(dim=1)
    return critic(x).mean() - critic(generated).mean() - penalty_weight * (gradient_norm - 1).square().mean()


def compute_regression_loss(predicted: Tensor, attributes: Tensor) -> Tensor:
    """Returns the attribute regressor's loss sum(|e|^3) / ||e||, which is in the paper's code but not in its text.

    e is the difference between `predicted` and `attributes` (batch, attribute_size), each scaled to unit norm.
    """
    error = F.normalize(predicted, dim=-1) - F.normalize(attributes, dim=-1)
    return (error.abs().pow(3).sum(-1) / error.norm(dim=-1).clamp_min(1e-12)).mean()


def compute_prototype_loss(prototypes: Tensor, seen_attributes: Tensor, labels: Tensor, margin: Tensor) -> Tensor:
    """Returns this project's substitute for Eq. 3 of Gune et al., which their supplement does not state.

    The loss is zero if each of `prototypes` (prototypes, attribute_size) is exactly `margin` from the row of
    `seen_attributes` that `labels` (prototypes,) selects, and at least `margin` from the other rows.
    """
    violation = margin - torch.cdist(prototypes, seen_attributes)
    is_true_class = labels[:, None] == torch.arange(len(seen_attributes), device=labels.device)
    return torch.where(is_true_class, violation, violation.relu()).square().sum(1).mean()


def compute_squared_error(x: Tensor, generated: Tensor) -> Tensor:
    """Returns the squared error between `x` and `generated` (batch, *x), summed over each sample."""
    return (generated - x).square().flatten(1).sum(1).mean()


def compute_absolute_error(x: Tensor, generated: Tensor) -> Tensor:
    """Returns the absolute error between `x` and `generated` (batch, *x), summed over each sample.

    Not in the paper. Its optimum is the median, so an uncertain pixel becomes foreground or background, not gray.
    """
    return (generated - x).abs().flatten(1).sum(1).mean()


def compute_binary_cross_entropy(x: Tensor, logits: Tensor) -> Tensor:
    """Returns the Bernoulli negative log-likelihood of the pixels `x` (batch, *x), in nats per sample.

    Not in the paper. Its gradient with respect to `logits` is proportional to sigmoid(logits) - x. Unlike the gradients
    of the squared and absolute errors, it does not vanish where the sigmoid saturates at the wrong value.
    """
    return F.binary_cross_entropy_with_logits(logits, x, reduction="none").flatten(1).sum(1).mean()


def compute_kl_divergence(posterior: DiagonalGaussian, prior_mean: Tensor | float = 0.0) -> Tensor:
    """Returns KL(posterior || N(prior_mean, I)) for `posterior` (batch, size), in nats per sample."""
    mean, log_variance = posterior
    return 0.5 * ((mean - prior_mean).square() + log_variance.exp() - 1 - log_variance).sum(1).mean()


def compute_perceptual_loss(real_maps: list[Tensor], generated_maps: list[Tensor]) -> Tensor:
    """Returns the cosine distance between feature maps (batch, channels, height, width), summed over the layers.

    Not in the paper. It keeps strokes sharp.
    """
    distances = [
        1 - F.cosine_similarity(real.flatten(1), generated.flatten(1)).mean()
        for real, generated in zip(real_maps, generated_maps, strict=True)
    ]
    return torch.stack(distances).sum()


def compute_flow_matching_loss(
    predict_velocity: Callable[[Tensor, Tensor], Tensor], images: Tensor
) -> tuple[Tensor, Tensor]:
    """Returns the flow-matching loss, and the estimate of `images` (batch, channels, height, width) that it implies.

    Not in the paper. The path is linear from noise at time 0 to the image at time 1, so the target of
    `predict_velocity(noisy_images, time)` is the image minus the noise.
    """
    noise = torch.randn_like(images)
    # The logit-normal distribution concentrates the times near 0.4, where the object's shape is determined.
    time = (torch.randn(len(images), 1, 1, 1, device=images.device) - 0.4).sigmoid()
    noisy_images = torch.lerp(noise, images, time)
    velocity = predict_velocity(noisy_images, time.flatten())
    return F.mse_loss(velocity, images - noise), noisy_images + (1 - time) * velocity
