"""Builds a data set from a user's directory, zip, parquet or npz file."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np

from gcm.data.dataset import Dataset, DatasetSummary, Samples, compute_content_hashes
from gcm.data.file_tree import walk_directory
from gcm.data.images import read_short_side
from gcm.data.names import find_name, normalize_name, sort_naturally
from gcm.data.preprocessing import create_default_preprocessor
from gcm.data.readers.archives import list_zip_files, open_zip
from gcm.data.readers.decoding import DecodedInputs, decode_images
from gcm.data.readers.image_tree import index_image_tree
from gcm.data.readers.npz import NpzIndex, index_npz
from gcm.data.readers.sample_index import SampleIndex, SampleRecord
from gcm.data.spec import DataSpec
from gcm.data.splits import MIN_SAMPLES_PER_CLASS, SPLITS, assign_splits, find_cross_split_duplicates
from gcm.errors import GcmError

SUMMARY_SAMPLE_COUNT = 50


def read_user_data(path: Path, spec: DataSpec) -> Dataset:
    """Reads the samples at `path`, and assigns them to the train, validation and test splits."""
    with open_sample_index(path, spec.preprocessing_version > 1) as sample_index:  # Version 1 scales per image.
        decoded = _read_inputs(path, sample_index, spec)
    readable_indices = np.flatnonzero([not message for message in decoded.error_messages])
    if not len(readable_indices):
        raise GcmError(f"{path} contains no readable image: {decoded.error_messages[0]}")
    records = [sample_index.records[index] for index in readable_indices]
    skip_messages = [*sample_index.skip_messages, *filter(None, decoded.error_messages)]
    names, splits = _resolve_classes_and_splits(path, records)
    classes = sort_naturally(set(names))
    if len(classes) == 1 and skip_messages:
        raise GcmError(f"{path} has only the class '{classes[0]}' after skipping files or rows: {skip_messages[0]}")
    seen, unseen = spec.partition_classes(classes, frozenset(names) - _get_split_classes("train", names, splits))
    labels_by_name = {name: label for label, name in enumerate(seen + unseen)}
    labels = np.array([labels_by_name[name] for name in names], np.int64)
    content_hashes = compute_content_hashes(decoded.inputs)[readable_indices]

    splits = _complete_splits(path, seen, labels, content_hashes, splits)
    is_duplicate = find_cross_split_duplicates(content_hashes, splits)
    for index in np.flatnonzero(is_duplicate):
        skip_messages.append(f"{records[index].name} is a duplicate of a validation or test sample.")
    order = np.lexsort((labels, content_hashes))
    indices_by_split = [order[((splits == split) & ~is_duplicate)[order]] for split in SPLITS]
    thumbnails = _stack_thumbnails(sample_index, records)
    train, validation, test = (
        Samples(
            decoded.inputs[readable_indices[indices]],
            labels[indices],
            None if thumbnails is None else thumbnails[indices],
        )
        for indices in indices_by_split
    )
    for samples in (train, validation):
        if len(empty_labels := np.setdiff1d(np.arange(len(seen)), samples.labels)):
            raise GcmError(
                f"{path}: too many samples of '{seen[empty_labels[0]]}' are duplicates from another class or split."
            )
    white_level = decoded.white_level or sample_index.white_level
    return Dataset(
        seen,
        unseen,
        train,
        validation,
        test,
        skip_messages=skip_messages,
        white_level=white_level,
        test_sample_names=[records[index].name for index in indices_by_split[SPLITS.index("test")]],
    )


def summarize_user_data(path: Path) -> DatasetSummary:
    """Summarizes the data at `path`. The image size is estimated from a sample of file headers."""
    with open_sample_index(path) as sample_index:
        records = sample_index.records
        names, splits = _resolve_classes_and_splits(path, records)
        classes = sort_naturally(set(names))
        split_counts: dict[str, Counter[str]] = {name: Counter() for name in classes}
        for name, split in zip(names, splits.tolist(), strict=True):
            split_counts[name][split] += 1
        if sample_index.contains_features:
            return DatasetSummary("features", classes, len(records), split_counts=split_counts)
        short_sides = []
        for record in records[:: 1 + len(records) // SUMMARY_SAMPLE_COUNT]:
            with suppress(GcmError):
                short_sides.append(read_short_side(record.get_image_source()))
    return DatasetSummary("photos", classes, len(records), int(np.median(short_sides or 0)), split_counts=split_counts)


def _complete_splits(
    path: Path, seen_classes: list[str], labels: np.ndarray, content_hashes: np.ndarray, given_splits: np.ndarray
) -> np.ndarray:
    """Returns the split (samples,) of each sample. Those of unseen classes are all test samples."""
    splits = np.where(labels < len(seen_classes), given_splits, "test")
    indices_by_class = np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum())
    for name, indices in zip(seen_classes, indices_by_class, strict=False):
        distinct_count = len(np.unique(content_hashes[indices][splits[indices] == "train"]))
        if distinct_count < MIN_SAMPLES_PER_CLASS:
            raise GcmError(
                f"{path}: the class '{name}' needs {MIN_SAMPLES_PER_CLASS} distinct training samples, "
                f"but has {distinct_count}; add some, or hold it out with --unseen."
            )
        splits[indices] = assign_splits(content_hashes[indices], splits[indices])
    return splits


@contextmanager
def open_sample_index(path: Path, scale_images: bool = True) -> Iterator[SampleIndex]:
    """Yields the index of `path`, whose records are readable until the block exits. See `index_npz` for scaling."""
    with ExitStack() as stack:
        suffix = path.suffix.lower()
        if path.is_dir():
            sample_index = _index_directory(path)
        elif suffix == ".zip":
            sample_index = index_image_tree(path, list_zip_files(stack.enter_context(open_zip(path))))
        elif suffix == ".parquet":
            from gcm.data.readers.parquet import index_parquet  # Deferred, because pyarrow is slow to import.

            sample_index = index_parquet(path.parent, [path])
        elif suffix == ".npz":
            sample_index = index_npz(path, scale_images)
        else:
            raise GcmError(f"{path} is not a data set; pass a directory, or a .zip, .parquet or .npz file.")
        if not sample_index.records:
            cause = next(iter(sample_index.skip_messages), "it has no files.")
            raise GcmError(f"{path} contains no labeled images: {cause}")
        yield sample_index


def _index_directory(root: Path) -> SampleIndex:
    from gcm.data.readers.parquet import index_parquet, is_labeled_split

    tree = walk_directory(root)
    if tree.unreadable_directories:
        path = tree.unreadable_directories[0]
        raise GcmError(f"{root.joinpath(*path)} {tree.skip_reasons[path]}.")
    parquet_files = [root.joinpath(*path) for path in tree.files if path[-1].lower().endswith(".parquet")]
    if any(is_labeled_split(root, file) for file in parquet_files):
        return index_parquet(root, parquet_files)
    try:
        sample_index = index_image_tree(root, {path: root.joinpath(*path).read_bytes for path in tree.files})
    except GcmError:
        if not parquet_files:
            raise
        sample_index = SampleIndex()
    # A Hugging Face repository may contain a few figures, and an image directory may contain a parquet file.
    if parquet_files and len(sample_index.records) < 2 * MIN_SAMPLES_PER_CLASS:
        return index_parquet(root, parquet_files)
    sample_index.skip_messages += [f"{'/'.join(path)} {reason}." for path, reason in sorted(tree.skip_reasons.items())]
    return sample_index


def _read_inputs(path: Path, sample_index: SampleIndex, spec: DataSpec) -> DecodedInputs:
    if sample_index.contains_features:
        features = np.array([record.read_content() for record in sample_index.records])
        return DecodedInputs(features, [""] * len(features))
    if spec.kind == "features":
        raise GcmError(f"{path} contains images, not features; --kind must be photos or digits.")
    preprocessor = create_default_preprocessor(spec.image_size, 3, spec.kind)
    return decode_images(path, sample_index.records, preprocessor, spec.preprocessing_version)


def _stack_thumbnails(sample_index: SampleIndex, records: list[SampleRecord]) -> np.ndarray | None:
    if not isinstance(sample_index, NpzIndex) or not sample_index.thumbnails:
        return None
    return np.stack([sample_index.thumbnails[record.name] for record in records])


def _resolve_classes_and_splits(path: Path, records: list[SampleRecord]) -> tuple[list[str], np.ndarray]:
    """Returns the class name and the given split of each record. The only split of a data set is training data."""
    names = [normalize_name(record.label) for record in records]
    splits = np.array([record.split for record in records], "<U10")
    if len(set(splits)) == 1:
        splits[:] = "train"
    elif "train" not in splits:
        raise GcmError(f"{path} has validation and test samples, but no training split; name one split 'train'.")
    train_classes = _get_split_classes("train", names, splits)
    # test/Cat matches train/cat, unless test/cat also exists.
    train_spellings: dict[tuple[str, str], str | None] = {}
    for split in ("validation", "test"):
        split_names = _get_split_classes(split, names, splits)
        train_spellings |= {
            (split, name): find_name(name, train_classes - split_names) for name in split_names - train_classes
        }
    names = [train_spellings.get((split, name)) or name for split, name in zip(splits.tolist(), names, strict=True)]
    return names, splits


def _get_split_classes(split: str, names: list[str], splits: np.ndarray) -> set[str]:
    return {names[index] for index in np.flatnonzero(splits == split)}
