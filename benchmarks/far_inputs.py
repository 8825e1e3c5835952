"""Measures how many images of other kinds the bundled `cifar10` accepts, and writes the table of docs/open-set.md.

python -m benchmarks.far_inputs
"""

import numpy as np

import gcm
from benchmarks.results import format_markdown_table, write_section
from gcm.data.loading import DataSpec, load_test_split
from gcm.evaluation.comparison_text import format_interval
from gcm.evaluation.metrics import compute_binomial_interval

IMAGE_COUNT = 2000


def format_rate(count: int, total_count: int) -> str:
    return format_interval(count / total_count, compute_binomial_interval(count, total_count))


def main() -> None:
    model = gcm.load("cifar10")
    generator = np.random.default_rng(0)
    shape = (IMAGE_COUNT, *model.preprocessor.shape)
    test = load_test_split(model.config.data_spec)
    image_sets = {
        "MNIST": load_test_split(DataSpec("mnist")).inputs,
        "`svhn-subset`": load_test_split(DataSpec("svhn-subset")).inputs,
        "uniform noise": generator.integers(256, size=shape, dtype=np.uint8),
        "Gaussian noise": generator.normal(128, 40, shape).clip(0, 255).astype(np.uint8),
        "*CIFAR-10, seen classes*": test.inputs[test.labels < len(model.seen_classes)],
    }
    rows = []
    for title, images in image_sets.items():
        predictions = model.predict(list(images[:IMAGE_COUNT]))
        near_count = sum(min(prediction.distances.values()) <= prediction.threshold for prediction in predictions)
        accepted_count = sum(prediction.verdict == "seen" for prediction in predictions)
        rows.append([title, *(format_rate(count, len(predictions)) for count in (near_count, accepted_count))])
    header = [f"{IMAGE_COUNT:,} images of", "accepted by the distances alone", "accepted with the outlier test"]
    write_section("open-set.md", "far-inputs", format_markdown_table(header, rows))


if __name__ == "__main__":
    main()
