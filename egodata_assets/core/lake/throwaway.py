"""A lake that lasts for one look at a source. It reads originals where they lie, and keeps its records in memory."""

import hashlib
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import override

from egodata_assets.core.lake.checksums import checksum_of
from egodata_assets.core.lake.lake import Lake
from egodata_assets.core.lake.local import LocalStore
from egodata_assets.core.lake.steps import Derived
from egodata_assets.core.lake.store import Entry, Source
from egodata_assets.core.records.base import Checksum, Record


class _MemoryStore(LocalStore):
    """Records are in memory. Tables are files, since other libraries open them, and are never flushed to the disk."""

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self._records: dict[str, bytes] = {}

    @override
    def entry(self, key: str) -> Entry | None:
        return Entry(key, len(self._records[key]), "", 0) if key in self._records else None

    @override
    def list(self, prefix: str = "", *, hidden: bool = True) -> list[Entry]:
        folder = prefix.rstrip("/") + "/" * bool(prefix)
        return [Entry(key, len(data), "", 0) for key, data in sorted(self._records.items()) if key.startswith(folder)]

    @override
    def read(self, key: str) -> bytes | None:
        return self._records.get(key)

    @override
    def create(self, key: str, data: bytes, scratch: Path) -> bool:
        is_new = key not in self._records
        self._records.setdefault(key, data)
        return is_new

    @override
    def create_folder(self, prefix: str, folder: Path, cache: Path) -> None:
        folder.rename(self.folder_of(prefix))

    @override
    def delete(self, key: str) -> None:
        self._records.pop(key, None)

    def folder_of(self, prefix: str) -> Path:
        """Return where a step's files are. The last part of its prefix is unique."""
        return self.root / prefix.rpartition("/")[2]


class _ThrowawayLake(Lake):
    def __init__(self, folder: Path, downloads: Path, hashes_files: bool) -> None:
        self._memory = _MemoryStore(folder)
        super().__init__(self._memory, ExitStack())
        self._downloads, self._hashes_files = downloads, hashes_files
        self._originals: dict[str, Path] = {}

    @cached_property
    @override
    def scratch(self) -> Path:
        return self._memory.root

    @override
    def keep_original(self, source: Source, entry: Entry) -> Checksum:
        path = source.local_path(entry.key, self._downloads)
        by_name = hashlib.sha256(ascii(source.url(entry.key)).encode()).hexdigest()
        checksum = checksum_of(path) if self._hashes_files else Checksum(sha256=by_name, size_bytes=entry.size_bytes)
        self._originals[checksum.sha256] = path
        return checksum

    @override
    def original(self, checksum: Checksum) -> Path:
        return self._originals[checksum.sha256]

    @override
    def payload[T: Record](self, record: Derived[T], name: str) -> Path:
        return self._memory.folder_of(record.folder) / name


@contextmanager
def throwaway_lake(parent: Path, *, hashes_files: bool) -> Iterator[Lake]:
    """Yield an empty lake in a new folder under `parent`, and remove it afterwards.

    Files from a zip or a bucket are fetched into `parent`, and stay there for the next lake. Without `hashes_files`,
    an original goes by its address, which spares reading a file that many episodes share once for each of them.
    """
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        yield _ThrowawayLake(Path(folder), parent, hashes_files)
