"""Metrics of rendered counterfactuals. Read them together: copying the source maximizes some of them.

A swap is a counterfactual whose target class is not the source's class.
"""

import numpy as np
import torch
from torch import Tensor

from gcm.data.dataset import Samples
from gcm.evaluation.bootstrap import build_mean_statistic, compute_estimates
from gcm.evaluation.evaluator import Evaluator
from gcm.evaluation.faithfulness import build_swap_mask, compute_spread_ratio
from gcm.evaluation.jackknife import compute_jackknife_estimate
from gcm.evaluation.schema import Estimate, ImageMetrics


def estimate_mean(values: np.ndarray, mask: np.ndarray) -> Estimate | None:
    """Returns the mean of `values[mask]` and its bootstrap interval, or None if `mask` selects nothing.

    Both have a row per source. The bootstrap resamples whole rows, because one source's counterfactuals are correlated.
    """
    if not mask.any():
        return None
    row_sums, row_sizes = (array.reshape(len(mask), -1).sum(1) for array in (values * mask, mask))
    statistic = build_mean_statistic(row_sums / row_sizes.mean())
    return compute_estimates({"mean": statistic}, "mean", row_sizes)["mean"]


def compute_pixel_errors(images: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Returns the mean absolute error (images,) of `images` (images, height, width, channels), from 0 to 255."""
    return np.abs(images.astype(float) - expected).mean((1, 2, 3))


def compute_frechet_distance(first: Tensor, second: Tensor) -> float:
    """Returns the squared Frechet distance between Gaussians fitted to two feature matrices (samples, size)."""
    first = first.cpu().double()
    second = second.cpu().double()
    first_covariance = torch.atleast_2d(first.T.cov())
    second_covariance = torch.atleast_2d(second.T.cov())
    root_trace = torch.linalg.eigvals(first_covariance @ second_covariance).real.clamp_min(0).sqrt().sum()
    mean_term = (first.mean(0) - second.mean(0)).square().sum()
    return (mean_term + first_covariance.trace() + second_covariance.trace() - 2 * root_trace).item()


def compute_source_ranks(sources: np.ndarray, rendered: np.ndarray, other_images: np.ndarray) -> np.ndarray:
    """Returns (sources, classes): the fraction of `other_images` farther from each image than its source, in pixels."""
    source_pixels = torch.tensor(sources).flatten(1).float()
    other_pixels = torch.tensor(other_images).flatten(1).float()
    rendered_pixels = torch.tensor(rendered).flatten(2).float()
    source_distances = (rendered_pixels - source_pixels[:, None]).norm(dim=2, keepdim=True)
    other_distances = torch.cdist(rendered_pixels.flatten(0, 1), other_pixels).unflatten(0, rendered.shape[:2])
    return (other_distances > source_distances).float().mean(2).numpy()


def compute_image_metrics(
    sources: Samples,
    rendered: np.ndarray,
    nearest_classes: np.ndarray,
    evaluator: Evaluator,
    reference: Samples,
    other_images: np.ndarray,
    seen_classes: list[str],
) -> ImageMetrics:
    """Measures `rendered`, uint8 (sources, seen classes, height, width, channels).

    Args:
        sources: The source images. A label of `len(seen_classes)` or more is an unseen class.
        rendered: Each source's counterfactual of each seen class.
        nearest_classes: (sources,) the seen class with the smallest gate distance. Read for unseen sources only.
        evaluator: Classifies the images and provides the feature space.
        reference: Real images that `evaluator` was not trained on.
        other_images: Real images other than the sources, for `keeps_source`.
        seen_classes: The names of the target classes.
    """
    class_count = len(seen_classes)
    flat_features, flat_predictions = evaluator.classify_images(rendered.reshape(-1, *rendered.shape[2:]))
    features = flat_features.cpu().unflatten(0, rendered.shape[:2])
    is_target = flat_predictions.reshape(rendered.shape[:2]) == np.arange(class_count)
    source_features = evaluator.classify_images(sources.inputs)[0].cpu()
    reference_features, reference_predictions = evaluator.classify_images(reference.inputs)
    reference_features = reference_features.cpu()

    labels = torch.from_numpy(sources.labels)
    is_swap = build_swap_mask(labels, class_count).numpy()
    is_seen = sources.labels < class_count
    nearest_in_features = (features - source_features[:, None]).norm(dim=2).argmin(1).numpy()
    real_features = reference_features[torch.from_numpy(reference.labels < class_count)]

    def compute_diversity(source_mask: np.ndarray) -> float | None:
        reference_labels = torch.from_numpy(reference.labels)
        return compute_spread_ratio(features[source_mask], labels[source_mask], reference_features, reference_labels)

    def compute_realism(source_mask: np.ndarray) -> float | None:
        swap_features = features[is_swap & source_mask[:, None]]
        has_covariances = min(len(swap_features), len(real_features)) > 1
        return compute_frechet_distance(swap_features, real_features) if has_covariances else None

    source_indices = np.arange(len(sources))
    own_class_images = rendered[source_indices, np.where(is_seen, sources.labels, 0)]
    estimates = {
        "judge_accuracy": estimate_mean(reference_predictions == reference.labels, np.ones(len(reference), bool)),
        "effectiveness": estimate_mean(is_target, is_swap),
        "effectiveness_unseen_nearest": estimate_mean(is_target[source_indices, nearest_classes], ~is_seen),
        "own_class_nearest": estimate_mean(nearest_in_features == sources.labels, is_seen),
        "keeps_source": estimate_mean(compute_source_ranks(sources.inputs, rendered, other_images), is_swap),
        "composition": estimate_mean(compute_pixel_errors(own_class_images, sources.inputs), is_seen),
    }
    estimates |= {
        f"effectiveness_by_target.{name}": estimate_mean(is_target[:, target], is_swap[:, target])
        for target, name in enumerate(seen_classes)
    }
    means = {name: estimate["value"] if estimate else None for name, estimate in estimates.items()}
    intervals = {name: estimate["interval"] for name, estimate in estimates.items() if estimate}
    for name, statistic in (("diversity", compute_diversity), ("realism", compute_realism)):
        means[name], interval = compute_jackknife_estimate(statistic, len(sources))
        if interval:
            intervals[name] = interval
    return {
        "sources": len(sources),
        "judge": evaluator.name,
        "judge_accuracy": means["judge_accuracy"],
        "effectiveness": means["effectiveness"],
        "effectiveness_by_target": {name: means[f"effectiveness_by_target.{name}"] for name in seen_classes},
        "effectiveness_unseen_nearest": means["effectiveness_unseen_nearest"],
        "diversity": means["diversity"],
        "own_class_nearest": means["own_class_nearest"],
        "keeps_source": means["keeps_source"],
        "composition": means["composition"],
        "realism": means["realism"],
        "intervals": intervals,
    }
