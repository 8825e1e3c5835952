"""Separates one digit from its background.

The background is estimated by a morphological opening, which removes strokes but keeps desk edges, shadows and every
other region that is wider than its window. The stroke width is unknown, so several windows each propose candidates,
and the candidate with the longest and sharpest outline is selected. This search runs twice: on the whole image at a low
resolution, and then on a crop in which the digit has a fixed size.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from PIL import Image, ImageOps
from scipy import ndimage

from gcm.data.digit_candidates import (
    MIN_CONTRAST,
    Candidate,
    CandidateScorer,
    compensate_illumination,
    compute_quantile,
    get_border_pixels,
    to_slices,
)
from gcm.data.printed_lines import CONTRAST_RATIO, LineShape, find_printed_lines, remove_lines
from gcm.utils.morphology import compute_opening, dilate

STROKE_THRESHOLD = 0.35  # A stroke pixel has at least this fraction of the contrast of the stroke's center.
MIN_FRAGMENT_FRACTION = 0.03  # Of the digit's area. A smaller component is a speck.
MIN_MAIN_STROKE_FRACTION = 0.3  # Of the digit's area. Without such a component, there are only specks.
WIDER_WINDOW_PRIOR = 0.6  # Multiplies the score at each wider window, because wide windows also find shadows.
SEARCH_SIZE = 256  # The longer side of the image in the first search, in pixels.
MAX_UPSCALE_FACTOR = 3
CROP_DIGIT_SIZE = 56  # The longer side of the digit in the second search, in pixels.
CROP_MARGIN = 0.65  # On each side of the digit, as a fraction of its longer side.

ChannelWeights = tuple[float, float, float]
# The default is the mean, because luma would hide yellow on white, and blue on black.
CHANNEL_WEIGHTS: tuple[ChannelWeights, ...] = ((1 / 3, 1 / 3, 1 / 3), (1, 0, 0), (0, 1, 0), (0, 0, 1))


@dataclass(frozen=True)
class SearchSettings:
    """The scales of one search, in pixels."""

    window_sizes: tuple[int, ...]
    line_shapes: tuple[LineShape, ...]
    max_bar_length: int  # A longer horizontal line is printed.
    max_gap: int  # Strokes that are at most this far apart belong to one digit. It must be even.


IMAGE_SEARCH = SearchSettings((9, 24, 84), (LineShape(40, 3), LineShape(128, 8)), max_bar_length=64, max_gap=2)
CROP_SEARCH = SearchSettings((9, 16, 32), (LineShape(40, 3), LineShape(80, 8)), max_bar_length=80, max_gap=12)


def segment_digit(image: Image.Image) -> tuple[np.ndarray, np.ndarray] | None:
    """Returns the opacity (height, width) in [0, 1] and the color (3,) of the digit in the RGB `image`.

    The opacity is cropped to the strokes. Returns None if the image has no strokes.
    """
    if max(image.size) * MAX_UPSCALE_FACTOR < SEARCH_SIZE:  # Too small for a scene, so it is a crop of a digit.
        border_color = np.median(get_border_pixels(np.asarray(image)), 0).astype(int)
        image = ImageOps.expand(image, max(image.size) // 4, tuple(border_color.tolist()))
    scale = min(SEARCH_SIZE / max(image.size), MAX_UPSCALE_FACTOR)
    overview = _resample(image, np.array([(0, 0), image.size[::-1]]), scale)
    channel_weights = _select_channel_weights(overview)
    gray = _to_gray(overview, channel_weights)
    # A vertical line is printed if it crosses most of the image.
    if not (location := _search(gray, _list_polarities(gray), IMAGE_SEARCH, 0.75 * len(gray))):
        return None
    digit_size = max(location.mask.shape) / scale
    bounds = np.clip(location.bounds / scale + CROP_MARGIN * digit_size * np.array([[-1], [1]]), 0, image.size[::-1])
    crop = _resample(image, bounds, CROP_DIGIT_SIZE / digit_size)
    gray = _to_gray(crop, channel_weights)
    if not (digit := _search(gray, [location.is_dark], CROP_SEARCH, CROP_SEARCH.max_bar_length)):
        return None

    if not (mask := _remove_fragments(digit)).any():
        return None
    opacity = digit.foreground / np.percentile(digit.foreground[mask], 60)
    # The color is taken from the strokes' centers, because their edges are blended with the background.
    color = np.median(np.asarray(crop)[to_slices(digit.bounds)][mask & (opacity >= 1)], 0)
    # The dilation keeps the antialiased edges, and the offset removes the background's noise.
    opacity = np.clip((opacity - 0.15) / 0.85, 0, 1) * dilate(mask, (5, 5))
    return opacity[ndimage.find_objects(mask.view(np.uint8))[0]], color


def _remove_fragments(digit: Candidate) -> np.ndarray:
    """Returns `digit.mask` without specks and shadows: the components that hold little of the strokes' centers."""
    labels, _ = ndimage.label(digit.mask, np.ones((3, 3)))
    is_center = digit.mask & (digit.foreground >= 0.7 * np.percentile(digit.foreground[digit.mask], 90))
    fractions = np.bincount(labels[is_center], minlength=labels.max() + 1) / np.count_nonzero(is_center)
    has_main_stroke = fractions.max() >= MIN_MAIN_STROKE_FRACTION
    return (has_main_stroke & (fractions >= MIN_FRAGMENT_FRACTION))[labels]


def _resample(image: Image.Image, bounds: np.ndarray, scale: float) -> Image.Image:
    """Returns the region `bounds` of `image`, scaled by `scale`."""
    height, width = np.maximum(np.rint(np.ptp(bounds, axis=0) * scale), 1).astype(int).tolist()
    box = tuple(bounds[:, ::-1].ravel().tolist())
    if scale >= 1 / 2:
        return image.resize((width, height), Image.Resampling.BICUBIC, box)
    # Averaging at most 4 x 4 samples per pixel makes the cost independent of the image's size.
    factor = min(int(np.ceil(1 / scale)), 4)
    return image.resize((factor * width, factor * height), Image.Resampling.NEAREST, box).reduce(factor)


def _to_gray(image: Image.Image, channel_weights: ChannelWeights) -> np.ndarray:
    return np.asarray(image.convert("L", (*channel_weights, 0)))


def _select_channel_weights(image: Image.Image) -> ChannelWeights:
    """Returns the weights under which the strongest edges exceed those near the border by most.

    Colored ruling reaches the border, and is faint in the channel of its own color. If no weights make an edge stand
    out, the channels are averaged.
    """
    margin = min(image.size) // 8 + 1

    def compute_salience(channel_weights: ChannelWeights) -> float:
        gray = _to_gray(image, channel_weights)
        gradient = dilate(gray, (3, 3)) - ~dilate(~gray, (3, 3))
        peak = int(gradient.max())
        gradient[margin:-margin, margin:-margin] = 0
        return max(peak - CONTRAST_RATIO * int(gradient.max()), MIN_CONTRAST)

    return max(CHANNEL_WEIGHTS, key=compute_salience)


def _list_polarities(gray: np.ndarray) -> list[bool]:
    """Returns the values of `is_dark` to search.

    Light strokes require a background in the darkest third of the gray range, and no sheet at the center.
    """
    height, width = gray.shape
    center = gray[height // 4 : height - height // 4, width // 4 : width - width // 4]
    background_level = max(compute_quantile(gray, 0.5), compute_quantile(center, 0.2))
    return [True, False] if 3 * background_level < 2 * int(gray.min()) + int(gray.max()) else [True]


def _search(gray: np.ndarray, polarities: list[bool], settings: SearchSettings, max_height: float) -> Candidate | None:
    candidates = [*chain(*(_iter_candidates(gray, is_dark, settings, max_height) for is_dark in polarities))]
    digits = [candidate for candidate in candidates if not any(map(candidate.is_loop_of, candidates))]
    return max(digits, key=lambda candidate: candidate.score, default=None)


def _iter_candidates(
    gray: np.ndarray, is_dark: bool, settings: SearchSettings, max_height: float
) -> Iterator[Candidate]:
    """Yields the groups of strokes that each window finds. A vertical line longer than `max_height` is printed."""
    gray = ~gray if is_dark else gray
    scorer = CandidateScorer(gray, is_dark)
    # A region at the border continues beyond it, as a desk does. Only the widest window assumes background there
    # instead, so that it finds a tightly cropped digit.
    fills = [*[None] * (len(settings.window_sizes) - 1), scorer.border_level]
    foregrounds = [
        _compute_foreground(gray, is_dark, size, fill) for size, fill in zip(settings.window_sizes, fills, strict=True)
    ]
    lines = find_printed_lines(foregrounds[1], settings.line_shapes, (max_height, settings.max_bar_length))
    for index, (foreground, fill) in enumerate(zip(foregrounds, fills, strict=True)):
        strokes = remove_lines(foreground, lines, settings.line_shapes[-1].max_thickness)
        local_peak = dilate(strokes, (2 * CROP_DIGIT_SIZE + 1,) * 2)
        mask = (strokes > np.float32(STROKE_THRESHOLD) * local_peak) & (strokes >= MIN_CONTRAST)
        for candidate in scorer.iter_candidates(strokes, mask, settings.max_gap, is_padded=fill is not None):
            yield replace(candidate, score=candidate.score * WIDER_WINDOW_PRIOR**index)


def _compute_foreground(gray: np.ndarray, is_dark: bool, window_size: int, fill: int | None) -> np.ndarray:
    """Returns the contrast, uint8 (height, width), of the bright structures that are narrower than `window_size`."""
    background = compute_opening(gray, (window_size, window_size), fill)
    contrast = gray - background
    noise_level = compute_quantile(contrast[::4, ::4], 0.25)
    return compensate_illumination(np.maximum(contrast, noise_level) - noise_level, background, is_dark)
