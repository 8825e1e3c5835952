"""The maximum softmax probability (Hendrycks and Gimpel, ICLR 2017)."""

from torch import Tensor

from gcm.evidence import Evidence
from gcm.gates import State

TITLE = "Softmax"
SUMMARY = "Measures the classifier's uncertainty as the log-odds against its most probable class."
TASK = "open-set"
ORDER = 50


def score(evidence: Evidence, state: State) -> Tensor:
    """Returns log((1 - p) / p) (samples,) for the largest probability p. Unlike 1 - p, it does not round to zero."""
    logits = evidence.logits.sort(1, descending=True).values
    return logits[:, 1:].logsumexp(1) - logits[:, 0]
