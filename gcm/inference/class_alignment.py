"""Aligns the present unseen classes of a data set with those that a zero-shot model was trained with."""

from dataclasses import replace

import numpy as np

from gcm.checkpoint import Manifest
from gcm.data.dataset import Dataset
from gcm.errors import GcmError


def align_unseen_classes(dataset: Dataset, manifest: Manifest) -> Dataset:
    """Returns `dataset` with its unseen classes and test labels in the order of the zero-shot `manifest`.

    A class is matched by its name or, if it was renamed, by its attribute vector. It keeps its present name.
    """
    seen_class_count = len(manifest.classes)
    names = list(manifest.unseen_classes)
    new_labels = np.arange(seen_class_count + len(dataset.unseen_classes))
    for label, name in enumerate(dataset.unseen_classes, seen_class_count):
        if label not in dataset.test.labels:
            continue
        matches = [index for index, stored_name in enumerate(manifest.unseen_classes) if stored_name == name] or [
            index
            for index, vector in enumerate(manifest.attributes[seen_class_count:])
            if np.array_equal(vector, dataset.attributes[label])
        ]
        if not matches:
            raise GcmError(f"The test class '{name}' was added after training, so the model has no attributes for it.")
        names[matches[0]] = name
        new_labels[label] = seen_class_count + matches[0]
    test = replace(dataset.test, labels=new_labels[dataset.test.labels])
    return replace(dataset, unseen_classes=names, test=test, class_attributes=manifest.attributes)
