"""The domain classifier of Gune et al. (BMVC 2019), trained jointly with its WGAN. Reconstructed from the supplement.

The threshold is gamma. The classifier routes a sample if its confidence is at least gamma, and otherwise all classes
are searched.
"""

from torch import Tensor

from gcm.evidence import Evidence
from gcm.gates import State
from gcm.models.domain_classifier import compute_signed_confidence
from gcm.utils.tensors import map_batches

TITLE = "Gune et al., co-operative"
SUMMARY = "Uses a classifier with one extra class, trained on samples generated near the seen classes."
TASK = "zero-shot"
NEEDS = ("gune",)
HEDGES = True
ORDER = 44


def score(evidence: Evidence, state: State) -> Tensor:
    """Returns the top-2 confidence (samples,), which is positive if the extra class is predicted."""
    return compute_signed_confidence(map_batches(evidence.networks.gune, evidence.embeddings, 1024))
