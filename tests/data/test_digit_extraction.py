"""A digit on any paper gives the same result as the clean digit, and paper without a digit is refused."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageOps
from scipy import ndimage

from benchmarks.paper_scenes import SCENES, render_photo
from gcm.data.bundled import load_bundled_images
from gcm.data.digit_extraction import extract_digit
from gcm.data.images import to_pil_image
from gcm.data.loading import DataSpec, load_dataset
from gcm.data.preprocessing import fit_preprocessor
from gcm.errors import DigitNotFoundError

DIGITS = load_bundled_images("mnist", (28, 28, 1))
PHOTO_SIZE = (400, 300)
BLACK_INK = (25, 25, 30)
MIN_SIMILARITY = 0.85

seeded = settings(max_examples=5, derandomize=True, database=None, deadline=None)
digit_indices = st.integers(0, len(DIGITS) - 1)
seeds = st.integers(0, 2**32 - 1)


def compute_similarity(image, clean_image):
    """Returns the correlation of the two extracted digits. The blur allows for the rounding of their positions."""
    digits = (extract_digit(source, 28, 20).max(2) for source in (image, clean_image))
    return np.corrcoef([ndimage.gaussian_filter(digit.astype(float), 1.5).ravel() for digit in digits])[0, 1]


def draw_three(image, color=BLACK_INK):
    draw = ImageDraw.Draw(image)
    draw.arc((155, 125, 240, 200), 200, 450, color, 12)
    draw.arc((150, 189, 248, 278), 270, 520, color, 12)
    return image


@pytest.mark.parametrize("scene", SCENES)
@seeded
@given(index=digit_indices, seed=seeds)
def test_extract_digit_is_independent_of_scene(scene, index, seed):
    photo = render_photo(DIGITS[index], scene, np.random.default_rng(seed), PHOTO_SIZE, BLACK_INK)
    assert compute_similarity(Image.open(photo), to_pil_image(DIGITS[index])) > MIN_SIMILARITY


@pytest.mark.parametrize("scene", SCENES)
@seeded
@given(seed=seeds)
def test_extract_digit_raises_on_blank_paper(scene, seed):
    photo = render_photo(None, scene, np.random.default_rng(seed), PHOTO_SIZE)
    with pytest.raises(DigitNotFoundError, match="No digit was found"):
        extract_digit(Image.open(photo), 28, 20)


@seeded
@given(index=digit_indices, scale=st.sampled_from([1, 3, 10]), is_inverted=st.booleans())
def test_extract_digit_is_independent_of_cropping_and_polarity(index, scale, is_inverted):
    clean_image = to_pil_image(DIGITS[index])
    image = ImageOps.scale(ImageOps.expand(clean_image.crop(clean_image.getbbox()), 1), scale)
    assert compute_similarity(ImageOps.invert(image) if is_inverted else image, clean_image) > MIN_SIMILARITY


@seeded
@given(index=digit_indices)
def test_extract_digit_centers_a_digit_in_the_corner(index):
    clean_image = to_pil_image(DIGITS[index])
    left, top, _, _ = clean_image.getbbox()
    assert compute_similarity(clean_image.crop((left, top, left + 28, top + 28)), clean_image) > MIN_SIMILARITY


@pytest.mark.parametrize(
    ("rectangles", "color"),
    [
        ([(0, y, 400, y + 1) for y in range(30, 400, 70)], (130, 160, 210)),
        ([(0, y, 400, y + 1) for y in range(30, 400, 70)], BLACK_INK),
        ([(370, 0, 400, 400)], (110, 80, 50)),
        ([(80, 80, 320, 82), (80, 318, 320, 320), (80, 80, 82, 320), (318, 80, 320, 320)], BLACK_INK),
        ([(0, 0, 200, 400)], (125, 125, 125)),
    ],
    ids=["blue ruling", "black ruling", "desk edge", "form box", "hard shadow"],
)
def test_extract_digit_ignores_printed_structure(rectangles, color):
    paper = Image.new("RGB", (400, 400), (235, 235, 235))
    clean_image = draw_three(paper.copy())
    for rectangle in rectangles:
        ImageDraw.Draw(paper).rectangle(rectangle, color)
    assert compute_similarity(draw_three(paper), clean_image) > 0.95


@pytest.mark.parametrize(("ink_color", "line_color"), [((100, 100, 105), (60, 100, 200)), (BLACK_INK, (30, 50, 180))])
@pytest.mark.parametrize("is_squared", [False, True])
def test_extract_digit_takes_neither_shape_nor_color_from_strong_blue_ruling(ink_color, line_color, is_squared):
    paper = np.full((400, 400, 3), 235, np.uint8)
    clean_image = draw_three(Image.fromarray(paper), ink_color)
    is_line = np.arange(400) % 30 < 2
    paper[is_line[:, None] | (is_line & is_squared)] = line_color
    image = draw_three(Image.fromarray(paper), ink_color)
    assert compute_similarity(image, clean_image) > 0.95
    assert extract_digit(image, 28, 20).max((0, 1)).tolist() == [255, 255, 255]


def test_extract_digit_keeps_a_straight_thin_one_on_ruled_paper():
    image = Image.new("RGB", (800, 600), "white")
    draw = ImageDraw.Draw(image)
    for y in range(20, 600, 60):
        draw.line((0, y, 800, y), (170, 195, 230), 2)
    draw.line((400, 190, 400, 410), BLACK_INK, 5)
    rows, columns = np.nonzero(extract_digit(image, 28, 20).max(2) > 127)
    assert np.ptp(rows) >= 18
    assert np.ptp(columns) <= 3


def test_preprocessor_leaves_scikit_learn_digits_unchanged():
    dataset = load_dataset(DataSpec("digits"))
    preprocessor = fit_preprocessor(dataset.train.inputs, "digits")
    for samples in (dataset.train, dataset.test):
        assert np.array_equal([preprocessor(image) for image in samples.inputs], samples.inputs)


def test_predict_names_the_file_that_has_no_digit(mnist, tmp_path):
    Image.new("L", (100, 100), 255).save(tmp_path / "blank.png")
    with pytest.raises(DigitNotFoundError, match=r"blank\.png: No digit was found"):
        mnist.predict(tmp_path / "blank.png")
