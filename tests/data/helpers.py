"""Writers for test data sets, and the settings of the property tests."""

import struct
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from hypothesis import settings
from PIL import ImageCms

from gcm.data.loading import DataSpec, load_dataset

DISPLAY_P3_PRIMARIES = {
    b"rXYZ": (0.5151, 0.2412, -0.0011),
    b"gXYZ": (0.2920, 0.6922, 0.0419),
    b"bXYZ": (0.1571, 0.0666, 0.7841),
}


def seeded(example_count):
    """Returns hypothesis settings that generate the same `example_count` examples in every run."""
    return settings(max_examples=example_count, derandomize=True, database=None, deadline=None)


def build_display_p3_profile():
    """Display P3 is sRGB with other primaries."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    for tag, primary in DISPLAY_P3_PRIMARIES.items():
        (offset,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, offset + 8, *(round(value * 65536) for value in primary))
    return bytes(profile)


def write_directory(path, files):
    for name, content in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(content)
    return path


def write_zip(path, files, info=zipfile.ZipInfo):
    with zipfile.ZipFile(path.with_suffix(".zip"), "w") as archive:
        for name, content in files.items():
            archive.writestr(info(name), content)
    return path.with_suffix(".zip")


def write_npz(path, **arrays):
    np.savez(path.with_suffix(".npz"), **arrays)
    return path.with_suffix(".npz")


def write_table(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path.with_suffix(".parquet"))
    return path.with_suffix(".parquet")


def load_path(path, **options):
    return load_dataset(DataSpec(str(path), **options))


def get_identity(dataset):
    """Returns a value that is equal for two data sets with the same classes, samples and splits."""
    test = dataset.test
    return dataset.classes, dataset.unseen_classes, dataset.fingerprint, test.inputs.tobytes(), test.labels.tolist()
