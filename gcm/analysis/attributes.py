"""Differences, correlations and one-hot groups of the attribute vectors of a zero-shot model's classes."""

from dataclasses import dataclass

import numpy as np

from gcm.checkpoint import Manifest

MAX_DISPLAYED_CHANGES = 8
MAX_MATRIX_ATTRIBUTES = 20


def get_attribute_names(manifest: Manifest) -> list[str]:
    """Returns the stored attribute names, or numbered names if there are none."""
    return manifest.attribute_names or [f"no. {index + 1}" for index in range(len(manifest.attributes[0]))]


def find_largest_changes(manifest: Manifest, source: np.ndarray, target: np.ndarray) -> dict[str, float]:
    """Returns the largest entries of `target - source` by name, each divided by the attribute's range over classes."""
    ranges = np.ptp(manifest.attributes, axis=0)
    changes = np.divide(target - source, ranges, out=np.zeros(len(ranges)), where=ranges > 0)
    names = get_attribute_names(manifest)
    indices = np.argsort(-np.abs(changes), kind="stable")[:MAX_DISPLAYED_CHANGES]
    return {names[index]: float(changes[index]) for index in indices if changes[index]}


def find_one_hot_groups(attributes: np.ndarray) -> list[list[int]]:
    """Returns the sets of columns of `attributes` (classes, attributes) of which every class has exactly one."""
    is_binary = np.isin(attributes, (0, 1)).all(0) & (np.ptp(attributes, axis=0) > 0)
    remaining = np.flatnonzero(is_binary).tolist()
    groups = []
    while remaining:
        group = [remaining.pop(0)]
        for index in remaining:
            if attributes[:, [*group, index]].sum(1).max() == 1:
                group.append(index)
        if attributes[:, group].sum(1).all():
            groups.append(group)
            remaining = [index for index in remaining if index not in group]
    return groups


def rebalance_attributes(attributes: np.ndarray, vector: np.ndarray, changed_index: int) -> np.ndarray:
    """Returns `vector` with the rest of the one-hot group of `changed_index` rescaled, so that the group sums to 1.

    A generator has never seen an object that is fully red and fully yellow, and would ignore one of the two.
    """
    vector = vector.astype(float)
    for group in find_one_hot_groups(attributes):
        if changed_index in group:
            others = [index for index in group if index != changed_index]
            weights = vector[others] if vector[others].any() else np.ones(len(others))
            vector[others] = (1 - vector[changed_index]) * weights / weights.sum()
    return vector


def compute_correlations(vectors: np.ndarray) -> np.ndarray:
    """Returns the correlations (attributes, attributes) of `vectors` (classes, attributes). A constant column has 0."""
    centered = vectors - vectors.mean(0)
    normalized = centered / np.linalg.norm(centered, axis=0).clip(1e-12)
    return normalized.T @ normalized


@dataclass(frozen=True)
class AttributeCorrelations:
    """The attribute correlation matrices of the seen and of the unseen classes (the paper's Fig. A1)."""

    names: list[str]
    seen: np.ndarray
    unseen: np.ndarray

    @classmethod
    def from_manifest(cls, manifest: Manifest) -> "AttributeCorrelations":
        """Keeps the `MAX_MATRIX_ATTRIBUTES` attributes whose correlations differ most between seen and unseen."""
        seen, unseen = map(compute_correlations, np.split(np.array(manifest.attributes), [len(manifest.classes)]))
        differences = np.abs(seen - unseen) * (1 - np.eye(len(seen)))
        indices = np.sort(np.argsort(-differences.max(1), kind="stable")[:MAX_MATRIX_ATTRIBUTES])
        names = get_attribute_names(manifest)
        return cls(
            [names[index] for index in indices], seen[np.ix_(indices, indices)], unseen[np.ix_(indices, indices)]
        )

    @property
    def summary(self) -> str:
        first, second = np.unravel_index(np.triu(np.abs(self.seen - self.unseen), 1).argmax(), self.seen.shape)
        return (
            f"The pair that differs most is '{self.names[first]}' and '{self.names[second]}': their correlation is "
            f"{self.seen[first, second]:+.2f} among seen classes and {self.unseen[first, second]:+.2f} among unseen "
            "classes."
        )
