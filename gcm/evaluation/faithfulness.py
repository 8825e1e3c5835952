"""Measures the two failure modes of a GCM: z is ignored, or z encodes the class and swaps miss their target.

A swap is a counterfactual whose target class is not the class of its source.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from gcm.evaluation.schema import Metrics
from gcm.evidence import Evidence
from gcm.losses import compute_kl_divergence
from gcm.models.gaussian import DiagonalGaussian
from gcm.utils.tensors import find_nearest_indices, map_batches

MAX_SWAPS = 12_000  # Bounds the cost of `compute_diagnostics`.


def build_swap_mask(labels: Tensor, class_count: int) -> Tensor:
    """Returns a mask (samples, classes) that is true where the target differs from the sample's label."""
    return labels[:, None] != torch.arange(class_count, device=labels.device)


def find_faithful(counterfactuals: Tensor, targets: Tensor, real_embeddings: Tensor, real_labels: Tensor) -> Tensor:
    """Returns the mask of `counterfactuals` (..., size) whose nearest real sample is of their class in `targets`."""
    return real_labels[find_nearest_indices(counterfactuals, real_embeddings)] == targets


def compute_faithful_fraction(
    counterfactuals: Tensor, labels: Tensor, real_embeddings: Tensor, real_labels: Tensor
) -> float:
    """Returns the fraction of swaps whose nearest real sample is of the target class.

    `counterfactuals` is (sources, classes, size), and `real_embeddings` is (samples, size).
    """
    class_count = counterfactuals.shape[1]
    targets = torch.arange(class_count, device=counterfactuals.device)
    is_faithful = find_faithful(counterfactuals, targets, real_embeddings, real_labels)
    return is_faithful[build_swap_mask(labels, class_count)].float().mean().item()


def compute_spread(features: Tensor) -> float:
    """Returns the mean Euclidean distance of `features` (samples, size) to their mean."""
    return (features - features.mean(0)).norm(dim=1).mean().item()


def compute_spread_ratio(
    counterfactuals: Tensor, labels: Tensor, real_features: Tensor, real_labels: Tensor
) -> float | None:
    """Returns the spread of a target's swaps divided by that of its real samples, averaged over the targets.

    `counterfactuals` is (sources, classes, size). A generator that returns the class mean scores 0. Targets with
    fewer than two swaps or two distinct real samples are skipped, and the result is None if all are.
    """
    ratios = []
    for target in range(counterfactuals.shape[1]):
        swapped = counterfactuals[labels != target, target]
        real = real_features[real_labels == target]
        if len(swapped) > 1 and (real_spread := compute_spread(real)) > 0:
            ratios.append(compute_spread(swapped) / real_spread)
    return sum(ratios) / len(ratios) if ratios else None


def compute_probe_accuracy(posterior: DiagonalGaussian, labels: Tensor) -> float:
    """Returns the accuracy of a linear probe from z to `labels`, fitted on even indices and tested on odd ones.

    The probe reads a sample of z, as the generator does in training. The means of collapsed dimensions can encode the
    class in differences that are too small to affect the generator.
    """
    noise = torch.randn(posterior.mean.shape, generator=torch.Generator().manual_seed(0))
    z = (posterior.mean.cpu() + posterior.std.cpu() * noise).double()
    labels = labels.cpu()
    inputs = F.pad(z, (0, 1), value=1)
    weights = torch.linalg.lstsq(inputs[::2], F.one_hot(labels).double()[::2], driver="gelsd").solution
    return ((inputs[1::2] @ weights).argmax(1) == labels[1::2]).double().mean().item()


def compute_posterior(evidence: Evidence) -> DiagonalGaussian:
    """Returns Q(Z | X), with a mean and a log variance of shape (samples, z_size)."""
    return DiagonalGaussian(
        *map_batches(lambda x: torch.cat(evidence.networks.gcm.encode(x), 1), evidence.x, 256).chunk(2, 1)
    )


def compute_diagnostics(test: Evidence, labels: Tensor, train: Evidence, train_labels: Tensor) -> Metrics:
    """Returns "faithful", "kl", "z_probe" and, if it is defined, "spread" for `test`, whose classes are `labels`."""
    networks = test.networks
    sources = test[: max(1, MAX_SWAPS // len(networks.attributes))]
    source_labels = labels[: len(sources)]
    counterfactuals = torch.cat(
        [chunk.embed_generated(chunk.z, networks.seen_attributes) for chunk in sources.iter_chunks()]
    )
    posterior = compute_posterior(test)
    is_seen = labels < networks.seen_class_count
    seen_posterior = DiagonalGaussian(posterior.mean[is_seen], posterior.log_variance[is_seen])
    spread = compute_spread_ratio(counterfactuals, source_labels, test.embeddings, labels)
    return {
        "faithful": compute_faithful_fraction(counterfactuals, source_labels, train.embeddings, train_labels),
        "kl": compute_kl_divergence(posterior).item(),
        "z_probe": compute_probe_accuracy(seen_posterior, labels[is_seen]),
    } | ({} if spread is None else {"spread": spread})
