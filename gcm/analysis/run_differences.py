"""What two runs have in common and where they differ: their settings and their test samples."""

from dataclasses import asdict, dataclass

import numpy as np

from gcm.analysis.interleaving import interleave_by_key
from gcm.analysis.testset_index import TestSetIndex
from gcm.checkpoint.data_location import get_base_name
from gcm.config.schema import Config

PATH_SETTINGS = ("dataset", "attributes", "backbone")


@dataclass(frozen=True)
class SettingPair:
    """A setting's values as text. Of a path, only the last component is kept, because its parents are private."""

    name: str
    left: str
    right: str
    is_different: bool  # Two paths can differ although their last components are equal.


def compare_settings(left: Config, right: Config) -> list[SettingPair]:
    """Returns every setting, in the order of `Config`."""
    right_values = asdict(right)
    return [
        SettingPair(
            name, _format_setting(name, value), _format_setting(name, right_values[name]), value != right_values[name]
        )
        for name, value in asdict(left).items()
    ]


def has_same_test_set(left: TestSetIndex, right: TestSetIndex) -> bool:
    """Returns whether both runs' metrics cover the same samples, and treat the same ones as seen."""
    left_samples, right_samples = (
        sorted(zip(test_set.sample_ids, test_set.scores.is_seen.tolist(), strict=True)) for test_set in (left, right)
    )
    return left_samples == right_samples


def select_samples(test_set: TestSetIndex, count: int, other: TestSetIndex | None = None) -> list[str]:
    """Returns the ids of up to `count` available test samples, of as many different classes as possible.

    With `other`, they are also available test samples of that run. An id is a hash of the preprocessed input, so both
    runs then receive the same input.
    """
    indices = test_set.filter_available(test_set.find_indices())
    if other is not None:
        other_indices = other.filter_available(other.find_indices())
        indices = indices[np.isin(test_set.scores.content_hashes[indices], other.scores.content_hashes[other_indices])]
    return [test_set.sample_ids[index] for index in interleave_by_key(indices, test_set.scores.labels)[:count]]


def _format_setting(name: str, value: object) -> str:
    if name in PATH_SETTINGS and value:
        return get_base_name(str(value))
    if isinstance(value, tuple):
        return ", ".join(map(str, value))
    return f"{value:g}" if isinstance(value, float) else str(value)
