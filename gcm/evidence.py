"""The outputs of a run's networks for a set of samples."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from gcm import counterfactual
from gcm.data.dataset import compute_content_hashes
from gcm.models.components import ModelComponents
from gcm.utils.lazy import cached_property
from gcm.utils.tensors import map_batches, to_model_input
from gcm.utils.torch_state import full_precision


class Evidence:
    """Computes each output on first access, and caches it.

    `inputs` is uint8 (samples, height, width, channels), or float (samples, feature_size). The outputs are float32 and
    deterministic, so a sample gets the same result alone or in any batch.
    """

    def __init__(self, networks: ModelComponents, inputs: np.ndarray, features: Tensor | None = None) -> None:
        self.networks = networks
        self.inputs = inputs
        if features is not None:
            self.features = features

    @classmethod
    @full_precision()
    def from_dataset(cls, networks: ModelComponents, inputs: np.ndarray) -> "Evidence":
        """Computes the features of `inputs` eagerly, through the disk cache if the run has a backbone.

        Do not use it for uploaded images, whose features must not be written to disk.
        """
        backbone = networks.backbone
        features = (
            backbone.extract_cached_features(inputs, networks.config.dataset)
            if backbone
            else cls(networks, inputs).features
        )
        return cls(networks, inputs, features)

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, indices: slice | np.ndarray) -> "Evidence":
        """Returns the samples at `indices`. Of the cached outputs, only the features are kept."""
        return Evidence(
            self.networks, self.inputs[indices], self.features[indices] if "features" in vars(self) else None
        )

    def iter_chunks(self) -> Iterator["Evidence"]:
        """Yields consecutive slices of at most `networks.chunk_size` samples."""
        for start in range(0, len(self), self.networks.chunk_size):
            yield self[start : start + self.networks.chunk_size]

    @cached_property
    def images(self) -> Tensor:
        """The inputs as (samples, channels, height, width) in [0, 1]."""
        return to_model_input(torch.tensor(self.inputs, device=self.networks.device))

    @cached_property
    @full_precision()
    def features(self) -> Tensor:
        """The classifier's features, (samples, feature_size)."""
        inputs = torch.tensor(self.inputs, device=self.networks.device)
        return map_batches(lambda batch: self.networks.classifier.extract_features(to_model_input(batch)), inputs, 32)

    @cached_property
    @full_precision()
    def logits(self) -> Tensor:
        """The classifier's logits, (samples, seen classes)."""
        return map_batches(self.networks.classifier.compute_logits, self.features, 4096)

    @cached_property
    @full_precision()
    def embeddings(self) -> Tensor:
        """The samples in the space where the default gate measures distances, (samples, feature_size)."""
        return self.networks.gcm.feature_transform(self.features)

    @property
    def x(self) -> Tensor:
        """The GCM's input: `images` for the pixel GCM, and `embeddings` for the feature GCM."""
        return self.images if self.networks.gcm.generates_images else self.embeddings

    @cached_property
    @full_precision()
    def z(self) -> Tensor:
        """The abducted sample attribute z(x), (samples, z_size)."""
        gcm = self.networks.gcm
        max_norm_ratio = self.networks.config.max_z_norm_ratio
        return map_batches(lambda x: counterfactual.abduct(gcm, x, max_norm_ratio), self.x, gcm.inference_batch_size)

    @cached_property
    def prior_z(self) -> Tensor:
        """A z from the prior N(0, I) for each sample, (samples, z_size). The sample only sets the random seed."""
        return self.sample_noise(self.networks.gcm.z_size)

    @cached_property
    def counterfactual_embeddings(self) -> Tensor:
        """The embedding of each sample's counterfactual for each class, (samples, classes, feature_size)."""
        return self.generate_embeddings(self.z)

    @cached_property
    def counterfactual_distances(self) -> Tensor:
        """The distance from each sample to each of its counterfactuals, (samples, classes)."""
        if self.networks.gcm.generates_images:  # These embeddings are slow to compute, and Eq. 3 reads them too.
            return self.compute_distances(self.counterfactual_embeddings)
        return self.compute_generated_distances(self.z)

    @torch.no_grad()
    @full_precision()
    def compute_generated_distances(self, z: Tensor) -> Tensor:
        """Returns `compute_distances(generate_embeddings(z))`, (samples, classes)."""
        networks = self.networks
        if networks.class_means is None or networks.config.surplus != 1:
            return self.compute_distances(self.generate_embeddings(z))
        # x - (g(z) + m(y)) = (x - g(z)) - m(y), so one matrix product replaces a tensor (samples, classes, features).
        class_parts = self.embeddings - networks.feature_gcm.generate_residuals(z)
        return torch.cdist(class_parts, networks.class_means, compute_mode="use_mm_for_euclid_dist")

    @full_precision()
    def compute_distances(self, targets: Tensor) -> Tensor:
        """Returns the default gate's unnormalized distances (samples, classes) from `embeddings` to `targets`.

        `targets` is (samples, classes, feature_size), or (classes, feature_size) if all samples share them.
        """
        surplus = self.networks.config.surplus
        if targets.ndim == 2 and surplus == 1:
            return torch.cdist(self.embeddings, targets)  # One matrix product is much faster with hundreds of classes.
        return counterfactual.compute_distances(self.embeddings, targets, surplus)

    def sample_noise(self, *shape: int) -> Tensor:
        """Returns standard normal noise (samples, *shape), seeded by each sample's content hash."""
        generators = map(np.random.default_rng, compute_content_hashes(self.inputs))
        noise = np.stack([generator.standard_normal(shape, np.float32) for generator in generators])
        return torch.from_numpy(noise).to(self.networks.device)

    @torch.no_grad()
    @full_precision()
    def generate(self, z: Tensor, attributes: Tensor | None = None) -> Tensor:
        """Returns the GCM's output (samples, classes, *x) for each z and each row of `attributes`.

        `attributes` (classes, attribute_size) defaults to the attributes of all classes.
        """
        attributes = self.networks.attributes if attributes is None else attributes
        return counterfactual.generate(self.networks.gcm, *counterfactual.set_class(z, attributes))

    @full_precision()
    def generate_embeddings(self, z: Tensor, attributes: Tensor | None = None) -> Tensor:
        """Returns the embeddings (samples, classes, feature_size) that the gates use for `generate(z, attributes)`.

        If the run has an embedding surrogate, it predicts them and no image is generated.
        """
        attributes = self.networks.attributes if attributes is None else attributes
        if "shortcut" in self.networks:
            return self.networks.shortcut(*counterfactual.set_class(z, attributes))
        return self.embed_generated(z, attributes)

    @full_precision()
    def embed_generated(self, z: Tensor, attributes: Tensor) -> Tensor:
        """Returns the embeddings (samples, classes, feature_size) of `generate(z, attributes)`, with no surrogate."""
        if not self.networks.gcm.generates_images:
            return self.generate(z, attributes)

        def embed_batch(z_batch: Tensor) -> Tensor:
            images = self.generate(z_batch, attributes)
            return self.networks.to_embeddings(images.flatten(0, 1)).unflatten(0, images.shape[:2])

        return map_batches(embed_batch, z, batch_size=max(1, 192 // len(attributes)))
