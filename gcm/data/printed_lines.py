"""Finds and removes ruling, grids, margin lines and form boxes.

The functions take a foreground map, uint8 (height, width), which holds each pixel's contrast with the background.
"""

from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from gcm.utils.morphology import compute_closing, compute_opening, dilate

SKEW_ANGLES = np.arange(-45, 45, 1.5)  # In degrees. Lines run along both axes of the page, so the period is 90.
HORIZONTAL, VERTICAL = range(2)  # The indices of the two families of lines.
MAX_SKEW_SAMPLE_COUNT = 600
LINE_TOLERANCE = 5  # A line may drift within a band of this many pixels, because of perspective or a curved page.
MIN_LINE_CONTRAST = 5  # In gray levels.
MIN_BOX_FILL_FRACTION = 0.94  # Of its bounding box. The flat arcs of a 0 enclose less, because they lack corners.
CONTRAST_RATIO = 1.5  # Two contrasts that differ by this factor belong to different structures.


class LineShape(NamedTuple):
    """The limits of a printed line, in pixels. A longer line may be thicker."""

    min_length: int
    max_thickness: int


def find_printed_lines(
    foreground: np.ndarray, shapes: tuple[LineShape, ...], max_digit_shape: tuple[float, float]
) -> np.ndarray:
    """Returns the contrast (2, height, width) of the horizontal and of the vertical printed lines, and 0 elsewhere.

    A line is straight, is parallel to an axis of the page, and fits one of `shapes`, which are sorted by length.
    Connected lines are printed unless they could be the strokes of a digit of `max_digit_shape` (height, width).
    """
    angle = _estimate_skew(foreground - compute_opening(foreground, (shapes[-1].max_thickness,) * 2))
    upright = _rotate(_smooth(foreground), angle)
    lines = np.stack([_find_horizontal_lines(upright, shapes), _find_horizontal_lines(upright.T.copy(), shapes).T])
    contrast = lines.max(0)
    # The threshold is local, so that a dark stroke is not connected to the faint lines that it crosses.
    local_peak = dilate(contrast, (3 * LINE_TOLERANCE,) * 2)
    labels, _ = ndimage.label((contrast > local_peak // 2) & (contrast >= MIN_LINE_CONTRAST))
    for label, box in enumerate(ndimage.find_objects(labels), 1):
        for family in _list_handwritten_families(labels[box], label, shapes[0].min_length, max_digit_shape):
            lines[family] *= ~dilate(labels == label, (LINE_TOLERANCE, LINE_TOLERANCE))
    lines = dilate(np.stack([_rotate(family, -angle) for family in lines]), (3, 3))
    height, width = foreground.shape
    top, left = (np.array(lines.shape[1:]) - (height, width)) // 2
    return lines[:, top : top + height, left : left + width]


def remove_lines(foreground: np.ndarray, lines: np.ndarray, max_thickness: int) -> np.ndarray:
    """Returns `foreground` without `lines`, the output of `find_printed_lines`.

    A pixel on a line is kept if it has much more contrast than the line, or if a stroke of its own contrast continues
    on both sides of the line.
    """
    max_line_contrast = np.minimum(np.float32(CONTRAST_RATIO) * lines.sum(0, np.uint16), 255).astype(np.uint8)
    strokes = foreground * (_smooth(foreground) > max_line_contrast)
    gap = max_thickness + LINE_TOLERANCE
    crossings = np.where(
        lines[HORIZONTAL] > lines[VERTICAL], compute_closing(strokes, (gap, 1)), compute_closing(strokes, (1, gap))
    )
    return np.maximum(strokes, np.minimum(foreground, crossings) * (foreground >= crossings - crossings // 3))


def _smooth(foreground: np.ndarray) -> np.ndarray:
    """Averages 3 x 3 pixels, so that a thin line's contrast does not depend on its alignment with the pixel grid."""
    sums = np.zeros(np.add(foreground.shape, 2), np.uint16)
    sums[1:-1, 1:-1] = foreground
    sums = sums[:-2] + sums[1:-1] + sums[2:]
    return ((sums[:, :-2] + sums[:, 1:-1] + sums[:, 2:]) // 9).astype(np.uint8)


def _rotate(foreground: np.ndarray, angle: float) -> np.ndarray:
    return np.asarray(Image.fromarray(foreground).rotate(angle, expand=True))


def _estimate_skew(foreground: np.ndarray) -> float:
    """Returns the counterclockwise rotation in degrees that makes the row and column profiles sharpest."""
    indices = np.flatnonzero(foreground > max(int(2 * foreground.mean()), foreground.max() // 8))
    # A regular stride would alias with the pixel grid.
    indices = np.random.default_rng(0).choice(indices, min(len(indices), MAX_SKEW_SAMPLE_COUNT), replace=False)
    rows, columns = np.divmod(indices, foreground.shape[1])
    radians = np.radians([SKEW_ANGLES, SKEW_ANGLES + 90]).reshape(-1, 1)
    bin_count = sum(foreground.shape)
    bins = ((rows * np.cos(radians) - columns * np.sin(radians) + bin_count) / 2).astype(int)
    bins += bin_count * np.arange(len(radians))[:, None]
    profiles = np.bincount(bins.ravel(), minlength=len(radians) * bin_count).reshape(2, len(SKEW_ANGLES), -1)
    return float(SKEW_ANGLES[np.square(np.diff(profiles)).sum((0, 2)).argmax()])


def _find_horizontal_lines(foreground: np.ndarray, shapes: tuple[LineShape, ...]) -> np.ndarray:
    widened = dilate(foreground, (LINE_TOLERANCE, 1))
    lines = np.zeros_like(widened)
    for min_length, max_thickness in shapes:
        runs = compute_opening(widened, (1, min_length))
        lines = np.maximum(lines, runs - compute_opening(runs, (max_thickness + LINE_TOLERANCE + 1, 1)))
    return lines


def _list_handwritten_families(
    labels: np.ndarray, label: int, min_length: int, max_digit_shape: tuple[float, float]
) -> list[int]:
    """Returns the families of the connected lines `label` that could be strokes, such as those of a 1, a 4 or a 7."""
    height, width = labels.shape
    max_height, max_width = max_digit_shape
    if max(height, width) < min_length or height > max_height:
        return []
    is_narrow = width <= max(max_width, height)
    if min(height, width) >= min_length:
        mask = labels == label
        filled = ndimage.binary_fill_holes(mask)
        has_cell = filled.sum() - mask.sum() > min_length**2 / 4
        if has_cell and (not is_narrow or filled.mean() > MIN_BOX_FILL_FRACTION):
            return []
    if is_narrow:
        return [HORIZONTAL, VERTICAL]
    return [VERTICAL] if height >= min_length else []
