"""Preprocesses a user's images, and caches the result until the data changes."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import PIL

from gcm.data import preprocessing_v1
from gcm.data.cache import load_cached_arrays, save_cached_arrays
from gcm.data.images import collapse_grayscale_channels, decode_image, read_value_range
from gcm.data.preprocessing import Preprocessor
from gcm.data.readers.sample_index import SampleRecord
from gcm.data.value_range import ValueRange, infer_white_level
from gcm.errors import GcmError
from gcm.utils.cache import get_dataset_cache_directory
from gcm.utils.cancellation import iterate_cancelable
from gcm.utils.processes import get_cpu_count

MAX_THREAD_COUNT = 8


@dataclass(frozen=True)
class DecodedInputs:
    inputs: np.ndarray  # One per record. The image of an unreadable record is black.
    error_messages: list[str]  # One per record, and empty for a readable record.
    white_level: int = 0  # Of the image files with more than 8 bits per channel, or 0 if there are none.


def decode_images(path: Path, records: list[SampleRecord], preprocessor: Preprocessor, version: int) -> DecodedInputs:
    """Returns the records at `path` as uint8 images (records, size, size, channels), by preprocessing `version`."""
    # One cache file per path, so that an edited directory replaces its stale entry.
    cache_key = hashlib.sha256(repr((preprocessor, version)).encode()).hexdigest()[:16]
    cache_path = get_dataset_cache_directory(path) / f"images-{cache_key}.safetensors"
    records_hash = _hash_records(records)
    if arrays := load_cached_arrays(cache_path, records_hash):
        return DecodedInputs(arrays["images"], *json.loads(arrays["details"].tobytes()))
    decoded = _preprocess_records(path, records, preprocessor, version)
    details = np.frombuffer(json.dumps([decoded.error_messages, decoded.white_level]).encode(), np.uint8)
    save_cached_arrays(cache_path, {"images": decoded.inputs, "details": details}, records_hash)
    return decoded


def _hash_records(records: list[SampleRecord]) -> str:
    """Hashes the contents, because a file can change while its size and modification time do not."""
    digest = hashlib.sha256(PIL.__version__.encode())
    for record in iterate_cancelable(records):
        try:
            content = record.read_content()
        except GcmError as error:
            content = repr(error).encode()
        layout = (content.shape, content.dtype) if isinstance(content, np.ndarray) else len(content)
        digest.update(repr((record.name, layout)).encode())
        digest.update(content.tobytes() if isinstance(content, np.ndarray) else content)
    return digest.hexdigest()


def _preprocess_records(
    path: Path, records: list[SampleRecord], preprocessor: Preprocessor, version: int
) -> DecodedInputs:
    images = np.zeros((len(records), *preprocessor.shape), np.uint8)
    error_messages = [""] * len(records)
    white_levels: dict[bool, int] = {}  # Floating-point and integer files each share one level.

    def store_error(index: int, error: GcmError) -> None:
        name = records[index].name
        error_messages[index] = str(error) if name in str(error) else f"{name}: {error}"

    def measure_record(index: int) -> ValueRange | None:
        try:
            return read_value_range(records[index].get_image_source())
        except GcmError as error:
            store_error(index, error)
            return None

    def preprocess_record(index: int) -> None:
        record = records[index]
        try:
            if version == 1:
                source = record.content if isinstance(record.content, np.ndarray) else record.get_image_source()
                images[index] = preprocessing_v1.preprocess_image(source, preprocessor.size, preprocessor.kind)
            else:
                image = decode_image(record.get_image_source(), lambda values: white_levels[values.is_float])
                images[index] = preprocessor(image)
        except GcmError as error:
            store_error(index, error)

    with ThreadPoolExecutor(min(get_cpu_count(), MAX_THREAD_COUNT)) as pool, ExitStack() as stack:
        stack.callback(pool.shutdown, cancel_futures=True)  # Otherwise, an exception would wait for every record.
        measured_indices = range(0 if version == 1 else len(records))
        ranges = list(filter(None, iterate_cancelable(pool.map(measure_record, measured_indices))))
        for is_float in {values.is_float for values in ranges}:
            merged_range = ValueRange.merge([values for values in ranges if values.is_float == is_float])
            white_levels[is_float] = infer_white_level(merged_range, str(path))
        readable_indices = [index for index, message in enumerate(error_messages) if not message]
        list(iterate_cancelable(pool.map(preprocess_record, readable_indices)))
    return DecodedInputs(collapse_grayscale_channels(images), error_messages, max(white_levels.values(), default=0))
