"""Ablates abduction: the counterfactual gate's AUROC when z does not come from the sample that is scored."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from gcm import counterfactual
from gcm.evaluation import bootstrap
from gcm.evaluation.schema import Abduction
from gcm.evaluation.scores import Scores
from gcm.evidence import Evidence
from gcm.gates.counterfactual import score_distances
from gcm.utils.tensors import map_batches, to_model_input

MAX_SAMPLES = 10_000
MAX_GENERATED_IMAGES = 18_000  # For each source of z, in a pixel GCM.
IMAGES_PER_BATCH = 192


def select_subset(is_seen: np.ndarray, max_count: int) -> np.ndarray:
    """Returns at most `max_count` indices in a seeded random order, half seen and half unseen if possible."""
    shuffled = np.random.default_rng(bootstrap.SEED).permutation(len(is_seen))
    rank_within_side = np.where(is_seen[shuffled], is_seen[shuffled].cumsum(), (~is_seen[shuffled]).cumsum())
    return shuffled[np.sort(np.argsort(rank_within_side, kind="stable")[:max_count])]


def compute_mean_images(train: Evidence, labels: np.ndarray) -> Tensor:
    """Returns (seen classes, channels, height, width): the mean training image of each seen class."""
    means = [
        train.inputs[labels == label].mean(0, dtype=np.float32) for label in range(train.networks.seen_class_count)
    ]
    return to_model_input(torch.tensor(np.stack(means), device=train.networks.device))


def score_in_features(subset: Evidence, z: Tensor) -> np.ndarray:
    """Returns the gate's scores in the classifier's features. `z` is (samples, size), or (1, size) for all samples."""
    chunk_size = subset.networks.chunk_size
    if len(z) == 1:
        targets = subset.generate_embeddings(z)[0]
        return _score_in_batches(subset, chunk_size, z, lambda _: targets, Evidence.compute_distances)
    return _score_in_batches(subset, chunk_size, z, lambda z_batch: z_batch, Evidence.compute_generated_distances)


def score_in_pixels(subset: Evidence, z: Tensor, generate: Callable[[Tensor], Tensor]) -> np.ndarray:
    """The same in pixels. `generate` maps z to images (samples, classes, channels, height, width)."""
    batch_size = max(1, IMAGES_PER_BATCH // len(subset.networks.attributes))
    return _score_in_batches(
        subset, batch_size, z, generate, lambda batch, images: counterfactual.compute_distances(batch.images, images)
    )


def ablate_abduction(test: Evidence, scores: Scores, train: Evidence, train_labels: np.ndarray) -> Abduction:
    """Measures each source of z, and the class mean, on one random subset of `test`.

    `scores` holds every gate's scores of `test`, which must contain seen and unseen samples.
    """
    networks = test.networks
    is_pixel_gcm = networks.gcm.generates_images
    max_count = max(2, MAX_GENERATED_IMAGES // len(networks.attributes)) if is_pixel_gcm else MAX_SAMPLES
    indices = select_subset(scores.is_seen, max_count)
    subset = test[indices]
    zero_z = torch.zeros_like(subset.z[:1])
    shuffled_z = subset.z.roll(1, 0)  # The subset is in random order, and no sample keeps its own z.

    scores_by_space = {
        "features": {
            "abducted": score_in_features(subset, subset.z),  # Like the others, without the gate's outlier test.
            "zero": score_in_features(subset, zero_z),
            "shuffled": score_in_features(subset, shuffled_z),
            "prior": scores.gate_scores["prior_z"][indices],
            "class_mean": scores.gate_scores["class_mean"][indices],
        }
    }
    if is_pixel_gcm:
        z_by_source = {"abducted": subset.z, "zero": zero_z, "shuffled": shuffled_z, "prior": subset.prior_z}
        in_pixels = {source: score_in_pixels(subset, z, subset.generate) for source, z in z_by_source.items()}
        # As in the class-mean gate, an unseen class has no mean image, so its image at z = 0 is used.
        means = torch.cat(
            [compute_mean_images(train, train_labels), subset.generate(zero_z)[0, networks.seen_class_count :]]
        )
        scores_by_space["pixels"] = in_pixels | {"class_mean": score_in_pixels(subset, zero_z, lambda _: means[None])}

    is_seen = scores.is_seen[indices]
    auroc = {}
    for space, by_source in scores_by_space.items():
        statistics = {source: bootstrap.build_auroc_statistic(values, is_seen) for source, values in by_source.items()}
        auroc[space] = bootstrap.compute_estimates(statistics, "abducted", is_seen)
    return {"samples": len(indices), "auroc": auroc}


def _score_in_batches(
    subset: Evidence,
    batch_size: int,
    z: Tensor,
    generate: Callable[[Tensor], Tensor],
    compute_distances: Callable[[Evidence, Tensor], Tensor],
) -> np.ndarray:
    shared = generate(z) if len(z) == 1 else None

    def score_batch(indices: Tensor) -> Tensor:
        generated = generate(z[indices]) if shared is None else shared
        return score_distances(compute_distances(subset[indices.numpy()], generated), subset.networks)

    return map_batches(score_batch, torch.arange(len(subset)), batch_size).cpu().numpy()
