"""CSV output that is safe against formula injection."""

import csv
import io
from collections.abc import Iterable, Sequence


def format_csv(rows: Iterable[Sequence[object]]) -> str:
    """Returns `rows` as CSV lines. A string that a spreadsheet would evaluate gets a leading apostrophe."""

    def escape_formula(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell

    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows([escape_formula(cell) for cell in row] for row in rows)
    return buffer.getvalue()
