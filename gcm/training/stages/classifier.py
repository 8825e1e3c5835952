"""The stages that train the seen-class classifier."""

import torch.nn.functional as F
from torch import Tensor

from gcm.engine import augmentation
from gcm.engine.loop import LossTerms, Stage
from gcm.models.classifier import Classifier
from gcm.models.linear_probe import LinearProbe
from gcm.training.stages.context import StageContext
from gcm.utils.tensors import to_model_input

WHITENING_PIXEL_COUNT = 2_000_000  # The first layer is fitted on this many training pixels.


def compute_classification_terms(logits: Tensor, labels: Tensor) -> LossTerms:
    """Returns the cross-entropy and the accuracy of `logits` (batch, classes) for `labels` (batch,)."""
    return {"loss": F.cross_entropy(logits, labels), "accuracy": (logits.argmax(1) == labels).float().mean()}


class ClassifierStage(Stage[Classifier]):
    """Trains the convolutional classifier on augmented images."""

    def __init__(self, name: str, network: Classifier, context: StageContext) -> None:
        image_count = max(1, WHITENING_PIXEL_COUNT // context.images[0, ..., 0].numel())
        network.fit(to_model_input(context.images[:image_count]))
        config = context.config
        super().__init__(
            name,
            network,
            len(context),
            config.classifier_epochs,
            config.classifier_batch,
            adam_lr=3e-3,
            muon_lr=0.03,
            weight_decay=0.1,
        )
        self.context = context

    def compute_losses(self, indices: Tensor, progress: float) -> LossTerms:
        images = augmentation.apply_augmentation(
            self.context.get_image_batch(indices), self.context.config.augmentation
        )
        return compute_classification_terms(self.network(images), self.context.labels[indices])


class LinearProbeStage(Stage[LinearProbe]):
    """Trains a linear classifier on precomputed or backbone features."""

    def __init__(self, name: str, network: LinearProbe, context: StageContext) -> None:
        network.fit(context.features)
        config = context.config
        super().__init__(name, network, len(context), config.classifier_epochs, config.classifier_batch, adam_lr=1e-2)
        self.context = context

    def compute_losses(self, indices: Tensor, progress: float) -> LossTerms:
        logits = self.network.compute_logits(self.context.features[indices])
        return compute_classification_terms(logits, self.context.labels[indices])
