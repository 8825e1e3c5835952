"""The renderer of a pixel GCM, whose counterfactuals are already images."""

import numpy as np
from torch import Tensor

from gcm.evidence import Evidence
from gcm.utils.tensors import to_uint8_images


class PixelRenderer:
    def render(self, evidence: Evidence, attributes: Tensor, prior: bool = False, boldness: float = 1.0) -> np.ndarray:
        return to_uint8_images(evidence.generate(evidence.prior_z if prior else evidence.z, attributes))
