"""An array or a tensor of any channel order, dtype and value range gives the inputs of the PIL image."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from gcm.data.bundled import load_bundled_images
from gcm.data.preprocessing import Preprocessor
from gcm.errors import GcmError
from tests.data.helpers import seeded

PHOTOS = load_bundled_images("cifar10", (32, 32, 3))[:20]
DIGITS = load_bundled_images("mnist", (28, 28, 1))[:40]
COLOR_PREPROCESSOR = Preprocessor(32, 3, "photos")
GRAYSCALE_PREPROCESSOR = Preprocessor(28, 1, "photos")
SCALES = [
    *((dtype, 1) for dtype in ("float16", "float32", "float64")),
    *((dtype, 255) for dtype in ("uint8", "int64", "float32")),
    *((dtype, level) for dtype in ("uint16", "int32", "float32") for level in (1023, 4095, 65535)),
]


@seeded(150)
@given(
    st.sampled_from([(PHOTOS, COLOR_PREPROCESSOR), (DIGITS, GRAYSCALE_PREPROCESSOR)]),
    st.lists(st.integers(0, 19), min_size=1, max_size=5, unique=True),
    st.sampled_from(SCALES),
    st.sampled_from(["first", "last", "squeezed"]),
    st.sampled_from([np.asarray, torch.from_numpy]),
    st.sampled_from(["batch", "list", "single"]),
)
def test_preprocess_batch_is_independent_of_array_form(data, indices, scale, channel_axis, convert, container):
    images, preprocessor = data
    dtype, white_level = scale
    expected = images[indices]
    values = expected * (white_level / 255)
    values = (values if dtype.startswith("float") else np.rint(values)).astype(dtype)
    if channel_axis == "first":
        values = values.transpose(0, 3, 1, 2)
    elif channel_axis == "squeezed" and values.shape[3] == 1:
        values = values[..., 0]
    batch = convert(values)
    actual = preprocessor.preprocess_batch({"batch": batch, "list": list(batch), "single": batch[0]}[container])
    assert np.array_equal(actual, expected[:1] if container == "single" else expected)


@pytest.mark.parametrize("white_level", [1, 255])
@pytest.mark.parametrize("size", [20, 64])
def test_preprocess_batch_clips_bicubic_overshoot(white_level, size):
    resized = F.interpolate(torch.from_numpy(DIGITS).permute(0, 3, 1, 2) / 255, size, mode="bicubic")
    assert resized.min() < 0 < 1 < resized.max()
    actual = GRAYSCALE_PREPROCESSOR.preprocess_batch(resized * white_level)
    assert np.abs(actual.astype(int) - GRAYSCALE_PREPROCESSOR.preprocess_batch(resized.clamp(0, 1))).max() <= 1


def test_preprocess_batch_keeps_dark_image_of_batch_dark():
    images = PHOTOS.copy()
    images[0] = images[0] > 127
    for dtype in (np.uint8, np.float32):
        assert np.array_equal(COLOR_PREPROCESSOR.preprocess_batch(images.astype(dtype)), images)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64])
def test_preprocess_batch_scales_binary_masks(dtype):
    masks = DIGITS > 127
    assert np.array_equal(GRAYSCALE_PREPROCESSOR.preprocess_batch(masks.astype(dtype)), np.where(masks, 255, 0))


@pytest.mark.parametrize(
    ("images", "cause"),
    [
        (DIGITS / 127.5 - 1, "from -1 to 1, so its range is ambiguous"),
        ((DIGITS / 255 - 0.13) / 0.31, r"from -0\.419\d* to 2\.806\d*, so its range is ambiguous"),
        (DIGITS - 110.0, "from -110 to 145"),
        (DIGITS / 255 * 16, "from 0 to 16"),
        (DIGITS * 1000.0, "from 0 to 255000"),
        (np.concatenate([DIGITS, DIGITS / 255]), "to 255, but 40 of its 80 images do not exceed 1,"),
        (np.zeros((2, 5, 28, 28)), r"shape \(5, 28, 28\)"),
        (np.random.default_rng(0).random((3, 50, 50)), r"\(3, 50, 50\) is ambiguous"),
        ([None], "not NoneType"),
        (7, "not int"),
    ],
)
def test_preprocess_batch_raises_on_ambiguous_input(images, cause):
    with pytest.raises(GcmError, match=cause):
        GRAYSCALE_PREPROCESSOR.preprocess_batch(images)


@pytest.mark.parametrize("size", [28, 90])
@pytest.mark.parametrize("color", [(1, 1, 1), (1, 0, 0), (0.2, 0.4, 1)])
def test_grayscale_preprocessor_reads_channels_first_color_image(size, color):
    image = Image.fromarray((DIGITS[0] * color).astype(np.uint8)).resize((size, size))
    actual = GRAYSCALE_PREPROCESSOR.preprocess_batch(np.asarray(image).transpose(2, 0, 1))
    assert np.array_equal(actual, [GRAYSCALE_PREPROCESSOR(image)])


def test_recognizer_accepts_channels_first_tensors(cifar10):
    tensor = (torch.from_numpy(PHOTOS[0]).permute(2, 0, 1) / 255).requires_grad_()
    expected = cifar10.predict(Image.fromarray(PHOTOS[0]))
    assert cifar10.predict(tensor) == cifar10.predict(tensor[None]) == cifar10.predict([tensor]) == expected
    assert cifar10.explain(tensor).score == cifar10.explain(tensor[None]).score == expected[0].score
    assert np.abs(cifar10.preprocess(tensor.bfloat16()).astype(int) - PHOTOS[0]).max() <= 1


def test_counterfactuals_accepts_tensor_batch(mnist):
    tensor = torch.from_numpy(DIGITS[:2]).permute(0, 3, 1, 2) / 255
    assert np.array_equal(mnist.counterfactuals(tensor), mnist.counterfactuals(DIGITS[:2]))
