"""The stages that train a GCM with Eq. 5, and the one that distills a pixel GCM into its embedding surrogate."""

import torch
from torch import Tensor

from gcm import losses
from gcm.data.task import Task
from gcm.engine.loop import LossTerms, Stage
from gcm.models.embedding_surrogate import EmbeddingSurrogate
from gcm.models.feature_gcm import FeatureGcm
from gcm.models.pixel_gcm import PixelGcm
from gcm.training.gcm_objective import GcmObjective
from gcm.training.stages.context import StageContext
from gcm.utils.tensors import compute_class_means, map_batches

SURROGATE_EPOCHS = 20


class PixelGcmStage(Stage[GcmObjective]):
    """Trains a GCM that generates images."""

    def __init__(self, name: str, network: PixelGcm, context: StageContext) -> None:
        networks = context.networks
        config = networks.get_component_config(name)
        if network is networks.gcm:  # Otherwise only a baseline gate uses it, in pixels.
            network.feature_transform.fit(context.features, context.labels)
        network.initialize_output_bias(context.sample_images())
        objective = GcmObjective(network, config, networks, context.images[0].numel())
        super().__init__(name, objective, len(context), config.gcm_epochs, config.gcm_batch, adam_lr=3e-3, muon_lr=0.02)
        self.context = context

    def compute_losses(self, indices: Tensor, progress: float) -> LossTerms:
        return self.network(self.context.get_image_batch(indices), self.context.labels[indices], progress)


class FeatureGcmStage(Stage[GcmObjective]):
    """Trains a GCM that generates embeddings of the frozen classifier's features."""

    def __init__(self, name: str, network: FeatureGcm, context: StageContext) -> None:
        networks = context.networks
        config = context.config
        seen_attributes = networks.seen_attributes if networks.task is Task.ZERO_SHOT else None
        network.feature_transform.fit(context.features, context.labels, seen_attributes)
        self.embeddings = network.feature_transform(context.features)
        self.labels = context.labels
        network.fit(compute_class_means(self.embeddings, self.labels))
        objective = GcmObjective(network, config, networks, self.embeddings.shape[1])
        super().__init__(name, objective, len(context), config.gcm_epochs, config.gcm_batch, adam_lr=2e-3)

    def compute_losses(self, indices: Tensor, progress: float) -> LossTerms:
        return self.network(self.embeddings[indices], self.labels[indices], progress)


class SurrogateStage(Stage[EmbeddingSurrogate]):
    """Regresses the embeddings of generated images on their z and attributes."""

    def __init__(self, name: str, network: EmbeddingSurrogate, context: StageContext) -> None:
        networks = context.networks
        sample_count = context.config.shortcut_pictures
        device = networks.device
        self.z = context.evidence.z[torch.randint(len(context), (sample_count,), device=device)]
        self.z[::4] = torch.randn_like(self.z[::4])  # Some gates sample z from the prior.
        self.attributes = networks.attributes[torch.randint(len(networks.attributes), (sample_count,), device=device)]
        self.embeddings = map_batches(
            lambda indices: networks.to_embeddings(networks.gcm.generate(self.z[indices], self.attributes[indices])),
            torch.arange(sample_count, device=device),
        )
        super().__init__(name, network, sample_count, SURROGATE_EPOCHS, batch_size=256, adam_lr=6e-3)

    def compute_losses(self, indices: Tensor, progress: float) -> LossTerms:
        predicted = self.network(self.z[indices], self.attributes[indices])
        return {"loss": losses.compute_squared_error(self.embeddings[indices], predicted)}
