"""The search index: each episode's vectors at a byte a number, in Arrow files that are scanned in place.

It is a cache of the captures' stored embeddings. A file is named by its checksum, and is replaced as soon as one of its
rows is out of date.
"""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from egodata_assets import catalog
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import digest_of
from egodata_assets.curation.search import embeddings

FOLDER, SUFFIX, VERSION = f"{catalog.SNAPSHOTS}/search", ".arrow", 1
SHARD_BYTES = 32 * 2**20
CAPTURE_VERSION = ("id", "state", "judged_at")  # the catalog's columns that say which verdict a row was made from
_SPAN = [("start_ns", pa.int64()), ("end_ns", pa.int64())]
_FRAME = pa.struct([*_SPAN, ("at_ns", pa.int64()), ("camera", pa.int16()), ("scale", pa.float32())])
_TEXT = pa.struct([*_SPAN, ("text", pa.string()), ("stems", pa.string()), ("is_task", pa.bool_())])
SCHEMA = pa.schema(
    [
        ("id", pa.string()),
        ("state", pa.int64()),
        ("judged_at", pa.timestamp("us", "UTC")),
        ("episode", pa.string()),
        ("cameras", pa.list_(pa.string())),
        ("codes", pa.binary()),  # a vector of int8 for each of `frames`
        ("frames", pa.list_(_FRAME)),  # by camera, then by time
        ("texts", pa.list_(_TEXT)),
    ]
)
_ROWS_PER_BLOCK = 256  # as floats, they stay in the processor's cache


def quantized(vectors: NDArray[np.float32]) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Return vectors as bytes, and the factor that gives each the length 1 again."""
    largest = np.abs(vectors).max(axis=1, keepdims=True, initial=1e-9)
    codes = np.rint(vectors * (127 / largest))
    return codes.astype(np.int8), (1 / np.maximum(np.linalg.norm(codes, axis=1), 1)).astype(np.float32)


def is_intact(key: str, chunks: Iterable[Any]) -> bool:
    """Return whether a file of the index has the checksum that it is named by."""
    return key.endswith(f"/{_name_of(chunks)}")


@dataclass(frozen=True)
class Shard:
    """One file of the index. All of a capture's episodes are in the same one."""

    key: str
    rows: pa.RecordBatch

    @cached_property
    def episodes(self) -> pl.DataFrame:
        """Return each row's capture, the version of its verdict, and its episode."""
        return pl.DataFrame(self.rows.select([*CAPTURE_VERSION, "episode"]))

    @cached_property
    def offsets(self) -> NDArray[np.int32]:
        """Return where each episode's vectors begin, and where the last one's end."""
        return np.asarray(self.rows["frames"].offsets)

    @cached_property
    def frames(self) -> dict[str, NDArray[Any]]:
        """Return the span, time, camera and scale of every vector."""
        values = self.rows["frames"].values
        return {field.name: np.asarray(values.field(field.name)) for field in _FRAME}

    @property
    def codes(self) -> NDArray[np.int8]:
        """Return every vector, without copying."""
        column, count = self.rows["codes"], int(self.offsets[-1])
        if not count:
            return np.empty((0, 0), np.int8)
        return np.frombuffer(column.buffers()[2], np.int8, column.total_values_length).reshape(count, -1)

    def similarities(self, query: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return the cosine of every vector with a query of length 1."""
        codes = self.codes
        products, floats = np.empty(len(codes), np.float32), np.empty((_ROWS_PER_BLOCK, len(query)), np.float32)
        for first in range(0, len(codes), _ROWS_PER_BLOCK):
            block = codes[first : first + _ROWS_PER_BLOCK]
            floats[: len(block)] = block
            np.dot(floats[: len(block)], query, out=products[first : first + _ROWS_PER_BLOCK])
        return np.asarray(products * self.frames["scale"], np.float32)


# A bucket's files are held in memory while the lake is open, and are never written to this machine's disk.
_DOWNLOADED = WeakKeyDictionary[Lake, dict[str, Shard]]()


class Index:
    """The index of one model's vectors. Someone who may only read the lake gets its changes in memory."""

    def __init__(self, lake: Lake, folder: str) -> None:
        self._lake, self._folder, self._waiting = lake, folder, list[pa.RecordBatch]()
        self._waiting_bytes = 0
        keys = [entry.key for entry in lake.store.list(folder) if entry.key.endswith(SUFFIX)]
        downloaded = _DOWNLOADED.pop(lake, {})
        self.shards = [shard for key in keys if (shard := downloaded.get(key) or self._read(key))]
        if not lake.is_local:
            _DOWNLOADED[lake] = {shard.key: shard for shard in self.shards}

    @classmethod
    def of_model(cls, lake: Lake, model: str) -> "Index":
        """Open the index of the model with this hash."""
        return cls(lake, f"{FOLDER}/{digest_of(model, VERSION, embeddings.VERSION)[:16]}")

    @property
    def episodes(self) -> pl.DataFrame:
        """Return every row's capture, version and episode, with the number of its `shard` and its `row` there."""
        parts = [shard.episodes.with_row_index("row").with_columns(shard=n) for n, shard in enumerate(self.shards)]
        if not parts:
            return Shard("", pa.RecordBatch.from_pylist([], SCHEMA)).episodes.with_columns(row=0, shard=0)
        return pl.concat(parts)

    def keep_only(self, current: pl.DataFrame) -> None:
        """Remove the rows that are of none of these versions of captures, or that two writers both added."""
        rows = self.episodes.with_columns(is_first=pl.col("shard") == pl.col("shard").min().over("id"))
        outdated = rows.join(current.select(CAPTURE_VERSION), CAPTURE_VERSION, how="anti")
        self._remove_rows(pl.concat([outdated, rows.filter(~pl.col("is_first"))]))

    def remove(self, captures: Collection[str]) -> None:
        """Remove the rows of these captures."""
        self._remove_rows(self.episodes.filter(pl.col("id").is_in(list(captures))))

    def add(self, rows: pa.RecordBatch) -> None:
        """Add the rows of whole captures. Call `flush` after the last."""
        self._waiting.append(rows)
        self._waiting_bytes += rows.nbytes
        if self._waiting_bytes >= SHARD_BYTES:
            self.flush()

    def flush(self) -> None:
        """Store the rows that were added, together with those of small files, so that the files stay few."""
        if not self._waiting:
            return
        merged, size_bytes = [], self._waiting_bytes
        for shard in sorted(self.shards, key=lambda shard: shard.rows.nbytes):
            if (size_bytes := size_bytes + shard.rows.nbytes) <= SHARD_BYTES:
                merged.append(shard)
        self._replace(merged, pa.concat_batches([*(shard.rows for shard in merged), *self._waiting]))
        self._waiting, self._waiting_bytes = [], 0

    def _remove_rows(self, rows: pl.DataFrame) -> None:
        shards = list(self.shards)
        for (number,), removed in rows.group_by("shard"):
            is_kept = np.ones(shards[number].rows.num_rows, bool)
            is_kept[removed["row"].to_numpy()] = False
            self._replace([shards[number]], shards[number].rows.filter(is_kept))

    def _replace(self, old: Sequence[Shard], rows: pa.RecordBatch) -> None:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_file(sink, SCHEMA) as writer:
            writer.write_batch(rows)
        data = sink.getvalue()
        new = Shard(f"{self._folder}/{_name_of([data])}", pa.ipc.open_file(data).get_batch(0))
        replaced = {shard.key for shard in old}
        with suppress(EgodataError, OSError):
            if rows.num_rows:
                self._lake.create(new.key, data.to_pybytes())
                new = (self._lake.is_local and self._read(new.key)) or new  # which frees its memory
            for key in replaced - {new.key}:
                self._lake.store.delete(key)
        self.shards = [shard for shard in self.shards if shard.key not in (*replaced, new.key)]
        self.shards += [new] if rows.num_rows else []

    def _read(self, key: str) -> Shard | None:
        """Return a file, or None if it is gone or damaged. Its captures are then indexed again."""
        store = self._lake.store
        try:
            data = pa.memory_map(store.url(key)).read_buffer() if self._lake.is_local else store.read(key)
        except FileNotFoundError:
            return None
        if data is not None and is_intact(key, [data]):
            return Shard(key, pa.ipc.open_file(data).get_batch(0))
        with suppress(EgodataError, OSError):
            store.delete(key)
        return None


def forget(lake: Lake, captures: Collection[str]) -> None:
    """Delete these captures' embeddings, and their rows in the index of every model."""
    for capture in captures:
        with suppress(EgodataError, OSError):  # a withdrawal must never fail, and no search returns them
            embeddings.delete_embeddings(lake, capture)
    for name in lake.store.folders(FOLDER) if captures else ():
        Index(lake, f"{FOLDER}/{name}").remove(captures)


def _name_of(chunks: Iterable[Any]) -> str:
    """Every search checks every file, for which SHA-256 is too slow."""
    hasher = xxhash.xxh3_128()
    for chunk in chunks:
        hasher.update(chunk)
    return f"x{hasher.hexdigest()}{SUFFIX}"
