"""Delete-a-group jackknife intervals, for statistics of a whole set, which the bootstrap's duplicates would bias."""

from collections.abc import Callable

import numpy as np

GROUP_COUNT = 10
T_QUANTILE = 2.262  # Student's t at 97.5%, with GROUP_COUNT - 1 degrees of freedom.


def compute_jackknife_estimate(
    statistic: Callable[[np.ndarray], float | None], sample_count: int
) -> tuple[float | None, list[float] | None]:
    """Returns the value of `statistic`, which takes a mask (samples,) of kept samples, and its 95% interval.

    The interval is None if there are fewer samples than groups, or if the statistic is None for a subset.
    """
    value = statistic(np.ones(sample_count, bool))
    if value is None or sample_count < GROUP_COUNT:
        return value, None
    groups = np.arange(sample_count) % GROUP_COUNT
    subset_values = np.array([statistic(groups != group) for group in range(GROUP_COUNT)], float)
    half_width = T_QUANTILE * np.sqrt((GROUP_COUNT - 1) * subset_values.var())
    return value, None if np.isnan(half_width) else [float(value - half_width), float(value + half_width)]
