"""Indexes the images of a directory or a zip archive, labeled by class directories or by label tables."""

from dataclasses import replace
from pathlib import Path

from gcm.data.file_tree import Components
from gcm.data.image_files import has_image_suffix
from gcm.data.names import fold_name, format_names
from gcm.data.readers.image_finder import ImageFinder
from gcm.data.readers.label_table import TABLE_SUFFIXES, TableEntry, read_label_table
from gcm.data.readers.layout import AmbiguousLayoutError, Placement, resolve_layout
from gcm.data.readers.sample_index import FileReaders, SampleIndex, read_file
from gcm.data.readers.split_names import find_split, is_container_name, is_placeholder_name, split_words
from gcm.errors import GcmError

LABEL_TABLE_WORDS = {"label", "labels", "classes", "metadata", "annotations"}
PREDICTION_TABLE_WORDS = {"submission", "prediction", "predictions"}  # Their labels are not ground truth.


def index_image_tree(root: Path, files: FileReaders) -> SampleIndex:
    """Returns one record per labeled image in `files`, and a skip message for each unused file."""
    try:
        placements = resolve_layout(path for path in files if has_image_suffix(path[-1]))
    except AmbiguousLayoutError as error:
        raise GcmError(f"The layout of {root} is ambiguous: {error}.") from error
    return _ImageTree(root, files, placements).build_index()


class _ImageTree:
    """Class directories take precedence. Tables label the images outside them, or all images if there are none."""

    def __init__(self, root: Path, files: FileReaders, placements: dict[Components, Placement]) -> None:
        self.root = root
        self.files = files
        self.placements = placements
        self.sample_index = SampleIndex()
        self.handled_tables: set[Components] = set()
        self.directory_names = {value.class_name or "" for value in placements.values() if value.split == "train"}
        self.directory_classes = {
            fold_name(name) for name in self.directory_names if name and not is_container_name(name)
        }
        self.has_class_directories = len(self.directory_classes) > 1

    def build_index(self) -> SampleIndex:
        entries = self._read_tables()
        if self.has_class_directories:
            self._check_agreement(entries)
            entries = self._select_missing_labels(entries)
        elif entries or self._has_only_placeholder_directory():
            self.placements = {path: replace(value, class_name=None) for path, value in self.placements.items()}
        for path, entry in self._merge_entries(entries).items():
            split = self.placements[path].split
            self.placements[path] = Placement((entry.split or split) if split == "train" else split, entry.label)
        self._check_has_train_labels()
        for path in sorted(self.files.keys() - self.handled_tables):
            self._add_file(path)
        return self.sample_index

    def _has_only_placeholder_directory(self) -> bool:
        """A lone `unknown` is a class, because `gcm evaluate --dataset` may be given only unknown samples."""
        name, *other_names = self.directory_names or [""]
        return not other_names and is_placeholder_name(name) and name.casefold() != "unknown"

    def _check_has_train_labels(self) -> None:
        paths = [path for path, value in self.placements.items() if value.split == "train" and not value.skip_reason]
        if paths and all(self.placements[path].class_name is None for path in paths):
            raise GcmError(
                f"{self.root} contains no labeled images: {'/'.join(paths[0])} is not in a class directory, "
                "and no table such as labels.csv gives its label."
            )

    def _add_file(self, path: Components) -> None:
        name = "/".join(path)
        placement = self.placements.get(path, Placement(skip_reason="does not have an image file extension"))
        if placement.skip_reason:
            self.sample_index.skip_messages.append(f"{name} {placement.skip_reason}.")
        elif placement.class_name is None:
            self.sample_index.skip_messages.append(f"{name} has no class directory, and no label in a table.")
        else:
            self.sample_index.add_sample(name, placement.class_name, placement.split, self.files[path])

    def _read_tables(self) -> list[TableEntry]:
        """Reads the tables with a usual name, and the others only if no image has a label otherwise."""
        finder = ImageFinder({path: value.split for path, value in self.placements.items() if not value.skip_reason})
        tables = [path for path in sorted(self.files) if _may_be_label_table(path[-1])]
        entries, errors = self._read_entries([path for path in tables if _has_usual_name(path[-1])], finder)
        if not self.has_class_directories and not entries:
            # A file with the stem of an image is a sidecar, such as a YOLO annotation.
            tables = [path for path in tables if not finder.has_image(path[-1].rpartition(".")[0])]
            entries, errors = self._read_entries(tables, finder)
            if errors and not entries:
                raise GcmError(f"{self.root}: {errors[0]}") from errors[0]
        self.sample_index.skip_messages += map(str, errors)
        self.sample_index.skip_messages += [
            f"{entry.location}: there is no image '{entry.reference}'." for entry in entries if not entry.image_path
        ]
        entries = [entry for entry in entries if entry.image_path and entry.label is not None]
        # Beside a table with a label column, one without it lists other properties of unlabeled images.
        return [entry for entry in entries if entry.has_label_heading] or entries

    def _read_entries(self, tables: list[Components], finder: ImageFinder) -> tuple[list[TableEntry], list[GcmError]]:
        """Returns the entries of `tables`, and the error of each table that cannot be used."""
        entries = []
        errors = []
        for path in tables:
            try:
                if not (rows := read_label_table(path, read_file("/".join(path), self.files[path]), finder)):
                    continue
                entries += rows
            except GcmError as error:
                errors.append(error)
            self.handled_tables.add(path)
        return entries, errors

    def _merge_entries(self, entries: list[TableEntry]) -> dict[Components, TableEntry]:
        """Returns one entry per image. An image that is listed twice keeps its held-out split."""
        entries_by_path: dict[Components, TableEntry] = {}
        for entry in entries:
            first = entries_by_path.setdefault(entry.image_path, entry)
            if first.label != entry.label:
                raise GcmError(
                    f"{self.root}: '{entry.reference}' has the labels '{first.label}' ({first.location}) and "
                    f"'{entry.label}' ({entry.location}), but a sample must have one class."
                )
            if entry.split not in (None, "train"):
                entries_by_path[entry.image_path] = entry
        return entries_by_path

    def _check_agreement(self, entries: list[TableEntry]) -> None:
        """Raises `GcmError` if a table gives two labels to the images of one class directory."""
        first_entries: dict[tuple[str, str | None], TableEntry] = {}
        for entry in entries:
            placement = self.placements[entry.image_path]
            first = first_entries.setdefault((placement.split, placement.class_name), entry)
            if placement.class_name and entry.has_label_heading and first.label != entry.label:
                raise GcmError(
                    f"The layout of {self.root} is ambiguous: the directory '{placement.class_name}' has images "
                    f"labeled '{first.label}' ({first.location}) and '{entry.label}' ({entry.location}); remove the "
                    "table to use the directories as classes, or move the images into one directory to use the table."
                )

    def _select_missing_labels(self, entries: list[TableEntry]) -> list[TableEntry]:
        """Returns the entries of images outside the class directories, unless they use other class names."""
        entries = [entry for entry in entries if self.placements[entry.image_path].class_name is None]
        labels = sorted({str(entry.label) for entry in entries})
        if entries and self.directory_classes.isdisjoint(map(fold_name, labels)):
            self.sample_index.skip_messages.append(
                f"{entries[0].location}: none of the labels {format_names(labels)} is the name of a class directory."
            )
            return []
        return entries


def _may_be_label_table(name: str) -> bool:
    return name.lower().endswith(TABLE_SUFFIXES) and PREDICTION_TABLE_WORDS.isdisjoint(split_words(name))


def _has_usual_name(name: str) -> bool:
    return bool(find_split(name)) or not LABEL_TABLE_WORDS.isdisjoint(split_words(name))
