"""Detects that a run's test data has changed since training."""

from gcm.checkpoint import Manifest
from gcm.data.dataset import Dataset
from gcm.evaluation.scores import Scores

CHANGED_TEST_DATA_NOTICE = "The test data has changed since this model was trained."


def list_class_names(source: Dataset | Manifest) -> list[str]:
    """Returns the names that the test labels of `source` index."""
    return source.classes + source.unseen_classes


def has_test_data_changed(dataset: Dataset, manifest: Manifest, stored_scores: Scores) -> bool:
    """Returns whether test samples were added, deleted, or given another class name."""
    present_names = list_class_names(dataset)
    stored_names = list_class_names(manifest)
    present = zip(dataset.test.content_hashes, (present_names[label] for label in dataset.test.labels), strict=True)
    stored = zip(stored_scores.content_hashes, (stored_names[label] for label in stored_scores.labels), strict=True)
    return sorted(present) != sorted(stored)
