"""Scores saved features with the detectors of pytorch-ood. `benchmarks.peer` runs this file in another environment.

python peer_detectors.py FEATURES.npz SCORES.npz
"""

import sys
from typing import Any

import numpy as np
import torch
from pytorch_ood import detector
from torch import Tensor, nn

LOGIT_DETECTORS = ("MaxSoftmax", "MaxLogit", "EnergyBased", "Entropy", "GEN", "KLMatching", "OpenMax")


def build_feature_detectors(head: nn.Linear) -> dict[str, Any]:
    """Returns the detectors of pooled features. DICE and ViM have no default for `p` and `d`."""
    weight = head.weight.detach()
    bias = head.bias.detach()
    return {
        **{name: getattr(detector, name)(None) for name in ("Mahalanobis", "RMD", "GMM", "KNN")},
        **{name: getattr(detector, name)(None, head) for name in ("fDBD", "NCI", "NNGuide", "SHE", "PNML", "LTS")},
        "DICE": detector.DICE(None, weight, bias, p=0.7),
        "ViM": detector.ViM(None, d=head.in_features // 2, w=weight, b=bias),
    }


@torch.no_grad()
def compute_scores(weight: Tensor, train: Tensor, labels: Tensor, test: Tensor) -> dict[str, Tensor]:
    """Returns each detector's scores (samples,) of the `test` features. A higher score means more likely unseen."""
    head = nn.Linear(weight.shape[1], len(weight)).requires_grad_(False)
    head.load_state_dict({"weight": weight, "bias": torch.zeros(len(weight))})
    scores = {}
    for name in LOGIT_DETECTORS:
        instance = getattr(detector, name)(None)
        if instance.requires_fit:
            instance.fit_logits(head(train), labels)
        scores[name] = instance.predict_logits(head(test))
    for name, instance in build_feature_detectors(head).items():
        if instance.requires_fit:
            instance.fit_features(train, labels)
        scores[name] = instance.predict_features(test)
    return scores


if __name__ == "__main__":
    with np.load(sys.argv[1]) as arrays:
        scores_by_name = compute_scores(**{name: torch.from_numpy(array) for name, array in arrays.items()})
    np.savez(sys.argv[2], allow_pickle=False, **{name: scores.numpy() for name, scores in scores_by_name.items()})
