"""The named data sets: GCM-CF's open-set benchmarks with their five splits (its Table A3), and zero-shot ones."""

from dataclasses import dataclass
from typing import Literal

from gcm.data import sources
from gcm.data.sources import FeatureSource, ProgressCallback, Source
from gcm.data.task import Task
from gcm.errors import GcmError

InputKind = Literal["digits", "photos", "features"]

SEEN_CLASS_SPLITS = ((2, 3, 4, 6, 7, 8), (0, 1, 4, 6, 7, 9), (1, 2, 4, 6, 7, 8), (1, 3, 4, 6, 7, 8), (1, 2, 3, 5, 7, 8))
CIFAR10_VEHICLE_SPLITS = ((0, 1, 8, 9),) * 5
CIFAR100_ANIMALS = (
    *(1, 2, 3, 4, 6, 7, 11, 14, 15, 18, 19, 21, 24, 26, 27, 29, 30, 31, 32, 34, 35, 36, 37, 38, 42, 43),
    *(44, 45, 46, 50, 55, 63, 64, 65, 66, 67, 72, 73, 74, 75, 77, 78, 79, 80, 88, 91, 93, 95, 97, 98, 99),
)
CIFAR_PLUS_10_UNSEEN_SPLITS = (
    (3, 27, 31, 36, 38, 46, 66, 72, 97, 98),
    (1, 3, 7, 11, 14, 46, 73, 79, 93, 98),
    (7, 26, 36, 42, 64, 65, 67, 77, 79, 98),
    (1, 21, 24, 29, 46, 65, 66, 77, 79, 95),
    (21, 24, 27, 36, 50, 55, 64, 75, 93, 95),
)
CIFAR_PLUS_50_UNSEEN_SPLITS = tuple(
    tuple(label for label in CIFAR100_ANIMALS if label != excluded_label) for excluded_label in (77, 64, 37, 7, 2)
)
UNSEEN_CLASS_SPLITS = tuple(tuple(label for label in range(10) if label not in seen) for seen in SEEN_CLASS_SPLITS)
COLOR_IMAGE_SHAPE = (32, 32, 3)
RESNET_FEATURE_SHAPE = (2048,)


@dataclass(frozen=True)
class Benchmark:
    """A named data set: its sources, its input shape and its class splits."""

    title: str
    kind: InputKind
    source: Source | FeatureSource | None  # None for scikit-learn's digits, which need no download.
    shape: tuple[int, ...]  # The shape of one input. For features, it is that of the downloadable file.
    train_sample_count: int  # Approximate; only time estimates use it.
    seen_labels: tuple[tuple[int, ...], ...] = ()  # One tuple per open-set split.
    unseen_labels: tuple[tuple[int, ...], ...] = ()
    unseen_source: Source | None = None  # The source of the unseen classes, if it is not `source`.
    is_flip_invariant: bool = False  # Whether a horizontal flip preserves the class.

    @property
    def task(self) -> Task:
        return Task.OPEN_SET if self.seen_labels else Task.ZERO_SHOT

    @property
    def split_count(self) -> int:
        return len(self.seen_labels) or 1

    def list_files(self, splits: tuple[str, ...] = ("train", "test")) -> list[tuple[Source | FeatureSource, str]]:
        """Returns the (source, split) pair of each file that `splits` need."""
        files = [(self.source, split) for split in splits if self.source]
        return [*files, (self.unseen_source, "test")] if self.unseen_source else files

    def is_downloaded(self, splits: tuple[str, ...] = ("train", "test")) -> bool:
        return all(source.has_split(split) for source, split in self.list_files(splits))

    @property
    def is_obtainable(self) -> bool:
        """Whether every file is on disk or can be downloaded."""
        return all(source.is_downloadable or source.has_split(split) for source, split in self.list_files())

    def download(
        self, splits: tuple[str, ...] = ("train", "test"), on_progress: ProgressCallback | None = None
    ) -> None:
        """Downloads the missing files of `splits`."""
        for source, split in self.list_files(splits):
            source.download(split, on_progress)


BENCHMARKS = {
    "digits": Benchmark(
        "scikit-learn digits", "digits", None, (16, 16, 1), 750, SEEN_CLASS_SPLITS, UNSEEN_CLASS_SPLITS
    ),
    "mnist": Benchmark("MNIST", "digits", sources.MNIST, (28, 28, 1), 33_000, SEEN_CLASS_SPLITS, UNSEEN_CLASS_SPLITS),
    "svhn": Benchmark(
        "SVHN", "photos", sources.SVHN, COLOR_IMAGE_SHAPE, 42_000, SEEN_CLASS_SPLITS, UNSEEN_CLASS_SPLITS
    ),
    "svhn-subset": Benchmark(
        "svhn-subset", "photos", sources.SVHN_SUBSET, COLOR_IMAGE_SHAPE, 4500, SEEN_CLASS_SPLITS, UNSEEN_CLASS_SPLITS
    ),
    "cifar10": Benchmark(
        "CIFAR-10",
        "photos",
        sources.CIFAR10,
        COLOR_IMAGE_SHAPE,
        27_600,
        SEEN_CLASS_SPLITS,
        UNSEEN_CLASS_SPLITS,
        is_flip_invariant=True,
    ),
    "cifar+10": Benchmark(
        "CIFAR+10",
        "photos",
        sources.CIFAR10,
        COLOR_IMAGE_SHAPE,
        18_400,
        CIFAR10_VEHICLE_SPLITS,
        CIFAR_PLUS_10_UNSEEN_SPLITS,
        sources.CIFAR100,
        is_flip_invariant=True,
    ),
    "cifar+50": Benchmark(
        "CIFAR+50",
        "photos",
        sources.CIFAR10,
        COLOR_IMAGE_SHAPE,
        18_400,
        CIFAR10_VEHICLE_SPLITS,
        CIFAR_PLUS_50_UNSEEN_SPLITS,
        sources.CIFAR100,
        is_flip_invariant=True,
    ),
    "colored-digits": Benchmark("Colored digits", "digits", sources.MNIST, (28, 28, 3), 22_000),
    "cub": Benchmark("CUB", "features", FeatureSource("cub"), RESNET_FEATURE_SHAPE, 6350),
    "awa1": Benchmark("AWA1", "features", FeatureSource("awa1"), RESNET_FEATURE_SHAPE, 17_850),
    "awa2": Benchmark("AWA2", "features", FeatureSource("awa2"), RESNET_FEATURE_SHAPE, 21_200),
    "sun": Benchmark("SUN", "features", FeatureSource("sun"), RESNET_FEATURE_SHAPE, 9000),
    "apy": Benchmark("aPY", "features", FeatureSource("apy"), RESNET_FEATURE_SHAPE, 5350),
    "flo": Benchmark("FLO", "features", FeatureSource("flo", "cvpr18xian.zip"), RESNET_FEATURE_SHAPE, 5050),
}


def find_benchmark(name: str) -> Benchmark:
    """Returns the benchmark called `name`, or raises `GcmError` with the valid names."""
    if name not in BENCHMARKS:
        raise GcmError(f"There is no data set '{name}'; choose from {', '.join(BENCHMARKS)}.")
    return BENCHMARKS[name]
