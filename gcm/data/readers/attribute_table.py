"""Reads a CSV table with one row per class and one column per attribute, as spreadsheets export it."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gcm.data.dataset import Dataset
from gcm.data.names import find_name, fold_name, format_names, sort_naturally
from gcm.data.readers.delimited_text import TextRow, is_index_heading, normalize_integer, parse_delimited_text
from gcm.data.readers.sample_index import read_file
from gcm.errors import GcmError
from gcm.utils.paths import expand_path

NUMBER_PATTERN = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?")
AMBIGUOUS_NUMBER_PATTERN = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
BOOLEAN_VALUES = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
SUMMARY_ROW_NAMES = ("total", "totals", "grand total", "sum", "mean", "average")
CLASS_HEADINGS = ("class", "classes", "class name", "classname", "name", "label", "category")


@dataclass(frozen=True)
class _Row(TextRow):
    name: str  # The cell of the name column, which `_read_table` drops from `cells`.


def attach_attributes(dataset: Dataset, table_path: str, unseen_classes: tuple[str, ...] = ()) -> Dataset:
    """Returns `dataset` with the attribute matrix (classes, attributes) of the table at `table_path`.

    A row whose class has no samples adds an unseen class if `unseen_classes` names it or is empty.
    """
    path = expand_path(table_path)
    sampled_classes = dataset.classes + dataset.unseen_classes
    known_classes = dict.fromkeys(sampled_classes)
    delimiter, header, rows = _read_table(path, known_classes)
    named_rows = _match_rows_to_classes(rows, known_classes)
    if missing := sort_naturally(known_classes.keys() - dict(named_rows).keys()):
        raise GcmError(f"{path} has no row for the class {format_names(missing)}.")
    extra_classes = [name for name, _ in named_rows if name not in known_classes]
    if unseen_classes:
        matches = {
            name: find_name(name, dict.fromkeys(extra_classes))
            for name in unseen_classes
            if not find_name(name, known_classes)
        }
        if unknown := [name for name in matches if not matches[name]]:
            raise GcmError(f"The class {format_names(unknown)} to hold out has no samples, and no row in {path}.")
        extra_classes = [name for name in extra_classes if name in matches.values()]
    class_rows = _select_class_rows(path, named_rows, sampled_classes + extra_classes)
    attributes = _parse_matrix(path, delimiter, header, class_rows)
    return replace(
        dataset,
        unseen_classes=dataset.unseen_classes + extra_classes,
        class_attributes=attributes,
        attribute_names=list(header.cells.values()),
    )


def _read_table(path: Path, classes: Collection[str]) -> tuple[str, _Row, list[_Row]]:
    """Returns the delimiter, the header and the rows below the header, without any index columns."""
    rows_by_delimiter = parse_delimited_text(read_file(str(path), path.read_bytes), str(path))
    delimiter, name_column = _find_name_column(path, rows_by_delimiter, classes)
    text_rows = rows_by_delimiter[delimiter]
    first_column = min(min(row.cells) for row in text_rows if len(row.cells) > 1)  # The table may be indented.
    rows = [_Row(row.line, row.cells, _clean_name(row.cells.get(name_column, ""), classes)) for row in text_rows]
    rows = _drop_columns(rows, {*range(first_column), name_column})
    first_index = next((index for index, row in enumerate(rows) if row.cells and find_name(row.name, classes)), 0)
    header = _find_header(path, rows[:first_index], len(rows[first_index].cells))
    if is_index_heading(header.name) and "class" in map(fold_name, header.cells.values()):
        raise GcmError(f"{path}: the column 'class' contains none of the classes {format_names(classes)}.")
    rows = [row for row in rows if row.line > header.line]
    header, *rows = _drop_columns([header, *rows], _find_index_columns(header, rows, name_column))
    return delimiter, header, rows


def _find_index_columns(header: _Row, rows: list[_Row], name_column: int) -> set[int]:
    """Returns the columns that number the rows, according to their headings.

    After `name_column`, the values must be row numbers too: there, "index" may be an attribute, and a column without a
    heading may result from an unquoted decimal comma.
    """
    rows = [row for row in rows if row.cells and not _is_summary(row)]

    def is_index_column(column: int) -> bool:
        heading = header.cells.get(column, "")
        if not (is_index_heading(heading) or heading.casefold() == "id"):
            return False
        if column < name_column:
            return True
        cells = {row.cells.get(column) for row in rows}
        has_row_numbers = any(cells == set(map(str, range(start, start + len(rows)))) for start in (0, 1))
        return has_row_numbers and not (heading and cells == {"0", "1"})  # A binary attribute of two classes.

    return set(filter(is_index_column, {column for row in (header, *rows) for column in row.cells}))


def _is_summary(row: _Row) -> bool:
    return row.name.casefold().rstrip(":") in SUMMARY_ROW_NAMES


def _find_name_column(
    path: Path, rows_by_delimiter: dict[str, list[TextRow]], classes: Collection[str]
) -> tuple[str, int]:
    """Returns the delimiter and the column with class names: one with a class heading, or else with the most names."""
    folded_classes = set(map(fold_name, classes))
    names: dict[tuple[str, int], list[str]] = defaultdict(list)
    headings: dict[tuple[str, int], str] = {}
    for delimiter, rows in rows_by_delimiter.items():
        for row in (row for row in rows if len(row.cells) > 1):
            for column, cell in row.cells.items():
                if (folded_cell := fold_name(_clean_name(cell, classes))) in folded_classes:
                    names[delimiter, column].append(folded_cell)
                elif (delimiter, column) not in names and headings.get((delimiter, column)) not in CLASS_HEADINGS:
                    headings[delimiter, column] = folded_cell  # The last cell above the names, or a class heading.
    if not names:
        raise GcmError(f"{path} has no row with a class ({format_names(classes)}) and its attribute values.")
    best = min(names, key=lambda key: (headings.get(key) not in CLASS_HEADINGS, -len(set(names[key])), key[1]))
    # Row numbers also match numeric class names.
    next_column = (best[0], best[1] + 1)
    if is_index_heading(headings.get(best, "")) and sorted(names[next_column]) == sorted(names[best]):
        raise GcmError(
            f"{path} is ambiguous: columns {best[1] + 1} and {best[1] + 2} both contain the class names; "
            "give the class column the heading 'class'."
        )
    return best


def _clean_name(cell: str, classes: Collection[str]) -> str:
    return cell if cell in classes else normalize_integer(cell)


def _drop_columns(rows: list[_Row], columns: set[int]) -> list[_Row]:
    return [
        replace(row, cells={column: cell for column, cell in row.cells.items() if column not in columns})
        for row in rows
    ]


def _has_class_heading(row: _Row) -> bool:
    return fold_name(row.name) in ("", *CLASS_HEADINGS)


def _find_header(path: Path, rows: list[_Row], width: int) -> _Row:
    """Returns the last of the rows with the most distinct non-numeric cells, which excludes titles and notes."""

    def is_header(row: _Row) -> bool:
        return _has_class_heading(row) or all(_parse_number(cell) is None for cell in row.cells.values())

    def rank_header(row: _Row) -> tuple[int, bool, int]:
        return min(len(set(row.cells.values())), width), _has_class_heading(row), row.line

    header = max((row for row in rows if row.cells and is_header(row)), key=rank_header, default=None)
    if header is None:
        raise GcmError(f"{path} has no header; add a first row such as 'class,furry,big'.")
    if repeated := [name for name, count in Counter(header.cells.values()).items() if count > 1]:
        raise GcmError(
            f"{path}, line {header.line}: the attribute {format_names(repeated)} is the heading of several columns."
        )
    return header


def _match_rows_to_classes(rows: list[_Row], classes: Collection[str]) -> list[tuple[str, _Row]]:
    """Returns (class name, row) pairs without notes and totals. The spelling in `classes` takes precedence."""
    extra_classes: dict[str, None] = {}
    named_rows = []
    for row in rows:
        if name := find_name(row.name, classes):
            named_rows.append((name, row))
        elif row.cells and not _is_summary(row):
            name = find_name(row.name, extra_classes) or row.name
            extra_classes[name] = None
            named_rows.append((name, row))
    return named_rows


def _select_class_rows(path: Path, named_rows: list[tuple[str, _Row]], classes: list[str]) -> list[_Row]:
    rows: dict[str, _Row] = {}
    expected_classes = set(classes)
    for name, row in (pair for pair in named_rows if pair[0] in expected_classes):
        if not name:
            raise GcmError(f"{path}, line {row.line}: the class name is missing.")
        if name in rows:
            raise GcmError(f"{path}: the class '{name}' is on both line {rows[name].line} and line {row.line}.")
        rows[name] = row
    return [rows[name] for name in classes]


def _parse_number(cell: str) -> float | None:
    """Parses a boolean, a percentage or a number with a decimal point or comma. Returns None for other text."""
    text = cell.casefold().replace("\N{MINUS SIGN}", "-")
    if not NUMBER_PATTERN.fullmatch(digits := text.removesuffix("%").rstrip()):
        return BOOLEAN_VALUES.get(text)
    value = float(digits.replace(",", ".")) / (100 if text.endswith("%") else 1)
    return value if abs(value) <= float(np.finfo(np.float32).max) else None


def _parse_matrix(path: Path, delimiter: str, header: _Row, rows: list[_Row]) -> np.ndarray:
    """Returns the attributes (rows, columns of `header`) as float32."""
    for row in rows:
        if extra_cells := [cell for column, cell in row.cells.items() if column not in header.cells]:
            raise GcmError(f"{path}, line {row.line}: '{extra_cells[0]}' is in a column that has no heading.")
    unambiguous_text = "".join(
        cell for row in rows for cell in row.cells.values() if not AMBIGUOUS_NUMBER_PATTERN.fullmatch(cell)
    )
    # The default decimal mark is the point, except in a semicolon table, where 1.234 may mean 1234.
    decimal_marks = set(unambiguous_text) & set(".,") or (set() if delimiter == ";" else {"."})

    def parse_cell(row: _Row, column: int) -> float:
        location = f"{path}, line {row.line}: '{header.cells[column]}' of '{row.name}'"
        if not (cell := row.cells.get(column)):
            raise GcmError(f"{location} is empty.")
        if (value := _parse_number(cell)) is None:
            raise GcmError(f"{location} is '{cell}', which is not a plain number such as 1234.5.")
        if AMBIGUOUS_NUMBER_PATTERN.fullmatch(cell) and decimal_marks != {cell[-4]}:
            integer_text = cell.replace(cell[-4], "")
            raise GcmError(
                f"{location} is '{cell}', which is ambiguous; write {integer_text}, or {cell}0 for the fraction."
            )
        return value

    return np.array([[parse_cell(row, column) for column in header.cells] for row in rows], np.float32)
