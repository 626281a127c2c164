"""Reads a CSV or Excel sheet whole, as text, and writes CSV that a spreadsheet opens as text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain

from egodata_assets.core.csv_text import SEPARATORS, TextError, read_lines, read_rows
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.workbooks import Gap, Worksheet, read_workbook

_FORMULA = re.compile(r"'*(\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n])")


@dataclass(frozen=True)
class Cells:
    """One way to read a table: a worksheet, or a CSV file split at one separator."""

    rows: list[tuple[int, list[str]]]  # those that are not blank, each with its line
    fault: str | None = None  # why the rows stop early, which matters only if this is the right separator
    tab: str | None = None
    # The cells that look empty and are not, by line and column.
    unread: dict[int, dict[int, Gap]] = field(default_factory=dict)


def tables_in(name: str, data: bytes) -> list[list[Cells]]:
    """Return each table in a file, with each way to read it.

    A CSV file has one for each separator. The caller takes the one in which it finds its headings.
    """
    if data.startswith(b"PK"):
        return [[_worksheet_cells(sheet)] for sheet in read_workbook(name, data)]
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise BadDataError(f"{name}: this is Excel's old or password-protected format. Save it as .xlsx or CSV.")
    text = decode_saved_text(name, data)
    return [[_csv_cells(name, text, separator) for separator in SEPARATORS]]


def as_csv(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """Return CSV in UTF-8, with the BOM that Excel needs.

    Text that a spreadsheet would run as a formula gets an apostrophe before it.
    """
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_STRINGS)
    for row in chain([headings], rows):
        writer.writerow([f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row])
    return text.getvalue().encode("utf-8-sig", "backslashreplace")


def without_apostrophe(cell: str) -> str:
    """Remove the apostrophe that `as_csv` puts before a formula."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def decode_saved_text(name: str, data: bytes) -> str:
    """Return the text of a file that a spreadsheet or an editor saved, with `\\n` for any line ending."""
    try:
        return "".join(read_lines(io.BytesIO(data)))
    except TextError as error:
        raise BadDataError(f"{name}, {error}") from None


def _csv_cells(name: str, text: str, separator: str) -> Cells:
    rows = []
    try:
        for line, cells in read_rows(io.StringIO(text), separator):
            rows.append((line, [cell.strip() for cell in cells]))
    except TextError as error:
        return Cells(rows, f"{name}, {error}")
    return Cells(rows)


def _worksheet_cells(sheet: Worksheet) -> Cells:
    texts = ((line, [cell.text for cell in row]) for line, row in sheet.rows.items())
    gaps = ((line, {n: cell.gap for n, cell in enumerate(row) if cell.gap}) for line, row in sheet.rows.items())
    unread = {line: by_column for line, by_column in gaps if by_column}
    return Cells([(line, row) for line, row in texts if any(row)], tab=sheet.title, unread=unread)
