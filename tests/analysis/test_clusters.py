import numpy as np
import pytest

from gcm.analysis.clusters import locate_clusters


def test_locate_clusters_finds_main_cluster_and_omits_mixed_classes():
    generator = np.random.default_rng(0)
    # Class 0 has a second, smaller cluster. Classes 2 to 6 share one region.
    centers = np.repeat([(0, 0), (100, 0), (0, 50), (50, 50)], (60, 25, 30, 200), axis=0)
    labels = np.concatenate([np.zeros(85, int), np.ones(30, int), 2 + np.arange(200) % 5])
    clusters = locate_clusters(centers + generator.normal(size=centers.shape), labels)
    assert list(clusters) == [0, 1]
    assert clusters[0] == pytest.approx((0, 0), abs=2)
    assert clusters[1] == pytest.approx((0, 50), abs=2)


def test_locate_clusters_accepts_no_points():
    assert locate_clusters(np.zeros((0, 2)), np.zeros(0, int)) == {}
