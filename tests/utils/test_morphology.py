import numpy as np
import pytest
from scipy import ndimage

from gcm.utils.morphology import compute_closing, compute_opening, dilate

IMAGE = np.random.default_rng(0).integers(256, size=(17, 23), dtype=np.uint8)
PADDING = 30


@pytest.mark.parametrize("window_shape", [(1, 1), (1, 7), (5, 3), (21, 29)])
def test_dilate_matches_scipy(window_shape):
    assert np.array_equal(dilate(IMAGE, window_shape), ndimage.maximum_filter(IMAGE, window_shape, mode="constant"))


@pytest.mark.parametrize("window_shape", [(1, 6), (4, 3), (20, 29)])
@pytest.mark.parametrize("fill", [0, 200, None])
def test_opening_matches_scipy(window_shape, fill):
    padded = np.pad(IMAGE, PADDING, "edge") if fill is None else np.pad(IMAGE, PADDING, constant_values=fill)
    expected = ndimage.grey_opening(padded, window_shape)[PADDING:-PADDING, PADDING:-PADDING]
    assert np.array_equal(compute_opening(IMAGE, window_shape, fill), expected)


def test_closing_matches_scipy():
    expected = ndimage.grey_closing(np.pad(IMAGE, PADDING), (5, 4))[PADDING:-PADDING, PADDING:-PADDING]
    assert np.array_equal(compute_closing(IMAGE, (5, 4)), expected)
