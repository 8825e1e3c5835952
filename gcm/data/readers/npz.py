"""Indexes a NumPy archive of images or features."""

import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from gcm.data.arrays import to_channels_last
from gcm.data.names import format_names
from gcm.data.preprocessing import create_thumbnails
from gcm.data.readers.archives import open_zip
from gcm.data.readers.sample_index import SampleIndex, parse_class_name
from gcm.data.readers.split_names import SPLIT_ALIASES
from gcm.data.value_range import ValueRange, infer_white_level, scale_to_uint8
from gcm.errors import GcmError

INPUT_KEYS = ("features", "images", "x", "embeddings", "inputs", "data")
LABEL_KEYS = ("labels", "y", "label", "targets", "target")
THUMBNAIL_KEYS = ("thumbnails",)
NAME_KEYS = ("class_names", "classes", "label_names", "target_names", "names")


@dataclass
class NpzIndex(SampleIndex):
    thumbnails: dict[str, np.ndarray] = field(default_factory=dict)  # By record name. Only features have them.


def index_npz(path: Path, scale_images: bool) -> NpzIndex:
    """Returns one record per sample of each input array at `path`. With `scale_images`, images become uint8."""
    open_zip(path).close()  # Enforces the size limit.
    with np.load(path) as archive:
        return _NpzReader(path, archive).build_index(scale_images)


def read_npz_inputs(path: Path) -> dict[str, np.ndarray]:
    """Returns each array of features or images at `path` by its key. No labels are needed."""
    open_zip(path).close()
    with np.load(path) as archive:
        reader = _NpzReader(path, archive)
        return {key: reader.read_inputs(key) for key in reader.find_input_keys()}


class _NpzReader:
    def __init__(self, path: Path, archive: np.lib.npyio.NpzFile) -> None:
        self.path = path
        self.archive = archive
        self.keys = {key.casefold(): key for key in archive.files}

    def find_input_keys(self) -> dict[str, str]:
        """Returns the split alias of each input array by its key. The alias is empty for an array without a split."""
        aliases_by_key = {key: alias for alias in ("", *SPLIT_ALIASES) if (key := self._find_key(INPUT_KEYS, alias))}
        if not aliases_by_key:
            raise GcmError(
                f"{self.path} has no array 'images' or 'features'; it has {format_names(self.archive.files)}."
            )
        return aliases_by_key

    def build_index(self, scale_images: bool) -> NpzIndex:
        aliases_by_key = self.find_input_keys()
        inputs_by_key = {key: self.read_inputs(key) for key in aliases_by_key}
        first_inputs = next(iter(inputs_by_key.values()))
        sample_index = NpzIndex(contains_features=first_inputs.ndim == 2)
        for key, inputs in inputs_by_key.items():
            if inputs.ndim != first_inputs.ndim or (inputs.ndim == 2 and inputs.shape[1] != first_inputs.shape[1]):
                raise GcmError(f"{self._format_key(key)} has shape {inputs.shape}, unlike the other splits.")
        if scale_images and not sample_index.contains_features:
            white_levels = self._infer_white_levels(inputs_by_key)
            deep_keys = [key for key, inputs in inputs_by_key.items() if inputs.dtype != np.uint8]
            sample_index.white_level = max((white_levels[key] for key in deep_keys), default=0)
            inputs_by_key = {key: scale_to_uint8(inputs, white_levels[key]) for key, inputs in inputs_by_key.items()}
        for key, alias in aliases_by_key.items():
            for index, label in enumerate(self._read_labels(key, alias, len(inputs_by_key[key]))):
                split = SPLIT_ALIASES.get(alias, "train")
                sample_index.add_sample(f"{key}[{index}]", label, split, inputs_by_key[key][index])
        if sample_index.contains_features and any(self._find_key(THUMBNAIL_KEYS, a) for a in aliases_by_key.values()):
            for key, alias in aliases_by_key.items():
                thumbnails = self._read_thumbnails(key, alias, len(inputs_by_key[key]))
                sample_index.thumbnails |= {f"{key}[{index}]": image for index, image in enumerate(thumbnails)}
            if len(shapes := {image.shape for image in sample_index.thumbnails.values()}) > 1:
                raise GcmError(f"{self.path}: the thumbnails of all splits must have one shape, not {sorted(shapes)}.")
        return sample_index

    def _read_thumbnails(self, input_key: str, split_alias: str, sample_count: int) -> np.ndarray:
        if not (key := self._find_key(THUMBNAIL_KEYS, split_alias)):
            raise GcmError(f"{self.path} has thumbnails for some splits, but none for '{input_key}'.")
        thumbnails = to_channels_last(self._read_array(key), self._format_key(key))
        if len(thumbnails) != sample_count:
            raise GcmError(f"{self._format_key(input_key)} has {sample_count} rows, but '{key}' has {len(thumbnails)}.")
        return create_thumbnails(thumbnails)

    def _infer_white_levels(self, images_by_key: dict[str, np.ndarray]) -> dict[str, int]:
        """The splits share one level, except those that are uint8 or that range from 0 to 1."""
        ranges = {key: ValueRange.from_images(images, self._format_key(key)) for key, images in images_by_key.items()}
        shared_keys = [key for key in ranges if ranges[key].dtype != np.uint8 and not ranges[key].fits_level(1)]
        if shared_keys:
            ranges |= dict.fromkeys(shared_keys, ValueRange.merge([ranges[key] for key in shared_keys]))
        return {key: infer_white_level(value_range, self._format_key(key)) for key, value_range in ranges.items()}

    def _read_labels(self, input_key: str, split_alias: str, sample_count: int) -> list[str | None]:
        if not (label_key := self._find_key(LABEL_KEYS, split_alias)):
            raise GcmError(f"{self.path} has no labels for '{input_key}'; it has {format_names(self.archive.files)}.")
        labels = self._read_vector(label_key)
        if len(labels) != sample_count:
            raise GcmError(
                f"{self._format_key(input_key)} has {sample_count} rows, but '{label_key}' has {len(labels)}."
            )
        class_names = []
        if names_key := self._find_key(NAME_KEYS):
            location = self._format_key(names_key)
            class_names = [parse_class_name(name, [], location) or "" for name in self._read_vector(names_key)]
        return [parse_class_name(label, class_names, self._format_key(label_key)) for label in labels]

    def _find_key(self, keys: tuple[str, ...], split: str = "") -> str | None:
        spellings = [
            spelling for key in keys for spelling in ((f"{key}_{split}", f"{split}_{key}") if split else (key,))
        ]
        return next((self.keys[spelling] for spelling in spellings if spelling in self.keys), None)

    def _format_key(self, key: str) -> str:
        return f"{self.path}: '{key}'"

    def _read_array(self, key: str) -> np.ndarray:
        try:
            return np.asarray(self.archive[key])
        except (ValueError, zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise GcmError(
                f"{self._format_key(key)} is damaged or contains Python objects; save numbers or text."
            ) from error

    def _read_vector(self, key: str) -> list:
        array = self._read_array(key)
        if array.shape not in ((array.size,), (array.size, 1)):
            raise GcmError(f"{self._format_key(key)} must be one-dimensional, not of shape {array.shape}.")
        return array.ravel().tolist()

    def read_inputs(self, key: str) -> np.ndarray:
        inputs = self._read_array(key)
        if inputs.dtype.kind not in "fbiu" or inputs.ndim not in (2, 3, 4) or not inputs.size:
            raise GcmError(
                f"{self._format_key(key)} must be numeric (samples, features) or (samples, height, width, channels), "
                f"not {inputs.dtype} of shape {inputs.shape}."
            )
        if inputs.ndim > 2:
            return to_channels_last(inputs, self._format_key(key))
        inputs = np.ascontiguousarray(inputs, np.float32)
        if not (is_finite := np.isfinite(inputs).all(1)).all():
            raise GcmError(f"{self._format_key(key)} contains NaN or infinity in row {is_finite.argmin()}.")
        return inputs
