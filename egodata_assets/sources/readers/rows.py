"""Rows of text from a CSV, JSONL or Parquet file, a batch at a time, however the file was saved."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import batched, chain, islice, product
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from egodata_assets.core.csv_text import SEPARATORS, TextError, read_lines, read_rows
from egodata_assets.sources.readers.base import BATCH_ROWS, ReadError

MAX_COLUMNS = 4096
MAX_DEPTH = 32
_LINES_BEFORE_THE_HEADER = 50

type Batch = tuple[tuple[int, list[str]], ...]  # each row with its line


@dataclass(frozen=True)
class Rows:
    """A table's column names, and its rows as text in batches."""

    columns: list[str]
    batches: Iterator[Batch]
    preamble: list[list[str]] = field(default_factory=list)  # the rows above the header
    decimal_comma: bool = False
    filled_without_heading: set[int] = field(default_factory=set)  # such columns' places, once the rows are read


def column_name(heading: str) -> str:
    """Return a heading in lower case, with `_` for spaces."""
    return re.sub(r"\s+", "_", heading.strip().lower())


def leaves(value: Any, name: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yield nested values under dotted names, such as `mouse.dx` and `position.0`. What lies too deep stays whole."""
    if isinstance(value, dict | list) and depth < MAX_DEPTH:
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(inner, f"{name}.{key}" if name else str(key), depth + 1)
    else:
        yield name, value


def text_lines(path: Path) -> Iterator[str]:
    """Yield a file's lines, and raise `ReadError` at one that is not text."""
    with path.open("rb") as file, _as_read_error():
        yield from read_lines(file)


@contextmanager
def _as_read_error() -> Iterator[None]:
    try:
        yield
    except TextError as error:
        raise ReadError(error.cause, error.line) from None


def json_row(text: str, line: int, **options: Any) -> dict[str, Any]:
    """Parse one line as a JSON object, or raise `ReadError`."""
    try:
        row = json.loads(text, **options)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", "too deep or too long")
        raise ReadError(f"not valid JSON ({cause}). Write one whole JSON object on each line.", line) from None
    if not isinstance(row, dict):
        raise ReadError("not a JSON object. Write one whole JSON object on each line.", line)
    return row


def open_rows(path: Path, time_column: str, advice: str = "Name the right one under `time` in the manifest.") -> Rows:
    """Open a table. A CSV file's header is its first row that names `time_column`. `advice` is for one with none."""
    with path.open("rb") as file:
        if file.read(4) == b"PAR1":
            return _rows_from_records(_parquet_records(path))
    lines = text_lines(path)
    top = list(islice(lines, _LINES_BEFORE_THE_HEADER))
    if "".join(top).lstrip().startswith("{"):
        numbered = enumerate(chain(top, lines), start=1)
        return _rows_from_records((n, json_row(text, n, parse_float=str)) for n, text in numbered if text.strip())
    with _as_read_error():
        # Line by line, so that a stray quote in a title cannot swallow the header.
        for (index, text), separator in product(enumerate(top), SEPARATORS):
            _, headings = next(read_rows([text], separator, index + 1, strict=False), (0, []))
            columns = [column_name(heading) for heading in headings]
            if time_column in columns and len(columns) > 1:
                body = _csv_rows(chain(top[index + 1 :], lines), separator, index + 2, len(columns))
                preamble = [cells for _, cells in read_rows(top[:index], separator, strict=False)]
                return Rows(
                    _checked_columns(columns), batched(body, BATCH_ROWS), preamble, decimal_comma=separator != ","
                )
    raise ReadError(f"no header names the time column `{time_column}`. {advice}")


def _csv_rows(lines: Iterable[str], separator: str, first_line: int, width: int) -> Iterator[tuple[int, list[str]]]:
    with _as_read_error():
        for line, cells in read_rows(lines, separator, first_line):
            if len(cells) == width:
                yield line, cells
            elif len(cells) > width and not "".join(cells[width:]).strip():
                yield line, cells[:width]
            else:
                cause = f"it has {len(cells)} cells, and the header has {width}."
                raise ReadError(f"{cause} Check whether the file was cut short, or has decimal commas.", line)


def _parquet_records(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    def plain(column: pa.Array) -> pa.Array:
        return column.cast(pa.int64()) if pa.types.is_temporal(column.type) else column

    try:
        batches = pq.ParquetFile(path, pre_buffer=False).iter_batches(BATCH_ROWS)
        tables = (pa.table([plain(column) for column in batch.columns], batch.schema.names) for batch in batches)
        yield from enumerate((row for table in tables for row in table.to_pylist()), start=1)
    except (pa.ArrowException, OSError):
        raise ReadError("it is not a whole Parquet file. Write it again.") from None


def _rows_from_records(records: Iterator[tuple[int, dict[str, Any]]]) -> Rows:
    flat = ((line, {column_name(name): value for name, value in leaves(record)}) for line, record in records)
    first = list(islice(flat, BATCH_ROWS))
    columns = _checked_columns(list(dict.fromkeys(name for _, record in first for name in record)))
    known = set(columns)

    def cells(line: int, record: dict[str, Any]) -> tuple[int, list[str]]:
        for name in record.keys() - known:
            if record[name] is not None:
                raise ReadError(
                    f"`{name}` first appears here. Give every field within the first rows, as null if need be.", line
                )
        values = (record.get(name) for name in columns)
        return line, [
            "" if value is None else str(int(value) if isinstance(value, bool) else value) for value in values
        ]

    return Rows(columns, batched((cells(line, record) for line, record in chain(first, flat)), BATCH_ROWS))


def _checked_columns(columns: list[str]) -> list[str]:
    if len(columns) > MAX_COLUMNS:
        raise ReadError(f"it has more than {MAX_COLUMNS:,} columns. Check that it is the right file.")
    for name in columns:
        if name and columns.count(name) > 1:
            raise ReadError(f"two columns are called `{name}`. Rename one.")
    return columns
