"""Reads a table that gives each image file its label: CSV, TSV, space-separated text or JSON Lines."""

import json
import re
from collections import Counter, defaultdict
from dataclasses import dataclass

from gcm.data.file_tree import Components
from gcm.data.image_files import has_image_suffix
from gcm.data.names import fold_name, format_names, normalize_name
from gcm.data.readers.delimited_text import (
    DELIMITERS,
    TextRow,
    is_index_heading,
    normalize_integer,
    parse_delimited_text,
)
from gcm.data.readers.image_finder import ImageFinder
from gcm.data.readers.sample_index import LABEL_COLUMNS
from gcm.data.readers.split_names import find_split
from gcm.errors import GcmError

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl")
FILE_HEADING_PATTERN = re.compile(r"(image|img|file)? ?(file|name|path|id)?s?")
SPLIT_HEADINGS = ("split", "set", "subset", "data set", "dataset", "partition", "usage", "fold")
CAPTION_HEADINGS = ("text", "caption", "prompt", "description")
NUMBER_PATTERN = re.compile(r"-?\d+(\.\d*)?")
ONE_HOT_VALUES = {"1": True, "true": True, "0": False, "false": False, "": False}
MISSING_LABELS = ("", "nan", "n/a", "null", "unlabeled", "unlabelled")
SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#name?", "#null!", "#num!", "#ref!", "#value!")
MAX_SYMBOL_LENGTH = 2  # In a label up to this length, such as a letter, the case distinguishes classes.


@dataclass(frozen=True)
class TableEntry:
    location: str  # The table and line, for messages.
    reference: str  # The cell that names the image.
    image_path: Components  # Empty if no image has that name.
    label: str | None
    split: str | None
    has_label_heading: bool  # False if the label column was inferred.


def read_label_table(path: Components, content: bytes, finder: ImageFinder) -> list[TableEntry]:
    """Returns one entry per row, or none if no column names images. Raises `GcmError` if the labels are unclear."""
    name = "/".join(path)
    suffix = name.lower().rpartition(".")[2]
    if suffix == "jsonl":
        candidates = [_parse_json_lines(content, name)]
    else:
        delimiters = DELIMITERS + " " if suffix == "txt" else DELIMITERS
        candidates = list(parse_delimited_text(content, name, delimiters).values())
    tables = [table for rows in candidates for table in _list_readings(name, rows, finder)]
    if not tables:
        return []
    table = max(tables, key=lambda table: table.rank)
    split_column = table.find_column(SPLIT_HEADINGS)
    has_label_heading = table.find_column(LABEL_COLUMNS) is not None
    entries = []
    for row, label in zip(table.rows, _merge_spellings(table.read_labels()), strict=True):
        reference = row.cells[table.file_column]
        image_path = finder.find_image(reference, path)
        split_cell = "" if split_column is None else row.cells.get(split_column, "")
        split = find_split(split_cell) or find_split(path[-1])
        entries.append(TableEntry(f"{name}, line {row.line}", reference, image_path, label, split, has_label_heading))
    return entries


def _parse_json_lines(content: bytes, name: str) -> list[TextRow]:
    """Returns the objects as rows below a header of their keys."""
    try:
        lines = enumerate(content.splitlines(), 1)
        objects = {number: dict(json.loads(line)) for number, line in lines if line.strip()}
    except (ValueError, TypeError) as error:
        raise GcmError(f"{name} does not have one JSON object per line.") from error
    header = dict(enumerate(dict.fromkeys(key for values in objects.values() for key in values)))
    return [TextRow(0, header)] + [
        TextRow(
            number,
            {column: normalize_name(str(values[key])) for column, key in header.items() if values.get(key) is not None},
        )
        for number, values in objects.items()
    ]


def _merge_spellings(labels: list[str | None]) -> list[str | None]:
    """Replaces labels that differ only in case, such as "Cat" and "cat", by the most frequent spelling."""
    spellings: dict[str, str] = {}
    for label, _ in Counter(labels).most_common():
        if label and len(label) > MAX_SYMBOL_LENGTH:
            spellings.setdefault(label.casefold(), label)
    return [label and spellings.get(label.casefold(), label) for label in labels]


def _list_readings(name: str, rows: list[TextRow], finder: ImageFinder) -> list["_Table"]:
    """Returns a table for each column that names images."""
    rows_by_column: dict[int, list[TextRow]] = defaultdict(list)
    for row in rows:
        for column, cell in row.cells.items():
            if finder.has_image(cell):
                rows_by_column[column].append(row)
    return [_Table(name, rows, column, matching_rows) for column, matching_rows in rows_by_column.items()]


class _Table:
    """One reading of a table, in which `file_column` names the images."""

    def __init__(self, name: str, rows: list[TextRow], file_column: int, matching_rows: list[TextRow]) -> None:
        self.name = name
        self.file_column = file_column
        header = self._find_header([row for row in rows if row.line < matching_rows[0].line])
        self.header = header.cells if header else {}
        self.rows = [row for row in rows if file_column in row.cells and (not header or row.line > header.line)]
        references = {row.cells[file_column] for row in matching_rows}
        heading = self.header.get(file_column, "")
        # Numeric labels and row numbers also match files such as 1.png, so the count of matches is not enough.
        self.rank = (
            sum(map(has_image_suffix, references)),
            bool(heading and FILE_HEADING_PATTERN.fullmatch(fold_name(heading))),
            not is_index_heading(heading),
            len(references),
            len(matching_rows[0].cells),
        )

    def find_column(self, headings: tuple[str, ...]) -> int | None:
        """Returns the column of the first of `headings` that the table has."""
        columns = {fold_name(heading): column for column, heading in self.header.items() if column != self.file_column}
        return next((columns[heading] for heading in map(fold_name, headings) if heading in columns), None)

    def read_labels(self) -> list[str | None]:
        """Returns the label of each row, from a label column or from one-hot columns."""
        label_column = self.find_column(LABEL_COLUMNS)
        columns = self._list_value_columns() if label_column is None else [label_column]
        if len(columns) == 1:
            return [_clean_label(row.cells.get(columns[0], "")) for row in self.rows]
        invalid_cells = [
            (row, column) for row in self.rows for column in columns if _parse_one_hot_cell(row, column) is None
        ]
        if self.header and columns and not invalid_cells:
            return [self._read_one_hot_label(row, columns) for row in self.rows]
        actual = f"it has {format_names(self.header.values())}" if self.header else "it has no header"
        if self.header and 0 < len(invalid_cells) < len(self.rows) * len(columns) / 2:
            row, column = invalid_cells[0]
            actual += f", which are not one-hot columns because of '{row.cells[column]}' on line {row.line}"
        raise GcmError(f"{self.name} has no column 'label'; {actual}.")

    def _find_header(self, rows: list[TextRow]) -> TextRow | None:
        """Chooses among `rows`, which may also be titles, or the rows of missing images."""

        def rank_row(row: TextRow) -> tuple[bool, int, int]:
            has_label_heading = any(fold_name(cell) in map(fold_name, LABEL_COLUMNS) for cell in row.cells.values())
            return has_label_heading, len(row.cells), row.line

        def is_header(row: TextRow) -> bool:
            reference = row.cells.get(self.file_column, "")
            has_other_cells = bool(row.cells.keys() - {self.file_column})
            return has_other_cells and not has_image_suffix(reference) and not re.search(r"\d", reference)

        return max(filter(is_header, rows), key=rank_row, default=None)

    def _list_value_columns(self) -> list[int]:
        """Returns the columns that may contain labels, in a table without a usual label heading."""
        if self.header:
            return [
                column
                for column, heading in self.header.items()
                if column != self.file_column
                and not is_index_heading(heading)
                and not FILE_HEADING_PATTERN.fullmatch(fold_name(heading))
                and fold_name(heading) not in SPLIT_HEADINGS + CAPTION_HEADINGS
            ]
        columns = sorted({column for row in self.rows for column in row.cells} - {self.file_column})
        # In Tiny ImageNet's annotations, the four coordinates of a box follow the label.
        box_cells = (row.cells.get(column, "") for row in self.rows for column in columns[1:])
        return columns[:1] if len(columns) == 5 and all(map(NUMBER_PATTERN.fullmatch, box_cells)) else columns

    def _read_one_hot_label(self, row: TextRow, columns: list[int]) -> str | None:
        labels = [self.header[column] for column in columns if _parse_one_hot_cell(row, column)]
        if len(labels) > 1:
            raise GcmError(
                f"{self.name}, line {row.line}: '{row.cells[self.file_column]}' has the labels "
                f"{format_names(labels)}, but a sample must have one class."
            )
        return _clean_label(labels[0]) if labels else None


def _parse_one_hot_cell(row: TextRow, column: int) -> bool | None:
    return ONE_HOT_VALUES.get(normalize_integer(row.cells.get(column, "")).casefold())


def _clean_label(cell: str) -> str | None:
    return None if cell.casefold() in MISSING_LABELS + SPREADSHEET_ERRORS else normalize_integer(cell)
