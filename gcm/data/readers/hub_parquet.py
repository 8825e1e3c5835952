"""Reads the parquet layout of Hugging Face image data sets."""

import hashlib
import io
import json
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gcm.data.cache import load_cached_arrays, save_cached_arrays
from gcm.data.dataset import Samples
from gcm.data.image_files import open_image_file
from gcm.data.images import collapse_grayscale_channels, to_array
from gcm.errors import GcmError
from gcm.utils.paths import get_cache_directory

if TYPE_CHECKING:
    from pyarrow import Schema


def read_hub_parquet(path: Path, image_column: str, label_column: str) -> tuple[Samples, list[str]]:
    """Returns the samples and the class names. The decoded images are cached until the file changes."""
    import pyarrow as pa  # Deferred, because it is slow to import, and a bundled sample does not need it.
    import pyarrow.parquet as pq

    try:
        class_names = read_label_names(pq.read_schema(path))[label_column]
        return _decode_with_cache(path, image_column, label_column), class_names
    except (pa.ArrowException, KeyError, TypeError, ValueError, GcmError) as error:
        raise GcmError(
            f"{path} is damaged, or lacks the columns '{image_column}' and '{label_column}'; "
            "delete it and download it again."
        ) from error


def read_label_names(schema: "Schema") -> dict[str, list[str]]:
    """Returns the class names of each `ClassLabel` column in the schema's Hugging Face metadata."""
    features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    return {column: list(map(str, feature["names"])) for column, feature in features.items() if "names" in feature}


def _decode_with_cache(path: Path, image_column: str, label_column: str) -> Samples:
    import pyarrow.parquet as pq

    stat = path.stat()
    cache_key = repr((str(path), stat.st_size, stat.st_mtime_ns, image_column, label_column))
    cache_path = (
        get_cache_directory() / "decoded-v2" / f"{hashlib.sha256(cache_key.encode()).hexdigest()[:16]}.safetensors"
    )
    if arrays := load_cached_arrays(cache_path):
        return Samples(**arrays)
    table = pq.ParquetFile(path).read([image_column, label_column])
    encoded = table[image_column].combine_chunks().field("bytes").to_pylist()
    images = np.stack([_decode_pixels(content) for content in encoded])
    images = collapse_grayscale_channels(images)  # WebP has no grayscale mode.
    labels = table[label_column].to_numpy().astype(np.int64)
    save_cached_arrays(cache_path, {"inputs": images, "labels": labels})
    return Samples(images, labels)


def _decode_pixels(content: bytes) -> np.ndarray:
    with open_image_file(io.BytesIO(content)) as image:
        return to_array(image)
