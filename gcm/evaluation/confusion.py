"""A confusion matrix with one row per unseen class, which keeps the samples of each cell."""

from dataclasses import dataclass

import numpy as np

from gcm.data.task import Task
from gcm.evaluation.scores import Scores

OUTCOME_NAMES = ["seen, correct", "seen, wrong", "unseen, correct", "unseen, wrong"]
SEEN_GROUP_NAME = "all seen classes"


@dataclass(frozen=True)
class ConfusionRow:
    name: str
    is_seen: bool
    correct_column: int


@dataclass(frozen=True)
class Confusion:
    """Rows are true classes, and columns are predictions."""

    rows: list[ConfusionRow]
    column_names: list[str]
    sample_rows: np.ndarray  # The row (samples,) of each sample.
    sample_columns: np.ndarray

    @property
    def counts(self) -> np.ndarray:
        """The number of samples (rows, columns) in each cell."""
        counts = np.zeros((len(self.rows), len(self.column_names)), np.int64)
        np.add.at(counts, (self.sample_rows, self.sample_columns), 1)
        return counts

    def find_indices(self, row: int, column: int) -> np.ndarray:
        return np.flatnonzero((self.sample_rows == row) & (self.sample_columns == column))


def build_class_confusion(scores: Scores, gate: str, threshold: float, class_names: list[str]) -> Confusion:
    """Returns a row for each test class, and a column for each prediction. Labels index `class_names`."""
    seen_class_count = scores.seen_class_count
    column_names = (
        [*class_names, "none"] if scores.task is Task.ZERO_SHOT else [*class_names[:seen_class_count], "unseen"]
    )
    labels, sample_rows = np.unique(scores.labels, return_inverse=True)
    rows = [
        ConfusionRow(class_names[label], label < seen_class_count, min(label, len(column_names) - 1))
        for label in labels.tolist()
    ]
    return Confusion(rows, column_names, sample_rows, scores.predict_labels(gate, threshold))


def build_outcome_confusion(scores: Scores, gate: str, threshold: float, class_names: list[str]) -> Confusion:
    """For many classes: merges the rows of the seen classes, and has a column for each of `OUTCOME_NAMES`."""
    labels, sample_rows = np.unique(np.where(scores.is_seen, -1, scores.labels), return_inverse=True)
    rows = [
        ConfusionRow(SEEN_GROUP_NAME, True, OUTCOME_NAMES.index("seen, correct"))
        if label < 0
        else ConfusionRow(class_names[label], False, OUTCOME_NAMES.index("unseen, correct"))
        for label in labels.tolist()
    ]
    is_wrong = scores.predict_labels(gate, threshold) != scores.task_labels
    sample_columns = np.ravel_multi_index((scores.compute_rejections(gate, threshold), is_wrong), (2, 2))
    return Confusion(rows, OUTCOME_NAMES, sample_rows, np.asarray(sample_columns))
