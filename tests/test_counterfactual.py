"""The three counterfactual steps and Eq. 1 to 4, on the linear GCM x = (10 z, 3 y1, 4 y2)."""

import pytest
import torch

from gcm import counterfactual as cf
from gcm.models.gaussian import DiagonalGaussian


class LinearGcm:
    def encode(self, x):
        return DiagonalGaussian(x[:, :1] / 10, torch.full((len(x), 1), -50.0))

    def generate(self, z, y):
        return z * torch.tensor([10.0, 0, 0]) + y @ torch.tensor([[0.0, 3, 0], [0, 0, 4]])


def compute_counterfactual_distances(samples):
    x = torch.tensor(samples)
    return cf.compute_distances(
        x, cf.generate(LinearGcm(), *cf.set_class(cf.abduct(LinearGcm(), x, 1.3), torch.eye(2)))
    )


def test_generate_keeps_each_sample_z():
    generated = cf.generate(LinearGcm(), *cf.set_class(torch.tensor([[0.5], [1.0]]), torch.eye(2)))
    assert generated.tolist() == [[[5, 3, 0], [5, 0, 4]], [[10, 3, 0], [10, 0, 4]]]


def test_compute_distances_is_zero_only_for_true_class():
    assert compute_counterfactual_distances([[5.0, 3, 0], [-10, 0, 4]]).tolist() == [[0, 5], [5, 0]]


def test_abduct_clips_z_norm():
    assert cf.abduct(LinearGcm(), torch.tensor([[5.0], [-90]]), 1.3)[:, 0].tolist() == pytest.approx([0.5, -1.3])


def test_d_min_is_nearest_distance_divided_by_mean():
    assert cf.compute_d_min(
        cf.normalize_by_mean(compute_counterfactual_distances([[1.0, 0, 0]]))
    ).item() == pytest.approx(3 / 3.5)


def test_is_unseen_is_false_at_threshold():
    assert cf.is_unseen(torch.tensor([0.25, 0.5, 0.75]), 0.5).tolist() == [False, False, True]


def test_route_predictions_selects_expert_by_mask():
    unseen_mask = torch.tensor([False, True])
    seen_predictions = torch.tensor([1, 0])
    assert cf.route_predictions(unseen_mask, seen_predictions).tolist() == [1, cf.UNKNOWN_LABEL]
    assert cf.route_predictions(unseen_mask, seen_predictions, torch.tensor([8, 9])).tolist() == [1, 9]


def test_normalize_by_nearest_unseen_divides_by_smallest_unseen_distance():
    normalized = cf.normalize_by_nearest_unseen(torch.tensor([[1.0, 6, 4, 2]]), seen_class_count=2)
    assert normalized.tolist() == [[0.5, 3, 2, 1]]


@pytest.mark.parametrize(("k", "ratio"), [(1, 0.25 / 0.4), (2, 0.225 / 0.25), (9, 0.225 / 0.25)])
def test_top_k_log_ratio_compares_mean_top_k_probabilities(k, ratio):
    logits = torch.tensor([[0.4, 0.05, 0.1, 0.2, 0.25]]).log() + 7
    assert cf.compute_top_k_log_ratio(logits, seen_class_count=3, k=k).exp().item() == pytest.approx(ratio)


def test_compute_distances_weights_excess_features_by_surplus():
    x = torch.tensor([[2.0, 0]])
    counterfactuals = torch.tensor([[[0.0, 3], [2, 3], [0, 0]]])
    assert cf.compute_distances(x, counterfactuals, surplus=2).tolist() == [[5, 3, 4]]
