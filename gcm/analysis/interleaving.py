"""Orders samples so that any prefix of them covers as many classes as possible."""

import numpy as np


def interleave_by_key(indices: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Returns `indices` reordered: the first of each value of `keys[indices]`, then the second of each, and so on."""
    ranks = np.zeros(len(indices), int)
    selected_keys = keys[indices]
    for key in np.unique(selected_keys):
        has_key = selected_keys == key
        ranks[has_key] = np.arange(has_key.sum())
    return indices[np.argsort(ranks, kind="stable")]
