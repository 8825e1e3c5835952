"""Renders the counterfactuals of test images and measures them, for `gcm evaluate --pictures`."""

import numpy as np
from tqdm import tqdm

from gcm.data.dataset import Dataset, Samples
from gcm.errors import GcmError
from gcm.evaluation.evaluator import build_evaluator
from gcm.evaluation.image_metrics import compute_image_metrics, compute_pixel_errors, estimate_mean
from gcm.evaluation.schema import Estimate, ImageQuality
from gcm.inference.recognizer import Recognizer

MAX_OTHER_IMAGES = 2000
RENDER_BATCH_SIZE = 8


def render_seen_classes(model: Recognizer, images: np.ndarray) -> np.ndarray:
    """Returns the counterfactuals of `images`, uint8 (images, seen classes, height, width, channels)."""
    attributes = np.array(model.manifest.attributes[: len(model.seen_classes)])
    starts = tqdm(range(0, len(images), RENDER_BATCH_SIZE), "rendering", leave=False, mininterval=1)
    return np.concatenate(
        [model.counterfactuals(images[start : start + RENDER_BATCH_SIZE], attributes) for start in starts]
    )


def find_nearest_classes(model: Recognizer, images: np.ndarray) -> np.ndarray:
    """Returns (images,): the index of the seen class with the smallest gate distance."""
    predictions = model.predict_preprocessed(images)
    return np.array([[prediction.distances[name] for name in model.seen_classes] for prediction in predictions]).argmin(
        1
    )


def estimate_reversibility(model: Recognizer, sources: Samples, rendered: np.ndarray) -> Estimate | None:
    """Swaps each seen source back from one other class, chosen round-robin, and returns the mean absolute error."""
    class_count = len(model.seen_classes)
    indices = np.flatnonzero(sources.labels < class_count)
    labels = sources.labels[indices]
    swapped = rendered[indices, (labels + 1 + np.arange(len(indices)) % (class_count - 1)) % class_count]
    restored = np.zeros(swapped.shape, np.float32)
    for label in np.unique(labels):
        evidence = model.compute_outputs(swapped[labels == label])
        restored[labels == label] = model.render_counterfactuals(evidence, model.networks.attributes[label, None])[:, 0]
    return estimate_mean(compute_pixel_errors(restored, sources.inputs[indices]), np.ones(len(indices), bool))


def evaluate_images(model: Recognizer, dataset: Dataset, source_count: int, backbone_name: str = "") -> ImageQuality:
    """Measures the counterfactuals of the first `source_count` test images, a random subset of all classes.

    At most half of the test images are sources; the evaluator and the reference images need the rest.
    """
    if not model.generates_images:
        raise GcmError("--pictures needs a model that renders images, and this model has no renderer.")
    source_count = min(source_count, len(dataset.test) // 2)
    evaluator, reference = build_evaluator(dataset, source_count, model.device, backbone_name)
    sources = dataset.test[:source_count]
    other_images = dataset.test.inputs[source_count:][-MAX_OTHER_IMAGES:]
    rendered = render_seen_classes(model, sources.inputs)
    nearest_classes = find_nearest_classes(model, sources.inputs)
    metrics = compute_image_metrics(
        sources, rendered, nearest_classes, evaluator, reference, other_images, model.seen_classes
    )
    if reversibility := estimate_reversibility(model, sources, rendered):
        metrics["intervals"]["reversibility"] = reversibility["interval"]
    return {**metrics, "reversibility": reversibility["value"] if reversibility else None}
