"""Creates a run with another run's data and settings, plus one new class. The original run and data are only read."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

from gcm import checkpoint
from gcm.data.dataset import Dataset, compute_content_hashes
from gcm.data.names import find_name, normalize_name
from gcm.data.readers.sample_index import UNLABELED
from gcm.data.spec import PREPROCESSING_VERSION
from gcm.data.splits import SPLITS
from gcm.data.stored import store_samples
from gcm.errors import GcmError
from gcm.inference.recognizer import Recognizer
from gcm.training.jobs import Job, find_active_job
from gcm.training.run_directory import create_run, propose_run_directory, request_accept_rate

MIN_NEW_CLASS_SAMPLES = 10  # They are split into 6 training, 2 validation and 2 test samples.
MAX_CLASS_NAME_LENGTH = 60
MAX_DATASET_NAME_LENGTH = 60
MIN_PICTURE_SIZE = 16


def find_addition_problem(model: Recognizer, has_training_data: bool) -> str | None:
    """Returns why no class can be added to `model`, or None if one can."""
    config = model.config
    if config.kind == "features":
        return (
            "This run was trained on feature vectors, such as those of your own module, so new images cannot be added "
            "here. Add them to your data and call gcm.train again."
        )
    if config.attributes or len(model.classes) > len(model.seen_classes):
        return (
            "In this run, every class has an attribute vector, and a new class has none. Add the images to the data "
            "set and a row to its attribute table, and train again."
        )
    if model.preprocessor.size < MIN_PICTURE_SIZE:
        return f"This run's images are {model.preprocessor.size} px wide, but user data needs {MIN_PICTURE_SIZE} px."
    if not has_training_data:
        remedy = f"Download it with 'gcm download {config.dataset}'" if config.benchmark else "See 'gcm relocate'"
        return f"The new run needs the original data set, {config.dataset_name}, which is not on disk. {remedy}."
    return None


def create_run_with_class(model: Recognizer, class_name: str, inputs: np.ndarray) -> Job:
    """Returns the job, to be submitted, of a run that also has the preprocessed images `inputs` as `class_name`.

    Every original sample keeps its split, so the test results of the two runs are comparable. There are two exceptions,
    both among the test samples of unseen classes: one that is also in `inputs` moves to the new class, and a class
    called `class_name` becomes seen. An input that already belongs to a seen class is omitted. If an
    identical run is queued or running, its job is returned.
    """
    if problem := find_addition_problem(model, has_training_data=True):
        raise GcmError(problem)
    class_name = _validate_class_name(class_name, model)
    dataset = model.load_dataset()
    class_name = find_name(class_name, dataset.unseen_classes) or class_name
    images, labels, splits = _append_class(dataset, class_name, inputs)
    if (white_level := model.preprocessor.white_level) > 255:  # The new run must scale deep images in the same way.
        images = np.rint(images * np.float32(white_level / 255)).astype(np.uint16)
    name = re.sub(r"[^\w+]+", "-", f"{Path(model.config.dataset_name).stem}+{class_name}")[-MAX_DATASET_NAME_LENGTH:]
    config = replace(
        model.config,
        dataset=str(store_samples(images, labels, splits, name=name.strip("-"))),
        split=1,
        unseen="",  # The unseen classes have only test samples, which keeps them unseen.
        picture_size=model.preprocessor.size,
        preprocessing_version=PREPROCESSING_VERSION,
    )
    if job := find_active_job(config):
        return job
    job = Job(propose_run_directory(config))
    create_run(job.directory, config)
    if config.backbone:  # The source of the backbone may have changed, or need a network.
        shutil.copytree(model.directory / checkpoint.BACKBONE_DIRECTORY, job.directory / checkpoint.BACKBONE_DIRECTORY)
    if operating_point := model.manifest.operating_point:
        request_accept_rate(job.directory, operating_point.accept_rate)
    return job


def _validate_class_name(class_name: str, model: Recognizer) -> str:
    class_name = normalize_name(class_name)
    if not 0 < len(class_name) <= MAX_CLASS_NAME_LENGTH or not class_name.isprintable():
        raise GcmError(f"The class name must have 1 to {MAX_CLASS_NAME_LENGTH} printable characters.")
    if class_name == UNLABELED:
        raise GcmError(f"The class name cannot be '{UNLABELED}', which marks unlabeled samples.")
    if existing_name := find_name(class_name, model.seen_classes):
        raise GcmError(f"This run already has the class '{existing_name}'; choose another name.")
    return class_name


def _append_class(dataset: Dataset, class_name: str, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the images, class names and split names of `dataset`, followed by the distinct new ones of `inputs`."""
    parts = (dataset.train, dataset.validation, dataset.test)
    labels = np.concatenate([samples.labels for samples in parts])
    content_hashes = np.concatenate([samples.content_hashes for samples in parts])
    is_seen = labels < len(dataset.classes)
    new_hashes, new_indices = np.unique(compute_content_hashes(inputs), return_index=True)
    new_indices = new_indices[~np.isin(new_hashes, content_hashes[is_seen])]
    if len(new_indices) < MIN_NEW_CLASS_SAMPLES:
        raise GcmError(
            f"A new class needs {MIN_NEW_CLASS_SAMPLES} distinct images that are in no seen class, "
            f"but only {len(new_indices)} of these {len(inputs)} are."
        )
    is_kept = is_seen | ~np.isin(content_hashes, new_hashes)
    names = np.array(dataset.classes + dataset.unseen_classes)[labels]
    splits = np.repeat(SPLITS, [len(samples) for samples in parts])
    return (
        np.concatenate([np.concatenate([samples.inputs for samples in parts])[is_kept], inputs[new_indices]]),
        np.concatenate([names[is_kept], [class_name] * len(new_indices)]),
        np.concatenate([splits[is_kept], ["train"] * len(new_indices)]),
    )
