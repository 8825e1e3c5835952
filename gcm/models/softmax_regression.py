"""Multinomial logistic regression, fitted with L-BFGS."""

import torch
import torch.nn.functional as F
from torch import Tensor

L2_PENALTY = 1e-5  # Assumes features of about unit norm.
MAX_ITERATIONS = 30
BIAS_INPUT = 0.1  # The constant feature whose weight is the bias.


def append_bias_input(features: Tensor, bias_input: Tensor | float = BIAS_INPUT) -> Tensor:
    """Returns `features` (..., feature_size) with the constant `bias_input` appended, (..., feature_size + 1)."""
    return torch.cat([features, bias_input * torch.ones_like(features[..., :1])], -1)


@torch.enable_grad()
def fit_softmax_regression(features: Tensor, labels: Tensor, class_count: int) -> Tensor:
    """Fits a class-balanced classifier to `features` (samples, feature_size) and `labels` (samples,).

    Returns weights (feature_size + 1, class_count) such that `append_bias_input(features) @ weights` are the logits.
    """
    inputs = append_bias_input(features)
    class_weights = 1 / labels.bincount(minlength=class_count).clamp_min(1)
    # The optimizer runs on the CPU: it reads hundreds of scalars per fit, and each read would synchronize a GPU.
    weights = torch.zeros(inputs.shape[1], class_count, dtype=inputs.dtype, requires_grad=True)
    optimizer = torch.optim.LBFGS([weights], max_iter=MAX_ITERATIONS, history_size=10, line_search_fn="strong_wolfe")

    def compute_loss() -> Tensor:
        optimizer.zero_grad()
        cross_entropy = F.cross_entropy(inputs @ weights.to(inputs.device), labels, class_weights).cpu()
        loss = cross_entropy + L2_PENALTY / 2 * weights.square().sum()
        loss.backward()
        return loss.detach()

    optimizer.step(compute_loss)
    return weights.detach().to(inputs.device)
