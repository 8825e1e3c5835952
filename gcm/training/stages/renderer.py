"""The stages that train the flow renderer's two networks."""

import torch
import torch.nn.functional as F
from torch import Tensor

from gcm import losses
from gcm.engine import augmentation
from gcm.engine.loop import LossTerms, Stage
from gcm.models.classifier import Classifier
from gcm.models.flow import FlowMatchingModel
from gcm.models.guidance_classifier import GuidanceClassifier
from gcm.training.stages.classifier import compute_classification_terms
from gcm.training.stages.context import StageContext


class GuidanceClassifierStage(Stage[GuidanceClassifier]):
    """Trains on noisy images and, after a warm-up, on single-step adversarial examples."""

    EPOCH_FRACTION = 0.75  # Of `renderer_epochs`.
    MAX_EPOCHS = 27
    ADVERSARIAL_START_PROGRESS = 0.25
    MAX_PERTURBATION_RMS = 0.026
    MAX_NOISE_STD = 0.1

    def __init__(self, name: str, network: GuidanceClassifier, context: StageContext) -> None:
        epochs = min(self.EPOCH_FRACTION * context.config.renderer_epochs, self.MAX_EPOCHS)
        super().__init__(
            name, network, len(context), epochs, batch_size=128, adam_lr=3e-3, muon_lr=0.03, weight_decay=0.1
        )
        self.context = context

    def compute_losses(self, indices: Tensor, progress: float) -> LossTerms:
        images = 2 * augmentation.random_shift(self.context.get_image_batch(indices), 2) - 1
        labels = self.context.labels[indices]
        noise_level, perturbation_level = torch.rand(2, len(images), 1, 1, 1, device=images.device)
        images = images + self.MAX_NOISE_STD * noise_level * torch.randn_like(images)
        if progress >= self.ADVERSARIAL_START_PROGRESS:
            gradient = self.network.compute_input_gradient(images, labels)
            images = images - self.MAX_PERTURBATION_RMS * perturbation_level * gradient
        return compute_classification_terms(self.network(images.clamp(-1, 1)), labels)


class RendererStage(Stage[FlowMatchingModel]):
    """Flow matching on every training image, under the kinds of condition that rendering uses."""

    # The upper bounds of a uniform variable that selects each image's condition. Above the last, z is borrowed.
    NULL_BOUND = 0.12  # For classifier-free guidance.
    FEATURES_BOUND = 0.32  # The image's features, for inversion.
    COUNTERFACTUAL_BOUND = 0.72  # The image's counterfactual for its true class.
    CONDITION_NOISE_STD = 0.2  # Prevents the condition from identifying a single training image.
    PERCEPTUAL_START_PROGRESS = 0.4
    PERCEPTUAL_WEIGHT = 0.15

    def __init__(self, name: str, network: FlowMatchingModel, context: StageContext) -> None:
        network.fit(context.features)
        config = context.config
        super().__init__(
            name,
            network,
            len(context),
            config.renderer_epochs,
            config.renderer_batch,
            adam_lr=1.5e-3,
            muon_lr=0.02,
            weight_decay=0.02,
        )
        self.context = context
        self.z = context.evidence.z

    def compute_losses(self, indices: Tensor, progress: float) -> LossTerms:
        condition = self._sample_condition(indices)
        images = self.context.get_image_batch(indices)
        flow_loss, denoised = losses.compute_flow_matching_loss(
            lambda x, time: self.network(x, time, condition), 2 * images - 1
        )
        if progress < self.PERCEPTUAL_START_PROGRESS:
            return {"loss": flow_loss, "flow": flow_loss}
        perceptual_loss = compute_perceptual_error(self.context, images, (denoised + 1) / 2)
        return {"loss": flow_loss + self.PERCEPTUAL_WEIGHT * perceptual_loss, "flow": flow_loss}

    def _sample_condition(self, indices: Tensor) -> Tensor:
        """Returns a random condition (batch, condition_size) for each sample at `indices`.

        A counterfactual pairs a class with the z of an image of another class. To train on such pairs, some images
        take the most similar z in the batch that belongs to another class.
        """
        networks = self.context.networks
        labels = self.context.labels[indices]
        z = self.z[indices]
        selector = torch.rand(len(indices), 1, device=indices.device)
        similarity = (F.normalize(z) @ F.normalize(z).T).masked_fill(labels[:, None] == labels, -2)
        z = torch.where(selector < self.COUNTERFACTUAL_BOUND, z, z[similarity.argmax(1)])
        features = networks.to_features(networks.gcm.generate(z, networks.attributes[labels]))
        features = torch.where(selector < self.FEATURES_BOUND, self.context.features[indices], features)
        condition = self.network.encode_condition(features)
        condition = condition + self.CONDITION_NOISE_STD * torch.randn_like(condition)
        return condition.masked_fill(selector < self.NULL_BOUND, 0)


def compute_perceptual_error(context: StageContext, images: Tensor, denoised: Tensor) -> Tensor:
    """Compares a third of the batch in the classifier's layers; the squared error alone favors color over shape.

    A shared shift and noise prevent the network from exploiting patterns that only the classifier detects.
    """
    classifier = context.networks.classifier
    assert isinstance(classifier, Classifier)
    pair = augmentation.random_shift(torch.cat([images, denoised], 1)[::3], 2).chunk(2, 1)
    noise = 0.02 * torch.randn_like(pair[0])
    target_maps, predicted_maps = (classifier.compute_feature_maps(batch + noise)[1:] for batch in pair)
    return losses.compute_perceptual_loss(target_maps, predicted_maps)
