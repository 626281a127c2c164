"""Reads the cells of an .xlsx workbook, at a cost that depends on what they hold and not on where they lie."""

import io
import re
import warnings
import zipfile
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date, datetime, time
from enum import StrEnum
from typing import Any

from egodata_assets.core.errors import BadDataError

_COLUMNS_KEPT_IF_EMPTY = 256

type _Grid = dict[int, dict[int, "Cell"]]  # by row, then column; both count from 1


class Gap(StrEnum):
    """Why a cell looks empty and is not, as the end of a message."""

    FORMULA = "is a formula with no stored value. Open the workbook in a spreadsheet program and save it again"
    MERGED = "is merged with a cell of another column. Give it a cell of its own"


@dataclass(frozen=True, slots=True)
class Cell:
    """A cell's stored value, and the format in which it is shown."""

    value: Any = None
    number_format: str = "General"
    gap: Gap | None = None  # why it looks empty and is not

    @property
    def text(self) -> str:
        """Return the cell as its author sees it: 7 in the format `000` is 007, and 1.1 in `0.00` is 1.10."""
        value = None if self.gap else self.value
        if isinstance(value, datetime) and value.time() == time():
            value = value.date()
        if isinstance(value, date | time):
            return value.isoformat()
        if isinstance(value, int | float) and not isinstance(value, bool):
            if digits := re.fullmatch(r"(0+)(?:\.(0+))?", self.number_format):
                return f"{value:0{len(digits[0])}.{len(digits[2] or '')}f}"
            return str(int(value) if value == int(value) else value)
        return "" if value is None else str(value).strip()


_EMPTY = Cell()


@dataclass(frozen=True)
class Worksheet:
    """One tab of a workbook."""

    title: str
    rows: dict[int, list[Cell]]  # each that holds something, by its number. All are of one length.


def read_workbook(name: str, data: bytes) -> list[Worksheet]:
    """Return a workbook's tabs, or raise if the file is not a whole workbook."""
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, keep_links=False)
            return [_worksheet(sheet) for sheet in book.worksheets]
    except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, ValueError, TypeError, OSError, SyntaxError):
        raise BadDataError(f"{name}: it is not a whole .xlsx workbook. Save it again as .xlsx or CSV.") from None


def _worksheet(sheet: Any) -> Worksheet:
    grid, merged_ranges = _stored_cells(sheet)
    used = {column for row in grid.values() for column in row}
    columns = sorted(used.union(range(1, min(max(used, default=0), _COLUMNS_KEPT_IF_EMPTY))))
    numbers = sorted(grid)
    for area in merged_ranges:
        _spread(grid, area, _within(numbers, area.min_row, area.max_row), _within(columns, area.min_col, area.max_col))
    return Worksheet(sheet.title, {row: [grid[row].get(column, _EMPTY) for column in columns] for row in numbers})


def _stored_cells(sheet: Any) -> tuple[_Grid, Iterable[Any]]:
    """Return the cells that hold a value or a formula, and the merged ranges.

    This uses openpyxl's own parser. Its public readers make an object for every cell up to the last formatted one, or
    within a merged range, and its streaming one trusts the sheet's `dimension` and gives no merged ranges.
    """
    from openpyxl.cell.read_only import ReadOnlyCell
    from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

    grid: _Grid = {}

    class Parser(WorkSheetParser):
        def parse_cell(self, element: Any) -> Any:
            stored = ReadOnlyCell(sheet, **super().parse_cell(element))
            if stored.value is not None and str(stored.value).strip():
                grid.setdefault(stored.row, {})[stored.column] = Cell(stored.value, stored.number_format)
            # A script that writes a formula stores no value for it. One that came to an empty text has the type `str`.
            elif stored.value is None and stored.data_type != "str" and element.find(FORMULA_TAG) is not None:
                grid.setdefault(stored.row, {})[stored.column] = Cell(gap=Gap.FORMULA)

    book = sheet.parent
    with sheet._get_source() as source:
        parser = Parser(source, sheet._shared_strings, True, book.epoch, book._date_formats, book._timedelta_formats)
        for _ in parser.parse():
            parser.row_dimensions.clear()
    return grid, parser.merged_cells.mergeCell if parser.merged_cells else ()


def _within(numbers: list[int], first: int, last: int) -> list[int]:
    return numbers[bisect_left(numbers, first) : bisect_right(numbers, last)]


def _spread(grid: _Grid, area: Any, rows: Iterable[int], columns: Iterable[int]) -> None:
    """A merged range's value is stored in its first cell alone, and is meant for each row that holds anything."""
    first = grid.get(area.min_row, {}).get(area.min_col, _EMPTY)
    is_wide = area.min_col != area.max_col and first.value is not None
    below, beside = (replace(first, gap=Gap.MERGED), Cell(gap=Gap.MERGED)) if is_wide else (first, first)
    for row in rows:
        for column in columns:
            if (row, column) != (area.min_row, area.min_col):
                grid[row][column] = below if column == area.min_col else beside
