"""Counterfactual generation and inference: section 3.3 of Yue et al. (CVPR 2021).

A sample x has a class attribute y and a sample attribute z. Its counterfactual X_y[z(x)] is computed in three steps:

    abduction    `abduct`       z(x) is inferred from Q(Z | X = x).
    action       `set_class`    Y is set to y.
    prediction   `generate`     X_y[z(x)] is generated from P(X | Z = z(x), Y = y).

By the consistency rule (Eq. 1), X_y[z(x)] = x if y is the true class attribute of x. By its contraposition (Eq. 2), a
counterfactual that is far from x (`compute_distances`) rules out its class. The paper derives two gates from this:

    zero-shot, Eq. 3    `compute_top_k_log_ratio`       x is seen if U^K < S^K.
    open-set, Eq. 4     `compute_d_min`, `is_unseen`    x is unseen if d_min > tau.

`route_predictions` is the paper's two-stage inference.
"""

from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

UNKNOWN_LABEL = -1


class GenerativeCausalModel(Protocol):
    """The two distributions that a counterfactual requires."""

    def encode(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the mean and the log variance (samples, z_size) of Q(Z | X = x) for `x` (samples, *x)."""

    def generate(self, z: Tensor, attributes: Tensor) -> Tensor:
        """Returns the mean of P(X | Z = z, Y = attributes). The leading axes of `z` and `attributes` broadcast."""


def abduct(gcm: GenerativeCausalModel, x: Tensor, max_norm_ratio: float) -> Tensor:
    """Abduction, "given the fact that Z = z(x)". Returns z(x) (samples, z_size) for `x` (samples, *x).

    The paper samples z(x) from Q(Z | X = x). This function takes the mean, so that the result is deterministic, and
    clips its norm to `max_norm_ratio` times the expected norm. With a much larger z, the generator can reconstruct an
    unseen sample under a seen class, for example a 1 as a very thin 7.
    """
    mean, log_variance = gcm.encode(x)
    # If z follows its prior N(0, I), the squared mean and the variance of each dimension sum to 1 in expectation.
    expected_norm = (1 - log_variance.exp()).sum(1, keepdim=True).clamp_min(0).sqrt()
    norm = mean.norm(dim=1, keepdim=True).clamp_min(1e-12)
    return mean * (max_norm_ratio * expected_norm / norm).clamp_max(1)


def set_class(z: Tensor, attributes: Tensor) -> tuple[Tensor, Tensor]:
    """Action, "had Y been y". Pairs each z with each class attribute y, and leaves z unchanged.

    Returns z as (samples, 1, z_size) and y as (classes, attribute_size), which broadcast to (samples, classes).
    """
    return z[:, None], attributes


def generate(gcm: GenerativeCausalModel, z: Tensor, y: Tensor) -> Tensor:
    """Prediction. Returns the counterfactuals X_y[z(x)] (samples, classes, *x) for the output of `set_class`."""
    return gcm.generate(z, y)


def compute_distances(x: Tensor, counterfactuals: Tensor, surplus: float = 1.0) -> Tensor:
    """Returns the Euclidean distances (samples, classes) from `x` to its `counterfactuals` (samples, classes, *x).

    Not in the paper: a difference is multiplied by `surplus` in each dimension where the sample exceeds the
    counterfactual. A seen sample often lacks features of its class, but rarely has features of another class.
    """
    differences = (counterfactuals - x[:, None]).flatten(2)
    return (differences if surplus == 1 else F.leaky_relu(differences, surplus)).norm(dim=2)


def normalize_by_mean(distances: Tensor) -> Tensor:
    """Divides each of `distances` (samples, classes) by the sample's mean distance.

    Not in the paper. An atypical seen sample is far from every counterfactual, but much nearer to one of them. An
    unseen sample is about equally far from all of them.
    """
    return distances / distances.mean(1, keepdim=True).clamp_min(1e-12)


def normalize_by_nearest_unseen(distances: Tensor, seen_class_count: int) -> Tensor:
    """Divides each of `distances` (samples, classes) by the sample's smallest distance among the unseen classes.

    Not in the paper. The seen classes are the first `seen_class_count` columns.
    """
    return distances / distances[:, seen_class_count:].amin(1, keepdim=True).clamp_min(1e-12)


def compute_top_k_log_ratio(logits: Tensor, seen_class_count: int, k: int) -> Tensor:
    """Eq. 3. Returns log U^K - log S^K (samples,) for `logits` (samples, classes). A positive value means unseen.

    S^K and U^K are the means of the `k` largest probabilities among the seen and among the unseen classes. The
    softmax denominator and the factor 1 / k cancel in the ratio.
    """
    seen_logits, unseen_logits = logits[:, :seen_class_count], logits[:, seen_class_count:]
    k = min(k, seen_class_count, unseen_logits.shape[1])
    return unseen_logits.topk(k).values.logsumexp(1) - seen_logits.topk(k).values.logsumexp(1)


def compute_d_min(distances: Tensor) -> Tensor:
    """Returns d_min of Eq. 4 (samples,), the minimum of `distances` (samples, seen classes)."""
    return distances.amin(1)


def is_unseen(score: Tensor, threshold: float) -> Tensor:
    """Eq. 4. Returns b(x) as a mask (samples,), where `score` is d_min and `threshold` is tau."""
    return score > threshold


def route_predictions(
    unseen_mask: Tensor, seen_predictions: Tensor, unseen_predictions: Tensor | int = UNKNOWN_LABEL
) -> Tensor:
    """Two-stage inference. Returns the labels (samples,) predicted by the expert that `unseen_mask` selects.

    An open-set model has no unseen expert, so its unseen samples get `UNKNOWN_LABEL`.
    """
    return torch.where(unseen_mask, unseen_predictions, seen_predictions)
