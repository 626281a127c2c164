"""Reads a game session's JSONL logs, and the lookup table that gives each video frame its tick.

Each log row is stored as its original JSON text beside its tick, so that no field is lost or changes type.
"""

import json
from array import array
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from egodata_assets.core.records.streams import OWN_LABEL, Reading, RowFaults, Stream, Unread
from egodata_assets.sources.readers.base import Reader, ReadError, table_writer
from egodata_assets.sources.readers.rows import column_name, json_row, open_rows, text_lines

TABLE = "rows.parquet"
_SCHEMA = pa.schema([("tick", pa.int64()), ("line", pa.int64()), ("row", pa.string())])
_ROWS = "its rows"  # the only source that a log declares, since rows are kept whole
_MAX_DURATION_TICKS = 10_000
_MAX_TICK = 2**53


def read_log(path: Path, into: Path, *, tick: str = "tick", duration: str = "", **only: str) -> Reading:
    """Read a JSONL log into one stream of rows on the engine's ticks.

    `tick` and `duration` name the fields to use. A row that lasts several ticks is repeated on each. Every value of
    `only` is a `FIELD=VALUE` filter, which selects one agent or view.
    """
    ticks, lines, row_hashes = array("q"), array("q"), array("q")
    filters = [condition.split("=", 1) for condition in only.values()]
    skipped = 0
    with table_writer(into / TABLE, _SCHEMA) as append:
        for number, line in enumerate(text_lines(path), start=1):
            if not (text := line.strip()):
                continue
            row = json_row(text, number)
            if any(field in row and str(row[field]) != value for field, value in filters):
                skipped += 1
                continue
            first_tick, row_hash = _integer(row, tick, number), hash(json.dumps(row, sort_keys=True))
            length = _integer(row, duration, number) if row.get(duration) is not None else 1
            if not 0 < length <= _MAX_DURATION_TICKS:
                raise ReadError(f"{duration} is {length}. Write from 1 to {_MAX_DURATION_TICKS:,} ticks.", number)
            for row_tick in range(first_tick, first_tick + length):
                append((row_tick, number, text))
                ticks.append(row_tick)
                lines.append(number)
                row_hashes.append(row_hash)
    rows = pl.DataFrame({"tick": np.array(ticks), "line": np.array(lines), "content": np.array(row_hashes)})
    stream = Stream(
        label=OWN_LABEL,
        kind="rows",
        clock="engine_tick",
        samples=len(rows),
        table=TABLE,
        sources=(_ROWS,),
        **_row_order_fields(rows),
    )
    others = Unread(name="the rows of other agents and views", reason="the program's `game` keys pick one")
    return Reading(streams=(stream,), unread=(others,) if skipped else ())


def _integer(row: dict[str, Any], field: str, line: int) -> int:
    if field not in row:
        raise ReadError(
            f"the row has no `{field}`. Give every row its tick, or name the field under `game` in the program.", line
        )
    value = row[field]
    if (
        isinstance(value, bool)
        or not isinstance(value, int | float)
        or not abs(value) < _MAX_TICK
        or value != int(value)
    ):
        raise ReadError(
            f"{field} is {json.dumps(value)[:60]}, not an integer. Write engine ticks, not wall-clock times.", line
        )
    return int(value)


def _row_order_fields(rows: pl.DataFrame) -> dict[str, Any]:
    """Return the stream's `row_faults` and `one_per_tick`, from its late, repeated and conflicting rows."""
    distinct = rows.unique(["tick", "content"], keep="first", maintain_order=True)
    late = distinct.filter(pl.col("tick") < pl.col("tick").shift(1))
    conflicts = distinct.group_by("tick", maintain_order=True).agg("line").filter(pl.col("line").list.len() > 1)
    faults = RowFaults(
        out_of_order=len(late),
        repeated=len(rows) - len(distinct),
        contradicting=len(conflicts),
        first_out_of_order_line=late["line"][0] if len(late) else None,
        first_contradiction=(
            f"lines {conflicts['line'][0][0]} and {conflicts['line'][0][1]} differ for tick {conflicts['tick'][0]}"
            if len(conflicts)
            else None
        ),
    )
    # A log with one row per object or view has several rows on most ticks, and those are not conflicts.
    return {"row_faults": faults, "one_per_tick": len(conflicts) <= 0.1 * distinct["tick"].n_unique()}


def _load_lookup_table(path: Path, tick: str) -> pl.DataFrame:
    with path.open("rb") as file:
        is_parquet = file.read(4) == b"PAR1"
    try:
        if is_parquet:
            table = pl.read_parquet(path, glob=False)
        elif (text := "".join(text_lines(path))).lstrip().startswith("{"):
            table = pl.read_ndjson(text.encode(), infer_schema_length=None)
        else:
            table = _lookup_csv(path, tick)
        return table.rename(lambda name: "tick" if name == tick else name.strip().lower())
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        raise ReadError("it is not a whole Parquet, CSV or JSONL table. Write the look-up table again.") from None


def _lookup_csv(path: Path, tick: str) -> pl.DataFrame:
    rows = open_rows(path, column_name(tick), "A look-up table needs that column, and `frame_index` or `pts`.")
    names = ["tick" if name == column_name(tick) else name for name in rows.columns]
    cells = [row for batch in rows.batches for _, row in batch]
    table = pl.DataFrame(
        {
            name: pl.Series([row[n].strip() or None for row in cells], dtype=pl.String)
            for n, name in enumerate(names)
            if name
        }
    )
    return pl.read_csv(table.write_csv().encode(), infer_schema_length=None)  # which gives each column its type


def _lookup_columns(path: Path, *, tick: str = "tick") -> list[str]:
    return [f"column `{name}`" for name in _load_lookup_table(path, tick).columns]


def read_lookup(path: Path, into: Path, *, tick: str = "tick") -> Reading:
    """Read a Parquet, CSV or JSONL table that maps each `frame_index` or `pts` to a tick."""
    table = _load_lookup_table(path, tick)
    key = next((name for name in ("frame_index", "pts") if name in table.columns), None)
    if key is None or "tick" not in table.columns:
        raise ReadError(f"its columns are {table.columns[:10]}. It needs `tick`, and `frame_index` or `pts`.")
    table = table.select(key, "tick").filter(pl.any_horizontal(pl.all().is_not_null()))
    for column in table.get_columns():
        numbers = column.cast(pl.Float64, strict=False) if column.dtype.is_numeric() else None
        if numbers is None or not ((numbers == numbers.floor()) & (numbers.abs() < _MAX_TICK)).fill_null(False).all():
            raise ReadError(f"`{column.name}` must hold an integer on every row. Write the look-up table again.")
    table = table.cast(pl.Int64).unique(maintain_order=True).sort(key, maintain_order=True)
    if len(duplicates := table.filter(pl.col(key).is_duplicated())):
        raise ReadError(
            f"{key} {duplicates[key][0]} has ticks {duplicates['tick'][0]} and {duplicates['tick'][1]}. Keep one."
        )
    table.write_parquet(into / TABLE)
    sources = (f"column `{key}`", "column `tick`")
    stream = Stream(label=key, kind="lookup", clock="engine_tick", samples=len(table), table=TABLE, sources=sources)
    return Reading(streams=(stream,))


LOG_READER = Reader("tick_log", 3, (), read_log, declares=lambda path, **settings: [_ROWS])
LOOKUP_READER = Reader("tick_lookup", 2, (), read_lookup, declares=_lookup_columns)
