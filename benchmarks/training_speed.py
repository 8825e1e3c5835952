"""Times `gcm train --preset quick` from the command to its evaluation, with empty caches."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.io import savemat

import gcm
from benchmarks.timing import (
    SLOW_REPEAT_COUNT,
    TableRow,
    format_durations,
    generate_synthetic_images,
    measure_durations,
    time_quick_training,
)
from gcm import checkpoint
from gcm.evaluation.comparison_text import format_estimate
from gcm.evaluation.schema import get_stored_report

HEADER = ["`gcm train --preset quick`", "time", "peak memory", "result"]
# The counts of seen classes, unseen classes, attributes and samples in two benchmarks with 2,048 features.
DATASET_SIZES = {"CUB": (150, 50, 312, 11_788), "SUN": (645, 72, 102, 14_340)}


def write_features(
    directory: Path, seen_class_count: int, unseen_class_count: int, attribute_count: int, sample_count: int
) -> None:
    generator = np.random.default_rng(0)
    labels = np.arange(sample_count) % (seen_class_count + unseen_class_count)
    attribute_vectors = generator.random((seen_class_count + unseen_class_count, attribute_count))
    sample_numbers = np.arange(1, sample_count + 1)
    features = (attribute_vectors @ generator.normal(size=(attribute_count, 2048)))[labels] + generator.normal(
        0, 4, (sample_count, 2048)
    )
    is_seen = labels < seen_class_count
    is_test = sample_numbers > 0.8 * sample_count
    split_masks = {"trainval_loc": is_seen & ~is_test, "test_seen_loc": is_seen & is_test, "test_unseen_loc": ~is_seen}
    directory.mkdir()
    savemat(directory / "res101.mat", {"features": features.clip(0).T, "labels": labels + 1})
    savemat(
        directory / "att_splits.mat",
        {"att": attribute_vectors.T} | {name: sample_numbers[mask] for name, mask in split_masks.items()},
    )


def write_images(directory: Path, count: int, class_count: int = 10) -> None:
    for index, image in enumerate(generate_synthetic_images(count, (32, 32, 3))):
        (directory / str(index % class_count)).mkdir(parents=True, exist_ok=True)
        image.save(directory / str(index % class_count) / f"{index}.png")


def repeat_training(dataset: object, directory: Path) -> tuple[TableRow, Path]:
    """Trains `SLOW_REPEAT_COUNT` runs in `directory`, and returns the time and memory cells and the last run."""
    run_directories = [directory / str(index) for index in range(SLOW_REPEAT_COUNT)]
    durations, peak_memories = zip(
        *(time_quick_training(run_directory, "--dataset", dataset) for run_directory in run_directories), strict=True
    )
    return [format_durations(durations), peak_memories[-1]], run_directories[-1]


def run_benchmark(temporary_directory: Path) -> Iterator[TableRow]:
    for name in ("digits", "mnist", "cifar10", "flo"):
        cells, run_directory = repeat_training(name, temporary_directory / name)
        report = get_stored_report(checkpoint.load_manifest(run_directory))
        title, metric = ("H", "harmonic_mean") if name == "flo" else ("F1", "macro_f1")
        yield [f"`{name}`", *cells, f"{title} {format_estimate(report['intervals'][metric][report['gate']])}"]
    for count in (1200, 12_000):
        write_images(dataset := temporary_directory / f"images-{count}", count)
        cells, _ = repeat_training(dataset, temporary_directory / str(count))
        yield [f"a directory of {count:,} synthetic images", *cells, ""]
    for name, sizes in DATASET_SIZES.items():
        write_features(dataset := temporary_directory / f"features-{name}", *sizes)
        cells, run_directory = repeat_training(dataset, temporary_directory / name)
        yield [f"synthetic features of {name}'s size", *cells, f"fast Eq. 3: {_time_eq3(run_directory)} per sample"]


def _time_eq3(directory: Path) -> str:
    """Returns the formatted time per sample, including the generation of the counterfactuals."""
    model = gcm.load(directory)
    features = np.random.default_rng(1).random((200, *model.preprocessor.shape), np.float32)
    durations = measure_durations(
        lambda: [model.compute_scores(chunk, "eq3") for chunk in model.compute_outputs(features).iter_chunks()]
    )
    return format_durations([seconds / len(features) for seconds in durations])
