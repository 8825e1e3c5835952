"""Builds the classifier that evaluates rendered images.

It knows the unseen classes too, so an unseen source that is returned unchanged does not count as its target class.
It only measures: it never trains or selects a model.
"""

from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from gcm.data.dataset import Dataset, Samples
from gcm.evaluation.cnn_evaluator import CnnEvaluator, fit_cnn_evaluator
from gcm.evaluation.probe_evaluator import ProbeEvaluator

MAX_REFERENCE_IMAGES_PER_CLASS = 100
MAX_REFERENCE_FRACTION = 0.25  # Of each class's test images that are not sources.


class Evaluator(Protocol):
    name: str

    def classify_images(self, images: np.ndarray) -> tuple[Tensor, np.ndarray]:
        """Returns the features (images, size) and predicted labels (images,) of uint8 `images`."""


def split_evaluator_data(dataset: Dataset, source_count: int, max_per_class: int) -> tuple[Samples, Samples]:
    """Returns the evaluator's training samples and the real reference samples.

    They are disjoint from each other and from the sources, `dataset.test[:source_count]`. A seen class is trained on
    training images, and an unseen class on its last test images, so the result rarely depends on `source_count`.
    """
    remaining = dataset.test[source_count:]
    is_reference = np.zeros(len(remaining), bool)
    class_samples = []
    for label in range(len(dataset.classes) + len(dataset.unseen_classes)):
        indices = np.flatnonzero(remaining.labels == label)
        reference_count = min(MAX_REFERENCE_IMAGES_PER_CLASS, max(2, int(MAX_REFERENCE_FRACTION * len(indices))))
        is_reference[indices[:reference_count]] = True
        if label < len(dataset.classes):
            class_samples.append(dataset.train[np.flatnonzero(dataset.train.labels == label)[:max_per_class]])
        else:
            class_samples.append(remaining[indices[reference_count:][-max_per_class:]])
    inputs = np.concatenate([samples.inputs for samples in class_samples])
    labels = np.concatenate([samples.labels for samples in class_samples])
    return Samples(inputs, labels), remaining[is_reference]


def build_evaluator(
    dataset: Dataset, source_count: int, device: torch.device, backbone_name: str = ""
) -> tuple[Evaluator, Samples]:
    """Returns an evaluator of all classes, and real reference samples that it was not trained on.

    Neither uses the first `source_count` test images. The evaluator is a linear probe on `backbone_name`, or a small
    CNN if that is empty.
    """
    class_count = len(dataset.classes) + len(dataset.unseen_classes)
    max_per_class = (ProbeEvaluator if backbone_name else CnnEvaluator).MAX_IMAGES_PER_CLASS
    train, reference = split_evaluator_data(dataset, source_count, max_per_class)
    if backbone_name:
        return ProbeEvaluator(backbone_name, train, class_count, device), reference
    return fit_cnn_evaluator(train, class_count, device), reference
