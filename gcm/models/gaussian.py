"""The distribution that the encoders return."""

from typing import NamedTuple

import torch
from torch import Tensor


class DiagonalGaussian(NamedTuple):
    """A Gaussian with a diagonal covariance. Both tensors are (..., size)."""

    mean: Tensor
    log_variance: Tensor

    @classmethod
    def from_parameters(cls, output: Tensor) -> "DiagonalGaussian":
        """Splits a layer's `output` (..., 2 * size) into the mean and a clamped log variance, in float32."""
        mean, log_variance = output.float().chunk(2, -1)
        return cls(mean, log_variance.clamp(-12, 6))

    @property
    def std(self) -> Tensor:
        return (self.log_variance / 2).exp()

    def sample(self) -> Tensor:
        """Returns a reparameterized sample (..., size)."""
        return self.mean + self.std * torch.randn_like(self.mean)

    def fuse(self, other: "DiagonalGaussian") -> "DiagonalGaussian":
        """Returns the normalized product of the two densities, whose mean is weighted by their precisions."""
        log_variance = -torch.logaddexp(-self.log_variance, -other.log_variance)
        weight = (log_variance - self.log_variance).exp()
        return DiagonalGaussian(weight * self.mean + (1 - weight) * other.mean, log_variance)

    def standardize(self, prior: "DiagonalGaussian") -> "DiagonalGaussian":
        """Returns this distribution in the coordinates in which `prior` is N(0, I)."""
        return DiagonalGaussian((self.mean - prior.mean) / prior.std, self.log_variance - prior.log_variance)
