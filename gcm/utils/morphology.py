"""Grayscale morphology with rectangular windows, on the last two axes of an array.

`scipy.ndimage` gives the same results, but is about ten times slower on uint8 images: these functions need only
log2(size) vectorized passes per axis.
"""

import numpy as np

WindowShape = tuple[int, int]


def dilate(image: np.ndarray, window_shape: WindowShape, fill: int = 0) -> np.ndarray:
    """Returns the maximum of the window that is centered on each pixel. Both sides of the window must be odd."""
    padded = pad(image, window_shape[0] // 2, window_shape[1] // 2, fill)
    return _reduce_windows(np.maximum, padded, window_shape)


def compute_opening(image: np.ndarray, window_shape: WindowShape, fill: int | None = 0) -> np.ndarray:
    """Removes the bright structures in which the window does not fit.

    Pixels outside `image` have the value `fill`, or that of the nearest pixel if `fill` is None.
    """
    padded = pad(image, window_shape[0] - 1, window_shape[1] - 1, fill)
    return _reduce_windows(np.maximum, _reduce_windows(np.minimum, padded, window_shape), window_shape)


def compute_closing(image: np.ndarray, window_shape: WindowShape) -> np.ndarray:
    """Fills the dark gaps of the uint8 `image` in which the window does not fit."""
    return ~compute_opening(~image, window_shape, fill=255)


def pad(image: np.ndarray, row_count: int, column_count: int, fill: int | None) -> np.ndarray:
    """Adds `row_count` rows and `column_count` columns on each side, as `compute_opening` describes for `fill`."""
    *batch_shape, height, width = image.shape
    if fill is None:
        return np.pad(image, [*[(0, 0)] * len(batch_shape), (row_count,) * 2, (column_count,) * 2], "edge")
    padded = np.full((*batch_shape, height + 2 * row_count, width + 2 * column_count), fill, image.dtype)
    padded[..., row_count : row_count + height, column_count : column_count + width] = image
    return padded


def _reduce_windows(reduce: np.ufunc, image: np.ndarray, window_shape: WindowShape) -> np.ndarray:
    """Reduces every window that lies inside `image`. Each pass doubles the length that is covered."""
    for axis, size in zip((-2, -1), window_shape, strict=True):
        image = image.swapaxes(axis, -1)
        covered_length = 1
        while covered_length < size:
            step = min(covered_length, size - covered_length)
            image = reduce(image[..., :-step], image[..., step:])
            covered_length += step
        image = image.swapaxes(axis, -1)
    return image
