"""Groups embeddings by average linkage on the cosine distance. The silhouette chooses the number of groups."""

from collections.abc import Sequence

import numpy as np

UNGROUPED = 0  # Groups are numbered from 1.
MIN_GROUP_SIZE = 5
MAX_MERGE_DISTANCE = 0.75  # Clusters with a larger mean cosine distance are never in one group.
# The silhouette is undefined for a single cluster, which is kept unless a split scores more than this.
SINGLE_CLUSTER_SILHOUETTE = 0.5
CANDIDATE_CUT_COUNT = 20
MAX_LINKED_SAMPLES = 2000  # Linkage takes quadratic time and memory.


def group_rejected_samples(embeddings: np.ndarray, labels: Sequence[str | None]) -> np.ndarray:
    """Like `group_embeddings`, but the samples that a zero-shot model gave one of `labels` form one group per label."""
    is_unlabeled = np.array([label is None for label in labels], bool)
    clusters = np.empty(len(labels), np.int64)
    clusters[is_unlabeled] = group_embeddings(embeddings[is_unlabeled]) - 1
    _, label_indices = np.unique([label for label in labels if label is not None], return_inverse=True)
    clusters[~is_unlabeled] = len(labels) + label_indices
    return _number_by_size(clusters, min_size=1)


def group_embeddings(embeddings: np.ndarray) -> np.ndarray:
    """Returns the group number (samples,) of each of `embeddings` (samples, size). Group 1 is the largest.

    A sample whose cluster has fewer than `MIN_GROUP_SIZE` members is `UNGROUPED`. Beyond `MAX_LINKED_SAMPLES`, a random
    subset is linked, and each other sample joins the nearest cluster within `MAX_MERGE_DISTANCE`.
    """
    if len(embeddings) < MIN_GROUP_SIZE:
        return np.full(len(embeddings), UNGROUPED)
    directions = _normalize(embeddings)
    order = np.random.default_rng(0).permutation(len(directions))
    linked_indices, other_indices = np.split(order, [MAX_LINKED_SAMPLES])
    linked_clusters = _find_clusters(directions[linked_indices])
    # The dot product with a cluster's mean direction is the mean cosine similarity to its members.
    means = np.stack([directions[linked_indices[linked_clusters == c]].mean(0) for c in np.unique(linked_clusters)])
    distances = 1 - directions[other_indices] @ means.T
    clusters = np.empty(len(directions), np.int64)
    clusters[linked_indices] = linked_clusters
    clusters[other_indices] = np.where(distances.min(1) <= MAX_MERGE_DISTANCE, distances.argmin(1), -1)
    return _number_by_size(clusters, MIN_GROUP_SIZE)


def sort_by_typicality(embeddings: np.ndarray) -> np.ndarray:
    """Returns the indices of `embeddings` (samples, size) by descending mean cosine similarity to all of them."""
    directions = _normalize(embeddings)
    return np.argsort(-directions @ directions.sum(0), kind="stable")


def _number_by_size(clusters: np.ndarray, min_size: int) -> np.ndarray:
    """Converts cluster indices (samples,), in which -1 means none, to group numbers."""
    sizes = np.bincount(clusters[clusters >= 0])
    groups = np.full(len(clusters), UNGROUPED)
    for number, cluster in enumerate(np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes >= min_size)], 1):
        groups[clusters == cluster] = number
    return groups


def _normalize(embeddings: np.ndarray) -> np.ndarray:
    vectors = embeddings.astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)


def _find_clusters(directions: np.ndarray) -> np.ndarray:
    """Returns the cluster index (samples,) of unit vectors `directions`, at the cut with the best silhouette."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    condensed_distances = squareform((1 - directions @ directions.T).clip(0), checks=False)
    distances = squareform(condensed_distances)
    tree = linkage(condensed_distances, "average")
    min_count = fcluster(tree, MAX_MERGE_DISTANCE, "distance").max()
    extra_counts = np.unique(np.geomspace(1, len(directions) / MIN_GROUP_SIZE + 1, CANDIDATE_CUT_COUNT).astype(int)) - 1
    cuts = (fcluster(tree, min_count + extra_count, "maxclust") - 1 for extra_count in extra_counts)
    return max(cuts, key=lambda clusters: _compute_silhouette(distances, clusters))


def _compute_silhouette(distances: np.ndarray, clusters: np.ndarray) -> float:
    """Returns the mean silhouette. Ungrouped samples count as 0, so that pairs of duplicates do not split a group."""
    from sklearn.metrics import silhouette_samples

    sizes = np.bincount(clusters)
    if len(sizes) == 1:
        return SINGLE_CLUSTER_SILHOUETTE
    if sizes.max() < MIN_GROUP_SIZE:
        return 0.0
    silhouettes = silhouette_samples(distances, clusters, metric="precomputed")
    return float(np.where(sizes[clusters] >= MIN_GROUP_SIZE, silhouettes, 0).mean())
