"""The specification of a data set to load."""

from dataclasses import dataclass

from gcm.data.names import find_name, format_names
from gcm.data.registry import InputKind
from gcm.errors import GcmError

# Increment it when a change to decoding or preprocessing changes any pixel. Released versions must stay readable.
PREPROCESSING_VERSION = 2


@dataclass(frozen=True)
class DataSpec:
    dataset: str  # A name in BENCHMARKS, or a path.
    split: int = 1
    unseen_classes: tuple[str, ...] = ()
    attributes_path: str = ""  # A table with one row per class.
    kind: InputKind = "photos"  # This and the following fields determine how a user's images are preprocessed.
    image_size: int = 32
    preprocessing_version: int = PREPROCESSING_VERSION

    def partition_classes(
        self, classes: list[str], test_only_classes: frozenset[str] = frozenset()
    ) -> tuple[list[str], list[str]]:
        """Returns (seen, unseen). A class is unseen if `unseen_classes` or `test_only_classes` names it."""
        matches = {name: find_name(name, classes) for name in self.unseen_classes}
        # An attribute table may define a class that has no samples.
        if not self.attributes_path and (unknown := [name for name in matches if matches[name] is None]):
            raise GcmError(
                f"{self.dataset} has no class {format_names(unknown)} to hold out; it has {format_names(classes)}."
            )
        held_out = test_only_classes.union(matches.values())
        seen = [name for name in classes if name not in held_out]
        if len(seen) < 2:
            raise GcmError(
                f"Training needs at least two seen classes, but {self.dataset} has {format_names(seen) or 'none'}."
            )
        return seen, [name for name in classes if name in held_out]
