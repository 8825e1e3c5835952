"""Parses delimited text as spreadsheets and data frames export it, for attribute tables and label tables."""

import csv
import io
import re
from dataclasses import dataclass

from gcm.data.names import normalize_name
from gcm.errors import GcmError

DELIMITERS = ",;\t"
INDEX_HEADING_PATTERN = re.compile(r"|unnamed: [\d.]+|index|idx|#|no\.?", re.IGNORECASE)
FLOAT_PATTERN = re.compile(r"-?(\d+\.0+|\d(\.\d+)?[eE]\+\d\d)")


@dataclass(frozen=True)
class TextRow:
    line: int
    cells: dict[int, str]  # The non-empty cells, by column index.


def parse_delimited_text(content: bytes, name: str, delimiters: str = DELIMITERS) -> dict[str, list[TextRow]]:
    """Returns the non-empty rows for each of `delimiters`, so that the caller can choose. Errors refer to `name`."""
    try:
        text = content.decode("utf-8-sig")
        return {delimiter: _parse_rows(text, delimiter) for delimiter in delimiters}
    except (UnicodeDecodeError, csv.Error) as error:
        raise GcmError(f"{name} is not a table in UTF-8 text; save it as 'CSV UTF-8'.") from error


def is_index_heading(heading: str) -> bool:
    """Returns whether `heading`, which may be empty, is that of a column of row numbers."""
    return bool(INDEX_HEADING_PATTERN.fullmatch(heading))


def normalize_integer(cell: str) -> str:
    """Returns "1" for "1.0" or "1.00e+00", which is how a column of floats stores an integer label or id."""
    is_integer = FLOAT_PATTERN.fullmatch(cell) and float(cell).is_integer()
    return str(int(float(cell))) if is_integer else cell


def _parse_rows(text: str, delimiter: str) -> list[TextRow]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    rows = (
        TextRow(reader.line_num, {column: normalize_name(cell) for column, cell in enumerate(row) if cell.strip()})
        for row in reader
    )
    return [row for row in rows if row.cells]
