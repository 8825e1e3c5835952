"""The Wasserstein critic, which is used only in training."""

import torch
from torch import Tensor, nn

from gcm.models.feature_gcm import build_mlp


class Critic(nn.Module):
    """D(X, Y) of Eq. 8. Its output is larger where x resembles a real sample with the attributes y."""

    # The critic takes one step per generator step, so it needs a higher learning rate (Heusel et al., 2017).
    lr_multiplier = 4

    def __init__(self, x_size: int, attribute_size: int) -> None:
        super().__init__()
        self.layers = build_mlp(x_size + attribute_size, 256, 1)

    def forward(self, x: Tensor, attributes: Tensor) -> Tensor:
        """Returns D (batch,) for `x` (batch, *x) and `attributes` (batch, attribute_size)."""
        return self.layers(torch.cat([x.flatten(1), attributes], 1))[:, 0]

    def score_with_reversed_gradient(self, x: Tensor, attributes: Tensor) -> Tensor:
        """Returns the output of `forward`, with the gradient of the critic's parameters negated.

        One descent step then minimizes the loss for the generator and maximizes it for the critic.
        """
        reversed_weights = {name: 2 * weight.detach() - weight for name, weight in self.named_parameters()}
        return torch.func.functional_call(self, reversed_weights, (x, attributes))
