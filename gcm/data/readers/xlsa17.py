"""Reads the layout of Xian et al.'s zero-shot benchmarks: a feature file beside `att_splits.mat`."""

import re
from collections import Counter
from pathlib import Path

import numpy as np

from gcm.data.dataset import Dataset, DatasetSummary, Samples
from gcm.data.names import format_names
from gcm.data.readers.hub_parquet import read_hub_parquet
from gcm.data.sources import RESNET_FILE, SPLITS_FILE, find_feature_files
from gcm.data.splits import compute_held_out_count, stratified_split
from gcm.data.task import Task
from gcm.errors import GcmError

VALIDATION_FRACTION = 0.1
THUMBNAILS_FILE = "thumbnails.parquet"
# train_loc and val_loc are not read, because they may be missing or overlap the test splits.
SPLIT_FIELDS = ("trainval_loc", "test_seen_loc", "test_unseen_loc")


def is_xlsa17(path: Path) -> bool:
    return (path / SPLITS_FILE).is_file() or (path / RESNET_FILE).is_file()


def read_xlsa17(directory: Path) -> Dataset:
    """Returns the zero-shot data set in `directory`. The validation split is taken from `trainval_loc`."""
    layout = _Layout(directory)
    features = _MatFile(layout.feature_file, "features").read_matrix("features")
    if len(features) != len(layout.labels):
        raise GcmError(
            f"{layout.feature_file}: 'features' has {len(features)} columns, one for each image, "
            f"but 'labels' has {len(layout.labels)} entries."
        )
    label_mapping = np.zeros(len(layout.attributes), np.int64)
    label_mapping[layout.class_order] = np.arange(len(layout.class_order))
    samples = Samples(features, label_mapping[layout.labels], layout.thumbnails)
    trainval = samples[layout.trainval_indices]
    test = samples[layout.test_indices].sort_by_hash()
    del features, samples  # Frees up to 300 MB.
    train, validation = stratified_split(trainval, VALIDATION_FRACTION)
    seen, unseen = layout.names[: layout.seen_class_count], layout.names[layout.seen_class_count :]
    return Dataset(
        seen,
        unseen,
        train,
        validation,
        test,
        layout.attributes[layout.class_order],
        feature_file_name=layout.feature_file.name,
    )


def summarize_xlsa17(directory: Path) -> DatasetSummary:
    """Summarizes the data set in `directory` without reading its features."""
    layout = _Layout(directory)
    train_counts, test_counts = (
        np.bincount(layout.labels[indices], minlength=len(layout.attributes))[layout.class_order].tolist()
        for indices in (layout.trainval_indices, layout.test_indices)
    )
    split_counts = {}
    for name, train_count, test_count in zip(layout.names, train_counts, test_counts, strict=True):
        validation_count = compute_held_out_count(train_count, VALIDATION_FRACTION) if train_count else 0
        split_counts[name] = Counter(train=train_count - validation_count, validation=validation_count, test=test_count)
    sample_count = len(layout.trainval_indices) + len(layout.test_indices)
    return DatasetSummary("features", layout.names, sample_count, task=Task.ZERO_SHOT, split_counts=split_counts)


class _MatFile:
    def __init__(self, path: Path, *fields: str) -> None:
        from scipy.io import loadmat

        if not path.is_file():
            raise GcmError(f"{path} is missing.")
        self.path = path
        try:
            self.fields = loadmat(path, variable_names=fields)
        except NotImplementedError as error:
            raise GcmError(f"{path} is in MATLAB's version 7.3 format; save it with -v7.") from error
        except Exception as error:  # scipy's parser raises many exception types on damaged input.
            raise GcmError(f"{path} is damaged, or is not a MATLAB file.") from error

    def read_matrix(self, field: str) -> np.ndarray:
        """Returns the transpose of `field` as float32, because the files store one vector per column."""
        values = self._read_numeric(field)
        if values.ndim != 2:
            raise GcmError(f"{self.path}: '{field}' has {values.ndim} dimensions, not 2.")
        matrix = np.ascontiguousarray(values.T, np.float32)
        if not (is_finite := np.isfinite(matrix).all(1)).all():
            raise GcmError(f"{self.path}: '{field}' contains NaN or infinity in column {is_finite.argmin() + 1}.")
        return matrix

    def read_indices(self, field: str, count: int, description: str) -> np.ndarray:
        """Converts the one-based indices in `field`, which must not exceed `count`, to zero-based ones."""
        values = self._read_numeric(field).ravel()
        if len(invalid := values[~np.isin(values, np.arange(1, count + 1))]):
            raise GcmError(
                f"{self.path}: '{field}' contains {invalid[0]:g}, but {description} are numbered from 1 to {count}."
            )
        return values.astype(np.int64) - 1

    def _read_numeric(self, field: str) -> np.ndarray:
        if field not in self.fields:
            raise GcmError(f"{self.path} has no field '{field}', or is truncated.")
        values = self.fields[field]
        if not isinstance(values, np.ndarray) or values.dtype.kind not in "fbiu" or not values.size:
            raise GcmError(f"{self.path}: '{field}' is empty, or is not a dense numeric matrix.")
        return values


class _Layout:
    """All fields except the features.

    `labels` index the file's classes, and `class_order` lists the seen classes before the unseen ones.
    """

    def __init__(self, directory: Path) -> None:
        self.splits_file = _MatFile(directory / SPLITS_FILE, "att", "allclasses_names", *SPLIT_FIELDS)
        self.feature_file = _find_feature_file(directory)
        self.attributes = self.splits_file.read_matrix("att")
        self.labels = _MatFile(self.feature_file, "labels").read_indices(
            "labels", len(self.attributes), f"the classes of 'att' in {SPLITS_FILE}"
        )
        self.trainval_indices, test_seen, test_unseen = (
            self.splits_file.read_indices(
                field, len(self.labels), f"the images of 'labels' in {self.feature_file.name}"
            )
            for field in SPLIT_FIELDS
        )
        self.test_indices = np.concatenate([test_seen, test_unseen])
        seen, counts = np.unique(self.labels[self.trainval_indices], return_counts=True)
        unseen = np.unique(self.labels[test_unseen])
        for invalid, message in (
            (np.intersect1d(seen, unseen), "class {} is in both 'trainval_loc' and 'test_unseen_loc'"),
            (np.setdiff1d(self.labels[test_seen], seen), "class {} is in 'test_seen_loc' but not in 'trainval_loc'"),
            (
                np.intersect1d(self.trainval_indices, test_seen),
                "image {} is in both 'trainval_loc' and 'test_seen_loc'",
            ),
            (seen[counts < 2], "class {} has only one image in 'trainval_loc'"),
        ):
            if len(invalid):
                raise GcmError(f"{self.splits_file.path}: {message.format(invalid[0] + 1)}.")
        self.class_order = np.concatenate([seen, unseen])
        self.seen_class_count = len(seen)
        self.thumbnails, thumbnail_names = self._read_thumbnails(directory / THUMBNAILS_FILE)
        names = _clean_class_names(self._read_class_names() or thumbnail_names, len(self.attributes))
        self.names = [names[label] for label in self.class_order]

    def _read_class_names(self) -> list[str]:
        cells = np.ravel(self.splits_file.fields.get("allclasses_names", []))
        if len(cells) not in (0, len(self.attributes)):
            raise GcmError(
                f"{self.splits_file.path}: 'allclasses_names' has {len(cells)} entries, "
                f"but 'att' has {len(self.attributes)} columns."
            )
        return ["".join(map(str, np.ravel(cell))) for cell in cells]

    def _read_thumbnails(self, path: Path) -> tuple[np.ndarray | None, list[str]]:
        if not path.is_file():
            return None, []
        thumbnails, names = read_hub_parquet(path, "image", "label")
        if not np.array_equal(thumbnails.labels, self.labels):
            raise GcmError(f"{path}: 'label' does not match 'labels' in {self.feature_file.name} row for row.")
        return thumbnails.inputs, names


def _find_feature_file(directory: Path) -> Path:
    files = find_feature_files(directory)
    if directory / RESNET_FILE in files:
        return directory / RESNET_FILE
    if not files:
        raise GcmError(f"{directory} has no feature file, such as {RESNET_FILE}, beside {SPLITS_FILE}.")
    if len(files) > 1:
        raise GcmError(
            f"{directory} has several feature files ({format_names([file.name for file in files])}); keep one."
        )
    return files[0]


def _clean_class_names(names: list[str], count: int) -> list[str]:
    """Removes numeric prefixes and separators from `names`, unless that makes two names equal."""
    for candidates in ([re.sub(r"[_+]", " ", re.sub(r"^\d+\.", "", name)).strip() for name in names], names):
        if len(set(candidates) - {""}) == len(candidates) == count:
            return candidates
    return [f"class {number}" for number in range(1, count + 1)]
