"""The result of classifying one sample."""

from dataclasses import dataclass
from typing import Literal

MAX_REPR_DISTANCES = 3


@dataclass(frozen=True, repr=False)
class Prediction:
    """`label` is None if no known class applies. `distances` maps each class to its counterfactual distance."""

    verdict: Literal["seen", "unseen"]
    label: str | None
    score: float
    threshold: float
    distances: dict[str, float]

    @property
    def is_rejected_as_outlier(self) -> bool:
        """Whether the outlier test alone rejects the sample, whose `score` is within `threshold`."""
        return self.verdict == "unseen" and self.score <= self.threshold

    def __repr__(self) -> str:
        """Shows only the smallest distances, because a model can have thousands of classes."""
        return f"{type(self).__name__}({self._format_fields()})"

    def _format_fields(self) -> str:
        nearest_classes = sorted(self.distances, key=self.distances.__getitem__)[:MAX_REPR_DISTANCES]
        distances = ", ".join(f"{name!r}: {self.distances[name]:.3f}" for name in nearest_classes)
        return (
            f"verdict={self.verdict!r}, label={self.label!r}, score={self.score:.3f}, threshold={self.threshold:.3f}, "
            f"distances={{{distances}{', ...' if len(self.distances) > MAX_REPR_DISTANCES else ''}}}"
        )


@dataclass(frozen=True, repr=False)
class FilePrediction(Prediction):
    """The prediction for one file of a directory."""

    file: str

    def _format_fields(self) -> str:
        return f"file={self.file!r}, {super()._format_fields()}"
