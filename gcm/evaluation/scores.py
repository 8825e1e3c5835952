"""Every gate's score for every test sample. A checkpoint stores them, so that curves need no data set."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from gcm import checkpoint
from gcm.data.task import Task
from gcm.evaluation import metrics
from gcm.gates import find_gate, list_gate_names
from gcm.utils.tensors import add_prefix, save_tensors, strip_prefix

SCORES_FILE_STEM = "test_scores"


@dataclass(frozen=True)
class Scores:
    """Parallel arrays of shape (samples,), and the metrics that follow from them."""

    seen_class_count: int
    content_hashes: np.ndarray  # In ascending order for a run's test split.
    labels: np.ndarray  # A label indexes the seen classes, then the unseen ones.
    expert_predictions: dict[str, np.ndarray]  # The output of `Experts.predict_labels`.
    gate_scores: dict[str, np.ndarray]
    # Every gate rejects an outlier, and the unseen experts predict the label after the last class, which means none.
    is_outlier: np.ndarray | None = None

    @classmethod
    def concatenate(cls, batches: list["Scores"]) -> "Scores":
        """Joins the outputs of `score_samples` for several batches of samples."""
        first = batches[0]
        return cls(
            first.seen_class_count,
            np.concatenate([batch.content_hashes for batch in batches]),
            np.concatenate([batch.labels for batch in batches]),
            {
                name: np.concatenate([batch.expert_predictions[name] for batch in batches])
                for name in first.expert_predictions
            },
            {name: np.concatenate([batch.gate_scores[name] for batch in batches]) for name in first.gate_scores},
            np.concatenate([batch.outlier_mask for batch in batches]),
        )

    def __getitem__(self, indices: np.ndarray) -> "Scores":
        return Scores(
            self.seen_class_count,
            self.content_hashes[indices],
            self.labels[indices],
            {name: predictions[indices] for name, predictions in self.expert_predictions.items()},
            {name: scores[indices] for name, scores in self.gate_scores.items()},
            self.outlier_mask[indices],
        )

    @property
    def is_seen(self) -> np.ndarray:
        return self.labels < self.seen_class_count

    @property
    def outlier_mask(self) -> np.ndarray:
        return np.zeros(len(self.labels), bool) if self.is_outlier is None else self.is_outlier

    @property
    def task(self) -> Task:
        return Task.ZERO_SHOT if "unseen" in self.expert_predictions else Task.OPEN_SET

    @property
    def task_labels(self) -> np.ndarray:
        """The expected predictions. In an open-set task, every unseen class has the label `seen_class_count`."""
        return self.labels if self.task is Task.ZERO_SHOT else np.minimum(self.labels, self.seen_class_count)

    def with_unseen_expert(self, name: str) -> "Scores":
        """Returns a copy in which the expert `name` predicts the class of rejected samples."""
        return replace(self, expert_predictions=self.expert_predictions | {"unseen": self.expert_predictions[name]})

    def compute_rejections(self, gate: str, threshold: float) -> np.ndarray:
        """Returns the mask of samples that are called unseen with `gate` at `threshold`."""
        scores = self.gate_scores[gate]
        is_rejected = scores > threshold
        if find_gate(gate).is_signed_confidence:
            is_nearest_unseen = self.expert_predictions["one_stage"] >= self.seen_class_count
            is_rejected = np.where(np.abs(scores) >= threshold, scores > 0, is_nearest_unseen)
        return is_rejected | self.outlier_mask

    def predict_labels(self, gate: str, threshold: float) -> np.ndarray:
        """Returns the predictions of the whole pipeline, which are comparable with `task_labels`."""
        return self._route_predictions(gate, self.compute_rejections(gate, threshold))

    def compute_confusion_matrix(self, gate: str, threshold: float) -> np.ndarray:
        predictions = self.predict_labels(gate, threshold)
        max_label = max(self.seen_class_count, self.task_labels.max(), predictions.max())
        return metrics.compute_confusion_matrix(self.task_labels, predictions, int(max_label))

    def compute_accuracies(self, gate: str, is_rejected: np.ndarray) -> tuple[float, float]:
        """Returns S and U, the mean per-class accuracies of the seen and of the unseen classes."""
        credit = self._compute_credit(gate, is_rejected)
        return float(credit[self.is_seen].sum()), float(credit[~self.is_seen].sum())

    def compute_seen_unseen_curve(self, gate: str) -> tuple[np.ndarray, np.ndarray]:
        """Returns S and U per ascending threshold of `gate`."""
        credit = self._compute_credit(gate, ~self.is_seen)
        return metrics.compute_seen_unseen_curve(
            self.gate_scores[gate], np.where(self.is_seen, credit, 0), np.where(self.is_seen, 0, credit)
        )

    def compute_metrics(self, gate: str, threshold: float) -> dict[str, float]:
        """Returns the metrics of `gate` by name. Those that the samples leave undefined are omitted."""
        scores = self.gate_scores[gate]
        is_seen = self.is_seen
        is_rejected = self.compute_rejections(gate, threshold)
        if not is_seen.any():
            return {"unseen_rejected": float(is_rejected.mean())}
        is_correct = self._route_predictions(gate, ~is_seen) == self.labels
        seen_accuracy, unseen_accuracy = self.compute_accuracies(gate, is_rejected)
        values = {
            "closed_set_accuracy": float(is_correct[is_seen].mean()),
            "seen_accepted": float(np.mean(~is_rejected[is_seen])),
            "seen_accuracy": seen_accuracy,
        }
        if is_seen.all():
            return values
        counts = self.compute_confusion_matrix(gate, threshold)
        values |= {
            "macro_f1": metrics.compute_macro_f1(counts),
            "auroc": metrics.compute_auc(metrics.compute_roc_curve(scores, is_seen)),
            "unseen_rejected": float(np.mean(is_rejected[~is_seen])),
            "harmonic_mean": metrics.compute_harmonic_mean(seen_accuracy, unseen_accuracy),
        }
        if self.task is Task.OPEN_SET:
            oscr = metrics.compute_auc(metrics.compute_oscr_curve(scores, is_seen, is_correct))
            return values | {"paper_f1": metrics.compute_paper_f1(counts), "oscr": oscr}
        return values | {
            "unseen_accuracy": unseen_accuracy,
            "cvb": metrics.compute_cvb(values["seen_accepted"], values["unseen_rejected"]),
            "ausuc": metrics.compute_auc(self.compute_seen_unseen_curve(gate)),
            "capacity": metrics.compute_harmonic_mean(*self.compute_accuracies(gate, ~is_seen)),
        }

    def save(self, directory: Path) -> None:
        labels = {"labels": self.labels} | {
            f"expert.{name}": predictions for name, predictions in self.expert_predictions.items()
        }
        tensors = {name: torch.from_numpy(values.astype(np.int16)) for name, values in labels.items()}
        if self.outlier_mask.any():
            tensors["is_outlier"] = torch.from_numpy(self.outlier_mask)
        gates = add_prefix("gate", {name: torch.from_numpy(scores) for name, scores in self.gate_scores.items()})
        save_tensors(
            checkpoint.get_tensor_path(directory, SCORES_FILE_STEM),
            {"content_hashes": torch.from_numpy(self.content_hashes)} | tensors | gates,
        )

    @classmethod
    def load(cls, directory: Path) -> "Scores":
        manifest = checkpoint.load_manifest(directory)
        with checkpoint.open_tensors(directory, SCORES_FILE_STEM) as tensors:
            experts = {
                name: predictions.long().numpy() for name, predictions in strip_prefix("expert", tensors).items()
            }
            gates = {name: tensors[f"gate.{name}"].numpy() for name in manifest.thresholds if name in list_gate_names()}
            return cls(
                len(manifest.classes),
                tensors["content_hashes"].numpy(),
                tensors["labels"].long().numpy(),
                experts,
                gates,
                tensors["is_outlier"].numpy() if "is_outlier" in tensors else None,
            )

    def _route_predictions(self, gate: str, is_rejected: np.ndarray) -> np.ndarray:
        seen_expert, unseen_expert = find_gate(gate).experts
        return np.where(
            is_rejected,
            self.expert_predictions.get(unseen_expert, self.seen_class_count),
            self.expert_predictions[seen_expert],
        )

    def _compute_credit(self, gate: str, is_rejected: np.ndarray) -> np.ndarray:
        """Returns each sample's contribution to S or U: its class-balanced weight if it is correct, and otherwise 0."""
        labels = self.task_labels
        class_sizes = np.bincount(labels)
        class_counts = np.where(
            self.is_seen,
            np.count_nonzero(class_sizes[: self.seen_class_count]),
            np.count_nonzero(class_sizes[self.seen_class_count :]),
        )
        return np.where(
            self._route_predictions(gate, is_rejected) == labels, 1 / (class_sizes[labels] * class_counts), 0
        )
