"""The cells of a CSV or Excel file as text, however a spreadsheet saved it, and CSV that it reads as text."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time
from enum import StrEnum
from typing import Any

from egodata_assets.core.documents import decode_text
from egodata_assets.core.errors import BadDataError

SEPARATORS = (",", ";", "\t", "|")
_FORMULA = re.compile(r"'*(\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n])")


class Gap(StrEnum):
    FORMULA = "is a formula with no stored value. Open the workbook in a spreadsheet program and save it again"
    MERGED = "is merged with a cell of another column. Give it a cell of its own"


@dataclass(frozen=True)
class Cells:
    rows: list[tuple[int, list[str]]]  # each that is not blank, with its line
    fault: str | None = None  # why they stop early, which matters only if this is the right reading
    tab: str | None = None
    unread: dict[int, dict[int, Gap]] = field(
        default_factory=dict
    )  # cells that look empty and are not, by line and column


def tables_in(name: str, data: bytes) -> list[list[Cells]]:
    """Each table in the file, with each way to read it: a CSV has one for each separator. The header tells."""
    if data.startswith(b"PK"):
        return [[sheet] for sheet in _worksheets(name, data)]
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise BadDataError(f"{name}: this is Excel's old or password-protected format. Save it as .xlsx or CSV.")
    return [list(_separated(name, data))]


def as_csv(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it. The BOM tells Excel it is UTF-8."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_STRINGS)
    for row in (headings, *rows):
        writer.writerow([f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row])
    return text.getvalue().encode("utf-8-sig", "backslashreplace")


def without_apostrophe(cell: str) -> str:
    """A cell of `as_csv` as it was."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def decode_saved_text(name: str, data: bytes) -> str:
    try:
        return decode_text(name, data)
    except BadDataError:
        text = data.decode("cp1252", errors="replace")  # Excel's plain CSV on Windows
        if "\ufffd" in text:
            raise
        return text


def _separated(name: str, data: bytes) -> Iterator[Cells]:
    text = decode_saved_text(name, data)
    for separator in SEPARATORS:
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True, strict=True)
        rows, line, fault = [], 1, None
        try:
            for row in reader:
                rows.append((line, [cell.strip() for cell in row]))
                line = reader.line_num + 1
        except csv.Error as error:
            fault = f"{name}, line {line}: {error}. Check that each quote is closed, and ends its cell."
        yield Cells([(line, row) for line, row in rows if any(row)], fault)


def _worksheets(name: str, data: bytes) -> list[Cells]:
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
            book = openpyxl.load_workbook(io.BytesIO(data), data_only=True)
            formulas = openpyxl.load_workbook(io.BytesIO(data))
            sheets = []
            for sheet in book.worksheets:
                # A merged cell's value is stored in its first cell alone, and meant for all.
                areas = (area for area in sheet.merged_cells.ranges if area.min_col == area.max_col)
                merged: dict[object, object] = {at: sheet.cell(a.min_row, a.min_col) for a in areas for at in a.cells}
                cells = enumerate(
                    ([_shown(merged.get((cell.row, cell.column), cell)) for cell in row] for row in sheet.iter_rows()),
                    start=1,
                )
                rows = [(line, row) for line, row in cells if any(row)]
                sheets.append(Cells(rows, tab=sheet.title, unread=_gaps(sheet, formulas[sheet.title])))
    except (zipfile.BadZipFile, KeyError, ValueError, OSError, SyntaxError):
        raise BadDataError(f"{name}: it is not a whole .xlsx workbook. Save it again as .xlsx or CSV.") from None
    return sheets


def _gaps(values: Any, formulas: Any) -> dict[int, dict[int, Gap]]:
    """A script that writes a formula stores no value for it. One that came to an empty text has the type `str`."""
    unsaved = {
        (cell.row, cell.column)
        for row in formulas.iter_rows()
        for cell in row
        if cell.data_type == "f"
        and values[cell.coordinate].value is None
        and values[cell.coordinate].data_type != "str"
    }
    gaps = dict.fromkeys(unsaved, Gap.FORMULA)
    for area in values.merged_cells.ranges:
        if (area.min_row, area.min_col) in unsaved:
            gaps |= dict.fromkeys(area.cells, Gap.FORMULA)
        elif area.min_col != area.max_col and values.cell(area.min_row, area.min_col).value is not None:
            gaps |= dict.fromkeys(list(area.cells)[1:], Gap.MERGED)
    by_line: dict[int, dict[int, Gap]] = {}
    for (line, column), gap in gaps.items():
        by_line.setdefault(line, {})[column - 1] = gap
    return by_line


def _shown(cell: Any) -> str:
    """A cell as its author sees it: 7 in the format `000` is 007, and 1.1 in `0.00` is 1.10."""
    value = cell.value
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, int | float) and not isinstance(value, bool):
        if digits := re.fullmatch(r"(0+)(?:\.(0+))?", cell.number_format or ""):
            return f"{value:0{len(digits[0])}.{len(digits[2] or '')}f}"
        return str(int(value) if value == int(value) else value)
    return "" if value is None else str(value).strip()
