"""Calibrated stacking (Chao et al., ECCV 2016): one stage, with a constant subtracted from every seen-class logit.

The classifier of `prior_classifier` is both the gate and the experts. The threshold is the negated constant.
"""

from gcm.gates.prior_classifier import fit, score

__all__ = ["fit", "score"]

TITLE = "Calibrated stacking (one stage)"
SUMMARY = "Subtracts a constant from the prior-z classifier's seen-class logits, and predicts the largest logit."
TASK = "zero-shot"
EXPERTS = ("softmax_seen", "softmax_unseen")
ORDER = 27
