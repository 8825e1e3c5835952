"""The classes and split sizes of a data set, which the CLI and the Train form show before training."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from gcm.data.dataset import Dataset, DatasetSummary
from gcm.data.names import format_names
from gcm.data.splits import assign_splits


@dataclass(frozen=True)
class SplitSummary:
    seen_classes: list[str]
    unseen_classes: list[str]
    train_count: int
    validation_count: int
    test_count: int

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> "SplitSummary":
        counts = map(len, (dataset.train, dataset.validation, dataset.test))
        return cls(dataset.classes, dataset.unseen_classes, *counts)

    @classmethod
    def from_summary(cls, summary: DatasetSummary, unseen_classes: Collection[str] = ()) -> "SplitSummary":
        """Predicts `from_dataset` without decoding. The counts are exact unless files are unreadable or duplicates."""
        seen_classes = []
        counts: Counter[str] = Counter()
        for name in summary.classes:
            given_splits = np.array(list(summary.split_counts[name].elements()), "<U10")
            if name in unseen_classes or "train" not in given_splits:
                counts["test"] += len(given_splits)
            else:
                seen_classes.append(name)
                counts.update(assign_splits(np.arange(len(given_splits)), given_splits).tolist())
        held_out_classes = [name for name in summary.classes if name not in seen_classes]
        return cls(seen_classes, held_out_classes, counts["train"], counts["validation"], counts["test"])

    def describe(self) -> str:
        """Returns two sentences: the classes, and the split sizes."""
        unseen = f"{len(self.unseen_classes):,} unseen ({format_names(self.unseen_classes)})"
        return (
            f"Found {len(self.seen_classes):,} seen classes ({format_names(self.seen_classes)}) and "
            f"{unseen if self.unseen_classes else 'no unseen class'}. The splits have {self.train_count:,} training, "
            f"{self.validation_count:,} validation and {self.test_count:,} test samples."
        )
