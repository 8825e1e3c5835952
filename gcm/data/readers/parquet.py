"""Indexes a user's parquet files in the layout of Hugging Face image data sets."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PureWindowsPath

import pyarrow as pa
import pyarrow.parquet as pq

from gcm.data.names import format_names
from gcm.data.readers.hub_parquet import read_label_names
from gcm.data.readers.sample_index import LABEL_COLUMNS, SampleIndex, parse_class_name
from gcm.data.readers.split_names import find_path_split
from gcm.errors import GcmError

PATH_COLUMNS = ("image", "img", "file_name", "filename", "image_path", "file_path", "path", "file")


def index_parquet(root: Path, files: list[Path]) -> SampleIndex:
    """Returns one record per labeled row. The split comes from a file's name, or else from its directories.

    A file without a split name is training data, unless another file is named as such.
    """
    sample_index = SampleIndex()
    splits = {file: find_path_split(file.relative_to(root).parts) for file in sorted(files)}
    has_train_file = "train" in splits.values()
    for file, split in splits.items():
        if split is None and has_train_file:
            name = file.relative_to(root).as_posix()
            sample_index.skip_messages.append(f"{name} is outside the training, validation and test splits.")
        else:
            _add_rows(sample_index, root, file, split or "train")
    return sample_index


def is_labeled_split(root: Path, file: Path) -> bool:
    """Returns whether `file` is a parquet file with a split name, an image column and a label column."""
    try:
        return bool(find_path_split(file.relative_to(root).parts) and _find_columns(file))
    except GcmError:
        return False


@contextmanager
def _translate_read_errors(file: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError) as error:
        raise GcmError(f"{file} is damaged, or is not a parquet file.") from error


def _find_columns(file: Path) -> tuple[str, str, list[str]]:
    """Returns the image column, the label column, and the class names that the labels index."""
    with _translate_read_errors(file):
        schema = pq.read_schema(file)
        class_names = read_label_names(schema)
    image_columns = [column.name for column in schema if _is_image_type(column.type)]
    image_columns += [name for name in PATH_COLUMNS if name in schema.names and _is_text_type(schema.field(name).type)]
    label_columns = [name for name in (*LABEL_COLUMNS, *class_names) if name in schema.names]
    if not image_columns or not label_columns:
        missing_column = "column 'label'" if image_columns else "column of encoded images or image paths"
        raise GcmError(f"{file} has no {missing_column}; it has {format_names(schema.names)}.")
    return image_columns[0], label_columns[0], class_names.get(label_columns[0], [])


def _add_rows(sample_index: SampleIndex, root: Path, file: Path, split: str) -> None:
    image_column, label_column, class_names = _find_columns(file)
    with _translate_read_errors(file):
        table = pq.ParquetFile(file).read([image_column, label_column])
    name = file.relative_to(root).as_posix()
    rows = zip(table[image_column].to_pylist(), table[label_column].to_pylist(), strict=True)
    for row_number, (cell, label) in enumerate(rows, 1):
        row_name = f"Row {row_number} of {name}"
        content = (cell.get("bytes") or cell.get("path")) if isinstance(cell, dict) else cell
        read_content = (
            partial(_read_referenced_image, row_name, content, (file.parent, root, file.absolute().parent.parent))
            if isinstance(content, str)
            else partial(bytes, content or b"")
        )
        class_name = parse_class_name(label, class_names, f"{file}: '{label_column}'")
        sample_index.add_sample(row_name, class_name, split, read_content)


def _read_referenced_image(row_name: str, reference: str, base_directories: tuple[Path, ...]) -> bytes:
    """An absolute path from another machine is looked up by its trailing components."""
    path = PureWindowsPath(reference)  # Parses both separators, and drive letters.
    starts = range(1, len(path.parts)) if path.anchor else [0]
    candidates = [Path(reference)] if Path(reference).is_absolute() else []
    candidates += [directory.joinpath(*path.parts[start:]) for start in starts for directory in base_directories]
    for candidate in filter(os.path.isfile, candidates):
        return candidate.read_bytes()
    raise GcmError(f"{row_name} refers to the file '{reference}', which does not exist.")


def _is_image_type(column_type: pa.DataType) -> bool:
    if pa.types.is_struct(column_type):
        return any(field.name in ("bytes", "path") for field in column_type)
    return pa.types.is_binary(column_type) or pa.types.is_large_binary(column_type)


def _is_text_type(column_type: pa.DataType) -> bool:
    return pa.types.is_string(column_type) or pa.types.is_large_string(column_type)
