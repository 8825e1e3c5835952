"""The maximum logit score (Vaze et al., ICLR 2022)."""

from torch import Tensor

from gcm.evidence import Evidence
from gcm.gates import State

TITLE = "Largest logit"
SUMMARY = "Negates the classifier's largest logit. It is a simple and strong baseline."
ORDER = 60


def score(evidence: Evidence, state: State) -> Tensor:
    """Returns the negated largest logit, (samples,)."""
    return -evidence.logits.amax(1)
