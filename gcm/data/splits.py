"""Assigns samples to the train, validation and test splits by content hash, independent of file order."""

import numpy as np

from gcm.data.dataset import Samples

SPLITS = ("train", "validation", "test")
TEST_FRACTION = 0.2
VALIDATION_FRACTION = 0.08
MIN_SAMPLES_PER_CLASS = 5  # Distinct samples, counted before the validation and test splits are taken.


def _compute_validation_count(sample_count: int) -> int:
    """Small classes contribute a larger fraction, because a threshold needs enough validation samples."""
    return max(round(VALIDATION_FRACTION * sample_count), min(round(0.2 * sample_count), 20), 1)


def assign_splits(content_hashes: np.ndarray, given_splits: np.ndarray) -> np.ndarray:
    """Returns the split name (samples,) of each sample of one seen class.

    A split that is absent from `given_splits` is taken from the training samples. Duplicates stay in one split.
    """
    splits = given_splits.copy()
    for split, compute_count in (
        ("test", lambda sample_count: round(TEST_FRACTION * sample_count)),
        ("validation", _compute_validation_count),
    ):
        if split not in splits:
            train_hashes = np.unique(content_hashes[splits == "train"])
            splits[(splits == "train") & np.isin(content_hashes, train_hashes[: compute_count(len(train_hashes))])] = (
                split
            )
    return splits


def find_cross_split_duplicates(content_hashes: np.ndarray, splits: np.ndarray) -> np.ndarray:
    """Returns a mask (samples,) of the samples that have a duplicate in a later split (train, validation, test)."""
    in_test, in_validation = (
        np.isin(content_hashes, content_hashes[splits == split]) for split in ("test", "validation")
    )
    return (in_test & (splits != "test")) | (in_validation & (splits == "train"))


def compute_held_out_count(sample_count: int, fraction: float) -> int:
    """Returns how many samples of one class `stratified_split` holds out."""
    return max(1, round(fraction * sample_count))


def stratified_split(samples: Samples, fraction: float) -> tuple[Samples, Samples]:
    """Returns (remaining, held out), where `fraction` of each class, and at least one sample, is held out."""
    samples = samples.sort_by_hash()
    is_held_out = np.zeros(len(samples), bool)
    for label in np.unique(samples.labels):
        indices = np.flatnonzero(samples.labels == label)
        is_held_out[indices[: compute_held_out_count(len(indices), fraction)]] = True
    return samples[~is_held_out], samples[is_held_out]
