"""The interface that the pixel, flow and retrieval renderers share."""

from typing import Protocol

import numpy as np
from torch import Tensor

from gcm.evidence import Evidence


class CounterfactualRenderer(Protocol):
    def render(self, evidence: Evidence, attributes: Tensor, prior: bool = False, boldness: float = 1.0) -> np.ndarray:
        """Returns uint8 (samples, targets, height, width, channels) for `attributes` (targets, attribute_size).

        With `prior`, z is sampled from N(0, I) and nothing is abducted from the samples. `boldness` runs from 0 (close
        to the source) to 2 (clearly the target); only the flow renderer reads it.
        """
