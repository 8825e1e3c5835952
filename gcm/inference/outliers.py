"""Detects samples that belong to none of a zero-shot model's classes.

A zero-shot gate compares the seen counterfactuals with the unseen ones, so one side wins even if all are far away.
"""

import torch
from torch import Tensor

from gcm import counterfactual
from gcm.evidence import Evidence
from gcm.utils.tensors import map_batches


def compute_outlier_distances(evidence: Evidence) -> Tensor:
    """Returns (samples,): the distance from each sample to its nearest counterfactual of any class.

    If the GCM generates images, it is the geometric mean of the distances in embedding space and in pixel space. An
    atypical sample of a known class is far in one of them, whereas an image of something else is far in both.
    """
    gcm = evidence.networks.gcm
    embedding_distances, nearest_labels = evidence.counterfactual_distances.min(1)
    if not gcm.generates_images:
        return embedding_distances

    def compute_pixel_distances(indices: Tensor) -> Tensor:
        nearest = evidence.generate(evidence.z[indices], evidence.networks.attributes[nearest_labels[indices], None])
        return counterfactual.compute_distances(evidence.x[indices], nearest)[:, 0]

    indices = torch.arange(len(evidence), device=evidence.networks.device)
    return (embedding_distances * map_batches(compute_pixel_distances, indices, gcm.inference_batch_size)).sqrt()


def find_outliers(evidence: Evidence, threshold: float | None) -> Tensor:
    """Returns the mask (samples,) of samples beyond `threshold`, or of none if `threshold` is None.

    A blank image is an outlier at any threshold: it has no content, yet a faint counterfactual is near it in pixels.
    """
    if threshold is None:
        return torch.zeros(len(evidence), dtype=torch.bool, device=evidence.networks.device)
    values = evidence.images.flatten(2) if evidence.images.ndim == 4 else evidence.images[:, None]
    is_blank = (values == values[..., :1]).flatten(1).all(1)
    return is_blank | (compute_outlier_distances(evidence) > threshold)
