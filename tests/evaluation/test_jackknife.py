import numpy as np
import pytest
from scipy import stats

from gcm.evaluation.jackknife import compute_jackknife_estimate


def test_jackknife_interval_of_a_mean_is_the_t_interval_of_the_group_means():
    values = np.random.default_rng(0).normal(size=50)
    expected = stats.ttest_1samp(values.reshape(5, 10).mean(0), 0).confidence_interval()
    value, interval = compute_jackknife_estimate(lambda mask: values[mask].mean(), 50)
    assert value == values.mean()
    assert interval == pytest.approx(list(expected), abs=1e-4)


@pytest.mark.parametrize("sample_count", [9, 20])
def test_jackknife_interval_is_none_for_few_samples_or_an_undefined_subset(sample_count):
    assert compute_jackknife_estimate(lambda mask: 1.0 if mask[-1] else None, sample_count) == (1.0, None)
