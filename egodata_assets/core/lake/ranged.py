"""Reads parts of a stored file, without a local copy of it."""

import io
import os
from typing import NamedTuple, override

from egodata_assets.core.lake.store import Source


class StoredFile(NamedTuple):
    """A file's key and size."""

    key: str
    size_bytes: int


class RangedFile(io.RawIOBase):
    """A seekable view of a stored file. It keeps no handle open, since a batch may have thousands of zips."""

    def __init__(self, source: Source, file: StoredFile) -> None:
        self._source, self._file, self._position = source, file, 0

    @override
    def readable(self) -> bool:
        return True

    @override
    def seekable(self) -> bool:
        return True

    @override
    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (position := offset + (0, self._position, self._file.size_bytes)[whence]) < 0:
            raise OSError("it is too short")
        self._position = position
        return position

    @override
    def readall(self) -> bytes:
        return self.read(self._file.size_bytes)

    @override
    def read(self, size: int = -1, /) -> bytes:
        left = self._file.size_bytes - self._position
        size = left if size < 0 else min(size, left)
        data = self._source.read_range(self._file.key, self._position, size) if size > 0 else b""
        self._position += len(data)
        return data
