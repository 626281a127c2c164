"""Stores what a large lake's search for copies looks captures up in, as segments that are read one at a time."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from egodata_assets.capture.fingerprints import Fingerprints
from egodata_assets.core.lake import Entry, Lake
from egodata_assets.core.lake.tables import read_table, write_table
from egodata_assets.core.records.row_tables import positions_in
from egodata_assets.curation.duplicate_cache import FOLDER as COPIES
from egodata_assets.curation.duplicates import VERSION, Column, IndexEntry

FOLDER = f"{COPIES}/vectors"
SCHEMA = pl.Schema(
    {"id": pl.String(), "prints": pl.String(), **dict.fromkeys(("anchors", "keypoints", "runs"), pl.Binary())}
)
SEGMENT_BYTES, _MOST_SMALL_SEGMENTS = 32 * 2**20, 8
_SUFFIX = f".v{VERSION}.parquet"


class SegmentLostError(Exception):
    """A segment that was merged, erased or damaged during a search, which must start again."""


class StoredVectors:
    """The stored entries of some fingerprints, as they were listed on construction."""

    def __init__(self, lake: Lake, wanted: pl.Series) -> None:
        self._lake, self._wanted = lake, wanted
        entries = [entry for entry in lake.store.list(FOLDER) if entry.key.endswith(_SUFFIX)]
        listed = zip(entries, lake.map(lambda entry: read_table(lake, entry, SCHEMA, ["prints"]), entries), strict=True)
        tables = {entry: table for entry, table in listed if table is not None}
        self._segments = list(tables)
        rows = pl.concat(
            [table.with_columns(segment=pl.lit(number)) for number, table in enumerate(tables.values())]
            or [pl.DataFrame(schema={"prints": pl.String, "segment": pl.Int32})]
        )
        # Two searches at once may both have stored one.
        self._rows = rows.filter(pl.col("prints").is_in(wanted.implode()), pl.col("prints").is_first_distinct())
        self.names, self._paths = self._rows["prints"], dict[str, Path]()

    def fetch(self, names: Iterable[str]) -> None:
        """Download the fingerprints with these keys, several at once."""
        self._paths |= self._lake.map_by(
            partial(Fingerprints.fetch, self._lake), [name for name in names if name not in self._paths]
        )

    def load(self, name: str) -> Fingerprints:
        """Return the fingerprints with a key."""
        self.fetch([name])
        return Fingerprints.in_file(self._paths[name])

    def pieces(self, column: Column) -> Iterator[tuple[bytes, NDArray[np.int64]]]:
        """Yield one part of the entries in the order of `names`, a segment at a time, with each entry's size."""
        for (number,), rows in self._rows.group_by("segment", maintain_order=True):
            entry = self._segments[number]
            table = read_table(self._lake, entry, SCHEMA, ["prints", column])
            if table is None or (positions := positions_in(table["prints"], rows["prints"])).has_nulls():
                self._lake.store.delete(entry.key)
                raise SegmentLostError
            values = table[column].gather(positions)
            yield b"".join(values.to_list()), values.bin.size().to_numpy().astype(np.int64)

    def add(self, rows: pl.DataFrame) -> None:
        """Store more entries. Once there are several small segments they are merged, without what is not wanted."""
        lake, small = self._lake, [entry for entry in self._segments if entry.size_bytes < SEGMENT_BYTES / 2]
        merged: Sequence[Entry] = small if len(small) >= _MOST_SMALL_SEGMENTS else []
        tables = lake.map(lambda entry: read_table(lake, entry, SCHEMA, SCHEMA.names()), merged)
        is_wanted = pl.col("prints").is_in(self._wanted.implode())
        rows = pl.concat([*(table.filter(is_wanted) for table in tables if table is not None), rows])
        write_segments(lake, rows.unique("prints", keep="last", maintain_order=True))
        lake.map(lake.store.delete, [entry.key for entry in merged])


def vector_rows(entries: Sequence[tuple[str, str, IndexEntry]]) -> pl.DataFrame:
    """Return the rows for these triples of capture, fingerprint key and index entry."""
    rows = [
        (capture, key, *(part.tobytes() for part in (entry.anchors.astype(np.float32), entry.keypoints, entry.runs)))
        for capture, key, entry in entries
    ]
    return pl.DataFrame(rows, SCHEMA, orient="row")


def write_segments(lake: Lake, rows: pl.DataFrame) -> None:
    """Store rows as new segments of about `SEGMENT_BYTES`."""
    sizes = pl.sum_horizontal(pl.col(pl.Binary).bin.size().cast(pl.Int64))
    for segment in rows.with_columns(segment=sizes.cum_sum() // SEGMENT_BYTES).partition_by(
        "segment", include_key=False
    ):
        write_table(lake, f"{FOLDER}/{uuid.uuid4().hex}{_SUFFIX}", segment)
