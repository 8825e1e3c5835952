"""An optimizer that combines Muon and Adam."""

from typing import Any

import torch
from torch import Tensor, nn


def orthogonalize(matrices: Tensor) -> Tensor:
    """Moves the singular values of `matrices` (batch, rows, columns) toward 1, by Newton-Schulz iterations.

    The coefficients are those of Jordan et al. `torch.optim.Muon` iterates in bfloat16, which takes seconds on a CPU
    without hardware support.
    """
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(4):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=-4.7750, alpha=2.0315), x, beta=3.4445)
    return x


class MuonAdamOptimizer:
    """Updates hidden convolution kernels with Muon and `weight_decay`, and all other parameters with Adam.

    With `muon_lr` 0, Adam updates every parameter. A submodule can scale its Adam learning rate by defining
    `lr_multiplier`.
    """

    def __init__(
        self, network: nn.Module, adam_lr: float, muon_lr: float = 0, weight_decay: float = 0, adam_beta1: float = 0.9
    ) -> None:
        self.network = network
        self.adam_lr = adam_lr
        self.muon_lr = muon_lr
        self.weight_decay = weight_decay
        parameters: list[Tensor] = [p for p in network.parameters() if p.requires_grad]
        # The first and last convolutions have few input or output channels, and train better with Adam.
        kernels = [p for p in parameters if muon_lr and p.ndim == 4 and min(p.shape[:2]) >= 8]
        adam_parameters = [p for p in parameters if all(p is not kernel for kernel in kernels)]
        # Kernels of one shape are updated as a batch, because launch overhead dominates on a GPU.
        self.muon_groups = [
            [p for p in kernels if p.shape == shape] for shape in dict.fromkeys(p.shape for p in kernels)
        ]
        self.momentum_buffers = [torch.zeros_like(torch.stack(group).flatten(2)) for group in self.muon_groups]
        multipliers: dict[Tensor, Any] = {
            p: module.lr_multiplier
            for module in network.modules()
            if hasattr(module, "lr_multiplier")
            for p in module.parameters()
        }
        adam_groups = [
            {"params": [p for p in adam_parameters if multipliers.get(p, 1) == multiplier], "lr_multiplier": multiplier}
            for multiplier in dict.fromkeys([1, *multipliers.values()])
        ]
        self.adam = torch.optim.Adam(adam_groups, adam_lr, betas=(adam_beta1, 0.99), fused=True)

    @torch.no_grad()
    def step(self, lr_multiplier: float) -> None:
        """Updates the parameters with both learning rates scaled by `lr_multiplier`, and clears the gradients."""
        for adam_group in self.adam.param_groups:
            adam_group["lr"] = self.adam_lr * adam_group["lr_multiplier"] * lr_multiplier
        self.adam.step()
        lr = self.muon_lr * lr_multiplier
        for group, momentum in zip(self.muon_groups, self.momentum_buffers, strict=True):
            gradient = torch.stack([torch.zeros_like(p) if p.grad is None else p.grad for p in group]).flatten(2)
            updates = orthogonalize(gradient.lerp(momentum.lerp_(gradient, 0.1), 0.9))  # Nesterov momentum.
            for weight, update in zip(group, updates, strict=True):
                weight.mul_(1 - lr * self.weight_decay).sub_(update.reshape(weight.shape), alpha=lr)
        self.network.zero_grad()

    def state_dict(self) -> dict[str, Tensor]:
        """Returns the state as a flat dictionary of tensors, which safetensors can store."""
        state = {f"muon.{index}": momentum for index, momentum in enumerate(self.momentum_buffers)}
        for index, entries in self.adam.state_dict()["state"].items():
            state |= {f"adam.{index}.{name}": value for name, value in entries.items()}
        return state

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        """Restores the output of `state_dict`."""
        adam_state = self.adam.state_dict()
        parameters = [p for adam_group in self.adam.param_groups for p in adam_group["params"]]
        for key, value in state.items():
            algorithm, index, *name = key.split(".")
            if algorithm == "muon":
                self.momentum_buffers[int(index)].copy_(value)
            else:
                # The fused kernel pairs elements by memory offset, so a moment needs its parameter's memory format.
                restored = torch.empty_like(parameters[int(index)]).copy_(value) if value.ndim else value
                adam_state["state"].setdefault(int(index), {})[name[0]] = restored
        self.adam.load_state_dict(adam_state)
