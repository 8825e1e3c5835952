"""The plain data of the static figures. It is separate from them because importing matplotlib is slow."""

from dataclasses import dataclass

import numpy as np

CaptionedImage = tuple[np.ndarray, str]  # The image is uint8 (height, width, channels).


@dataclass(frozen=True)
class ExplanationFigureData:
    title: str  # Names the model, and any setting that differs from its default.
    verdict: str
    headline: str
    reason: str
    source: CaptionedImage
    target: CaptionedImage
    counterfactuals: dict[str, CaptionedImage]  # By class, for the classes that the figure displays.
    distances: dict[str, float]  # By class, for every class.
    bar_colors: dict[str, str]  # By class. A class without an entry is muted.
    border_colors: dict[str, str]  # The same, for the images of `counterfactuals`.
    distance_space: str
    threshold: float | None  # None if the verdict does not compare a distance with it.
    retrieval_notice: str  # Empty if the counterfactuals are rendered.
