"""Scores groups of strokes by how much they resemble a handwritten digit.

Images are uint8 (height, width), and are inverted if necessary so that strokes are brighter than their background.
Bounds are arrays [[top, left], [bottom, right]].
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from gcm.utils.morphology import compute_opening, dilate, pad

MIN_CONTRAST = 14  # In gray levels. Anything fainter is paper texture or noise.
MIN_BORDER_CONTRAST = 64  # In gray levels. At the border, the ends of printed lines and a desk's grain remain.
MIN_ILLUMINATION = 64  # In gray levels. Compensating a darker background would only amplify noise.
MIN_DIGIT_SIZE = 7  # In pixels. Anything smaller is a speck.
MAX_ASPECT_RATIO = 2  # Width divided by height.
MAX_STROKE_WIDTH_FRACTION = 0.35  # Of the longer side. Anything thicker is a solid region.
MAX_CUT_FRACTION = 0.25  # Of the outline. With more, a candidate is only a part of a larger region.
MIN_REGION_WIDTH = 9  # In pixels. Printed lines are narrower.
MAX_COMPONENT_COUNT = 3
POSITION_PRIOR_STD = 0.22  # As a fraction of the image. The camera is aimed at the digit.


@dataclass(frozen=True)
class Candidate:
    """A group of strokes. `mask` and `foreground` cover `bounds`."""

    bounds: np.ndarray
    mask: np.ndarray
    foreground: np.ndarray
    stroke_width: float
    is_dark: bool  # Whether the strokes are darker than the background in the source image.
    score: float

    def is_loop_of(self, other: "Candidate") -> bool:
        """Whether this is only the background inside a loop of `other`, which consists of strokes and is no sheet."""
        is_inside = (other.bounds[0] < self.bounds[0]).all() and (self.bounds[1] < other.bounds[1]).all()
        has_strokes = other.stroke_width < max(other.mask.shape) / 5
        return bool(self.is_dark and not other.is_dark and is_inside and has_strokes)


class CandidateScorer:
    """Scores the components of foreground maps that were computed from the image `gray`."""

    def __init__(self, gray: np.ndarray, is_dark: bool) -> None:
        self.gray = gray
        self.is_dark = is_dark
        self.border_level = compute_quantile(get_border_pixels(gray), 0.25)
        local_minimum = ~dilate(~gray, (3, 3))
        self.gradient = compensate_illumination(dilate(gray, (3, 3)) - local_minimum, local_minimum, is_dark)

    def iter_candidates(
        self, foreground: np.ndarray, mask: np.ndarray, max_gap: int, is_padded: bool
    ) -> Iterator[Candidate]:
        """Yields those of the strongest components of `mask` that could be a digit.

        Gaps up to `max_gap` do not separate components. `is_padded` tells that `foreground` includes wide regions at
        the border.
        """
        if not mask.any():
            return
        labels = ndimage.label(dilate(mask, (max_gap + 1, max_gap + 1)))[0] * mask
        boxes = ndimage.find_objects(labels)
        energies = np.bincount(labels[mask] - 1, np.square(foreground[mask], dtype=np.float32))
        for index in np.argsort(-energies)[:MAX_COMPONENT_COUNT]:
            box = boxes[index]
            bounds = np.array([[axis.start for axis in box], [axis.stop for axis in box]])
            if candidate := self._score_component(bounds, labels[box] == index + 1, foreground[box], is_padded):
                yield candidate

    def _score_component(
        self, bounds: np.ndarray, mask: np.ndarray, foreground: np.ndarray, is_padded: bool
    ) -> Candidate | None:
        height, width = mask.shape
        size = max(height, width)
        if size < MIN_DIGIT_SIZE or width > MAX_ASPECT_RATIO * height:
            return None
        center_offset = (bounds[0] + [indices.mean() for indices in mask.nonzero()]) / self.gray.shape - 0.5
        is_at_border = (bounds[0] == 0).any() or (bounds[1] == self.gray.shape).any()
        fills_image = size > 0.85 * max(self.gray.shape) and np.abs(center_offset).max() < 0.2
        is_peripheral = is_at_border and not fills_image
        if is_padded and is_peripheral:
            return None  # A wide region at the border is a desk or a shadow.
        outline = mask & dilate(~mask, (3, 3), fill=True)
        perimeter = np.count_nonzero(outline)
        stroke_width = 2 * np.count_nonzero(mask) / perimeter
        sharpness = self.gradient[to_slices(bounds)][outline].mean()
        contrast, cut_fraction = self._compare_with_surroundings(bounds, mask)
        if (
            contrast < (MIN_BORDER_CONTRAST if is_peripheral else MIN_CONTRAST)
            or cut_fraction > MAX_CUT_FRACTION
            or stroke_width > MAX_STROKE_WIDTH_FRACTION * size
        ):
            return None
        if (not self.is_dark and _is_sheet(mask, outline)) or self._extends_wide_region(bounds, mask):
            return None
        prior = np.exp(-np.square(center_offset / POSITION_PRIOR_STD).sum() / 2)
        completeness = 1 - cut_fraction / MAX_CUT_FRACTION
        # The high power of the sharpness lets a stroke outscore the much longer, but softer, outline of a shadow.
        score = prior * completeness**2 * perimeter * contrast * foreground[mask].mean() * sharpness**3
        return Candidate(bounds, mask, foreground, stroke_width, self.is_dark, score)

    def _compare_with_surroundings(self, bounds: np.ndarray, mask: np.ndarray) -> tuple[int, float]:
        """Returns the strokes' contrast with their surroundings, and the fraction of their outline that is a cut.

        The contrast is near 0 for the corner of a sheet or the inside of a loop, which resemble their surroundings.
        At a cut, the adjacent pixel is as bright as the strokes, because the window was too narrow for that part.
        """
        neighborhood, is_stroke = self._crop_neighborhood(bounds, mask, max(mask.shape) // 4 + 2)
        stroke_level = compute_quantile(neighborhood[is_stroke], 0.75)
        contrast = stroke_level - compute_quantile(neighborhood[~is_stroke], 0.75)
        adjacent_pixels = neighborhood[dilate(is_stroke, (3, 3)) & ~is_stroke]
        return contrast, float(np.mean(adjacent_pixels > stroke_level - contrast / 3))

    def _extends_wide_region(self, bounds: np.ndarray, mask: np.ndarray) -> bool:
        """Whether the strokes merge into a wide region of their own level, as the fingers of a hand's shadow do."""
        neighborhood, is_stroke = self._crop_neighborhood(bounds, mask, 3 * MIN_REGION_WIDTH)
        has_peak_level = neighborhood > compute_quantile(neighborhood[is_stroke], 0.95) - MIN_CONTRAST
        is_wide = compute_opening(has_peak_level & ~is_stroke, (MIN_REGION_WIDTH, MIN_REGION_WIDTH))
        if not is_wide.any():
            return False
        labels, _ = ndimage.label(has_peak_level)
        return bool(np.isin(labels[is_wide], labels[is_stroke]).any())

    def _crop_neighborhood(self, bounds: np.ndarray, mask: np.ndarray, margin: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns the image and `mask` within `bounds`, both extended by `margin` pixels on each side."""
        padded_bounds = bounds + np.array([[0], [2 * margin]])
        neighborhood = pad(self.gray, margin, margin, self.border_level)[to_slices(padded_bounds)]
        return neighborhood, pad(mask, margin, margin, False)


def _is_sheet(mask: np.ndarray, outline: np.ndarray) -> bool:
    """Whether `mask` is a solid rectangle at any angle, apart from what is written on it, and too wide for a 1."""
    if mask.mean() < 0.4:
        return False
    radians = np.radians(np.arange(0, 180, 3))
    extents = np.ptp(np.argwhere(outline) @ [np.cos(radians), np.sin(radians)], axis=0).reshape(2, -1) + 1
    sides = extents[:, extents.prod(0).argmin()]
    filled_area = np.count_nonzero(ndimage.binary_fill_holes(mask))
    is_rectangle = filled_area > 0.9 * sides.prod() and sides.max() < MAX_ASPECT_RATIO * sides.min()
    return bool(is_rectangle and np.count_nonzero(mask) > 0.6 * filled_area)


def compensate_illumination(contrast: np.ndarray, background: np.ndarray, is_dark: bool) -> np.ndarray:
    """Returns the `contrast` that dark strokes would have on white paper, which does not depend on shadows."""
    if not is_dark:
        return contrast
    return (contrast * (255 / np.maximum(~background, MIN_ILLUMINATION, dtype=np.float32))).astype(np.uint8)


def compute_quantile(values: np.ndarray, quantile: float) -> int:
    """Returns a quantile of uint8 `values`. Counting is several times faster than `np.quantile`."""
    return int(np.bincount(values.ravel()).cumsum().searchsorted(quantile * values.size))


def get_border_pixels(pixels: np.ndarray) -> np.ndarray:
    """Returns the outermost pixels (count, ...) of `pixels` (height, width, ...)."""
    return np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])


def to_slices(bounds: np.ndarray) -> tuple[slice, ...]:
    """Converts `bounds` to the index of their region."""
    return tuple(slice(start, stop) for start, stop in bounds.T.tolist())
