"""Stores a table as Parquet with checksums, and reads some columns of a large one without fetching the others."""

import hashlib
import io
import json
import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import polars as pl

from egodata_assets.core.errors import StorageError
from egodata_assets.core.lake.checksums import has_own_checksum, parquet_with_checksum
from egodata_assets.core.lake.lake import Lake
from egodata_assets.core.lake.store import Entry

MOST_READ_WHOLE_BYTES = 4 * 2**20
UNREADABLE = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
_ROWS_PER_GROUP = 100_000
_LENGTH = struct.Struct("<I")
_END_BYTES = 8  # the footer's length, and `PAR1`
_INDEX_TAG = b"egodata-columns"


def as_parquet(table: pl.DataFrame) -> bytes:
    """Return a table as Parquet with a checksum. A large one also lists each column's bytes with their checksums.

    That index lies between the data and the footer, where other readers skip it.
    """
    table.write_parquet(written := io.BytesIO(), row_group_size=_ROWS_PER_GROUP, statistics=False)
    if written.tell() <= MOST_READ_WHOLE_BYTES:
        return parquet_with_checksum(written.getvalue())
    data = written.getbuffer()
    footer_at = len(data) - _END_BYTES - _LENGTH.unpack(data[-_END_BYTES:-4])[0]
    spans = _spans_of_columns(written, table.columns) | {"": [(footer_at, len(data) - _END_BYTES)]}
    index = json.dumps(
        {
            name: [(start, end - start, hashlib.sha256(data[start:end]).hexdigest()) for start, end in own]
            for name, own in spans.items()
        }
    ).encode()
    return parquet_with_checksum(
        b"".join((data[:footer_at], index, _LENGTH.pack(len(index)), _INDEX_TAG, data[footer_at:]))
    )


def write_table(lake: Lake, key: str, table: pl.DataFrame) -> bool:
    """Store a table, and return False if the key already exists.

    Erasure removes a capture's rows from every table under `catalog/`, by the `id` column.
    """
    return lake.create(key, as_parquet(table))


def read_table(lake: Lake, key: str | Entry, schema: pl.Schema, columns: Sequence[str]) -> pl.DataFrame | None:
    """Return a stored table, or None if it is missing, damaged or has another schema.

    Given a listing's entry, it fetches and verifies only these columns of a large table.
    """
    with suppress(*UNREADABLE):
        if isinstance(key, Entry) and key.size_bytes > MOST_READ_WHOLE_BYTES:
            try:
                if index := _index_of(lake, key):
                    return _read_columns(lake, key, *index, schema, columns)
            except StorageError:
                if lake.store.entry(key.key):
                    raise
        data = lake.store.read(key.key if isinstance(key, Entry) else key)
        if data and has_own_checksum([data]) and pl.read_parquet_schema(data) == schema:
            return pl.read_parquet(data, columns=list(columns))
    return None


def _spans_of_columns(parquet: io.BytesIO, names: Sequence[str]) -> dict[str, list[tuple[int, int]]]:
    """Return where each column starts and ends in each row group. A nested column has several chunks in a row."""
    import pyarrow.parquet as pq

    metadata, spans = pq.read_metadata(parquet), {name: list[tuple[int, int]]() for name in names}
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        own: dict[str, tuple[int, int]] = {}
        for chunk in map(group.column, range(group.num_columns)):
            name, start = chunk.path_in_schema.partition(".")[0], chunk.dictionary_page_offset or chunk.data_page_offset
            own[name] = own.get(name, (start,))[0], start + chunk.total_compressed_size
        for name, span in own.items():
            spans[name].append(span)
    return spans


def _index_of(lake: Lake, entry: Entry) -> tuple[dict[str, Any], bytes] | None:
    """Return a table's index of columns and its footer, or None if either is absent or damaged."""
    size = min(2**20, entry.size_bytes)
    tail = lake.store.read_range(entry.key, entry.size_bytes - size, size)
    with suppress(ValueError, KeyError, struct.error):
        footer_at = len(tail) - _END_BYTES - _LENGTH.unpack(tail[-_END_BYTES:-4])[0]
        before, footer = tail[: max(footer_at, 0)], tail[footer_at:]
        if before.endswith(_INDEX_TAG):
            end = len(before) - len(_INDEX_TAG) - _LENGTH.size
            index = json.loads(before[end - _LENGTH.unpack_from(before, end)[0] : end])
            ((_, length, sha256),) = index[""]
            return (index, footer) if hashlib.sha256(footer[:length]).hexdigest() == sha256 else None
    return None


def _read_columns(
    lake: Lake, entry: Entry, index: dict[str, Any], footer: bytes, schema: pl.Schema, columns: Sequence[str]
) -> pl.DataFrame | None:
    """Read columns from a file that has only their bytes and the footer, each in its place."""
    if index.keys() - {""} != schema.keys():
        return None
    spans = [span for name in columns for span in index[name]]
    if lake.is_local:
        is_intact = all(_span_of(lake, entry, *span) is not None for span in spans)
        return _columns_of(lake.store.url(entry.key), schema, columns) if is_intact else None
    with lake.new_folder() as folder:
        (path := folder / "columns.parquet").touch()

        def put(start: int, data: bytes | None) -> bool:
            with path.open("r+b") as file:
                file.seek(start)
                file.write(data or b"")
            return data is not None

        put(0, b"PAR1")
        put(entry.size_bytes - len(footer), footer)
        is_intact = all(lake.map(lambda span: put(span[0], _span_of(lake, entry, *span)), spans))
        return _columns_of(str(path), schema, columns) if is_intact else None


def _span_of(lake: Lake, entry: Entry, start: int, length: int, sha256: str) -> bytes | None:
    data = lake.store.read_range(entry.key, start, length)
    return data if hashlib.sha256(data).hexdigest() == sha256 else None


def _columns_of(path: str, schema: pl.Schema, columns: Sequence[str]) -> pl.DataFrame | None:
    table = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    return table.select(columns).collect() if table.collect_schema() == schema else None
