"""Reads rows of Zarr v2 arrays from a folder or a zip.

Only the codecs listed here are run. The Zarr library is avoided because its codecs include `pickle`.
"""

import json
import math
import re
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from egodata_assets.core.records.streams import FaultKind
from egodata_assets.sources.readers.base import ReadError, UnsupportedFieldError

DESCRIPTION, ATTRIBUTES = ".zarray", ".zattrs"
_MAX_CHUNK_BYTES = 2**30
_BYTE_CODECS = ("blosc", "zstd", "zlib")
_PICTURE_CODECS = ("jpegxl", "jpeg2k")
_NUMERIC_DTYPE = re.compile(r"[<>|](b1|[iu][1248]|f[248])")


@dataclass(frozen=True)
class Store:
    """The files of a Zarr store: their names, and a function that reads one."""

    names: Collection[str]
    read: Callable[[str], bytes]

    def arrays(self, prefix: str = "") -> list[str]:
        """Return the paths of the arrays that start with `prefix`."""
        ending = f"/{DESCRIPTION}"
        return sorted(
            name.removesuffix(ending) for name in self.names if name.endswith(ending) and name.startswith(prefix)
        )

    def attributes(self) -> Iterator[str]:
        """Yield each attribute as `PATH@NAME`. A `.zattrs` file that does not parse is yielded by its own name."""
        for name in sorted(name for name in self.names if name.rpartition("/")[2] == ATTRIBUTES):
            try:
                keys = [*json.loads(self.read(name)).keys()]
            except (ValueError, AttributeError, RecursionError):
                yield name
            else:
                yield from (f"{name.rpartition('/')[0] or '/'}@{key}" for key in keys)

    def other_files(self) -> list[str]:
        """Return the files that are neither Zarr metadata nor part of an array."""
        arrays = tuple(f"{name}/" for name in self.arrays())
        visible = (name for name in self.names if name.rpartition("/")[2][:1] not in ("", "."))
        return sorted(name for name in visible if not name.startswith(arrays))

    def read_required(self, name: str) -> bytes:
        """Return a file's bytes, or raise `ReadError` if it is missing."""
        # Zarr would fill in a missing chunk, which would hide an incomplete copy.
        if name not in self.names:
            cause = f"{name} is missing. Copy the buffer again, or save it with `write_empty_chunks`."
            raise ReadError(cause, kind=FaultKind.DAMAGED)
        return self.read(name)


@contextmanager
def open_zip(path: Path) -> Iterator[Store]:
    """Open a zip file as a Zarr store."""

    def read(name: str) -> bytes:
        if members[name].file_size > _MAX_CHUNK_BYTES:
            raise ReadError(f"{name} is over {_MAX_CHUNK_BYTES >> 30} GB. Save the buffer in smaller chunks.")
        try:
            return archive.read(members[name])
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError) as error:
            raise ReadError(f"{name} cannot be unzipped ({error}).", kind=FaultKind.DAMAGED) from None

    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, NotImplementedError):
        with path.open("rb") as file:
            if file.read(2) == b"PK":
                raise ReadError("it is truncated or damaged.", kind=FaultKind.DAMAGED) from None
        raise ReadError("it is not a zip file.", kind=FaultKind.NOT_A_RECORDING) from None
    with archive:
        # Zarr zips the store's contents, but a person usually zips the folder, which adds a prefix.
        root = min(
            (n.removesuffix(".zgroup") for n in archive.namelist() if n.endswith("/.zgroup")), key=len, default=""
        )
        root = "" if ".zgroup" in archive.NameToInfo else root
        members = {info.filename.removeprefix(root): info for info in archive.infolist()}
        yield Store(members, read)


class Array:
    """One array of a Zarr store."""

    def __init__(self, store: Store, name: str) -> None:
        self._store, self.name = store, name
        try:
            metadata = json.loads(store.read_required(f"{name}/{DESCRIPTION}"))
            self.shape, self._chunks = (tuple(int(size) for size in metadata[key]) for key in ("shape", "chunks"))
            self._order, self._separator = metadata["order"], metadata.get("dimension_separator") or "."
            self._codec = str((metadata["compressor"] or {"id": ""})["id"]).removeprefix("imagecodecs_")
            if len(self.shape) != len(self._chunks) or min((*self._chunks, 1)) < 1 or min((*self.shape, 0)) < 0:
                raise ValueError("its shape and chunks do not fit")
            self._is_numeric = _NUMERIC_DTYPE.fullmatch(str(metadata["dtype"]))
            self.dtype = np.dtype(metadata["dtype"] if self._is_numeric else "u1")
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
            raise ReadError(f"{name}/{DESCRIPTION} cannot be read ({error!r:.80}). Copy the buffer again.") from None
        self._has_filters = bool(metadata.get("filters"))

    def require_supported(self) -> None:
        """Raise `UnsupportedFieldError` if the array's type, codec or chunk size cannot be read."""
        if not self._is_numeric or not self.shape:
            raise UnsupportedFieldError("it has no rows of numbers")
        if self._has_filters:
            raise UnsupportedFieldError("it has filters")
        if self._codec not in ("", *_BYTE_CODECS, *_PICTURE_CODECS):
            raise UnsupportedFieldError(f"its codec is `{self._codec[:40]}`")
        row_bytes = math.prod(map(max, self.shape[1:], self._chunks[1:])) * self.dtype.itemsize
        if self._chunks[0] * row_bytes > _MAX_CHUNK_BYTES:
            raise UnsupportedFieldError(f"its chunks are over {_MAX_CHUNK_BYTES >> 30} GB")

    @property
    def is_supported(self) -> bool:
        """Return whether the array's rows can be read."""
        try:
            self.require_supported()
        except UnsupportedFieldError:
            return False
        return True

    def chunk_names(self, start: int, end: int) -> list[str]:
        """Return the names of the chunk files that hold the rows from `start` up to `end`."""
        return [
            self._chunk_name(chunk_index)
            for block in self._blocks(start, end)
            for chunk_index in self._chunk_indices(block)
        ]

    def rows(self, start: int, end: int) -> Iterator[NDArray[Any]]:
        """Yield the rows from `start` up to `end`, one chunk's worth at a time."""
        try:
            self.require_supported()
        except UnsupportedFieldError as error:
            raise ReadError(f"`{self.name}` is not read, as {error}. Save it as UMI does.") from None
        for block in self._blocks(start, end):
            rows = np.empty((self._chunks[0], *self.shape[1:]), self.dtype)
            for chunk_index in self._chunk_indices(block):
                spans = (
                    slice(n * size, (n + 1) * size) for n, size in zip(chunk_index[1:], self._chunks[1:], strict=True)
                )
                target = rows[:, *spans]
                target[...] = self._decode_chunk(self._chunk_name(chunk_index))[
                    *map(slice, target.shape)
                ]  # edge chunks are padded
            first = block * self._chunks[0]
            yield rows[max(start - first, 0) : end - first]

    def _blocks(self, start: int, end: int) -> range:
        return range(start // self._chunks[0], -(-end // self._chunks[0]) if end > start else 0)

    def _chunk_indices(self, block: int) -> Iterator[tuple[int, ...]]:
        counts = (-(-size // chunk) for size, chunk in zip(self.shape[1:], self._chunks[1:], strict=True))
        return product([block], *map(range, counts))

    def _chunk_name(self, chunk_index: tuple[int, ...]) -> str:
        return f"{self.name}/{self._separator.join(map(str, chunk_index))}"

    def _decode_chunk(self, name: str) -> NDArray[Any]:
        import imagecodecs

        data: Any = self._store.read_required(name)
        try:
            # Decoding into a buffer of the stated size keeps a chunk from growing beyond it.
            if self._codec in _PICTURE_CODECS:
                out = np.empty([size for size in self._chunks if size > 1], self.dtype)
                return np.reshape(getattr(imagecodecs, f"{self._codec}_decode")(data, out=out), self._chunks)
            if self._codec:
                size = math.prod(self._chunks) * self.dtype.itemsize
                data = getattr(imagecodecs, f"{self._codec}_decode")(data, out=bytearray(size))
            return np.frombuffer(data, self.dtype).reshape(self._chunks, order=self._order)
        except (RuntimeError, ValueError) as error:
            raise ReadError(f"{name} does not decode ({error!s:.80}).", kind=FaultKind.DAMAGED) from None
