"""Recognizes the names that people give to the directories, files and arrays of a split."""

import re
from collections.abc import Iterable
from functools import lru_cache

SPLIT_ALIASES = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation", "holdout", "heldout"), "test"),
}
# Words that describe a container of samples, and never a class.
CONTAINER_WORDS = frozenset(
    ("image", "images", "img", "imgs", "jpg", "jpeg", "png", "photos", "pictures", "files", "data", "dataset", "set")
) | {"split", "part", "batch", "shard"}
UNLABELED_WORDS = frozenset(
    ("unlabeled", "unlabelled", "pred", "predict", "prediction", "predictions", "inference", "extra", "samples")
)
_JOINED_WORDS = re.compile(f"({'|'.join(SPLIT_ALIASES)})({'|'.join(sorted(CONTAINER_WORDS))}|labels)")


@lru_cache(maxsize=4096)
def split_words(name: str) -> tuple[str, ...]:
    """Returns the lowercase words of `name`, without digits: `seg_train`, `TrainSet` and `trainset` have two each."""
    words: list[str] = []
    for word in re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).casefold()):
        words += match.groups() if (match := _JOINED_WORDS.fullmatch(word)) else [word]
    return tuple(words)


def find_split(name: str) -> str | None:
    """Returns "train", "validation" or "test" for the first split word of `name`.

    Returns None if there is none, or if `name` covers several splits as `train_test_split` does.
    """
    splits = [SPLIT_ALIASES[word] for word in split_words(name) if word in SPLIT_ALIASES]
    return splits[0] if splits and not {"train", "test"} <= set(splits) else None


def find_path_split(components: Iterable[str]) -> str | None:
    """Returns the split that the last of the path `components` with a split name gives, or None."""
    return next(filter(None, map(find_split, reversed(list(components)))), None)


def is_container_name(name: str) -> bool:
    """Returns whether `name` has only container and split words, such as `images_part_1` or `train_data`."""
    words = set(split_words(name))
    return bool(words & CONTAINER_WORDS) and not _get_affixes(name)


def is_plain_split_name(name: str) -> bool:
    """Returns whether `name` has only split and container words, as `test_set` has and `test_tube` has not."""
    return bool(find_split(name)) and not _get_affixes(name)


def is_unlabeled_name(name: str) -> bool:
    return not UNLABELED_WORDS.isdisjoint(split_words(name))


def is_placeholder_name(name: str) -> bool:
    """Returns whether an only subdirectory, such as `val/images` or `test/unknown`, says nothing about the class."""
    return (
        is_plain_split_name(name) or is_container_name(name) or is_unlabeled_name(name) or name.casefold() == "unknown"
    )


def has_split_pair(names: Iterable[str]) -> bool:
    """Returns whether two `names` differ just in their split, as `seg_train` and `seg_test` do.

    The classes `bullet_train` and `test_tube` are not a pair.
    """
    pairs = {(_get_affixes(name), split) for name in names if (split := find_split(name))}
    return len({affixes for affixes, _ in pairs}) < len(pairs)


def _get_affixes(name: str) -> frozenset[str]:
    return frozenset(split_words(name)) - CONTAINER_WORDS - set(SPLIT_ALIASES)
