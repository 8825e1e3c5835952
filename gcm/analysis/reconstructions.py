"""Fig. 7 of the paper: a sample's reconstruction by CGDL, beside its counterfactuals."""

from dataclasses import dataclass

import numpy as np

from gcm import counterfactual
from gcm.inference.explanation import Explanation
from gcm.inference.recognizer import Recognizer
from gcm.utils.tensors import to_uint8_images
from gcm.utils.torch_state import full_precision


@dataclass(frozen=True)
class CgdlReconstruction:
    image: np.ndarray  # uint8 (height, width, channels). The CGDL gate measures the error of this image.
    verdict: str  # Of the CGDL gate, at its calibrated threshold.


@full_precision()
def reconstruct_with_cgdl(model: Recognizer, explanation: Explanation) -> CgdlReconstruction:
    """Decodes the sample from the z and the y that CGDL infers. `model` must have the component `cgdl`."""
    evidence = explanation.evidence
    is_unseen = counterfactual.is_unseen(model.compute_scores(evidence, "cgdl"), model.manifest.thresholds["cgdl"])
    return CgdlReconstruction(
        to_uint8_images(model.networks.cgdl.reconstruct(evidence.images))[0], "unseen" if is_unseen.item() else "seen"
    )
