"""Measures the `mnist` model on synthetic phone photos of the bundled MNIST test digits, and times digit extraction."""

import argparse
import io
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import numpy as np
from PIL import Image

import gcm
from benchmarks.paper_scenes import SCENES, render_photo
from benchmarks.results import format_markdown_table
from gcm.analysis.testset_index import TestSetIndex
from gcm.data.digit_extraction import extract_digit
from gcm.errors import DigitNotFoundError
from gcm.inference.recognizer import Recognizer

HEADER = ["scene", "accuracy", "seen digits", "unseen digits", "extraction, 12 megapixels"]
PHOTO_SIZE = (4032, 3024)


def predict_label(model: Recognizer, source: io.BytesIO | np.ndarray) -> str | None:
    """Returns the predicted class, None for an unseen digit, or the error if no digit is found."""
    try:
        return model.predict(source)[0].label
    except DigitNotFoundError as error:
        return str(error)


def format_accuracies(model: Recognizer, sources: Sequence[io.BytesIO | np.ndarray], classes: list[str]) -> list[str]:
    """A seen digit is correct if it gets its class, and an unseen digit if it is rejected."""
    is_seen = np.isin(classes, model.seen_classes)
    expected = [name if name in model.seen_classes else None for name in classes]
    is_correct = np.array([predict_label(model, source) for source in sources]) == expected
    return [f"{100 * subset.mean():.1f}%" for subset in (is_correct, is_correct[is_seen], is_correct[~is_seen])]


def measure_extraction_seconds(model: Recognizer, photo: io.BytesIO) -> float:
    """Returns the CPU time for `photo`, after it is decoded and upscaled to `PHOTO_SIZE`."""
    image = Image.open(photo).resize(PHOTO_SIZE, Image.Resampling.BILINEAR)
    start = time.process_time()
    extract_digit(image, model.preprocessor.size, model.preprocessor.digit_size)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=200, help="The number of digits per scene.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--save", type=Path, help="A directory for the first photo of each scene.")
    arguments = parser.parse_args()

    model = gcm.load("mnist", "cpu")
    test_set = TestSetIndex(model)
    rng = np.random.default_rng(arguments.seed)
    indices = rng.permutation(sorted(test_set.bundled_samples))[: arguments.count]
    digits = [test_set.get_sample(index).inputs[0] for index in indices]
    classes = [test_set.get_true_class(index) for index in indices]
    rows = [["original MNIST image", *format_accuracies(model, digits, classes), ""]]
    for scene in SCENES:
        photos = [render_photo(digit, scene, rng) for digit in digits]
        accuracies = format_accuracies(model, photos, classes)
        seconds = median(measure_extraction_seconds(model, photo) for photo in photos[:5])
        rows.append([scene, *accuracies, f"{1000 * seconds:.0f} ms"])
        if arguments.save:
            arguments.save.mkdir(parents=True, exist_ok=True)
            (arguments.save / f"{scene}.jpg").write_bytes(photos[0].getvalue())
    print(format_markdown_table(HEADER, rows))


if __name__ == "__main__":
    main()
