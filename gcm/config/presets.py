"""Builds a `Config` from a preset and the properties of a data set."""

import os
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

from gcm.config import paper_presets
from gcm.config.schema import INTERNAL_SETTINGS, Config
from gcm.data.registry import BENCHMARKS, InputKind
from gcm.data.task import Task
from gcm.errors import GcmError
from gcm.utils.paths import expand_path

if TYPE_CHECKING:
    from gcm.data.dataset import DatasetSummary

Settings = dict[str, Any]

FEATURE_GCM: Settings = {
    "gcm": "feature",
    "generator": "orthogonal",
    "gcm_epochs": 10.0,
    "gcm_width": 256,
    "gcm_batch": 256,
    "z_size": 32,
    "reconstruction": 200.0,
    "beta": 0.2,  # The generator keeps the class out of z, so beta only limits the capacity of z.
    "temperature": 10.0,
    **dict.fromkeys(("inference", "crispness", "perceptual", "swap", "closeness"), 0.0),
}
PRESETS: dict[str, dict[str, Settings]] = {
    "digits": {"full": {}, "quick": {"classifier_epochs": 2.0, "gcm_epochs": 1.5}},
    "photos": {
        "full": FEATURE_GCM
        | {
            "classifier_epochs": 20.0,
            "classifier_widths": (32, 128, 256),
            "classifier_batch": 256,
            "augmentation": "shift",
            "power": 0.5,
            "negatives": 5,
            "renderer_epochs": 36.0,
        },
        "quick": {
            "classifier_epochs": 8.0,
            "classifier_widths": (32, 96, 192),
            "renderer_epochs": 0.0,
        },
    },
    "features": {
        "full": FEATURE_GCM
        | {"classifier_epochs": 30.0, "gcm_epochs": 30.0, "rehearsals": 5, "unseen_expert": "combined"},
        "quick": {"classifier_epochs": 15.0, "gcm_epochs": 15.0, "rehearsals": 1},
    },
}
# An open-set gate detects unseen classes only through the last block's channels, so that block is wider.
OPEN_SET_PIXEL_GCM: Settings = {"classifier_widths": (24, 48, 192)}
OPEN_SET_PHOTOS: Settings = {"surplus": 1.6}
# An epoch of scikit-learn's digits has only about 12 steps.
SKLEARN_DIGITS: Settings = {"classifier_batch": 64, "rival_epochs": 20.0, "reconstruction": 5.0}
SKLEARN_DIGITS_FULL = SKLEARN_DIGITS | {"classifier_epochs": 40.0, "gcm_epochs": 100.0}
# One model serves all ten splits of CIFAR+, so it can afford a longer training.
CIFAR_PLUS_FULL = PRESETS["photos"]["full"] | {"classifier_epochs": 60.0}
# House numbers are simple enough for the pixel GCM of digits. Its z is larger, because it also holds their colors.
SVHN_FULL = PRESETS["digits"]["full"] | {"z_size": 24}
# A verdict classifies one image per class, and MNIST needs only narrow early blocks. This beta keeps z near 8 nats.
MNIST_FULL: Settings = {"classifier_widths": (8, 24, 192), "beta": 4.5}
# By data set and preset. Without a backbone, an entry replaces the preset of the data set's kind.
BENCHMARK_PRESETS: dict[tuple[str, str], Settings] = {
    ("digits", "quick"): SKLEARN_DIGITS | {"classifier_epochs": 15.0, "gcm_epochs": 20.0},
    ("digits", "full"): SKLEARN_DIGITS_FULL,
    ("digits", "paper"): SKLEARN_DIGITS_FULL,
    ("mnist", "full"): MNIST_FULL,
    ("cifar+10", "full"): CIFAR_PLUS_FULL,
    ("cifar+50", "full"): CIFAR_PLUS_FULL,
    ("svhn", "full"): SVHN_FULL,
    ("svhn-subset", "full"): SVHN_FULL | {"classifier_epochs": 20.0, "gcm_epochs": 20.0},
}
SMALL_DATASET_SIZE = 2000  # With fewer training images, a classifier trained from scratch generalizes poorly.
MIN_STEP_COUNTS = {"quick": 250, "full": 800, "paper": 800}
DATA_SETTINGS = ("attributes", "backbone", "kind")  # The other settings of a preset depend on these.


@dataclass(frozen=True)
class DatasetStats:
    """The properties of a data set that presets depend on. Scanning a large directory is slow, so reuse them."""

    kind: InputKind
    task: Task
    train_sample_count: int  # An estimate for user data.
    median_short_side: int

    @classmethod
    def from_summary(cls, summary: "DatasetSummary") -> "DatasetStats":
        return cls(summary.kind, summary.task, max(1, round(0.7 * summary.sample_count)), summary.median_short_side)


def get_dataset_stats(dataset: str) -> DatasetStats:
    """Returns the stats of a benchmark from the registry, or those of user data by scanning the path `dataset`."""
    if benchmark := BENCHMARKS.get(dataset):
        return DatasetStats(benchmark.kind, benchmark.task, benchmark.train_sample_count, benchmark.shape[0])
    from gcm.data.loading import summarize_dataset

    return DatasetStats.from_summary(summarize_dataset(dataset))


def build_config(dataset: str, preset: str = "full", stats: DatasetStats | None = None, **overrides: Any) -> Config:
    """Returns the settings of `preset` for `dataset`, with the `Config` fields in `overrides` replaced."""
    stats = stats or get_dataset_stats(dataset)
    benchmark = BENCHMARKS.get(dataset)
    kind = overrides.get("kind", stats.kind)
    backbone = overrides.get("backbone")
    if kind != stats.kind and (benchmark or "features" in (kind, stats.kind)):
        raise GcmError(f"{dataset} holds {stats.kind}, so its kind cannot be {kind}.")
    task = Task.ZERO_SHOT if overrides.get("attributes") else stats.task
    if overrides.get("gate") == ("paper" if task is Task.ZERO_SHOT else "eq3"):
        raise GcmError(
            f"gate cannot be '{overrides['gate']}': 'paper' is for open-set runs, and 'eq3' for zero-shot ones."
        )

    settings: Settings = {"dataset": dataset, "preset": preset, "kind": kind}
    settings["mirrors"] = bool(benchmark and benchmark.is_flip_invariant)
    presets = PRESETS["features" if backbone else kind]
    benchmark_settings = None if backbone else BENCHMARK_PRESETS.get((dataset, preset))
    settings |= benchmark_settings or presets["full"] | (presets["quick"] if preset == "quick" else {})
    if task is Task.OPEN_SET:
        has_pixel_gcm = settings.get("gcm", Config.gcm) == "pixel"
        if has_pixel_gcm and preset != "quick":
            settings = OPEN_SET_PIXEL_GCM | settings
        if kind == "photos" and not has_pixel_gcm and not backbone:
            settings |= OPEN_SET_PHOTOS
    if not benchmark:
        settings |= _get_user_data_settings(Config(**settings), stats, bool(backbone))
    if preset == "paper":
        uses_probe = kind == "features" or backbone
        settings |= (
            paper_presets.get_zero_shot_settings(dataset, task)
            if uses_probe or task is Task.ZERO_SHOT
            else paper_presets.get_open_set_settings(dataset)
        )
    for name in ("attributes", "backbone"):
        if overrides.get(name) and os.path.exists(expand_path(overrides[name])):
            overrides[name] = _to_absolute_path(overrides[name])
    return Config(**settings | overrides)


def _get_user_data_settings(config: Config, stats: DatasetStats, has_backbone: bool) -> Settings:
    """Returns the settings for user data. A small data set gets more epochs, so that each stage has enough steps."""
    is_small = stats.train_sample_count < SMALL_DATASET_SIZE
    classifier_batch = min(config.classifier_batch, 64) if is_small else config.classifier_batch
    settings: Settings = {"dataset": _to_absolute_path(config.dataset), "classifier_batch": classifier_batch}
    for name, batch_size in (("classifier_epochs", classifier_batch), ("gcm_epochs", config.gcm_batch)):
        settings[name] = float(
            max(getattr(config, name), MIN_STEP_COUNTS[config.preset] // max(1, stats.train_sample_count // batch_size))
        )
    return settings | {"picture_size": get_default_image_size(config.kind, has_backbone, stats.median_short_side)}


def get_default_image_size(kind: InputKind, has_backbone: bool, median_short_side: int) -> int:
    """Returns the side length, in pixels, to which a user's images are resized."""
    if has_backbone:
        return min(max(median_short_side, 32), 224)
    return 28 if kind == "digits" else Config.picture_size


def _to_absolute_path(path: str) -> str:
    """Resolves `path`, so that the run finds it from any working directory."""
    return str(expand_path(path).resolve())


def suggest_backbone(config: Config, stats: DatasetStats) -> str | None:
    """Returns a recommendation if `config` trains a classifier from scratch on few photos, and otherwise None."""
    if config.kind != "photos" or config.backbone or config.benchmark or stats.train_sample_count >= SMALL_DATASET_SIZE:
        return None
    return "With so few photos, a pretrained model is far more accurate: --backbone facebook/dinov2-small."


def to_entangled_config(config: Config) -> Config:
    """Returns `config` without the loss terms and the generator that separate z from the class.

    It also drops the embedding surrogate, which cannot approximate a generator with such an informative z.
    """
    config = replace(config, generator="additive") if config.generator == "orthogonal" else config
    return replace(config, beta=min(config.beta, 0.1), nu=0.0, rho=0.0, swap=0.0, closeness=0.0, shortcut_pictures=0)


def to_baseline_config(config: Config) -> Config:
    """Returns the settings of the pixel networks that only baseline gates use."""
    sizes: Settings = {"gcm_width": config.baseline_width, "z_size": config.baseline_z_size}
    return replace(
        config, **paper_presets.get_open_set_settings(config.dataset) | sizes, gcm_epochs=config.rival_epochs
    )


def build_train_arguments(config: Config, stats: DatasetStats | None = None) -> list[str]:
    """Returns the shortest list of `gcm` arguments that reproduces `config`."""
    defaults = asdict(build_config(config.dataset, config.preset, stats))
    data_settings = {name: getattr(config, name) for name in DATA_SETTINGS}
    preset_values = asdict(build_config(config.dataset, config.preset, stats, **data_settings))
    preset_values |= {name: defaults[name] for name in data_settings}
    arguments = ["train", "--dataset", config.dataset, "--preset", config.preset]
    for name, value in asdict(config).items():
        if value != preset_values[name] and name not in INTERNAL_SETTINGS:
            arguments += [f"--{name.replace('_', '-')}", *map(str, value if isinstance(value, tuple) else (value,))]
    return arguments
