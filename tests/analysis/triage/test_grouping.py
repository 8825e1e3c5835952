import numpy as np
import pytest

from gcm.analysis.triage import grouping
from gcm.analysis.triage.grouping import UNGROUPED, group_embeddings, group_rejected_samples, sort_by_typicality


def generate_clusters(sizes, noise=0.6, offset=0.0):
    """Returns embeddings around random centers that share the vector `offset`, and their cluster numbers from 1."""
    rng = np.random.default_rng(0)
    numbers = np.repeat(np.arange(1, len(sizes) + 1), sizes)
    centers = rng.normal(size=(len(sizes) + 1, 128)) + offset
    return centers[numbers] + rng.normal(0, noise, (len(numbers), 128)), numbers


@pytest.mark.parametrize("sizes", [(40,), (60, 7), (50, 30, 20, 10)])
def test_group_embeddings_finds_each_cluster_and_leaves_strays_ungrouped(sizes):
    embeddings, numbers = generate_clusters((*sizes, 2, 1, 1))
    expected = np.where(numbers <= len(sizes), numbers, UNGROUPED)
    assert group_embeddings(embeddings).tolist() == expected.tolist()


def test_group_embeddings_separates_tight_clusters_in_one_direction():
    embeddings, numbers = generate_clusters((20, 10), noise=0.1, offset=5)
    assert group_embeddings(embeddings).tolist() == numbers.tolist()


def test_group_embeddings_keeps_one_cluster_with_duplicates_whole():
    embeddings, _ = generate_clusters((30,))
    assert set(group_embeddings(np.tile(embeddings, (2, 1)))) == {1}


@pytest.mark.parametrize(("sample_count", "expected"), [(0, []), (4, [UNGROUPED] * 4), (5, [1] * 5)])
def test_group_embeddings_handles_few_identical_samples(sample_count, expected):
    assert group_embeddings(np.ones((sample_count, 8))).tolist() == expected


def test_group_embeddings_assigns_samples_beyond_the_linked_subset(monkeypatch):
    monkeypatch.setattr(grouping, "MAX_LINKED_SAMPLES", 100)
    embeddings, numbers = generate_clusters((500, 300, 80, 1, 1))
    assert group_embeddings(embeddings).tolist() == np.where(numbers <= 3, numbers, UNGROUPED).tolist()


def test_group_rejected_samples_clusters_only_unlabeled_samples():
    embeddings, _ = generate_clusters((14, 1))
    labels = ["b"] * 2 + ["a"] * 7 + [None] * 6
    assert group_rejected_samples(embeddings, labels).tolist() == [3] * 2 + [1] * 7 + [2] * 5 + [UNGROUPED]
    assert group_rejected_samples(np.array([]), []).tolist() == []


def test_sort_by_typicality_ignores_the_norm():
    assert sort_by_typicality(np.array([[9.0, 0], [1, 1], [0, 1], [1, 2]])).tolist() == [1, 3, 2, 0]
