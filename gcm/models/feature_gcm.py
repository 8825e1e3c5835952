"""The GCM of embeddings."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gcm.config.schema import Config
from gcm.models.attributes import AttributeScaler, ClassMeanRegressor
from gcm.models.base_gcm import BaseGcm, SeenClassifier
from gcm.models.feature_transform import FeatureTransform
from gcm.models.gaussian import DiagonalGaussian


def build_mlp(input_size: int, hidden_size: int, output_size: int) -> nn.Sequential:
    """Returns a perceptron with one hidden layer and a leaky ReLU."""
    return nn.Sequential(nn.Linear(input_size, hidden_size), nn.LeakyReLU(0.2), nn.Linear(hidden_size, output_size))


class ClassSpanProjection(nn.Module):
    """Removes from a vector its component in the span of the centered class means.

    With very many classes that span would fill the space and leave nothing for z, so at most half of the dimensions
    are removed: those along which the class means differ most.
    """

    def __init__(self, feature_size: int, class_count: int) -> None:
        super().__init__()
        # (feature_size, rank), orthonormal columns
        self.basis = nn.Buffer(torch.zeros(feature_size, min(class_count - 1, feature_size // 2)))

    def fit(self, class_means: Tensor) -> None:
        """Fits the basis to `class_means` (classes, feature_size)."""
        centered = (class_means - class_means.mean(0)).cpu().double()
        self.basis.copy_(torch.linalg.svd(centered, full_matrices=False).Vh[: self.basis.shape[1]].T)

    def forward(self, vectors: Tensor) -> Tensor:
        """Returns `vectors` (..., feature_size), projected onto the orthogonal complement of the basis."""
        return vectors - vectors @ self.basis @ self.basis.T


class FeatureGcm(BaseGcm):
    """A conditional VAE of embeddings. `config.generator` selects how z and the attributes y combine.

    mlp: x = g(z, y), with one hidden layer, as in the paper.
    additive: x = g(z) + m(y), where m(y) is the class mean, so a swap translates every sample by the same vector.
    orthogonal: additive, with the span of the class means projected out of the encoder's input and out of g(z).
        Every class then has the same mean input to the encoder, and no z can move x toward another class mean.
    """

    generates_images = False
    inference_batch_size = 1024

    def __init__(self, feature_size: int, seen_attributes: Tensor, config: Config) -> None:
        super().__init__()
        seen_class_count, attribute_size = seen_attributes.shape
        width = config.gcm_width
        is_additive = config.generator != "mlp"
        self.z_size = config.z_size
        self.feedback_weight = config.feedback
        self.feature_transform = FeatureTransform(feature_size, config.power)
        self.attribute_scaler = AttributeScaler(seen_attributes)
        self.encoder = build_mlp(feature_size, width, 2 * self.z_size)
        self.from_z = nn.Linear(self.z_size, width)
        self.from_class = None if is_additive else nn.Linear(attribute_size, width, bias=False)
        self.class_mean_regressor = (
            ClassMeanRegressor(self.attribute_scaler(seen_attributes), feature_size, config.class_kernel_sharpness)
            if is_additive
            else None
        )
        self.projection = (
            ClassSpanProjection(feature_size, seen_class_count) if config.generator == "orthogonal" else nn.Identity()
        )
        self.output = nn.Linear(width, feature_size)
        if config.generator == "orthogonal":
            # Random weights would add far more error than z can explain, and a short run would learn to ignore z.
            for parameter in self.output.parameters():
                nn.init.zeros_(parameter)
        self.regressor = build_mlp(feature_size, width, attribute_size) if config.regressor else None
        self.feedback = nn.Sequential(build_mlp(width, width, width), nn.LeakyReLU(0.2)) if config.feedback else None

    def fit(self, class_means: Tensor) -> None:
        """Fits the closed-form modules to the seen classes' mean embeddings (classes, feature_size)."""
        for module in (self.class_mean_regressor, self.projection):
            if isinstance(module, ClassMeanRegressor | ClassSpanProjection):
                module.fit(class_means)

    def encode(self, x: Tensor) -> DiagonalGaussian:
        return DiagonalGaussian.from_parameters(self.encoder(self.projection(x)))

    @property
    def is_separable(self) -> bool:
        """Whether `generate(z, attributes)` equals `generate_residuals(z) + predict_class_means(attributes)`."""
        return self.class_mean_regressor is not None and self.feedback is None

    def predict_class_means(self, attributes: Tensor) -> Tensor:
        """Returns m(y), (..., feature_size). Its cost grows with the class count, so callers compute it once."""
        assert self.class_mean_regressor is not None
        return self.class_mean_regressor(self.attribute_scaler(attributes))

    def generate_residuals(self, z: Tensor) -> Tensor:
        """Returns g(z), (..., feature_size)."""
        return self.projection(self.output(F.leaky_relu(self.from_z(z), 0.2)))

    def generate(self, z: Tensor, attributes: Tensor) -> Tensor:
        y = self.attribute_scaler(attributes)
        hidden = F.leaky_relu(self.from_z(z) + (self.from_class(y) if self.from_class else 0), 0.2)
        class_mean = self.class_mean_regressor(y) if self.class_mean_regressor else 0
        x = self.projection(self.output(hidden)) + class_mean
        if self.feedback and self.regressor:
            # The feedback module corrects a second pass with the regressor's hidden activations on the first output.
            hidden = hidden + self.feedback_weight * self.feedback(self.regressor[:2](x).detach())
            x = self.projection(self.output(hidden)) + class_mean
        return x

    def infer_class_attribute(self, x: Tensor, classifier: SeenClassifier) -> Tensor:
        """This GCM has no Q(Y | X), so the classifier's logits are the estimate."""
        return classifier.compute_logits(self.feature_transform.to_features(x))
