"""The undecoded samples at a user's path. Each file format has a module that builds a `SampleIndex`."""

import io
import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from gcm.data.file_tree import Components
from gcm.data.images import to_pil_image
from gcm.errors import GcmError

UNLABELED = "-1"  # The convention of Hugging Face and scikit-learn.
# In order of preference.
LABEL_COLUMNS = (
    *("label", "labels", "fine_label", "class", "category", "target"),
    *("class_name", "classname", "label_name", "class_id", "classid", "species", "breed", "diagnosis"),
)

FileReaders = dict[Components, Callable[[], bytes]]


def read_file(name: str, reader: Callable[[], bytes]) -> bytes:
    """Calls `reader`, and raises `GcmError` with `name` if that fails."""
    try:
        return reader()
    except OSError as error:
        raise GcmError(f"{name} cannot be opened: {error.strerror}.") from error


@dataclass(frozen=True)
class SampleRecord:
    name: str  # Identifies the sample in messages.
    label: str
    split: str  # "train", "validation" or "test". Data without splits is all "train".
    content: Callable[[], bytes] | np.ndarray

    def read_content(self) -> bytes | np.ndarray:
        """Returns the encoded image, or the array of pixels or features."""
        return self.content if isinstance(self.content, np.ndarray) else read_file(self.name, self.content)

    def get_image_source(self) -> Image.Image | io.BytesIO:
        content = self.read_content()
        if isinstance(content, np.ndarray):
            return to_pil_image(content)
        file = io.BytesIO(content)
        file.name = self.name
        return file


@dataclass
class SampleIndex:
    records: list[SampleRecord] = field(default_factory=list)
    skip_messages: list[str] = field(default_factory=list)
    contains_features: bool = False
    white_level: int = 0  # The value that was scaled to 255 in array records, or 0 if they were uint8.

    def add_sample(self, name: str, label: str | None, split: str, content: Callable[[], bytes] | np.ndarray) -> None:
        """Adds a record, or a skip message if `label` is None or marks the sample as unlabeled."""
        if label is None or not label.strip():
            self.skip_messages.append(f"{name} has no label.")
        elif label.strip() == UNLABELED:
            self.skip_messages.append(f"{name} has the label {UNLABELED}, which means unlabeled.")
        else:
            self.records.append(SampleRecord(name, label, split, content))


def parse_class_name(label: object, class_names: list[str], location: str) -> str | None:
    """Returns the class name of `label`, which is text or an index into `class_names`. Errors name `location`.

    A missing label (None or NaN) gives None, and -1 gives `UNLABELED`.
    """
    if isinstance(label, bytes):
        label = label.decode(errors="replace")
    if label is None or isinstance(label, str):
        return label
    if isinstance(label, float) and math.isnan(label):
        return None
    if not isinstance(label, int | float) or not float(label).is_integer():
        raise GcmError(f"{location} contains {label!r}, but a label must be an integer or a name.")
    if label < -1:
        raise GcmError(f"{location} contains {label}, but the only negative label is -1, which means unlabeled.")
    if label >= len(class_names) > 0:
        raise GcmError(
            f"{location} contains {label}, but the class names are numbered from 0 to {len(class_names) - 1}."
        )
    return class_names[int(label)] if class_names and label >= 0 else str(int(label))
