import numpy as np
import pytest

from gcm.analysis.attributes import find_one_hot_groups, rebalance_attributes
from gcm.data.loading import load_bundled_inputs
from gcm.data.readers.colored_digits import COLORS

# Columns 1, 3 and 4 are one-hot. Column 0 is an independent flag, and column 2 is continuous.
ATTRIBUTES = np.array([[1, 1, 0.5, 0, 0], [1, 0, 2, 1, 0], [0, 0, 1, 1, 0], [1, 0, 0, 0, 1], [0, 0, 3, 0, 1]])


def test_find_one_hot_groups_skips_independent_and_continuous_attributes():
    assert find_one_hot_groups(ATTRIBUTES) == [[1, 3, 4]]


@pytest.mark.parametrize(
    ("vector", "changed_index", "expected"),
    [
        ([1, 1, 2, 0.25, 0], 3, [1, 0.75, 2, 0.25, 0]),
        ([1, 0.5, 2, 0, 0], 1, [1, 0.5, 2, 0.25, 0.25]),
        ([0.5, 1, 2, 0, 0], 0, [0.5, 1, 2, 0, 0]),
    ],
)
def test_rebalance_attributes_keeps_group_sum(vector, changed_index, expected):
    assert rebalance_attributes(ATTRIBUTES, np.array(vector), changed_index).tolist() == expected


@pytest.mark.parametrize("color", list(COLORS))
def test_raising_a_color_attribute_recolors_a_red_three(colored_digits, color):
    manifest = colored_digits.manifest
    index = manifest.attribute_names.index(color)
    vector = np.array(manifest.attributes[colored_digits.classes.index("red 3")])
    vector[index] = 1
    vector = rebalance_attributes(np.array(manifest.attributes), vector, index)
    image = colored_digits.counterfactuals(load_bundled_inputs(colored_digits.config.data_spec)[:1], vector)[0, 0]
    foreground = image[image.max(-1) > 150].mean(0)
    assert min(COLORS, key=lambda name: np.abs(foreground - COLORS[name]).sum()) == color
