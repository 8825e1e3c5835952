"""Synthetic training samples of the unseen classes, for classifiers that must predict those classes."""

import torch
from torch import Tensor

from gcm.evidence import Evidence

MAX_SAMPLES_PER_CLASS = 100


def sample_standard_normal(evidence: Evidence, labels: Tensor) -> Tensor:
    """Returns z (count, z_size) from N(0, I), with a fixed seed.

    The count is the mean number of `labels` per seen class, clipped to [2, MAX_SAMPLES_PER_CLASS].
    """
    count = min(MAX_SAMPLES_PER_CLASS, max(2, len(labels) // evidence.networks.seen_class_count))
    generator = torch.Generator().manual_seed(0)
    return torch.randn(count, evidence.networks.gcm.z_size, generator=generator).to(labels.device)


def generate_unseen_samples(evidence: Evidence, z: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the embeddings (len(z) * unseen classes, feature_size) generated from `z`, and their labels."""
    networks = evidence.networks
    embeddings = evidence.generate_embeddings(z, networks.attributes[networks.seen_class_count :])
    unseen_labels = torch.arange(networks.seen_class_count, len(networks.attributes), device=z.device)
    return embeddings.flatten(0, 1), unseen_labels.repeat(len(z))


def build_training_set(train: Evidence, labels: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
    """Returns embeddings (samples, feature_size) and labels (samples,) that cover all classes.

    The first `MAX_SAMPLES_PER_CLASS` real samples of each seen class precede the unseen samples generated from `z`.
    """
    indices = torch.cat([(labels == label).nonzero()[:MAX_SAMPLES_PER_CLASS, 0] for label in labels.unique()])
    unseen_embeddings, unseen_labels = generate_unseen_samples(train, z)
    return torch.cat([train.embeddings[indices], unseen_embeddings]), torch.cat([labels[indices], unseen_labels])
