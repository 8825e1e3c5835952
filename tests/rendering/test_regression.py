"""Compares rendered images with stored ones. After an intended change, run this file to rewrite the references."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gcm
from gcm.utils.paths import get_resource_directory

PHOTOS = ["cifar10/11-truck.png", "cifar10/13-horse.png"]
SOURCE_FILES = {"mnist": ["mnist/3.png", "mnist/5.png"], "cifar10": PHOTOS, "undistilled": PHOTOS}
REFERENCE_DIRECTORY = Path(__file__).with_name("references")
UNDISTILLED_ARCHIVE = Path(__file__).parent.parent / "fixtures" / "format1" / "renderer.zip"


def render_grid(name):
    with tempfile.TemporaryDirectory() as directory:
        shutil.unpack_archive(UNDISTILLED_ARCHIVE, directory)
        model = gcm.load(Path(directory, "run") if name == "undistilled" else name, "cpu", "float32")
        counterfactuals = model.counterfactuals(
            [get_resource_directory("assets") / path for path in SOURCE_FILES[name]]
        )
    return np.vstack([np.hstack(images) for images in counterfactuals]).squeeze()


@pytest.mark.slow
@pytest.mark.parametrize("name", SOURCE_FILES)
def test_counterfactuals_match_the_reference_images(name):
    expected = np.asarray(Image.open(REFERENCE_DIRECTORY / f"{name}.png"), int)
    assert np.abs(render_grid(name) - expected).mean() < 0.25  # Another CPU can round a few pixels differently.


if __name__ == "__main__":
    REFERENCE_DIRECTORY.mkdir(exist_ok=True)
    for name in SOURCE_FILES:
        Image.fromarray(render_grid(name)).save(REFERENCE_DIRECTORY / f"{name}.png")
