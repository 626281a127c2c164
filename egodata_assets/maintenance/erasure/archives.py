"""Lets an erasure treat a zip in the inbox as a folder, and rewrite it without the erased files."""

import zipfile
from base64 import b64decode
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from egodata_assets.capture.ingest import inbox, taken
from egodata_assets.capture.ingest.archives import ZipSource, is_archive
from egodata_assets.capture.ingest.discover import as_text, holds_takes, is_clutter
from egodata_assets.capture.ingest.listing import folders_above
from egodata_assets.core.lake import Entry, Lake, open_store
from egodata_assets.core.lake.store import Source, Version
from egodata_assets.core.records.base import Record


class UnzippedInbox:
    """A read-only view of the inbox, with each zip of takes as a folder of the same name."""

    def __init__(self, lake: Lake) -> None:
        self._store = store = lake.store
        entries = store.list(inbox.INBOX)
        zips = (entry for entry in entries if is_archive(entry.key))
        opened = lake.map_by(lambda entry: ZipSource(store, entry) if holds_takes(store, entry) else None, zips)
        self.archives = {entry.key: archive for entry, archive in opened.items() if archive}
        self._entries = {entry.key: entry for entry in entries if entry.key not in self.archives}
        for key, archive in self.archives.items():
            self._entries |= {
                f"{key}/{member.key}": member._replace(key=f"{key}/{member.key}") for member in archive.list()
            }

    def archive_of(self, key: str) -> str | None:
        """Return the key of the zip that contains a key, or None for a plain file."""
        return next((folder for folder in folders_above(key) if folder in self.archives), None)

    def _locate(self, key: str) -> tuple[Source, str]:
        archive = self.archive_of(key)
        return (self.archives[archive], key.removeprefix(f"{archive}/")) if archive else (self._store, key)

    def url(self, key: str = "") -> str:
        """Return the URL that a key would have in the store."""
        return self._store.url(key)

    def entry(self, key: str) -> Entry | None:
        """Return the entry of a file, in a zip or not, or None if there is none."""
        return self._entries.get(key)

    def list(self, prefix: str = inbox.INBOX, *, hidden: bool = True) -> list[Entry]:
        """List the files below a folder, sorted by key. Hidden files are always included."""
        return sorted(entry for key, entry in self._entries.items() if key.startswith(f"{prefix}/"))

    def read(self, key: str) -> bytes | None:
        """Return a file's contents, or None if it does not exist."""
        source, inner = self._locate(key)
        return source.read(inner)

    def read_range(self, key: str, start: int, size: int) -> bytes:
        """Return `size` bytes of a file, from the offset `start`."""
        source, inner = self._locate(key)
        return source.read_range(inner, start, size)

    def chunks(self, key: str) -> Iterator[bytes]:
        """Yield a file's contents in chunks."""
        source, inner = self._locate(key)
        return source.chunks(inner)

    def local_path(self, key: str, cache: Path) -> Path:
        """Return a local path to a file, fetching it into `cache` if necessary."""
        source, inner = self._locate(key)
        return source.local_path(inner, cache)


@contextmanager
def earlier_archive(lake: Lake, version: Version) -> Iterator[ZipSource]:
    """Fetch and open a zip that a bucket keeps as an earlier version."""
    with lake.new_folder() as folder:
        with (folder / "zip").open("wb") as file:
            file.writelines(lake.store.chunks_of(version))
        yield ZipSource(copy := open_store(str(folder)), copy.list()[0])


class ArchiveEdit(Record):
    """The rewrite of a zip that other captures need. It gets a new key, so that a crash always leaves one copy."""

    key: str
    version: str
    new_key: str
    without: tuple[str, ...]  # the files and folders to drop
    replaced: dict[str, tuple[str, str]] = {}  # label files by path: the new path, and the contents in base64

    def apply(self, lake: Lake) -> None:
        """Write the new zip and purge the old one, unless that has changed since. Safe to repeat."""
        store = lake.store
        entry = store.entry(self.key)
        if not entry or not (
            entry.version == self.version or store.entry(taken.place_of(self.key))
        ):  # a move changes it
            return
        archive, dropped = ZipSource(store, entry), tuple(f"{path}/" for path in self.without)
        kept = [
            member.key
            for member in archive.list()
            if not f"{member.key}/".startswith(dropped) and not is_clutter(member.key)
        ]
        if kept and not store.entry(self.new_key):
            with lake.new_folder() as folder:
                with zipfile.ZipFile(folder / "zip", "w") as output:
                    for path in kept:
                        new_path, contents = self.replaced.get(path, (path, None))
                        with output.open(as_text(new_path), "w", force_zip64=True) as file:
                            file.writelines(archive.chunks(path) if contents is None else [b64decode(contents)])
                store.create_from(self.new_key, folder / "zip", lake.scratch)
        lake.purge(self.key)
