"""Every encoding of an image gives the same result as the clean image."""

import io

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps

from gcm.data.images import open_image
from gcm.data.loading import DataSpec, load_bundled_inputs
from gcm.data.preprocessing import create_default_preprocessor, fit_preprocessor
from gcm.data.readers.colored_digits import COLORS
from gcm.errors import GcmError
from gcm.utils.paths import get_resource_directory
from tests.helpers import encode_image

pillow_heif.register_heif_opener()


def upscale_digit(digit):
    return digit.resize((280, 280), Image.Resampling.BICUBIC)


def encode_on_transparent(digit, color):
    image = Image.new("RGBA", (280, 280), color)
    image.putalpha(upscale_digit(digit))
    return encode_image(image)


def encode_on_shaded_background(digit):
    background = np.linspace(140, 235, 900)[None, :, None] * [1, 0.97, 0.9] + np.random.default_rng(0).normal(
        0, 4, (600, 900, 3)
    )
    photo = Image.fromarray(background.clip(0, 255).astype(np.uint8))
    photo.paste((20, 30, 120), (560, 60), upscale_digit(digit))
    return encode_image(photo, "JPEG")


# The transpose that a camera applies to the stored pixels for each EXIF orientation.
STORED_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def encode_with_orientation(image, image_format="JPEG", orientation=6):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encode_image(
        image.transpose(STORED_TRANSPOSES[orientation]) if orientation > 1 else image, image_format, exif=exif.tobytes()
    )


DIGIT_ENCODERS = {
    "16 bits": lambda digit: encode_image(Image.fromarray(np.asarray(digit).astype(np.uint16) * 257)),
    "black on transparent": lambda digit: encode_on_transparent(digit, "black"),
    "white on transparent": lambda digit: encode_on_transparent(digit, "white"),
    "inverted": lambda digit: encode_image(ImageOps.invert(digit)),
    "exif": lambda digit: encode_with_orientation(upscale_digit(digit)),
    "cmyk": lambda digit: encode_image(upscale_digit(digit).convert("CMYK"), "JPEG"),
    "palette": lambda digit: encode_image(upscale_digit(digit).convert("RGB").quantize(16)),
    "paper": encode_on_shaded_background,
    **{
        image_format: lambda digit, image_format=image_format: encode_image(upscale_digit(digit), image_format)
        for image_format in ("WEBP", "TIFF", "BMP", "GIF", "HEIF")
    },
}


@pytest.mark.parametrize("variant", DIGIT_ENCODERS)
def test_predict_is_independent_of_digit_encoding(mnist, variant):
    digits = [Image.open(get_resource_directory("assets") / "mnist" / f"{name}.png") for name in mnist.classes]
    encoded = [io.BytesIO(DIGIT_ENCODERS[variant](digit)) for digit in digits]
    assert [prediction.label for prediction in mnist.predict(encoded)] == mnist.classes


@pytest.mark.parametrize(("name", "shape"), [("mnist", (28, 28, 1)), ("cifar10", (32, 32, 3))])
def test_preprocess_leaves_dataset_images_unchanged(request, name, shape):
    images = load_bundled_inputs(DataSpec(name))
    assert images.shape[1:] == shape
    assert np.array_equal(request.getfixturevalue(name).preprocess(images), images)


def test_preprocess_center_crops_wide_photo(cifar10):
    photo = Image.new("RGB", (900, 300), "red")
    photo.paste("blue", (250, 0, 650, 300))
    assert (cifar10.preprocess(photo) == (0, 0, 255)).all()


@pytest.mark.parametrize("size", [(1, 1), (1, 2000), (300, 300)])
def test_predict_raises_on_blank_image(mnist, size):
    with pytest.raises(GcmError, match="No digit was found"):
        mnist.predict(Image.new("RGB", size, "white"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"a shopping list", "is not an image"),
        (encode_image(Image.effect_noise((64, 64), 50))[:200], "is damaged"),
        (encode_image(Image.new("1", (10001, 10001))), "has over 100 megapixels"),
    ],
    ids=["empty", "text", "truncated", "huge"],
)
def test_open_image_raises_on_invalid_file(tmp_path, content, cause):
    (tmp_path / "seven.png").write_bytes(content)
    with pytest.raises(GcmError, match=rf"seven\.png {cause}"):
        open_image(tmp_path / "seven.png")


@pytest.mark.parametrize("array", [np.zeros((2, 5, 7)), np.full((28, 28), np.nan), np.full((28, 28), -1.0)])
def test_open_image_raises_on_invalid_array(array):
    with pytest.raises(GcmError, match="The image array"):
        open_image(array)


def generate_smooth_photo(seed):
    rng = np.random.default_rng(seed)
    corners = Image.fromarray(rng.integers(256, size=(3, 3, 3), dtype=np.uint8))
    return corners.resize(tuple(rng.integers(64, 128, 2).tolist()), Image.Resampling.BICUBIC)


def compute_mean_error(encoded, clean):
    preprocessor = create_default_preprocessor(32, 3, "photos")
    return np.abs(preprocessor(io.BytesIO(encoded)).astype(int) - preprocessor(clean)).mean()


@pytest.mark.parametrize("image_format", ["PNG", "JPEG", "WEBP", "TIFF", "HEIF"])
def test_open_image_applies_exif_orientation(image_format):
    for orientation in range(1, 9):
        photo = generate_smooth_photo(orientation)
        assert compute_mean_error(encode_with_orientation(photo, image_format, orientation), photo) < 4, orientation


@pytest.mark.parametrize(
    ("mode", "image_format"),
    [
        *(("P", image_format) for image_format in ("PNG", "GIF", "BMP", "TIFF")),
        *(("RGBA", image_format) for image_format in ("PNG", "WEBP", "TIFF", "HEIF")),
        *(("CMYK", image_format) for image_format in ("JPEG", "TIFF")),
        ("RGB", "BMP"),
    ],
)
def test_open_image_preserves_colors_in_every_mode(mode, image_format):
    photo = generate_smooth_photo(0).convert(mode)
    assert compute_mean_error(encode_image(photo, image_format), np.asarray(photo.convert("RGB"))) < 4


@pytest.mark.parametrize("image_format", ["PNG", "TIFF", "HEIF"])
def test_open_image_scales_16_bit_values(image_format):
    grayscale = generate_smooth_photo(1).convert("L")
    assert (
        compute_mean_error(
            encode_image(Image.fromarray(np.asarray(grayscale).astype(np.uint16) * 257), image_format), grayscale
        )
        < 2
    )


@pytest.mark.parametrize("image_format", ["PNG", "WEBP", "TIFF", "GIF", "HEIF"])
def test_open_image_composites_transparency_on_white(image_format):
    photo = generate_smooth_photo(2)
    hole = (10, 10, 50, 40)
    transparent_photo = photo.convert("RGBA")
    transparent_photo.paste((0, 0, 0, 0), hole)
    photo.paste("white", hole)
    assert compute_mean_error(encode_image(transparent_photo, image_format), photo) < 5


@pytest.mark.parametrize("background", [(255, 255, 255), (225, 215, 180), (0, 0, 0)])
@pytest.mark.parametrize(
    ("foreground", "color"),
    [((190, 20, 30), "red"), ((0, 120, 20), "green"), ((20, 30, 120), "blue"), ((90, 88, 95), "white")],
)
def test_preprocessor_normalizes_digit_color_to_full_brightness(background, foreground, color):
    photo = Image.new("RGB", (400, 300), background)
    photo.paste(foreground, (100, 10), upscale_digit(Image.open(get_resource_directory("assets") / "mnist" / "7.png")))
    digit = create_default_preprocessor(28, 3, "digits")(io.BytesIO(encode_image(photo, "JPEG")))
    brightest = digit.max((0, 1))
    assert min(COLORS, key=lambda name: np.abs(brightest - np.array(COLORS[name])).sum()) == color
    assert brightest.max() == 255
    assert not digit[0].any()


@pytest.mark.slow
def test_preprocessor_preserves_colored_digits_and_their_shapes():
    colored, grayscale = (load_bundled_inputs(DataSpec(name))[:200] for name in ("colored-digits", "mnist"))
    for expected in (colored, grayscale):
        assert np.array_equal([fit_preprocessor(expected, "digits")(image) for image in colored], expected)


def test_preprocessor_converts_features_to_float32():
    preprocessor = fit_preprocessor(np.zeros((5, 3), np.float32), "features")
    features = preprocessor(np.array([1, 2, 3]))
    assert (preprocessor.shape, features.dtype, features.tolist()) == ((3,), np.float32, [1, 2, 3])


@pytest.mark.parametrize(
    ("sample", "cause"),
    [
        (np.zeros(4), r"shape \(4,\)"),
        (np.array([0, np.nan, 0]), "NaN"),
        ("seven.png", "not an image"),
        (Image.new("L", (3, 1)), "not an image"),
    ],
)
def test_preprocessor_raises_on_invalid_features(sample, cause):
    with pytest.raises(GcmError, match=f"3 features.*{cause}"):
        fit_preprocessor(np.zeros((5, 3), np.float32), "features")(sample)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("image_format", ["PNG", "JPEG", "WEBP", "AVIF"])
def test_open_image_raises_only_gcm_error_on_damaged_header(image_format):
    rng = np.random.default_rng(0)
    encoded = encode_with_orientation(generate_smooth_photo(0), image_format)
    error_count = 0
    for _ in range(40):
        damaged = np.frombuffer(encoded, np.uint8).copy()
        damaged[rng.integers(300, size=3)] = rng.integers(256, size=3)
        try:
            assert open_image(io.BytesIO(damaged)).mode in ("L", "RGB")
        except GcmError:
            error_count += 1
    assert error_count
