"""What a reader is, and the table writer that all of them share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from av import VideoFrame

from egodata_assets.core.records.streams import Reading

_BATCH_ROWS = 16_384


@dataclass(frozen=True)
class Reader:
    name: str
    version: int  # raise it when the reader's results change: every capture is then stale
    suffixes: tuple[str, ...]  # of files that are a capture by themselves
    read: Callable[[Path, Path], Reading]  # the file, and a folder for its tables
    frames: Callable[[Path, str], Iterator[VideoFrame]] | None = None  # one for each row of a camera's table


@contextmanager
def table_writer(path: Path, schema: pa.Schema) -> Iterator[Callable[[tuple[Any, ...]], None]]:
    """Gives a function that appends one row. Only a batch of rows is in memory at a time."""
    rows: list[tuple[Any, ...]] = []
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:

        def flush() -> None:
            if rows:
                columns = zip(zip(*rows, strict=True), schema.types, strict=True)
                writer.write_table(pa.table([pa.array(values, kind) for values, kind in columns], schema=schema))
                rows.clear()

        def append(row: tuple[Any, ...]) -> None:
            rows.append(row)
            if len(rows) == _BATCH_ROWS:
                flush()

        try:
            yield append
        finally:
            flush()
