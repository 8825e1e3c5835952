"""The gate of `gune`, with the WGAN trained first and then frozen."""

from torch import Tensor

from gcm.evidence import Evidence
from gcm.gates import State
from gcm.models.domain_classifier import compute_signed_confidence
from gcm.utils.tensors import map_batches

TITLE = "Gune et al., pre-trained"
SUMMARY = "Uses the domain classifier of Gune et al., with a generator that is trained first and then frozen."
TASK = "zero-shot"
NEEDS = ("gune_pretrained",)
HEDGES = True
ORDER = 46


def score(evidence: Evidence, state: State) -> Tensor:
    """Returns the top-2 confidence (samples,), which is positive if the extra class is predicted."""
    return compute_signed_confidence(map_batches(evidence.networks.gune_pretrained, evidence.embeddings, 1024))
