"""Decides which directories of an image tree are wrappers, splits and classes, and refuses an ambiguous tree."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from gcm.data.file_tree import Components
from gcm.data.names import fold_name, format_names
from gcm.data.readers.split_names import (
    find_split,
    has_split_pair,
    is_container_name,
    is_placeholder_name,
    is_plain_split_name,
    is_unlabeled_name,
)
from gcm.data.splits import MIN_SAMPLES_PER_CLASS
from gcm.errors import GcmError


class AmbiguousLayoutError(GcmError):
    """Raised when the directory names do not determine the classes and splits. The message omits the root."""


@dataclass(frozen=True)
class Placement:
    """What the directories say about one image."""

    split: str = "train"
    class_name: str | None = None
    skip_reason: str = ""  # If set, the image is not part of the data set. It continues "<path> ...".


@dataclass
class _Directory:
    path: Components = ()
    images: list[Components] = field(default_factory=list)  # Those directly in this directory.
    children: dict[str, "_Directory"] = field(default_factory=dict)
    image_count: int = 0  # Including those of subdirectories.

    @property
    def quoted_path(self) -> str:
        return f"'{'/'.join(self.path)}'"

    @property
    def has_class_directories(self) -> bool:
        """Whether most of the images are in two or more subdirectories, below any wrappers."""
        directory = self.skip_wrappers()
        return len(directory.children) > 1 and 2 * len(directory.images) < directory.image_count

    def skip_wrappers(self) -> "_Directory":
        """Descends while the only subdirectory has subdirectories itself."""
        directory = self
        while len(directory.children) == 1 and (child := next(iter(directory.children.values()))).children:
            directory = child
        return directory

    def iter_images(self) -> Iterator[Components]:
        pending = [self]
        while pending:
            directory = pending.pop()
            yield from directory.images
            pending += directory.children.values()

    def assign(self, placement: Placement) -> dict[Components, Placement]:
        return dict.fromkeys(self.iter_images(), placement)


def resolve_layout(image_paths: Iterable[Components]) -> dict[Components, Placement]:
    """Returns the split and class of each image. An image outside the class directories has no class."""
    root = _build_tree(image_paths)
    top = root.skip_wrappers()
    placements = root.assign(Placement())
    if _has_split_directories(top):
        return placements | _place_splits(top)
    return placements | _place_classes(top, "train")


def _build_tree(image_paths: Iterable[Components]) -> _Directory:
    root = _Directory()
    for path in image_paths:
        directory = root
        for name in path[:-1]:
            if name not in directory.children:
                directory.children[name] = _Directory((*directory.path, name))
            directory = directory.children[name]
            directory.image_count += 1
        directory.images.append(path)
        root.image_count += 1
    return root


def _has_split_directories(top: _Directory) -> bool:
    """A split name alone is not enough, because `train` and `test_tube` may be classes."""
    splits = set(map(find_split, top.children))
    has_only_splits = None not in splits and len(splits) > 1 and any(map(is_plain_split_name, top.children))
    if has_only_splits or has_split_pair(top.children):
        return True
    nested_splits = [
        child
        for name, child in top.children.items()
        if find_split(name) and child.has_class_directories and not has_split_pair(child.children)
    ]
    other_directories = [
        child.quoted_path
        for name, child in top.children.items()
        if not find_split(name) and not is_unlabeled_name(name) and child.image_count >= MIN_SAMPLES_PER_CLASS
    ]
    if nested_splits and other_directories:
        raise AmbiguousLayoutError(
            f"{nested_splits[0].quoted_path} may be a split or a class, because {other_directories[0]} beside it has "
            "no split name; name the splits train, val and test, or remove the subdirectories of a class"
        )
    return bool(nested_splits)


def _place_splits(top: _Directory) -> dict[Components, Placement]:
    placements = top.assign(Placement(skip_reason="is outside the training, validation and test directories"))
    train_classes: set[str] = set()
    for name in sorted(top.children, key=lambda name: find_split(name) != "train"):
        if split := find_split(name):
            directory = top.children[name]
            class_parent = (
                directory.skip_wrappers() if split == "train" else _find_class_parent(directory, train_classes)
            )
            placements |= directory.assign(Placement(split))
            only_name = next(iter(class_parent.children)) if len(class_parent.children) == 1 else ""
            if fold_name(only_name) in train_classes or not _is_wrapper_name(only_name, directory):
                placements |= _place_classes(class_parent, split)
                train_classes.update(map(fold_name, class_parent.children) if split == "train" else ())
    return placements


def _find_class_parent(split_directory: _Directory, train_classes: set[str]) -> _Directory:
    """Skips the wrappers in a held-out split, where an only subdirectory may also be its only class."""
    innermost = split_directory.skip_wrappers()
    if not train_classes.isdisjoint(map(fold_name, innermost.children)):
        return innermost
    directory = split_directory
    for name in innermost.path[len(split_directory.path) :]:
        if fold_name(name) in train_classes or not _is_wrapper_name(name, split_directory):
            break
        directory = directory.children[name]
    return directory


def _is_wrapper_name(name: str, split_directory: _Directory) -> bool:
    return name in split_directory.path or is_placeholder_name(name)


def _place_classes(parent: _Directory, split: str) -> dict[Components, Placement]:
    placements: dict[Components, Placement] = {}
    for name, directory in parent.children.items():
        contents = directory.skip_wrappers()
        if len((contents.children.keys() & parent.children.keys()) - {name}) > 1:
            _check_is_copy(contents, parent)
            placements |= directory.assign(Placement(skip_reason="is in a nested copy of the data set"))
        elif split == "train" and has_split_pair(contents.children):
            placements |= _place_splits_of_class(name, directory)
        elif is_container_name(name) and directory.has_class_directories:
            raise AmbiguousLayoutError(
                f"{directory.quoted_path} is not a class, because it contains the directories "
                f"{format_names(contents.children, 3)}; pass the directory that contains the classes"
            )
        else:
            placements |= directory.assign(Placement(split, name))
    return placements


def _check_is_copy(nested: _Directory, parent: _Directory) -> None:
    originals = {path[len(parent.path) :] for path in parent.iter_images()}
    if not all(path[len(nested.path) :] in originals for path in nested.iter_images()):
        raise AmbiguousLayoutError(
            f"{nested.quoted_path} repeats the class directories {format_names(nested.children, 3)} with other files; "
            "merge it into them, or name the splits train, val and test"
        )


def _place_splits_of_class(class_name: str, directory: _Directory) -> dict[Components, Placement]:
    """Handles `cat/train/` and `cat/test/`."""
    placements = directory.assign(Placement("train", class_name))
    for name, child in directory.skip_wrappers().children.items():
        if child.has_class_directories:
            raise AmbiguousLayoutError(
                f"{directory.quoted_path} may be a class or a whole data set, because {child.quoted_path} has "
                "subdirectories; pass the directory that contains the splits"
            )
        placements |= child.assign(Placement(find_split(name) or "train", class_name))
    return placements
