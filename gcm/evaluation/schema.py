"""The types of the report that `gcm evaluate --json` prints and `model.json` stores. Rates are fractions."""

from typing import NotRequired, TypedDict, cast

from gcm.checkpoint import Manifest
from gcm.checkpoint.format import OperatingPoint

Metrics = dict[str, float]  # By metric name. The task and the test classes determine which metrics are present.


class Estimate(TypedDict):
    """A metric of one method, compared with a reference method on the same bootstrap resamples."""

    value: float
    interval: list[float]  # Lower and upper bound of the 95% interval of `value`.
    difference_interval: list[float]  # The same for `value` minus the reference's value. A tie if it contains 0.


class Abduction(TypedDict):
    """AUROC of the counterfactual gate by space, then by source of z. The reference is "abducted"."""

    samples: int
    auroc: dict[str, dict[str, Estimate]]


class Eq3Comparison(TypedDict):
    samples: int
    agreement: float
    rank_correlation: float
    exact: Metrics
    fast: Metrics


class ImageMetrics(TypedDict):
    """A metric is None if no source qualifies for it."""

    sources: int
    judge: str
    judge_accuracy: float | None  # On the real reference images, of seen and unseen classes.
    effectiveness: float | None  # Fraction of swaps that the evaluator classifies as their target.
    effectiveness_by_target: dict[str, float | None]
    effectiveness_unseen_nearest: float | None  # The same, for each unseen source's swap to its nearest seen class.
    diversity: float | None  # Spread of a target's swaps in the evaluator's features, relative to real images.
    own_class_nearest: float | None  # Fraction of seen sources whose nearest counterfactual is of their own class.
    keeps_source: float | None  # Fraction of other images that are farther from a swap than its source, in pixels.
    composition: float | None  # Mean absolute error of the own-class counterfactual, from 0 to 255.
    realism: float | None  # Frechet distance between swaps and real seen images, in the evaluator's features.
    intervals: dict[str, list[float]]  # 95% intervals by metric. A target's key is "effectiveness_by_target.<class>".


class ImageQuality(ImageMetrics):
    reversibility: float | None  # Mean absolute error after a swap and a swap back, from 0 to 255.


class OperatingPointSummary(TypedDict):
    accept_rate: float
    validation_samples: int


class ClassRejection(TypedDict):
    seen: bool
    samples: int
    rejected: float  # The fraction of the samples that get the verdict "unseen".
    interval: list[float]  # Its exact 95% binomial interval.


class GateResults(TypedDict):
    """The fields that every report has."""

    dataset: str
    test_samples: int
    gate: str  # The gate that gives the verdict.
    metrics: Metrics  # That gate's metrics. A `Report` adds "faithful", "spread", "kl" and "z_probe".
    gates: dict[str, Metrics]
    thresholds: dict[str, float]
    intervals: NotRequired[dict[str, dict[str, Estimate]]]  # By metric, then by gate. The reference is `gate`.
    operating_point: NotRequired[OperatingPointSummary]  # Absent if the thresholds are those that training set.


class OutsideReport(GateResults):
    """The results on the data of `gcm evaluate --dataset`."""

    seen_samples: int
    skipped: list[str]  # The reason for each skipped file or row.
    classes: dict[str, ClassRejection]


class Report(GateResults):
    """The results on the run's own test split."""

    split: int
    features: str  # The feature file or backbone. Empty if the run learns its features.
    # `intervals` and `abduction` are absent without an unseen test class, and in reports stored by format 1.
    abduction: NotRequired[Abduction]
    test_data_changed: NotRequired[bool]  # Present if the test data differs from that of the stored report.
    eq3: NotRequired[Eq3Comparison]
    pictures: NotRequired[ImageQuality]


def get_stored_report(manifest: Manifest) -> Report:
    return cast(Report, manifest.report)


def summarize_operating_point(operating_point: OperatingPoint) -> OperatingPointSummary:
    return {"accept_rate": operating_point.accept_rate, "validation_samples": operating_point.validation_sample_count}
