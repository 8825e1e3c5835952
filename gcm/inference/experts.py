"""The experts, which predict the class once the gate has decided between seen and unseen."""

import copy
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from gcm import synthetic
from gcm.config.schema import Config
from gcm.data.task import Task
from gcm.errors import GcmError
from gcm.evidence import Evidence
from gcm.gates import State, prior_classifier

UNSEEN_EXPERT_TITLES = {"unseen": "default expert", "softmax_unseen": "softmax on prior-z samples"}


@runtime_checkable
class Estimator(Protocol):
    """A classifier with scikit-learn's interface."""

    def fit(self, embeddings: Any, labels: Any, /) -> Any: ...

    def predict(self, embeddings: Any, /) -> Any: ...


@dataclass(frozen=True)
class Experts:
    """The user's estimators. None selects the default: the classifier (seen) or `Config.unseen_expert`."""

    seen: Estimator | None = None
    unseen: Estimator | None = None

    def fit(self, train: Evidence, labels: Tensor) -> "Experts":
        """Returns experts with `seen` fitted on `train`, and `unseen` on embeddings generated for unseen classes.

        Each estimator gets labels that start at 0, which some libraries require.
        """
        seen = unseen = None
        if self.unseen is not None:
            if train.networks.task is Task.OPEN_SET:
                raise GcmError("unseen must be None for an open-set model, which has no attributes of unseen classes.")
            embeddings, unseen_labels = synthetic.generate_unseen_samples(
                train, synthetic.sample_standard_normal(train, labels)
            )
            unseen = _fit_estimator("unseen", self.unseen, embeddings, unseen_labels - train.networks.seen_class_count)
        if self.seen is not None:
            seen = _fit_estimator("seen", self.seen, train.embeddings, labels)
        return Experts(seen, unseen)

    def predict_labels(self, evidence: Evidence, states: dict[str, State]) -> dict[str, Tensor]:
        """Returns each expert's labels (samples,) by expert name, regardless of the verdict.

        A label indexes the seen classes, then the unseen ones. "one_stage" searches all classes.
        """
        config = evidence.networks.config
        seen_class_count = evidence.networks.seen_class_count
        predictions = {
            "seen": evidence.logits.argmax(1)
            if self.seen is None
            else _predict_with_estimator(self.seen, evidence, seen_class_count)
        }
        if evidence.networks.task is Task.OPEN_SET:
            return predictions
        distances = evidence.counterfactual_distances
        logits = prior_classifier.compute_logits(evidence, states["prior_classifier"])
        unseen_indices = (
            score_unseen_classes(distances[:, seen_class_count:], logits[:, seen_class_count:], config).argmax(1)
            if self.unseen is None
            else _predict_with_estimator(self.unseen, evidence, distances.shape[1] - seen_class_count)
        )
        return predictions | {
            "unseen": seen_class_count + unseen_indices,
            "one_stage": distances.argmin(1),
            "softmax_seen": logits[:, :seen_class_count].argmax(1),
            "softmax_unseen": seen_class_count + logits[:, seen_class_count:].argmax(1),
        }


def score_unseen_classes(distances: Tensor, logits: Tensor, config: Config) -> Tensor:
    """Returns the default unseen expert's scores. All three tensors are (samples, unseen classes).

    The combined expert adds the negated squared `distances` and the `logits`, each standardized within the sample.
    """
    if config.unseen_expert == "nearest":
        return -distances
    return F.layer_norm(logits, logits.shape[1:]) - F.layer_norm(distances.square(), distances.shape[1:])


def _fit_estimator(name: str, estimator: Estimator, embeddings: Tensor, labels: Tensor) -> Estimator:
    """Fits `estimator` and returns a copy, which a later fit of the same object on other classes cannot change."""
    if isinstance(estimator, type) or not isinstance(estimator, Estimator):
        raise GcmError(f"{name} must be an object with fit and predict methods, not {estimator!r:.80}.")
    estimator.fit(embeddings.cpu().numpy(), labels.cpu().numpy())
    try:
        return copy.deepcopy(estimator)
    except (TypeError, RuntimeError):  # It holds a lock, a file or a tensor with a graph.
        return estimator


def _predict_with_estimator(estimator: Estimator, evidence: Evidence, class_count: int) -> Tensor:
    labels = np.ravel(estimator.predict(evidence.embeddings.cpu().numpy()))
    if len(labels) != len(evidence) or not np.isin(labels, np.arange(class_count)).all():
        raise GcmError(
            f"An expert must predict one label from 0 to {class_count - 1} per sample, but "
            f"{type(estimator).__name__} returned {labels[:5].tolist()} for {len(evidence)} samples."
        )
    return torch.tensor(labels.astype(np.int64), device=evidence.networks.device)
