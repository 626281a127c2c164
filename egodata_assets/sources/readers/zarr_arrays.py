"""Rows of Zarr v2 arrays, in a folder or a zip. Only the codecs named here run: Zarr's own include `pickle`."""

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
from egodata_assets.sources.readers.base import ReadError

DESCRIPTION, ATTRIBUTES = ".zarray", ".zattrs"
_MAX_CHUNK_BYTES = 2**30
_BYTE_CODECS = ("blosc", "zstd", "zlib")
_PICTURE_CODECS = ("jpegxl", "jpeg2k")
_NUMBERS = re.compile(r"[<>|](b1|[iu][1248]|f[248])")


@dataclass(frozen=True)
class Store:
    names: Collection[str]
    read: Callable[[str], bytes]

    def arrays(self, prefix: str = "") -> list[str]:
        ending = f"/{DESCRIPTION}"
        return sorted(n.removesuffix(ending) for n in self.names if n.endswith(ending) and n.startswith(prefix))

    def attributes(self) -> Iterator[str]:
        """Yield each as `PATH@NAME`, or its file's name if that does not parse."""
        for name in sorted(name for name in self.names if name.rpartition("/")[2] == ATTRIBUTES):
            try:
                keys = [*json.loads(self.read(name)).keys()]
            except (ValueError, AttributeError, RecursionError):
                yield name
            else:
                yield from (f"{name.rpartition('/')[0] or '/'}@{key}" for key in keys)

    def other_files(self) -> list[str]:
        """Return the files that are neither Zarr's own nor in an array."""
        arrays = tuple(f"{name}/" for name in self.arrays())
        visible = (name for name in self.names if name.rpartition("/")[2][:1] not in ("", "."))
        return sorted(name for name in visible if not name.startswith(arrays))

    def whole(self, name: str) -> bytes:
        # Zarr reads an absent chunk as a fill value, which cannot be told from a copy that is incomplete.
        if name not in self.names:
            cause = f"{name} is missing. Copy the buffer again, or save it with `write_empty_chunks`."
            raise ReadError(cause, kind=FaultKind.DAMAGED)
        return self.read(name)


@contextmanager
def zipped(path: Path) -> Iterator[Store]:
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
        # Zarr zips the store's contents, and a person its folder.
        root = min(
            (n.removesuffix(".zgroup") for n in archive.namelist() if n.endswith("/.zgroup")), key=len, default=""
        )
        root = "" if ".zgroup" in archive.NameToInfo else root
        members = {each.filename.removeprefix(root): each for each in archive.infolist()}
        yield Store(members, read)


class Array:
    def __init__(self, store: Store, name: str) -> None:
        self._store, self.name = store, name
        try:
            stated = json.loads(store.whole(f"{name}/{DESCRIPTION}"))
            self.shape, self._chunks = (tuple(int(size) for size in stated[key]) for key in ("shape", "chunks"))
            self._order, self._separator = stated["order"], stated.get("dimension_separator") or "."
            self._codec = str((stated["compressor"] or {"id": ""})["id"]).removeprefix("imagecodecs_")
            if len(self.shape) != len(self._chunks) or min((*self._chunks, 1)) < 1 or min((*self.shape, 0)) < 0:
                raise ValueError("its shape and chunks do not fit")
            is_numeric = _NUMBERS.fullmatch(str(stated["dtype"]))
            self.dtype = np.dtype(stated["dtype"] if is_numeric else "u1")
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
            raise ReadError(f"{name}/{DESCRIPTION} cannot be read ({error!r:.80}). Copy the buffer again.") from None
        self.why_unreadable = None
        if not is_numeric or not self.shape:
            self.why_unreadable = "it has no rows of numbers"
        elif stated.get("filters") or self._codec not in ("", *_BYTE_CODECS, *_PICTURE_CODECS):
            self.why_unreadable = "it has filters" if stated.get("filters") else f"its codec is `{self._codec[:40]}`"
        elif (
            self._chunks[0] * math.prod(map(max, self.shape[1:], self._chunks[1:])) * self.dtype.itemsize
            > _MAX_CHUNK_BYTES
        ):
            self.why_unreadable = f"its chunks are over {_MAX_CHUNK_BYTES >> 30} GB"

    def chunk_names(self, start: int, end: int) -> list[str]:
        return [self._name_of(place) for block in self._blocks(start, end) for place in self._places(block)]

    def rows(self, start: int, end: int) -> Iterator[NDArray[Any]]:
        """One chunk's worth at a time."""
        if self.why_unreadable:
            raise ReadError(f"`{self.name}` is not read, as {self.why_unreadable}. Save it as UMI does.")
        for block in self._blocks(start, end):
            rows = np.empty((self._chunks[0], *self.shape[1:]), self.dtype)
            for place in self._places(block):
                spans = (slice(n * size, (n + 1) * size) for n, size in zip(place[1:], self._chunks[1:], strict=True))
                target = rows[:, *spans]
                target[...] = self._chunk(self._name_of(place))[*map(slice, target.shape)]  # edge chunks are padded
            first = block * self._chunks[0]
            yield rows[max(start - first, 0) : end - first]

    def _blocks(self, start: int, end: int) -> range:
        return range(start // self._chunks[0], -(-end // self._chunks[0]) if end > start else 0)

    def _places(self, block: int) -> Iterator[tuple[int, ...]]:
        counts = (-(-size // chunk) for size, chunk in zip(self.shape[1:], self._chunks[1:], strict=True))
        return product([block], *map(range, counts))

    def _name_of(self, place: tuple[int, ...]) -> str:
        return f"{self.name}/{self._separator.join(map(str, place))}"

    def _chunk(self, name: str) -> NDArray[Any]:
        import imagecodecs

        data: Any = self._store.whole(name)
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
