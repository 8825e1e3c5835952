"""Times open-set training on synthetic features with 200 and with 1,000 classes of equal size.

python -m benchmarks.class_scaling
"""

import tempfile
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.results import format_markdown_table, write_section
from benchmarks.timing import SLOW_REPEAT_COUNT, format_durations, format_range, time_quick_training
from gcm import checkpoint

HEADER = ["classes", "samples", "time", "ratio", "peak memory", "`model.json`"]
CLASS_COUNTS = (200, 1000)
SAMPLES_PER_CLASS = 30
FEATURE_SIZE = 384
CLASSES_PER_UNSEEN_CLASS = 20


def write_features(path: Path, class_count: int) -> None:
    generator = np.random.default_rng(0)
    labels = np.arange(class_count * SAMPLES_PER_CLASS) % class_count
    class_means = generator.normal(size=(class_count, FEATURE_SIZE))
    features = generator.normal(class_means[labels], 1.5)
    np.savez(path, features=features.astype(np.float32), labels=labels)


def main() -> None:
    durations: dict[int, list[float]] = {class_count: [] for class_count in CLASS_COUNTS}
    size_cells = {}
    with tempfile.TemporaryDirectory() as temporary_directory:
        for repeat_index, class_count in product(range(SLOW_REPEAT_COUNT), CLASS_COUNTS):
            directory = Path(temporary_directory, f"{class_count}-{repeat_index}")
            directory.mkdir()
            write_features(path := directory / "features.npz", class_count)
            unseen = ",".join(map(str, range(0, class_count, CLASSES_PER_UNSEEN_CLASS)))
            seconds, memory = time_quick_training(directory / "run", "--dataset", path, "--unseen", unseen)
            durations[class_count].append(seconds)
            manifest_size = (directory / "run" / checkpoint.MANIFEST_FILE).stat().st_size
            size_cells[class_count] = [memory, f"{manifest_size / 1e3:.0f} KB"]
    rows = [
        [
            f"{class_count:,}",
            f"{class_count * SAMPLES_PER_CLASS:,}",
            format_durations(seconds),
            ""
            if class_count == CLASS_COUNTS[0]
            else format_range(np.divide(seconds, durations[CLASS_COUNTS[0]]).tolist()),
            *size_cells[class_count],
        ]
        for class_count, seconds in durations.items()
    ]
    table = format_markdown_table(HEADER, rows)
    print(table)
    write_section("speed.md", "classes", table)


if __name__ == "__main__":
    main()
