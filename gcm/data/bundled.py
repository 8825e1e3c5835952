"""Loads the test images that are bundled in `assets/`."""

import numpy as np
from PIL import Image

from gcm.utils.paths import get_resource_directory


def load_bundled_images(source_name: str, shape: tuple[int, ...]) -> np.ndarray:
    """Returns uint8 images (samples, *shape), where `shape` is (height, width, channels).

    They are the files in `assets/<source_name>/`, followed by the cells of `assets/<source_name>-sheet.png`.
    """
    height, width, channel_count = shape
    assets = get_resource_directory("assets")
    batches = [np.zeros((0, *shape), np.uint8)]
    for path in (*sorted(assets.glob(f"{source_name}/*.png")), *assets.glob(f"{source_name}-sheet.png")):
        with Image.open(path) as image:
            sheet = np.asarray(image).reshape(-1, height, image.width // width, width, channel_count)
        batches.append(sheet.swapaxes(1, 2).reshape(-1, *shape))
    return np.concatenate(batches)
