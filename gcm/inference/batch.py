"""Predicts many image files. An unreadable file gets an error entry, and does not stop the others."""

import time
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np
from tqdm import tqdm

from gcm.data.file_tree import walk_directory
from gcm.data.image_files import has_image_suffix
from gcm.data.images import ImageSource
from gcm.data.readers.npz import read_npz_inputs
from gcm.errors import GcmError
from gcm.inference.prediction import FilePrediction, Prediction
from gcm.utils.csv_format import format_csv
from gcm.utils.notices import logger

T = TypeVar("T")
FileResult = dict[str, Any]  # "file", and either "error" or the fields of a `Prediction`.
MAX_FILES_PER_BATCH = 256
MAX_READ_SECONDS_PER_BATCH = 0.5
CSV_COLUMNS = ["file", "verdict", "label", "score", "threshold", "error"]


class Predictor(Protocol):
    """The part of `Recognizer` that this module uses."""

    def read_sample(self, source: ImageSource) -> np.ndarray: ...

    def predict_samples(self, samples: np.ndarray) -> list[Prediction]: ...

    def predict(self, images: np.ndarray) -> list[Prediction]: ...


def find_image_files(paths: list[Path]) -> tuple[list[Path], dict[Path, str]]:
    """Returns the files under `paths` that have an image extension, and the reason for skipping each other entry.

    A missing path counts as an image file, so that it gets an error entry.
    """
    files = []
    skip_reasons: dict[Path, str] = {}
    for path in paths:
        if path.is_dir():
            tree = walk_directory(path)
            files += [path.joinpath(*components) for components in tree.files]
            skip_reasons |= {path.joinpath(*components): reason for components, reason in tree.skip_reasons.items()}
        else:
            files.append(path)
    image_files = [file for file in files if has_image_suffix(file) or not file.exists()]
    skip_reasons |= dict.fromkeys(set(files) - set(image_files), "does not have an image file extension")
    return image_files, dict(sorted(skip_reasons.items()))


def predict_files(model: Predictor, files: list[Path]) -> Iterator[list[FileResult]]:
    """Yields one result per file, in the order of `files`, in batches as soon as they are computed."""
    remaining_files = iter(files)
    with tqdm(total=len(files), unit="image", delay=2, leave=False) as progress_bar:
        while results := _predict_next_batch(model, remaining_files):
            progress_bar.clear()  # The caller prints the results, possibly to the same terminal.
            yield results
            progress_bar.update(len(results))


def predict_directory(model: Predictor, directory: Path) -> list[Prediction]:
    """Returns a `FilePrediction` for each image file under `directory`, and logs each unreadable one."""
    files, _ = find_image_files([directory])
    if not files:
        raise GcmError(f"Found no image file (such as .png or .jpg) in {directory}.")
    results = [result for batch in predict_files(model, files) for result in batch]
    errors = [result["error"] for result in results if "error" in result]
    if len(errors) == len(results):
        raise GcmError(errors[0])
    for error in errors:
        logger.warning("Skipped a file: %s", error)
    return [FilePrediction(**result) for result in results if "error" not in result]


def predict_npz(model: Predictor, path: Path) -> list[FileResult]:
    """Returns one result per feature vector or image in the npz file, named as in `<path>:features[0]`."""
    try:
        return [
            {"file": f"{path}:{key}[{index}]"} | vars(prediction)
            for key, inputs in read_npz_inputs(path).items()
            for index, prediction in enumerate(model.predict(inputs))
        ]
    except GcmError as error:
        return [{"file": str(path), "error": str(error) if str(path) in str(error) else f"{path}: {error}"}]


def format_csv_header(classes: list[str]) -> str:
    """Returns the header line of `format_results_csv`."""
    return format_csv([CSV_COLUMNS + [f"distance_{name}" for name in classes]])


def format_results_csv(results: list[FileResult], classes: list[str]) -> str:
    """Returns one line per result, with one distance column per class."""
    return format_csv(
        [result.get(name) for name in CSV_COLUMNS] + [result.get("distances", {}).get(name) for name in classes]
        for result in results
    )


def format_results_text(results: list[FileResult]) -> str:
    """Returns one line per result that has no error."""
    return "".join(_format_result_line(result) for result in results if "error" not in result)


def _format_result_line(result: FileResult) -> str:
    is_outlier = FilePrediction(**result).is_rejected_as_outlier
    return (
        f"{result['file']}: {result['verdict']}{', ' + result['label'] if result['label'] else ''} "
        f"(score {result['score']:.3f}, threshold {result['threshold']:.3f}"
        f"{', rejected by the outlier test' if is_outlier else ''})\n"
    )


def preprocess_next_batch(
    files: Iterator[T], preprocess: Callable[[T], np.ndarray]
) -> list[tuple[T, np.ndarray | str]]:
    """Returns each consumed file with its model input, or with the error message if it is unreadable.

    Consumes `files` until the batch is full or reading it has taken `MAX_READ_SECONDS_PER_BATCH`.
    """
    deadline = time.monotonic() + MAX_READ_SECONDS_PER_BATCH
    batch: list[tuple[T, np.ndarray | str]] = []
    for file in islice(files, MAX_FILES_PER_BATCH):
        try:
            batch.append((file, preprocess(file)))
        except GcmError as error:
            batch.append((file, str(error)))
        if time.monotonic() > deadline:
            break
    return batch


def _predict_next_batch(model: Predictor, files: Iterator[Path]) -> list[FileResult]:
    batch = preprocess_next_batch(map(str, files), model.read_sample)
    inputs = [value for _, value in batch if not isinstance(value, str)]
    predictions = iter(model.predict_samples(np.stack(inputs)) if inputs else [])
    return [
        {"file": file} | ({"error": value} if isinstance(value, str) else vars(next(predictions)))
        for file, value in batch
    ]
