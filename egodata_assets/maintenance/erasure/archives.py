"""Zips of takes in the inbox. An erasure sees each as a folder, and writes it again without what goes."""

import zipfile
from base64 import b64decode
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from egodata_assets.capture.ingest import inbox
from egodata_assets.capture.ingest.archives import ZipSource
from egodata_assets.capture.ingest.discover import as_text, holds_takes, is_clutter
from egodata_assets.core.lake import Entry, Lake, open_store
from egodata_assets.core.lake.store import Source, Version
from egodata_assets.core.records.base import Record


class UnzippedInbox:
    """The inbox, with each zip of takes as a folder of the same name."""

    def __init__(self, store: Source) -> None:
        self._store, entries = store, store.list(inbox.INBOX)
        self.archives = {entry.key: ZipSource(store, entry) for entry in entries if holds_takes(store, entry)}
        self._entries = {entry.key: entry for entry in entries if entry.key not in self.archives}
        for key, archive in self.archives.items():
            self._entries |= {f"{key}/{each.key}": each._replace(key=f"{key}/{each.key}") for each in archive.list()}

    def archive_of(self, key: str) -> str | None:
        return next((archive for archive in self.archives if key.startswith(f"{archive}/")), None)

    def _where(self, key: str) -> tuple[Source, str]:
        archive = self.archive_of(key)
        return (self.archives[archive], key.removeprefix(f"{archive}/")) if archive else (self._store, key)

    def url(self, key: str = "") -> str:
        return self._store.url(key)

    def entry(self, key: str) -> Entry | None:
        return self._entries.get(key)

    def list(self, prefix: str = inbox.INBOX, *, hidden: bool = True) -> list[Entry]:
        return sorted(entry for key, entry in self._entries.items() if key.startswith(f"{prefix}/"))

    def read(self, key: str) -> bytes | None:
        source, inner = self._where(key)
        return source.read(inner)

    def read_range(self, key: str, start: int, size: int) -> bytes:
        source, inner = self._where(key)
        return source.read_range(inner, start, size)

    def chunks(self, key: str) -> Iterator[bytes]:
        source, inner = self._where(key)
        return source.chunks(inner)

    def local_path(self, key: str, cache: Path) -> Path:
        source, inner = self._where(key)
        return source.local_path(inner, cache)


@contextmanager
def earlier_archive(lake: Lake, version: Version) -> Iterator[ZipSource]:
    """Fetch and open a zip that a bucket keeps as an earlier version."""
    with lake.new_folder() as folder:
        with (folder / "zip").open("wb") as file:
            file.writelines(lake.store.chunks_of(version))
        yield ZipSource(copy := open_store(str(folder)), copy.list()[0])


class ArchiveEdit(Record):
    """A zip that stays for other captures' sake. It gets a new key, so that a crash never leaves neither copy."""

    key: str
    version: str
    new_key: str
    without: tuple[str, ...]  # files and folders in it
    replaced: dict[str, tuple[str, str]] = {}  # label files in it, each with its new path and its contents in base64

    def apply(self, lake: Lake) -> None:
        store = lake.store
        if not (entry := store.entry(self.key)) or entry.version != self.version:
            return
        archive, going = ZipSource(store, entry), tuple(f"{path}/" for path in self.without)
        staying = [e.key for e in archive.list() if not f"{e.key}/".startswith(going) and not is_clutter(e.key)]
        if staying and not store.entry(self.new_key):
            with lake.new_folder() as folder:
                with zipfile.ZipFile(folder / "zip", "w") as written:
                    for path in staying:
                        new_path, contents = self.replaced.get(path, (path, None))
                        with written.open(as_text(new_path), "w", force_zip64=True) as file:
                            file.writelines(archive.chunks(path) if contents is None else [b64decode(contents)])
                store.create_from(self.new_key, folder / "zip", lake.scratch)
        lake.purge(self.key)
