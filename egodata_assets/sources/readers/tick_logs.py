"""A game session's JSONL logs, and the look-up table that gives each video frame its tick.

A log's rows are kept as the studio wrote them, as JSON text beside their tick, so no field is lost or retyped.
"""

import json
from array import array
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from egodata_assets.core.documents import encoding_of
from egodata_assets.core.records.streams import Fault, FaultKind, Reading, RowFaults, Stream
from egodata_assets.sources.readers.base import Reader, table_writer

TABLE = "rows.parquet"
_SCHEMA = pa.schema([("tick", pa.int64()), ("line", pa.int64()), ("row", pa.string())])
_MAX_TICK = 2**53
_MAX_LINE_CHARS = 16 * 2**20


def read_log(path: Path, into: Path) -> Reading:
    ticks, lines, contents = array("q"), array("q"), array("q")
    with path.open("rb") as file:
        encoding = encoding_of(file.read(4))
    number = 0
    with path.open(encoding=encoding, errors="surrogateescape") as file, table_writer(into / TABLE, _SCHEMA) as append:
        try:
            for number, line in enumerate(iter(lambda: file.readline(_MAX_LINE_CHARS), ""), start=1):
                if text := line.strip():
                    tick, row = _parse_row(text)
                    append((tick, number, text))
                    ticks.append(tick)
                    lines.append(number)
                    contents.append(hash(json.dumps(row, sort_keys=True)))
        except UnicodeError:
            return _bad_rows("the text is not UTF-8 or UTF-16. Save the file as UTF-8.", number or None)
        except ValueError as error:
            return _bad_rows(str(error), number)
    rows = pl.DataFrame({"tick": np.array(ticks), "line": np.array(lines), "content": np.array(contents)})
    stream = Stream(label="rows", kind="rows", clock="engine_tick", samples=len(rows), table=TABLE, **_order_of(rows))
    return Reading(streams=(stream,))


def _parse_row(text: str) -> tuple[int, dict[str, Any]]:
    text.encode()  # raises on bytes that were no text
    try:
        row = json.loads(text)
    except (json.JSONDecodeError, RecursionError) as error:
        cause = getattr(error, "msg", "nested too deeply")
        raise ValueError(f"not valid JSON ({cause}). Write one whole JSON object on each line.") from None
    if not isinstance(row, dict) or "tick" not in row:
        raise ValueError("the row has no `tick`. Give every row its engine tick.")
    tick = row["tick"]
    if isinstance(tick, bool) or not isinstance(tick, int | float) or not abs(tick) < _MAX_TICK or tick != int(tick):
        raise ValueError(f"tick is {json.dumps(tick)[:60]}, not an integer. Write engine ticks, not wall-clock times.")
    return int(tick), row


def _order_of(rows: pl.DataFrame) -> dict[str, Any]:
    distinct = rows.unique(["tick", "content"], keep="first", maintain_order=True)
    late = distinct.filter(pl.col("tick") < pl.col("tick").shift(1))
    crowded = distinct.group_by("tick", maintain_order=True).agg("line").filter(pl.col("line").list.len() > 1)
    faults = RowFaults(
        out_of_order=len(late),
        repeated=len(rows) - len(distinct),
        contradicting=len(crowded),
        first_out_of_order_line=late["line"][0] if len(late) else None,
        first_contradiction=(
            f"lines {crowded['line'][0][0]} and {crowded['line'][0][1]} differ for tick {crowded['tick'][0]}"
            if len(crowded)
            else None
        ),
    )
    # A log with a row for each object or view has several on most ticks, and they contradict nothing.
    return {"row_faults": faults, "one_per_tick": len(crowded) <= 0.1 * distinct["tick"].n_unique()}


def read_lookup(path: Path, into: Path) -> Reading:
    with path.open("rb") as file:
        head = file.read(64)
    try:
        if head.startswith(b"PAR1"):
            table = pl.read_parquet(path, glob=False)
        else:
            text = path.read_text(encoding_of(head)).encode()
            is_json = text.lstrip().startswith(b"{")
            table = (pl.read_ndjson if is_json else pl.read_csv)(text, infer_schema_length=None)
        table = table.rename(lambda name: name.strip().lower())
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, UnicodeError):
        return _bad_rows("it is not a whole Parquet, CSV or JSONL table. Write the look-up table again.")
    key = next((name for name in ("frame_index", "pts") if name in table.columns), None)
    if key is None or "tick" not in table.columns:
        return _bad_rows(f"its columns are {table.columns[:10]}. It needs `tick`, and `frame_index` or `pts`.")
    table = table.select(key, "tick").filter(pl.any_horizontal(pl.all().is_not_null()))
    for column in table.get_columns():
        numbers = column.cast(pl.Float64, strict=False) if column.dtype.is_numeric() else None
        if numbers is None or not ((numbers == numbers.floor()) & (numbers.abs() < _MAX_TICK)).fill_null(False).all():
            return _bad_rows(f"`{column.name}` must hold an integer on every row. Write the look-up table again.")
    table = table.cast(pl.Int64).unique(maintain_order=True).sort(key, maintain_order=True)
    if len(twice := table.filter(pl.col(key).is_duplicated())):
        return _bad_rows(f"{key} {twice[key][0]} has ticks {twice['tick'][0]} and {twice['tick'][1]}. Keep one.")
    table.write_parquet(into / TABLE)
    return Reading(streams=(Stream(label=key, kind="lookup", clock="engine_tick", samples=len(table), table=TABLE),))


def _bad_rows(cause: str, line: int | None = None) -> Reading:
    return Reading(fault=Fault(kind=FaultKind.BAD_ROWS, cause=cause, line=line))


LOG_READER = Reader("tick_log", 1, (), read_log)
LOOKUP_READER = Reader("tick_lookup", 1, (), read_lookup)
