"""Selects the demo's test samples by a fixed rule, so that none is hand-picked."""

from enum import StrEnum, auto

import numpy as np

from gcm.analysis.interleaving import interleave_by_key
from gcm.analysis.testset_index import ERROR_FILTERS, SampleFilter, TestSetIndex


class SampleGroup(StrEnum):
    SEEN = auto()
    UNSEEN = auto()
    BORDERLINE = auto()
    ERRORS = auto()


SAMPLE_COUNT = 60
MAX_BORDERLINE_COUNT = 8
MAX_ERROR_COUNT = 12
MAX_UNSEEN_COUNT = 16
SELECTION_RULE = (
    "Samples are selected by rule, at the model's own threshold. Borderline samples are those nearest to it. Errors "
    "are taken in turn from the wrongly accepted, wrongly rejected and wrongly named samples. The seen and the unseen "
    "samples are correct answers, taken from each class in turn. Within a class or a kind of error, the order is that "
    "of a hash of the sample's content."
)


def select_samples(test_set: TestSetIndex, candidates: np.ndarray) -> dict[SampleGroup, list[int]]:
    """Returns up to `SAMPLE_COUNT` of the test indices `candidates`, each in one group, by `SELECTION_RULE`."""
    scores = test_set.scores
    is_remaining = np.isin(np.arange(len(scores.labels)), candidates)
    borderline = test_set.find_indices(SampleFilter.BORDERLINE)
    borderline = borderline[is_remaining[borderline]][:MAX_BORDERLINE_COUNT]
    is_remaining[borderline] = False

    error_kinds = np.full(len(is_remaining), -1)
    for kind, sample_filter in enumerate(ERROR_FILTERS):
        error_kinds[test_set.find_indices(sample_filter)] = kind
    errors = interleave_by_key(np.flatnonzero(is_remaining & (error_kinds >= 0)), error_kinds)[:MAX_ERROR_COUNT]
    is_remaining &= error_kinds < 0

    unseen = interleave_by_key(np.flatnonzero(is_remaining & ~scores.is_seen), scores.labels)[:MAX_UNSEEN_COUNT]
    seen_count = SAMPLE_COUNT - len(borderline) - len(errors) - len(unseen)
    seen = interleave_by_key(np.flatnonzero(is_remaining & scores.is_seen), scores.labels)[:seen_count]
    return dict(zip(SampleGroup, (group.tolist() for group in (seen, unseen, borderline, errors)), strict=True))
