"""The real samples that a run can store: its test samples, and the exemplars that it retrieves."""

from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from gcm.checkpoint.format import get_tensor_path
from gcm.checkpoint.storage import read_arrays, translate_read_errors
from gcm.data.dataset import Dataset, Samples
from gcm.utils.files import atomic_write

TEST_SAMPLES_STEM = "test_samples"
EXEMPLARS_STEM = "exemplars"


def save_test_samples(directory: Path, samples: Samples) -> None:
    arrays = {"inputs": samples.inputs, "labels": samples.labels, "thumbnails": samples.thumbnails}
    save_file(
        {name: np.ascontiguousarray(array) for name, array in arrays.items() if array is not None},
        get_tensor_path(directory, TEST_SAMPLES_STEM),
    )


def load_test_samples(directory: Path) -> Samples | None:
    """Returns the test samples that the run in `directory` stores, or None if it stores none."""
    if not (path := get_tensor_path(directory, TEST_SAMPLES_STEM)).exists():
        return None
    with translate_read_errors(path):
        samples = Samples(**read_arrays(directory, path.name))
        if len(samples.inputs) != len(samples) or len(samples.display_images) != len(samples):
            raise ValueError("the arrays differ in length")
    return samples


def restore_exemplar_images(directory: Path, dataset: Dataset) -> None:
    """Copies the exemplars' images from `dataset` into a run that was exported without them, if it has them all."""
    if not (path := get_tensor_path(directory, EXEMPLARS_STEM)).exists():
        return
    with translate_read_errors(path):
        arrays = read_arrays(directory, path.name)
        if len(arrays["images"]):
            return
        content_hashes = arrays["content_hashes"].tolist()
    images_by_hash: dict[int, np.ndarray] = {}
    for split in (dataset.train, dataset.test):
        exemplars = split[np.isin(split.content_hashes, content_hashes)]
        if len(exemplars):
            images_by_hash |= dict(zip(exemplars.content_hashes.tolist(), exemplars.display_images, strict=True))
    if images_by_hash.keys() >= set(content_hashes):
        with atomic_write(path) as temporary_path:
            save_file(arrays | {"images": np.stack([images_by_hash[key] for key in content_hashes])}, temporary_path)
