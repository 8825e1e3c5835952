"""The settings of a run, shared by the command line, the Train page and the checkpoint format."""

import csv
import io
import math
import re
from dataclasses import Field, dataclass, field, fields
from typing import Any, Literal, get_args, get_origin

from gcm.data.registry import BENCHMARKS, Benchmark, InputKind
from gcm.data.spec import PREPROCESSING_VERSION, DataSpec
from gcm.errors import GcmError

Preset = Literal["quick", "full", "paper"]
RENDERER_SIZE_DIVISOR = 8  # The renderer halves an image three times.
INTERNAL_SETTINGS = ("preprocessing_version",)  # They are stored in a run, but have no command line flag.


def setting(default: Any, help_text: str, minimum: float = 0, maximum: float = math.inf) -> Any:
    """Returns a `Config` field with its `--help` text and the inclusive range of its numbers."""
    return field(default=default, metadata={"help": help_text, "range": (minimum, maximum)})


def validate_setting(entry: Field, value: Any) -> None:
    """Raises `GcmError` unless `value` is among the choices, or in the range, of the `Config` field `entry`."""
    if get_origin(entry.type) is Literal:
        if value not in get_args(entry.type):
            raise GcmError(f"{entry.name} must be one of {', '.join(get_args(entry.type))}, not '{value}'.")
    elif entry.type is not str:
        minimum, maximum = entry.metadata["range"]
        numbers = value if isinstance(value, tuple) else (value,)
        if not numbers or not all(minimum <= n <= maximum and n != math.inf for n in numbers):
            bounds = f"at least {minimum}" if maximum == math.inf else f"from {minimum} to {maximum}"
            raise GcmError(f"{entry.name} must be {bounds}, not {value}.")


def format_unseen_classes(names: list[str]) -> str:
    """Returns the value of `Config.unseen` that holds out the classes `names`."""
    buffer = io.StringIO()
    csv.writer(buffer).writerow(names)
    return buffer.getvalue().rstrip()


@dataclass(frozen=True)
class Config:
    """The defaults are the `full` preset for digits. `presets.build_config` returns the other presets."""

    dataset: str = setting("mnist", f"A directory, a zip, parquet or npz file, or one of {', '.join(BENCHMARKS)}.")
    split: int = setting(1, "Which of the paper's five splits into seen and unseen classes to use.", 1, 5)
    unseen: str = setting("", "Comma-separated classes to hold out of training. Quote a name that contains a comma.")
    attributes: str = setting("", "A CSV file with a row of attributes for each class. It makes the run zero-shot.")
    backbone: str = setting("", "A pretrained feature extractor for images: a Hugging Face name or a directory.")
    kind: InputKind = setting(
        "digits", "The preprocessing: digits extracts and centers each image's digit, and photos crops its center."
    )
    picture_size: int = setting(32, "The side length, in pixels, to which your own images are resized.", 16, 512)
    mirrors: bool = setting(False, "Whether a horizontal flip preserves an image's class.")
    preset: Preset = setting("full", "quick trains briefly, full is the most accurate, and paper follows the paper.")
    gates: Literal["default", "all"] = setting("default", "With all, the networks of baseline gates are trained too.")
    seed: int = setting(0, "The random seed.")

    classifier_epochs: float = setting(6.0, "The number of epochs for the classifier.", 0.01)
    classifier_widths: tuple[int, ...] = setting((24, 48, 96), "The channel count of each classifier block.", 8)
    classifier_batch: int = setting(128, "The batch size of the classifier.", 2)
    probe_logit_scale: float = setting(10.0, "The logit scale of the probe on precomputed or backbone features.", 0.1)
    augmentation: Literal["warp", "shift", "strong"] = setting("warp", "The classifier's data augmentation policy.")

    gcm: Literal["pixel", "feature"] = setting("pixel", "Whether the GCM generates images or features.")
    gate: Literal["counterfactual", "paper", "eq3"] = setting("counterfactual", "The gate that gives the verdict.")
    power: float = setting(0.6, "The exponent applied to features, so that a few large ones do not dominate.", 0.1, 1)
    surplus: float = setting(
        1.0, "The weight, in the gate's distance, of dimensions in which a sample exceeds its counterfactual.", 0.1
    )
    generator: Literal["mlp", "additive", "orthogonal"] = setting("mlp", "How the feature GCM combines z with y.")
    gcm_epochs: float = setting(5.0, "The number of epochs for the GCM.", 0.01)
    gcm_width: int = setting(32, "The channel count of the pixel GCM, or the hidden size of the feature GCM.", 8)
    gcm_batch: int = setting(64, "The batch size of the GCM.", 2)
    z_size: int = setting(12, "The dimension of the sample attribute z.", 2)
    max_z_norm_ratio: float = setting(1.3, "The abducted z is clipped to this multiple of its expected norm.", 0.1)
    class_kernel_sharpness: float = setting(
        3.0, "The smallest distance between seen classes' attributes, divided by the radius of a class's offset.", 0.1
    )
    reconstruction: float = setting(1.0, "The weight of the summed squared error in Eq. 6.")
    beta: float = setting(3.5, "The weight of the KL term in Eq. 6, which keeps the class out of z.")
    nu: float = setting(5.0, "The weight of the contrastive loss (Eq. 7), which makes the generator use the class.")
    rho: float = setting(0.0, "The weight of the critic's loss (Eq. 8), which makes generated samples realistic.")
    temperature: float = setting(1.0, "The factor that multiplies the distances in Eq. 7.")
    negatives: int = setting(1, "The number of negative classes sampled for each sample in Eq. 7.", 1)
    inference: float = setting(2.0, "The weight of the cross-entropy of the class that the pixel GCM infers.")
    crispness: float = setting(1.0, "The weight of the absolute error and pixel cross-entropy, which sharpen strokes.")
    perceptual: float = setting(60.0, "The weight of the reconstruction error in the classifier's feature maps.")
    swap: float = setting(10.0, "The weight of the classifier's cross-entropy on counterfactuals.")
    closeness: float = setting(0.12, "The weight of the absolute error between a counterfactual and its source.")
    regressor: float = setting(0.0, "The loss weight of the paper's attribute regressor; 0 disables the regressor.")
    feedback: float = setting(0.0, "The weight of the paper's feedback from the regressor to the generator.")

    rehearsals: int = setting(1, "The number of class holdout folds that calibrate zero-shot thresholds.", 1, 5)
    shortcut_pictures: int = setting(
        0, "The number of generated images that train the embedding surrogate, for faster verdicts; 0 disables it."
    )
    unseen_expert: Literal["nearest", "combined"] = setting(
        "nearest", "Whether the nearest counterfactual alone names an unseen class, or together with a softmax."
    )
    top_k: int = setting(1, "K in Eq. 3: the number of seen and of unseen probabilities that are pooled.", 1)
    exact_samples: int = setting(0, "The number of zero-shot test samples that the slow, exact Eq. 3 also scores.")

    renderer_epochs: float = setting(0.0, "The number of epochs for the renderer; 0 disables the renderer.")
    distillation_epochs: float = setting(
        0.0, "The number of epochs that distill the renderer into a faster one; 0 disables distillation."
    )
    renderer_batch: int = setting(96, "The batch size of the renderer.", 2)
    renderer_widths: tuple[int, ...] = setting((96, 128, 192), "The channel counts of the renderer's three levels.", 16)
    rival_epochs: float = setting(2.0, "The number of epochs for the pixel networks of baseline gates.", 0.01)
    baseline_width: int = setting(32, "The channel count of the pixel networks of baseline gates.", 8)
    baseline_z_size: int = setting(10, "The dimension of z in the pixel networks of baseline gates.", 2)

    preprocessing_version: int = setting(
        PREPROCESSING_VERSION,
        "The version of the preprocessing that reads a user's data set.",
        1,
        PREPROCESSING_VERSION,
    )

    def __post_init__(self) -> None:
        for entry in fields(self):
            validate_setting(entry, getattr(self, entry.name))
        if list(self.classifier_widths) != sorted(self.classifier_widths):
            raise GcmError(f"classifier_widths must be non-decreasing, not {self.classifier_widths}.")
        if len(self.renderer_widths) != 3 or any(width % 16 for width in self.renderer_widths):
            raise GcmError(f"renderer_widths must be three multiples of 16, not {self.renderer_widths}.")
        if not self.learns_features and (self.gcm == "pixel" or self.renderer_epochs):
            raise GcmError(
                "Precomputed or backbone features cannot be rendered, so they need --gcm feature and "
                f"--renderer-epochs 0, not {self.gcm} and {self.renderer_epochs:g}."
            )
        if self.backbone and self.kind == "features":
            raise GcmError(f"{self.dataset} holds features already, so it takes no --backbone ('{self.backbone}').")
        size_divisor = RENDERER_SIZE_DIVISOR if self.renderer_epochs else 4 if self.learns_features else 1
        if self.picture_size % size_divisor:
            raise GcmError(f"picture_size must be a multiple of {size_divisor}, not {self.picture_size}.")
        if self.feedback and not self.regressor:
            raise GcmError(f"--feedback {self.feedback:g} uses the regressor, so it needs --regressor above 0.")
        if self.gate == "paper" and self.gcm != "pixel":
            raise GcmError(f"--gate paper measures distances in pixels, so it needs --gcm pixel, not {self.gcm}.")
        if self.shortcut_pictures and self.gcm != "pixel":
            raise GcmError(f"--gcm feature needs --shortcut-pictures 0, not {self.shortcut_pictures}.")
        if self.renderer_epochs and self.gcm != "feature":
            raise GcmError(f"--gcm pixel needs --renderer-epochs 0, not {self.renderer_epochs:g}.")

    @property
    def benchmark(self) -> Benchmark | None:
        """The registered benchmark that `dataset` names, or None for user data."""
        return BENCHMARKS.get(self.dataset)

    @property
    def data_spec(self) -> DataSpec:
        """The settings that determine which samples are loaded."""
        try:
            rows = list(csv.reader(io.StringIO(self.unseen, newline=""), skipinitialspace=True))
        except csv.Error as error:
            raise GcmError(f"unseen must be a comma-separated list of classes, not {self.unseen!r:.80}.") from error
        unseen = tuple(name.strip() for row in rows for name in row if name.strip())
        return DataSpec(
            self.dataset, self.split, unseen, self.attributes, self.kind, self.picture_size, self.preprocessing_version
        )

    @property
    def dataset_name(self) -> str:
        """The last component of `dataset`. The parent directories are private, and are never displayed."""
        return re.split(r"[/\\]", self.dataset)[-1]

    @property
    def gcm_name(self) -> str:
        """The component name of the GCM that the default gate uses."""
        return f"{self.gcm}_gcm"

    @property
    def learns_features(self) -> bool:
        """Whether the run trains its classifier on images, instead of a probe on fixed features."""
        return self.kind != "features" and not self.backbone


SETTING_HELP = {entry.name: entry.metadata["help"] for entry in fields(Config)}
