"""Moves uploads that were taken in from `inbox/` to `taken/`, so that nothing lists them again.

A moved file keeps its path, and still belongs to its upload. `Uploads` shows it under its key in the inbox, so a file
that arrives later is seen beside the others, and erasure finds it.
"""

import copy
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import batched
from pathlib import Path
from typing import Any, cast

from egodata_assets.capture import ledger
from egodata_assets.capture.ingest.listing import INBOX, folders_above
from egodata_assets.core import progress, settings
from egodata_assets.core.errors import StorageError
from egodata_assets.core.lake import Entry, Lake, Store
from egodata_assets.core.records.base import digest_of

TAKEN = "taken"
MARKERS = "state/_inbox_moved"  # one for each folder that has files in `taken/`, named by a digest
_FILES_AT_ONCE = 1000
_MOST_SINGLE_LOOKUPS = 500


class CannotMoveError(StorageError):
    """The lake does not let uploads be moved. Nothing is lost by it."""


def place_of(key: str) -> str:
    """Return the key to which a file or a folder of the inbox is moved."""
    return TAKEN + key.removeprefix(INBOX)


def _in_inbox(entry: Entry) -> Entry:
    return entry._replace(key=INBOX + entry.key.removeprefix(TAKEN))


def _is_upload(key: str) -> bool:
    return key.partition("/")[0] == INBOX


def _marker(folder: str) -> str:
    return f"{MARKERS}/{digest_of(ascii(folder))[:32]}"


class Uploads:
    """The lake's store, in which the inbox also has the moved files, unless a newer one has come under the same name.

    A moved file can be read once it has been listed or looked up.
    """

    def __init__(self, store: Store) -> None:
        self._store, self._moved = store, set[str]()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)

    def is_moved(self, key: str) -> bool:
        """Return whether a file was found in `taken/`."""
        return key in self._moved

    def location(self, key: str) -> str:
        """Return the key at which a file really lies."""
        return place_of(key) if key in self._moved else key

    def merged(self, in_inbox: Sequence[Entry], in_taken: Sequence[Entry]) -> list[Entry]:
        """Return one listing of both. List the inbox first, so that a file that is being moved is in one of them."""
        keys = {entry.key for entry in in_inbox}
        moved = [entry for entry in map(_in_inbox, in_taken) if entry.key not in keys]
        self._moved.update(entry.key for entry in moved)
        return sorted([*in_inbox, *moved])

    def entry(self, key: str) -> Entry | None:
        """Return a file's entry, or None if there is no such file."""
        if (entry := self._store.entry(key)) or not _is_upload(key):
            self._moved.discard(key)
            return entry
        moved = self._store.entry(place_of(key))
        return moved and self.merged([], [moved])[0]

    def read(self, key: str) -> bytes | None:
        """Return a file's contents, or None if it does not exist."""
        data = self._store.read(self.location(key))
        return self._store.read(place_of(key)) if data is None and _is_upload(key) else data

    def read_range(self, key: str, start: int, size: int) -> bytes:
        """Return `size` bytes of a file, from the offset `start`."""
        return self._store.read_range(self.location(key), start, size)

    def chunks(self, key: str) -> Iterator[bytes]:
        """Yield a file's contents in chunks."""
        return self._store.chunks(self.location(key))

    def local_path(self, key: str, cache: Path) -> Path:
        """Return a local path to a file, downloading it into `cache` if necessary."""
        return self._store.local_path(self.location(key), cache)

    def rewrite(self, key: str, data: bytes, scratch: Path) -> None:
        """Replace a file where it lies."""
        self._store.rewrite(self.location(key), data, scratch)

    def delete(self, key: str) -> None:
        """Delete a file where it lies."""
        self._store.delete(self.location(key))

    def purge(self, key: str) -> None:
        """Remove a file or a folder from both places."""
        self._store.purge(key)
        if _is_upload(key):
            self._store.purge(place_of(key))

    def list(self, prefix: str = "", *, hidden: bool = True) -> list[Entry]:
        """List the files below a folder, sorted by key."""
        entries = self._store.list(prefix, hidden=hidden)
        return (
            self.merged(entries, self._store.list(place_of(prefix), hidden=hidden)) if _is_upload(prefix) else entries
        )


def with_moved_uploads(lake: Lake) -> Lake:
    """Return the lake as it would be if no upload had been moved."""
    if isinstance(lake.store, Uploads):
        return lake
    whole = copy.copy(lake)
    whole.store = cast("Store", Uploads(lake.store))
    return whole


def moved_folders(lake: Lake, entries: Collection[Entry]) -> list[str]:
    """Return the outermost folders above these files that were moved as an upload."""
    folders = {folder for entry in entries for folder in folders_above(entry.key)} - {INBOX}
    if not folders or not (lake.is_local or lake.store.page(MARKERS, "", 1).entries):
        return []
    keys = {_marker(folder): folder for folder in folders}
    is_listed = len(keys) > _MOST_SINGLE_LOOKUPS and not lake.is_local
    markers = lake.store.list(MARKERS) if is_listed else lake.map(lake.store.entry, keys)
    moved = {keys[marker.key] for marker in markers if marker and marker.key in keys}
    return sorted(folder for folder in moved if moved.isdisjoint(folders_above(folder)))


def may_move(lake: Lake) -> bool:
    """Return whether uploads are ever moved. They are not if the inbox is a link to a folder of the user's."""
    return not settings.keeps_inbox() and not (lake.is_local and Path(lake.store.url(INBOX)).is_symlink())


def move(lake: Lake, uploads: Mapping[str, Sequence[Entry]]) -> set[str]:
    """Move the files of uploads, by their keys, and return the uploads that moved whole.

    A file that has changed since it was listed stays. So does every file while an erasure is unfinished.
    """
    folders = [key for key, files in uploads.items() if any(entry.key != key for entry in files)]
    lake.prepare_to_write()
    lake.map(lambda folder: lake.create(_marker(folder), b""), folders)  # first, or half an upload could look whole
    files, moved = list(dict.fromkeys(entry for entries in uploads.values() for entry in entries)), set[Entry]()
    with progress.task("Moving uploads that were taken in", len(files)) as advance:
        for batch in batched(files, _FILES_AT_ONCE):
            if lake.store.list(ledger.ERASURES):
                break
            answers = lake.map(lambda entry: _move_file(lake, entry), batch)
            moved.update(entry for entry, answer in zip(batch, answers, strict=True) if answer is True)
            if all(isinstance(answer, StorageError) for answer in answers):
                raise CannotMoveError(
                    f"Uploads that were taken in cannot be moved to {lake.store.url(TAKEN)}, so they are still listed. "
                    f"Allow that as deploy/policies/pipeline.json does, or set EGODATA_KEEP_INBOX=1. {answers[0]}"
                )
            advance(len(batch))
    for folder in folders if lake.is_local else ():
        _remove_if_empty(Path(lake.store.url(folder)))
    return {key for key, entries in uploads.items() if moved.issuperset(entries)}


def _move_file(lake: Lake, entry: Entry) -> bool | StorageError:
    try:
        return lake.store.move(entry, place_of(entry.key))
    except StorageError as error:
        return error


def _remove_if_empty(folder: Path) -> None:
    for inner, _, _ in folder.walk(top_down=False):
        with suppress(OSError):
            inner.rmdir()


def purge_replaced(store: Store) -> None:
    """Purge each moved file that a newer upload has replaced, and earlier versions. An erasure cannot see those."""
    in_inbox = {entry.key for entry in store.list(INBOX)}
    for entry in store.list(TAKEN):
        if _in_inbox(entry).key in in_inbox:
            store.purge(entry.key)
    for version in store.earlier(TAKEN):
        store.purge_version(version)
