"""The finished results of one model on a batch: an entry per image, the groups, and the unreadable files."""

from collections import Counter
from collections.abc import Mapping, Set
from dataclasses import dataclass

import numpy as np

from gcm.analysis.triage.grouping import UNGROUPED, group_rejected_samples, sort_by_typicality
from gcm.analysis.triage.scoring import BatchScorer
from gcm.evaluation.borderline import find_borderline
from gcm.evaluation.scores import Scores
from gcm.inference.prediction import Prediction
from gcm.inference.recognizer import Recognizer
from gcm.utils.csv_format import format_csv

CSV_COLUMNS = (
    "file",
    "verdict",
    "label",
    "score",
    "threshold",
    "borderline",
    "nearest_seen_class",
    "group",
    "tags",
    "error",
)
TAG_SEPARATOR = ";"


@dataclass(frozen=True, slots=True)
class ScoredImage:
    index: int  # In the batch's files.
    name: str
    thumbnail: np.ndarray
    prediction: Prediction
    nearest_class: str  # The seen class with the nearest counterfactual.
    is_borderline: bool
    group: int | None  # None for an accepted image, and `UNGROUPED` for a rejected one that is in no group.


@dataclass(frozen=True, slots=True)
class UnreadableFile:
    index: int
    name: str
    error_message: str


@dataclass(frozen=True)
class TriageResults:
    threshold: float
    images: list[ScoredImage]  # By descending score.
    groups: dict[int, list[ScoredImage]]  # By number, with `UNGROUPED` last. The most typical image of each is first.
    unreadable_files: list[UnreadableFile]

    @classmethod
    def from_scorer(cls, scorer: BatchScorer, model: Recognizer, test_scores: Scores) -> "TriageResults":
        """Groups the rejected images of `scorer`, which must have no pending file. `test_scores` are `model`'s."""
        predictions = dict(sorted(scorer.predictions.items()))
        rejected_indices = np.array([index for index, value in predictions.items() if value.verdict == "unseen"], int)
        embeddings = np.array([scorer.embeddings[index] for index in rejected_indices])
        numbers = group_rejected_samples(embeddings, [predictions[index].label for index in rejected_indices])
        numbers_by_index = dict(zip(rejected_indices.tolist(), numbers.tolist(), strict=True))
        is_borderline = find_borderline(predictions.values(), model, test_scores).tolist()
        images = {
            index: ScoredImage(
                index,
                scorer.files[index].name,
                scorer.thumbnails[index],
                prediction,
                scorer.nearest_classes[index],
                is_borderline[position],
                numbers_by_index.get(index),
            )
            for position, (index, prediction) in enumerate(predictions.items())
        }
        groups = {}
        for number in sorted(set(numbers.tolist()), key=lambda number: (number == UNGROUPED, number)):
            is_member = numbers == number
            member_indices = rejected_indices[is_member][sort_by_typicality(embeddings[is_member])]
            groups[number] = [images[index] for index in member_indices]
        return cls(
            scorer.threshold,
            sorted(images.values(), key=lambda image: -image.prediction.score),
            groups,
            [
                UnreadableFile(index, scorer.files[index].name, message)
                for index, message in sorted(scorer.error_messages.items())
            ],
        )

    @property
    def group_count(self) -> int:
        return len(self.groups.keys() - {UNGROUPED})

    @property
    def rejected_count(self) -> int:
        return sum(map(len, self.groups.values()))

    def format_csv(self, tags: Mapping[int, Set[str]]) -> str:
        """Returns one row per file: the images by descending score, then the unreadable files. `tags` is by index."""
        rows: list[dict[str, object]] = [
            {
                "file": image.name,
                "verdict": image.prediction.verdict,
                "label": image.prediction.label,
                "score": image.prediction.score,
                "threshold": image.prediction.threshold,
                "borderline": str(image.is_borderline).lower(),
                "nearest_seen_class": image.nearest_class,
                "group": None if image.group == UNGROUPED else image.group,
                "tags": TAG_SEPARATOR.join(sorted(tags.get(image.index, ()))),
            }
            for image in self.images
        ]
        rows += [{"file": file.name, "error": file.error_message} for file in self.unreadable_files]
        return format_csv([CSV_COLUMNS, *([row.get(column) for column in CSV_COLUMNS] for row in rows)])


def find_most_common_nearest_class(images: list[ScoredImage]) -> tuple[str, int]:
    """Returns the seen class that is nearest to the most `images`, and their count."""
    return Counter(image.nearest_class for image in images).most_common(1)[0]
