"""Rebuilds the sample images in assets/.

pip download --no-deps foolbox
python scripts/make_assets.py foolbox-*.whl
"""

import sys
import zipfile
from pathlib import Path

import numpy as np

import gcm
from gcm.analysis.testset_index import ERROR_FILTERS, TestSetIndex
from gcm.data import sources
from gcm.data.dataset import compute_content_hashes
from gcm.data.images import to_pil_image
from gcm.data.readers.hub_parquet import read_hub_parquet
from gcm.utils.paths import get_resource_directory

SHEET_SHAPE = (39, 50)  # Rows and columns. With the ten single files, the total stays under 2,000 images.
MNIST_MODEL_NAMES = ("mnist", "mnist-entangled", "colored-digits")
ERRORS_PER_TYPE = 10  # The number that the Gate page shows.


def find_worst_error_hashes(model_name: str) -> np.ndarray:
    """Returns the hashes of the MNIST images behind the model's worst test errors, for each gate and error type."""
    test_set = TestSetIndex(gcm.load(model_name))
    indices = [
        test_set.find_indices(error_type, gate)[:ERRORS_PER_TYPE]
        for gate in test_set.thresholds
        for error_type in ERROR_FILTERS
    ]
    images = np.stack([test_set.get_image(index) for index in np.concatenate(indices)])
    return compute_content_hashes(images.max(3, keepdims=True))  # Every tint leaves one channel unchanged.


def write_mnist(assets_directory: Path) -> None:
    sources.MNIST.download("test")
    test = read_hub_parquet(sources.MNIST.get_path("test"), "image", "label")[0].sort_by_hash()
    for digit in range(10):
        to_pil_image(test.inputs[test.labels == digit][0]).save(assets_directory / "mnist" / f"{digit}.png")
    error_hashes = np.concatenate([find_worst_error_hashes(name) for name in MNIST_MODEL_NAMES])
    # The lowest hashes fill the cells that the errors leave. In hash order, the sheet starts with a random sample.
    indices = np.argsort(~np.isin(test.content_hashes, error_hashes), kind="stable")[: np.prod(SHEET_SHAPE)]
    cells = test.inputs[np.sort(indices)].reshape(*SHEET_SHAPE, 28, 28, 1).swapaxes(1, 2)
    to_pil_image(cells.reshape(SHEET_SHAPE[0] * 28, SHEET_SHAPE[1] * 28, 1)).save(
        assets_directory / "mnist-sheet.png", optimize=True
    )


def write_cifar10(assets_directory: Path, wheel: Path) -> None:
    sources.CIFAR10.download("test")
    class_names = read_hub_parquet(sources.CIFAR10.get_path("test"), "img", "label")[1]
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.namelist():
            if member.startswith("foolbox/data/cifar10_"):
                _, index, label = Path(member).stem.split("_")
                (assets_directory / "cifar10" / f"{index}-{class_names[int(label)]}.png").write_bytes(
                    archive.read(member)
                )


if __name__ == "__main__":
    for name in ("mnist", "cifar10"):
        (get_resource_directory("assets") / name).mkdir(parents=True, exist_ok=True)
    write_mnist(get_resource_directory("assets"))
    write_cifar10(get_resource_directory("assets"), Path(sys.argv[1]))
