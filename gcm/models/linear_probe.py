"""The seen expert for precomputed features, or for those of a pretrained backbone."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gcm.models.backbone import Backbone


class LinearProbe(nn.Module):
    """A linear classifier of centered, normalized features."""

    def __init__(
        self, feature_size: int, class_count: int, logit_scale: float, backbone: Backbone | None = None
    ) -> None:
        super().__init__()
        self.backbone = backbone
        self.logit_scale = logit_scale  # Without it, unit-length inputs would need very large weights.
        self.head = nn.Linear(feature_size, class_count, bias=False)
        self.center = nn.Buffer(torch.zeros(feature_size))

    def fit(self, features: Tensor) -> None:
        """Stores the mean direction of the training `features` (samples, feature_size)."""
        self.center.copy_(F.normalize(features).mean(0))

    def extract_features(self, inputs: Tensor) -> Tensor:
        """Returns (batch, feature_size): the backbone's features of `inputs`, or `inputs` if there is no backbone."""
        return self.backbone.extract_features(inputs) if self.backbone else inputs

    def compute_logits(self, features: Tensor) -> Tensor:
        """Returns the logits (..., class_count) of `features` (..., feature_size)."""
        return self.logit_scale * self.head(F.normalize(F.normalize(features, dim=-1) - self.center, dim=-1))

    def forward(self, inputs: Tensor) -> Tensor:
        """Returns the logits (batch, class_count) of `inputs`."""
        return self.compute_logits(self.extract_features(inputs))
