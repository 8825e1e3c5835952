"""Color profiles, metadata, bit depths, formats and memory use of image files."""

import io
import struct
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pillow_heif
import pytest
from PIL import EpsImagePlugin, Image

from gcm.data import image_files, images
from gcm.data.images import open_image
from gcm.data.preprocessing import fit_preprocessor
from gcm.errors import GcmError
from tests.data.helpers import build_display_p3_profile, get_identity, load_path, write_directory, write_npz
from tests.helpers import encode_image, generate_colored_noise

pytestmark = pytest.mark.usefixtures("empty_directories")

LABELS = np.repeat([0, 1], 8)
IMAGES = generate_colored_noise(LABELS)
IMAGES[0] //= 8  # Alone, this image would fit a smaller white level.
IMAGES[1, 0, 0] = 255


def encode_16bit_color_png(pixels):
    """Pillow cannot write this format."""
    header = struct.pack(">2I5B", pixels.shape[1], pixels.shape[0], 16, 2, 0, 0, 0)
    data = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels))
    chunks = (b"IHDR" + header, b"IDAT" + data, b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )


def encode_pixels(pixels, suffix):
    if pixels.ndim == 3 and pixels.dtype == np.uint16:
        return encode_16bit_color_png(pixels)
    return encode_image(Image.fromarray(pixels), Image.registered_extensions()[suffix])


def write_images(path, pixels, suffix=".png"):
    names = [f"{label}/{index}{suffix}" for index, label in enumerate(LABELS)]
    return write_directory(
        path, {name: encode_pixels(image, suffix) for name, image in zip(names, pixels, strict=True)}
    )


@pytest.mark.parametrize(
    ("mode", "image_format"), [("RGB", "JPEG"), ("RGBA", "PNG"), ("P", "PNG"), ("RGB", "TIFF"), ("RGB", "WEBP")]
)
def test_open_image_converts_display_p3_to_srgb(mode, image_format):
    p3_red = Image.new("RGB", (16, 16), (234, 51, 35))
    image = p3_red.quantize() if mode == "P" else p3_red.convert(mode)
    content = encode_image(image, image_format, icc_profile=build_display_p3_profile(), lossless=True)
    converted = open_image(io.BytesIO(content))
    assert np.abs(np.array(converted.getpixel((8, 8))) - (255, 0, 0)).max() <= 10
    assert open_image(converted).tobytes() == converted.tobytes()


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
@pytest.mark.parametrize(
    ("color_primaries", "icc_profile"), [(1, None), (12, build_display_p3_profile())], ids=["sRGB", "P3"]
)
def test_open_image_converts_heif_nclx_like_the_icc_profile(mode, color_primaries, icc_profile):
    image = Image.fromarray(np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8)).convert(mode)
    file = io.BytesIO()
    lossless_options = {"quality": -1, "chroma": 444, "matrix_coefficients": 0}
    pillow_heif.from_pillow(image).save(
        file, color_primaries=color_primaries, transfer_characteristics=13, **lossless_options
    )
    expected = open_image(io.BytesIO(encode_image(image, icc_profile=icc_profile)))
    assert np.abs(np.asarray(open_image(file), int) - expected).max() <= 2


@pytest.mark.parametrize(
    ("mode", "profile"), [("RGB", b"damaged"), ("L", build_display_p3_profile())], ids=["RGB", "L"]
)
def test_open_image_ignores_unusable_profile(mode, profile):
    image = Image.fromarray(IMAGES[1]).convert(mode)
    assert open_image(io.BytesIO(encode_image(image, icc_profile=profile))).tobytes() == image.tobytes()


@pytest.mark.parametrize("tag", [0x011A, 0x0128, 0x0213])
def test_open_image_applies_orientation_despite_mistyped_tag(tag):
    entries = struct.pack("<HHII", 0x0112, 3, 1, 6) + struct.pack("<HHI4s", tag, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + entries + bytes(4)
    image = Image.fromarray(IMAGES[1, :20])
    expected = np.rot90(np.asarray(Image.open(io.BytesIO(encode_image(image, "JPEG")))), -1)
    assert np.array_equal(open_image(io.BytesIO(encode_image(image, "JPEG", exif=exif))), expected)


def test_open_image_refuses_eps_named_png(tmp_path, monkeypatch):
    monkeypatch.delattr(EpsImagePlugin, "Ghostscript")
    Image.fromarray(IMAGES[1]).save(tmp_path / "figure.png", "EPS")
    with pytest.raises(GcmError, match=r"figure\.png is not an image in a supported format"):
        open_image(tmp_path / "figure.png")


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_open_image_reduces_large_image_without_seams(mode):
    image = Image.effect_noise((1101, 1203), 60).convert(mode)
    assert open_image(image).tobytes() == image.reduce(2).tobytes()


def test_open_image_bounds_concurrently_decoded_pixels(monkeypatch):
    active_threads = set()
    concurrency = []
    reduce_image = images._reduce

    def record_concurrency(image):
        active_threads.add(threading.get_ident())
        time.sleep(0.03)
        concurrency.append(len(active_threads))
        active_threads.remove(threading.get_ident())
        return reduce_image(image)

    monkeypatch.setattr(images, "_reduce", record_concurrency)
    monkeypatch.setattr(image_files, "MAX_PIXELS", 2 * 32 * 32)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(open_image, [io.BytesIO(encode_pixels(image, ".png")) for image in IMAGES[:6]]))
    assert len(concurrency) == 6
    assert max(concurrency) <= 2


@pytest.mark.parametrize(
    ("channels", "dtype", "white_level", "suffix"),
    [
        (0, np.uint8, 255, ".pgm"),
        (slice(None), np.uint8, 255, ".ppm"),
        (0, np.uint16, 1023, ".png"),
        (0, np.uint16, 4095, ".tif"),
        (0, np.uint16, 16383, ".tif"),
        (0, np.uint16, 65535, ".pgm"),
        (slice(None), np.uint16, 1023, ".png"),
        (slice(None), np.uint16, 65535, ".png"),
        (0, np.float32, 255, ".tif"),
        (0, np.float32, 4095, ".tif"),
    ],
)
def test_load_dataset_and_preprocessor_share_one_white_level(tmp_path, channels, dtype, white_level, suffix):
    pixels = IMAGES[..., channels]
    values = np.rint(pixels * (white_level / 255)).astype(dtype)
    expected = get_identity(load_path(write_images(tmp_path / "clean", pixels)))
    directory = write_images(tmp_path / "deep", values, suffix)
    for path in (directory, directory, write_npz(tmp_path / "deep", images=values, labels=LABELS)):
        dataset = load_path(path)
        assert get_identity(dataset) == expected
        preprocessor = fit_preprocessor(dataset.train.inputs, "photos", dataset.white_level)
        assert np.array_equal(preprocessor(directory / "0" / f"0{suffix}"), np.atleast_3d(pixels[0]))
        assert np.array_equal(preprocessor(pixels[0] / 255), np.atleast_3d(pixels[0]))


def test_load_dataset_clips_float_overshoot(tmp_path):
    values = IMAGES / 255
    values[1, 0, 0] = 1.003
    actual = load_path(write_npz(tmp_path / "float", images=values, labels=LABELS))
    assert get_identity(actual) == get_identity(load_path(write_images(tmp_path / "clean", IMAGES)))


@pytest.mark.parametrize(("train_level", "test_level"), [(1023, 1023), (255, 1), (1, 255)])
def test_load_dataset_scales_npz_splits_consistently(tmp_path, train_level, test_level):
    test_images = IMAGES[2:4] // 5
    path = write_npz(
        tmp_path / "d",
        x_train=IMAGES * (train_level / 255),
        y_train=LABELS,
        x_test=test_images * (test_level / 255),
        y_test=[0, 1],
    )
    assert sorted(map(bytes, load_path(path).test.inputs)) == sorted(map(bytes, test_images))


def test_load_dataset_raises_on_ambiguous_range(tmp_path):
    values = IMAGES[..., 0].astype(np.float32) / 127.5 - 1
    for path in (write_images(tmp_path / "d", values, ".tif"), write_npz(tmp_path / "d", x=values, y=LABELS)):
        with pytest.raises(GcmError, match=r"values from -0\.\d+ to 1, so its range is ambiguous"):
            load_path(path)
