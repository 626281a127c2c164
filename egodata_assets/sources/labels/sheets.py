"""Finds the header of a CSV or Excel sheet of labels, and gives the rows below it by column name."""

import re
from collections.abc import Iterator, Sequence

from egodata_assets.core.errors import BadDataError
from egodata_assets.core.tables import Cells, without_apostrophe
from egodata_assets.core.workbooks import Gap
from egodata_assets.sources.labels.base import LabelFile, LabelInput, RowError

TIME_COLUMNS = ("start_s", "end_s")
_SPELLINGS = {"capture_id": "capture", "type": "kind", "object_ids": "objects"}
_HEADER_WITHIN_ROWS = 10

type Rows = list[tuple[str, dict[str, str]]]  # each with its place in the file


def column_name(heading: str) -> str:
    """Return the name that a heading stands for: `Start (s)` is `start_s`."""
    name = re.sub(r"[\W_]+", "_", heading.lower()).strip("_")
    return _SPELLINGS.get(name, name)


def has_columns(source: LabelInput, required: Sequence[str]) -> bool:
    """Return whether any of a file's tables has a header with these columns."""
    return any(_find_header(table, required) for table in source.tables)


def read_tables(source: LabelInput, labels: LabelFile, required: Sequence[str]) -> Iterator[Rows]:
    """Yield the rows of each table that has the required columns. Other tables and bad rows are noted in `labels`."""
    headers = [header for table in source.tables if (header := _find_header(table, required))]
    skipped = {table[0].tab for table in source.tables if table[0].rows} - {cells.tab for cells, _ in headers}
    labels.remark_on_unread(f"the sheets with no {' and '.join(required)}", filter(None, skipped))
    for cells, header_index in headers:
        yield _rows_below(labels, cells, header_index, f"sheet {cells.tab}, " if len(headers) > 1 else "")
        if cells.fault:
            labels.faults.append(cells.fault)


def _find_header(table: Sequence[Cells], required: Sequence[str]) -> tuple[Cells, int] | None:
    for cells in table:
        for index, (_, row) in enumerate(cells.rows[:_HEADER_WITHIN_ROWS]):
            if set(required) <= set(map(column_name, row)):
                return cells, index
    return None


def _rows_below(labels: LabelFile, cells: Cells, header_index: int, tab: str) -> Rows:
    header_line, headings = cells.rows[header_index]
    columns = list(map(column_name, headings))
    if repeated := [name for name in columns if name and columns.count(name) > 1]:
        raise BadDataError(f"{labels.name}, {tab}line {header_line}: `{repeated[0]}` heads two columns. Keep one.")
    if Gap.FORMULA in cells.unread.get(header_line, {}).values():
        raise BadDataError(f"{labels.name}, {tab}line {header_line}: a heading {Gap.FORMULA}.")
    body = {line: list[str]() for line in cells.unread if line > header_line} | dict(cells.rows[header_index + 1 :])
    rows: Rows = []
    without_heading = set[str]()
    for line, row in sorted(body.items()):
        with labels.row(place := f"{tab}line {line}"):
            for index, gap in cells.unread.get(line, {}).items():
                if columns[index] and (gap is Gap.FORMULA or columns[index] in TIME_COLUMNS):
                    raise RowError(f"`{columns[index]}` {gap}")
            if any(row[len(columns) :]):
                raise RowError("it has more cells than the header. Put quotes around text that has a separator")
            without_heading.update(str(index + 1) for index, cell in enumerate(row) if cell and not columns[index])
            if any(row):
                named = dict(zip(columns, map(without_apostrophe, row), strict=False))
                rows.append((place, ({"end_s": ""} if "end_s" in columns else {}) | named))
    labels.remark_on_unread(f"{tab}the columns with no heading", without_heading)
    return rows
