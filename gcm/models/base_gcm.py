"""The interface that the pixel GCM and the feature GCM share."""

from abc import ABC, abstractmethod
from typing import ClassVar

from torch import Tensor, nn

from gcm.models.classifier import Classifier
from gcm.models.feature_transform import FeatureTransform
from gcm.models.gaussian import DiagonalGaussian
from gcm.models.linear_probe import LinearProbe

SeenClassifier = Classifier | LinearProbe


class BaseGcm(nn.Module, ABC):
    """A generative causal model.

    A sample x is an image (channels, height, width) if `generates_images`, and otherwise an embedding (feature_size,).
    """

    generates_images: ClassVar[bool]
    inference_batch_size: ClassVar[int]
    z_size: int
    feature_transform: FeatureTransform  # Maps features to embeddings. A GCM that only a baseline gate uses has none.

    @abstractmethod
    def encode(self, x: Tensor) -> DiagonalGaussian:
        """Returns Q(Z | X) for `x` (samples, *x)."""

    @abstractmethod
    def generate(self, z: Tensor, attributes: Tensor) -> Tensor:
        """Returns (..., *x) for `z` (..., z_size) and `attributes` (..., attribute_size), which broadcast."""

    @abstractmethod
    def infer_class_attribute(self, x: Tensor, classifier: SeenClassifier) -> Tensor:
        """Returns the model's estimate of y for `x`, (samples, size)."""
