"""The current checkpoint format: its file names and the schemas of its JSON files."""

from dataclasses import dataclass, field, fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, TypeVar, cast

import numpy as np

from gcm.config.schema import Config
from gcm.data.preprocessing import Preprocessor
from gcm.errors import GcmError

FORMAT_VERSION = 2
# These three names are the same in every format version.
CONFIG_FILE = "config.json"  # Written when a run starts.
MANIFEST_FILE = "model.json"  # Written last: a directory that has it is a finished run.
BACKBONE_DIRECTORY = "backbone"  # A directory in Hugging Face's layout.
ATTRIBUTES_FILE = "attributes.safetensors"  # Holds `Manifest.attributes`, under the key "attributes".
MODULE_STEM = "module"  # The weights of a user's `nn.Module`.
STAGING_DIRECTORY = f"upgrade-{FORMAT_VERSION}"  # An upgrade collects the converted files in it.

T = TypeVar("T")


@dataclass(frozen=True)
class OperatingPoint:
    """The accept rate from which a manifest's thresholds were computed after training."""

    accept_rate: float
    validation_sample_count: int
    trained_thresholds: dict[str, float]  # The thresholds that training set, by gate name.


@dataclass(frozen=True)
class Manifest:
    """The content of `model.json` and of `ATTRIBUTES_FILE`."""

    __pydantic_config__: ClassVar = {"arbitrary_types_allowed": True}

    classes: list[str]  # The seen classes.
    unseen_classes: list[str]  # No network was trained on them.
    # float32 (classes, attributes): a row for each seen class and, in a zero-shot run, each unseen class.
    attributes: np.ndarray = field(compare=False)
    attribute_names: list[str]  # Empty if the attributes are unnamed.
    components: list[str]  # The networks to load, in training order. Each has a safetensors file of its name.
    preprocessor: Preprocessor
    thresholds: dict[str, float]  # By gate name.
    rejection_rate: float
    holdout_fold_count: int  # The number of folds that set the thresholds. With 0, they follow from `rejection_rate`.
    data_fingerprint: str
    report: dict[str, Any] = field(default_factory=dict)  # The output of `gcm evaluate` when training ended.
    # A zero-shot run predicts no class for a sample that is farther from its nearest counterfactual. None disables it.
    outlier_threshold: float | None = field(default=None, metadata={"optional": True})
    # None if `thresholds` are those that training set.
    operating_point: OperatingPoint | None = field(default=None, metadata={"optional": True})

    def __post_init__(self) -> None:
        object.__setattr__(self, "attributes", np.ascontiguousarray(self.attributes, np.float32))
        valid_counts = sorted({len(self.classes), len(self.classes) + len(self.unseen_classes)})
        if self.attributes.ndim != 2 or len(self.attributes) not in valid_counts:
            raise GcmError(
                f"attributes must have one vector per class {valid_counts}, not the shape {self.attributes.shape}."
            )
        if not 0 <= self.rejection_rate <= 1:
            raise GcmError(f"rejection_rate must be from 0 to 1, not {self.rejection_rate}.")

    def check_config(self, config: Config) -> None:
        """Raises `GcmError` if the manifest lacks a component or a threshold that `config` requires."""
        for name in ("classifier", config.gcm_name):
            if name not in self.components:
                raise GcmError(f"components must include '{name}', but is {self.components}.")
        if config.gate not in self.thresholds:
            raise GcmError(f"thresholds must include the gate '{config.gate}', but has {list(self.thresholds)}.")


def parse_dataclass(schema: type[T], values: dict[str, Any]) -> T:
    """Builds the dataclass `schema` from JSON `values`. Every field not marked "optional" must be stored.

    Raises `GcmError`, naming the field, if one is missing, unknown or invalid.
    """
    from pydantic import ValidationError  # Deferred, so that `gcm --help` does not import it.

    if missing := _find_missing_fields(schema, values):
        raise GcmError(f"missing fields: {', '.join(missing)}.")
    try:
        return _build_type_adapter(cast(type, schema)).validate_python(values, extra="forbid")
    except ValidationError as error:
        details = error.errors()[0]
        location = ".".join(map(str, details["loc"]))
        if details["type"] == "unexpected_keyword_argument":
            raise GcmError(f"unknown field: {location}.") from error
        raise GcmError(f"invalid field {location} = {details['input']!r:.80}: {details['msg']}.") from error


@cache
def _build_type_adapter(schema: type) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(schema)


def _find_missing_fields(schema: Any, values: Any) -> list[str]:
    """Returns the dotted names of the fields of `schema` and of its nested dataclasses that `values` lacks."""
    missing = []
    for entry in fields(schema):
        if not isinstance(values, dict) or entry.name not in values:
            missing += [] if entry.metadata.get("optional") else [entry.name]
        elif is_dataclass(entry.type):
            missing += [f"{entry.name}.{name}" for name in _find_missing_fields(entry.type, values[entry.name])]
    return missing


def get_tensor_path(directory: Path, name: str) -> Path:
    return directory / f"{name}.safetensors"


def has_module(directory: Path) -> bool:
    """Returns whether the run in `directory` was trained on the features of a user's module."""
    return get_tensor_path(directory, MODULE_STEM).exists()
