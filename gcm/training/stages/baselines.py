"""The stages that train networks used only by baseline gates."""

import torch
from torch import Tensor

from gcm import losses
from gcm.engine import distributed
from gcm.engine.loop import LossTerms, Stage
from gcm.models.domain_classifier import MAX_EPOCHS, DomainClassifier
from gcm.models.pixel_gcm import PixelGcm
from gcm.training.gcm_objective import compute_class_posterior_terms
from gcm.training.gune_objective import STEPS_PER_EPOCH, GuneObjective
from gcm.training.stages.context import StageContext


class CgdlStage(Stage[PixelGcm]):
    """Sun et al.'s baseline reconstructs an image from the class attribute that it infers, and never swaps it."""

    def __init__(self, name: str, network: PixelGcm, context: StageContext) -> None:
        network.initialize_output_bias(context.sample_images())
        self.config = context.networks.get_component_config(name)
        super().__init__(
            name, network, len(context), self.config.gcm_epochs, self.config.gcm_batch, adam_lr=3e-3, muon_lr=0.02
        )
        self.context = context

    def compute_losses(self, indices: Tensor, progress: float) -> LossTerms:
        images = self.context.get_image_batch(indices)
        z, y = self.network.infer_posteriors(images)
        attributes = self.context.networks.attributes
        terms = compute_class_posterior_terms(
            self.network, y, self.context.labels[indices], attributes, self.config.inference
        )
        error = losses.compute_squared_error(images, self.network.decode(z.sample(), y.sample()))
        return terms | {"reconstruction": error, "loss": terms["loss"] + error + losses.compute_kl_divergence(z)}


class GuneStage(Stage[GuneObjective]):
    """An epoch has a fixed number of random batches, so that the Wasserstein estimate is as smooth on any data set."""

    BATCH_SIZE = 128

    def __init__(self, name: str, network: DomainClassifier, context: StageContext, is_cooperative: bool) -> None:
        self.embeddings = context.evidence.embeddings
        self.labels = context.labels
        objective = GuneObjective(
            network, context.networks.seen_attributes, self.embeddings.shape[1], is_cooperative
        ).to(self.labels.device)
        super().__init__(
            name,
            objective,
            self.BATCH_SIZE * STEPS_PER_EPOCH,
            MAX_EPOCHS,
            self.BATCH_SIZE,
            adam_lr=1e-3,
            adam_beta1=0.5,
        )

    def compute_losses(self, indices: Tensor, progress: float) -> LossTerms:
        indices = torch.randint(len(self.labels), indices.shape, device=indices.device)
        return self.network(self.embeddings[indices], self.labels[indices], progress)

    def finish_epoch(self, epoch: int) -> bool:
        distributed.broadcast_state(self.network)  # Every rank must take the same decision.
        return self.network.finish_epoch(epoch)
