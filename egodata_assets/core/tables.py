"""The cells of a CSV or Excel file as text, however a spreadsheet saved it, and CSV that it reads as text."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from egodata_assets.core.documents import decode_text
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.workbooks import Gap, Worksheet, read_workbook

__all__ = ["SEPARATORS", "Cells", "Gap", "as_csv", "decode_saved_text", "tables_in", "without_apostrophe"]

SEPARATORS = (",", ";", "\t", "|")
_FORMULA = re.compile(r"'*(\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n])")


@dataclass(frozen=True)
class Cells:
    rows: list[tuple[int, list[str]]]  # each that is not blank, with its line
    fault: str | None = None  # why they stop early, which matters only if this is the right reading
    tab: str | None = None
    # The cells that look empty and are not, by line and column.
    unread: dict[int, dict[int, Gap]] = field(default_factory=dict)


def tables_in(name: str, data: bytes) -> list[list[Cells]]:
    """Each table in the file, with each way to read it: a CSV has one for each separator. The header tells."""
    if data.startswith(b"PK"):
        return [[_cells_of(sheet)] for sheet in read_workbook(name, data)]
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


def _cells_of(sheet: Worksheet) -> Cells:
    texts = ((line, [cell.text for cell in row]) for line, row in sheet.rows.items())
    gaps = ((line, {n: cell.gap for n, cell in enumerate(row) if cell.gap}) for line, row in sheet.rows.items())
    unread = {line: by_column for line, by_column in gaps if by_column}
    return Cells([(line, row) for line, row in texts if any(row)], tab=sheet.title, unread=unread)
