"""Locates each class's cluster in a two-dimensional projection."""

import numpy as np
from scipy.spatial.distance import cdist

NEIGHBOR_COUNT = 20
MIN_PURITY = 0.6  # The fraction of a point's neighbors that must share its class, for it to be in a cluster.
MIN_CLUSTERED_FRACTION = 0.1  # Of a class's points. Fewer can be in a cluster by chance.


def locate_clusters(coordinates: np.ndarray, labels: np.ndarray) -> dict[int, np.ndarray]:
    """Returns the center (2,) of each class of `labels` (points,) that forms a cluster, the largest cluster first.

    The center is the medoid of the class's `coordinates` (points, 2) that lie among their own class. Unlike the mean,
    it does not fall between two clusters. A class that is mixed with the others has no center.
    """
    distances = cdist(coordinates, coordinates)
    neighbor_labels = labels[np.argsort(distances, axis=1)[:, 1 : NEIGHBOR_COUNT + 1]]
    clusters = {}
    for label in np.unique(labels).tolist():
        indices = np.flatnonzero(labels == label)
        if len(indices) > 1:
            purities = np.mean(neighbor_labels[indices, : len(indices) - 1] == label, axis=1)
            if np.mean(purities >= MIN_PURITY) >= MIN_CLUSTERED_FRACTION:
                clusters[label] = indices[purities >= MIN_PURITY]
    return {
        label: coordinates[indices[distances[np.ix_(indices, indices)].sum(1).argmin()]]
        for label, indices in sorted(clusters.items(), key=lambda item: -len(item[1]))
    }
