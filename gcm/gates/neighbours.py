"""Deep nearest neighbors (Sun et al., ICML 2022)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from gcm.evidence import Evidence
from gcm.gates import State
from gcm.utils.tensors import map_batches

TITLE = "Nearest neighbours"
SUMMARY = "Measures the feature distance to the fifth nearest of up to 1,000 training samples."
TASK = "open-set"
ORDER = 80
MAX_BANK_SIZE = 1000
NEIGHBOR_RANK = 5


def fit(evidence: Evidence, labels: Tensor) -> State:
    """Stores the features of the first `MAX_BANK_SIZE` samples as int8, each scaled to a largest magnitude of 127."""
    bank = (127 * F.normalize(evidence.features[:MAX_BANK_SIZE], torch.inf)).round().char()
    return {"bank": bank, "neighbor_rank": torch.tensor(NEIGHBOR_RANK)}


def score(evidence: Evidence, state: State) -> Tensor:
    """Returns the distance (samples,) to the k-th nearest stored sample, between features of unit norm."""
    bank = F.normalize(state["bank"].float())
    neighbor_index = state["neighbor_rank"].clamp_max(len(bank))[None] - 1

    def compute_kth_distance(features: Tensor) -> Tensor:
        return torch.cdist(F.normalize(features), bank).sort().values.index_select(1, neighbor_index)[:, 0]

    return map_batches(compute_kth_distance, evidence.features, 1024)
