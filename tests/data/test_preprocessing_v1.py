"""Preprocessing version 1 reproduces the pixels of release d0d655b.

The expected fingerprints are those that the release's `load_dataset` gives for the same files. Never update them from
the current code. The images use integer arithmetic, NumPy's frozen `RandomState` and lossless encoders.
"""

import numpy as np
import pytest
from PIL import ExifTags, Image

from tests.data.helpers import build_display_p3_profile, load_path, write_directory, write_npz, write_table, write_zip
from tests.helpers import encode_image

pytestmark = pytest.mark.usefixtures("empty_directories")

LABELS = [0, 1] * 6


def generate_noise(seed, shape, limit=256):
    return np.random.RandomState(seed).randint(0, limit, shape, np.int32)


def generate_digit_mask(index, height, width):
    """Returns a 0 for an even `index`, and a 1 for an odd one. The size and the stroke width depend on `index`."""
    row, column = np.indices((height, width)) - np.array([height // 2, width // 2 + index % 3])[:, None, None]
    radius = height // 4 + index // 2
    half_width = 1 + index % 3
    if index % 2:
        return (abs(column + row // 4) < half_width) & (abs(row) < radius)
    return abs(row**2 + 2 * column**2 - radius**2) < 2 * radius * half_width


def encode_digit(index, color=(30, 30, 40)):
    """Returns a digit on a noisy background with a brightness gradient and a speck. Image 0 is blank."""
    pixels = 170 + np.arange(96)[:, None] // 2 + generate_noise(index, (80, 96, 3), 8)
    if index:
        pixels[generate_digit_mask(index, 80, 96)] = color
        pixels[4, 4] = color
    return encode_image(Image.fromarray(pixels.astype(np.uint8)))


def encode_colored_digit(index):
    return encode_digit(index, [(200, 20, 30), (20, 40, 180), (10, 130, 60)][index % 3])


def encode_digit_on_black(index):
    """Returns an off-center digit at the model's size, which version 1 leaves unchanged."""
    return encode_image(Image.fromarray(np.roll(generate_digit_mask(index, 28, 28), 4, 1).astype(np.uint8) * 255))


def encode_transparent_digit(index):
    pixels = np.full((80, 96, 4), 255 * (index % 2), np.uint8)
    pixels[..., 3] = 255 * generate_digit_mask(index, 80, 96)
    return encode_image(Image.fromarray(pixels))


def encode_display_p3_photo(index):
    """Every orientation occurs, and image 0 is large enough to be reduced before it is resized."""
    image = Image.fromarray(generate_noise(index, (40, 50, 3)).astype(np.uint8))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 1 + (index + 5) % 8
    image = image if index else image.resize((1101, 1025), Image.Resampling.NEAREST)
    return encode_image(image, icc_profile=build_display_p3_profile(), exif=exif)


def generate_deep_pixels(index):
    """Returns 12-bit values, except that image 0 fits in 8 bits."""
    return generate_noise(index, (28, 28), 4096 if index else 256).astype(np.uint16)


def encode_deep_photo(index):
    return encode_image(Image.fromarray(generate_deep_pixels(index)))


def build_files(encode):
    return {f"{label}/{index}.png": encode(index) for index, label in enumerate(LABELS)}


def write_parquet(path, files):
    return write_table(path, image=list(files.values()), label=LABELS)


def load_fingerprint(path, kind, **options):
    return load_path(path, kind=kind, image_size=28, **options).fingerprint


FILE_CASES = [
    (encode_digit, "digits", "a86699852f11b979"),
    (encode_colored_digit, "digits", "ddb4b239e4facac9"),
    (encode_digit_on_black, "digits", "590b5e4eb7228d58"),
    (encode_transparent_digit, "digits", "3b6ae9d6d958bffd"),
    (encode_display_p3_photo, "photos", "b944389ac6b763b6"),
    (encode_deep_photo, "photos", "91e6feac1642b7b6"),
]
DEEP_IMAGES = np.stack([generate_deep_pixels(index) for index in range(len(LABELS))])
ARRAYS = {
    "uint16": DEEP_IMAGES,
    "float-channels-first": np.stack([DEEP_IMAGES, DEEP_IMAGES // 2, DEEP_IMAGES // 4], 1) / 16,
    "binary-mask": (DEEP_IMAGES % 2).astype(np.uint8),
    "ambiguous-range": DEEP_IMAGES % 17,
    "negative-image": np.concatenate([DEEP_IMAGES[:-1] / 4096, np.full((1, 28, 28), -0.001)]),
}


@pytest.mark.parametrize("write", [write_directory, write_zip, write_parquet])
@pytest.mark.parametrize(("encode", "kind", "expected"), FILE_CASES)
def test_version_1_reproduces_released_fingerprint_of_files(tmp_path, write, encode, kind, expected):
    path = write(tmp_path / "images", build_files(encode))
    assert load_fingerprint(path, kind, preprocessing_version=1) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("uint16", "91e6feac1642b7b6"),
        ("float-channels-first", "69dfad9d183e6656"),
        ("binary-mask", "b480e491e74a6bb8"),
        ("ambiguous-range", "e8ef351641a76129"),
        ("negative-image", "4de55b9920a8f322"),
    ],
)
def test_version_1_reproduces_released_fingerprint_of_arrays(tmp_path, name, expected):
    path = write_npz(tmp_path / "images", images=ARRAYS[name], labels=LABELS)
    assert load_fingerprint(path, "photos", preprocessing_version=1) == expected


def test_version_1_skips_extensions_that_the_release_skipped(tmp_path):
    encode, kind, expected = FILE_CASES[0]
    extra_file = {"1/extra.pgm": encode_image(Image.fromarray(DEEP_IMAGES[0].astype(np.uint8)), "PPM")}
    path = write_directory(tmp_path / "images", build_files(encode) | extra_file)
    dataset = load_path(path, kind=kind, image_size=28, preprocessing_version=1)
    assert dataset.fingerprint == expected
    assert dataset.skip_messages == ["1/extra.pgm has a file extension that preprocessing version 1 does not read."]


def test_cache_separates_preprocessing_versions(tmp_path):
    path = write_directory(tmp_path / "images", build_files(encode_display_p3_photo))
    current_fingerprint = load_fingerprint(path, "photos")
    assert load_fingerprint(path, "photos", preprocessing_version=1) != current_fingerprint
    assert load_fingerprint(path, "photos") == current_fingerprint
