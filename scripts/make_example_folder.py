"""Writes the worked example of docs/your-data.md: a directory of colored digits, and their attribute table.

python -m scripts.make_example_folder OUT
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from sklearn.datasets import load_digits

from gcm.data.readers.colored_digits import COLORS
from gcm.utils.csv_format import format_csv

DIGITS = (0, 1, 4, 7)
COLOR_NAMES = ("red", "green", "blue")


def write_example(output_directory: Path) -> None:
    digits = load_digits()
    rows = []
    for digit in DIGITS:
        images = np.rint(digits.images[digits.target == digit] * 255 / 16).astype(np.uint8)
        for color_index, color in enumerate(COLOR_NAMES):
            class_directory = output_directory / "pictures" / f"{color} {digit}"
            class_directory.mkdir(parents=True, exist_ok=True)
            for index, image in enumerate(images[color_index :: len(COLOR_NAMES)]):
                grayscale = ImageOps.expand(Image.fromarray(image).resize((20, 20), Image.Resampling.BICUBIC), 4)
                ImageOps.colorize(grayscale, "black", COLORS[color]).save(class_directory / f"{index}.png")
            rows.append(
                [
                    class_directory.name,
                    *(int(digit == other) for other in DIGITS),
                    *(int(color == other) for other in COLOR_NAMES),
                ]
            )
    header = ["class", *(f"digit {digit}" for digit in DIGITS), *COLOR_NAMES]
    (output_directory / "attributes.csv").write_text(format_csv([header, *rows]), encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    write_example(parser.parse_args().out)
