"""A control: the counterfactual gate with z sampled from the prior instead of abducted (the paper's Fig. 4b)."""

from torch import Tensor

from gcm.evidence import Evidence
from gcm.gates import State
from gcm.gates.counterfactual import score_distances

TITLE = "Random z (control)"
SUMMARY = "Applies the counterfactual gate with z sampled from the prior instead of inferred from the sample."
ORDER = 10


def score(evidence: Evidence, state: State) -> Tensor:
    """Returns the normalized d_min (samples,) to the embeddings generated from `evidence.prior_z`."""
    return score_distances(evidence.compute_generated_distances(evidence.prior_z), evidence.networks)
