"""Keeps the files that a browser sends, outside the lake, until they are ingested or given up.

They lie in a work folder of this process, so they need no right to write to the inbox, and no sensor can take them.
"""

import secrets
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, override

from pydantic import Field

from egodata_assets.core.errors import CannotStoreError, EgodataError, UsageError
from egodata_assets.core.lake import Lake
from egodata_assets.core.lake.local import LocalStore
from egodata_assets.core.records.base import Record, now

MOST_FILES, MOST_UPLOADS = 100_000, 50
IDLE_S = 3600  # after which an upload is given up
_SWEEP_S = 10
_SPARE_BYTES = 2**28  # for the clips and records that an ingest writes
_LONGEST_NAME_BYTES, _LONGEST_PATH_BYTES = 255, 1000
# It outlives this process by a moment, however that ends, and removes the folder.
_REMOVE_AT_THE_END = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], True)"
_GONE = "This upload is no longer on the server: {}. Nothing more of it is ingested. Choose the files again."


class GoneError(EgodataError):
    """A request about an upload that has ended."""


class SentFile(Record):
    """A file as the browser announces it."""

    path: str
    size_bytes: int = Field(ge=0)
    changed_ms: int = 0


class _SentFiles(LocalStore):
    """An upload's files, under an address that names no folder of the server's, since the lake keeps it."""

    def __init__(self, root: Path, address: str) -> None:
        super().__init__(root)
        self._address = address

    @override
    def url(self, key: str = "") -> str:
        return f"{self._address}/{key}".removesuffix("/")


@dataclass
class StagedUpload:
    """The files that one person has chosen for one ingest."""

    id: str
    by: str
    folder: Path
    store: LocalStore  # has only the files that arrived whole
    erasures: set[str]  # the tombstones that the lake had when it began
    files: dict[str, SentFile] = field(default_factory=dict)
    arrived: set[str] = field(default_factory=set)
    used_s: float = field(default_factory=time.monotonic)
    is_being_ingested: bool = False

    @property
    def missing(self) -> list[str]:
        """Return the files that were announced and have not arrived whole."""
        return [path for path in self.files if path not in self.arrived]

    def touch(self) -> None:
        """Note that somebody is still at work on it."""
        self.used_s = time.monotonic()


class Staging:
    """One server's uploads. Open it with `staging_for`."""

    def __init__(self, lake: Lake, folder: Path) -> None:
        self._lake, self._folder, self._lock = lake, folder, threading.RLock()
        self._uploads: dict[str, StagedUpload] = {}
        self._ended: dict[str, str] = {}  # why, by id

    def room_bytes(self) -> int:
        """Return the size of the largest upload that fits. Each file is on the disk twice while it is ingested."""
        with self._lock:
            uploads = self._uploads.values()
            promised = sum(f.size_bytes * (2 - (f.path in u.arrived)) for u in uploads for f in u.files.values())
        return max(shutil.disk_usage(self._folder).free - _SPARE_BYTES - promised, 0) // 2

    def of(self, by: str) -> list[StagedUpload]:
        """Return a person's uploads that wait to be ingested."""
        with self._lock:
            return [upload for upload in self._uploads.values() if upload.by == by and not upload.is_being_ingested]

    def get(self, upload_id: str, by: str | None) -> StagedUpload:
        """Return an upload that can still be changed. `by` is who asks, where people are signed in."""
        with self._lock:
            upload = self._uploads.get(upload_id)
            if not upload or by not in (None, upload.by):
                raise GoneError(_GONE.format(self._ended.get(upload_id, "it has ended, or the server was restarted")))
            if upload.is_being_ingested:
                raise GoneError("This upload is being ingested already.")
            upload.touch()
            return upload

    def announce(self, upload: StagedUpload | None, files: Sequence[SentFile], by: str) -> StagedUpload:
        """Add files to an upload, or begin one. If any is refused, none is added."""
        erasures = set() if upload else self._erasures()
        with self._lock:
            known = upload.files if upload else {}
            merged = _with_files(known, files)
            needed, room = sum(merged[path].size_bytes for path in merged.keys() - known), self.room_bytes()
            if needed > room:
                raise CannotStoreError(
                    f"These files have {needed / 1e9:,.1f} GB, and the server's disk has room for {room / 1e9:,.1f} "
                    "GB. Choose fewer at a time, or free some space there."
                )
            upload = upload or self._begin(by, erasures)
            upload.files = merged
            return upload

    @contextmanager
    def receiving(self, upload: StagedUpload, path: str, size_bytes: int) -> Iterator[BinaryIO]:
        """Yield a file to write to. It joins the upload only if the block ends well and it has its whole size."""
        if not (sent := upload.files.get(path)) or sent.size_bytes != size_bytes:
            raise UsageError(f"{path} was not announced with this size. If it has changed, remove it and add it again.")
        draft, target = self._folder / secrets.token_hex(), upload.store.root / path
        try:
            with draft.open("xb") as file:
                yield file
            if draft.stat().st_size != size_bytes:
                raise EgodataError(f"{path} did not arrive whole. Try again.")
            with self._lock:
                if self.get(upload.id, None).files.get(path) != sent:
                    raise EgodataError(f"{path} was removed from the upload.")
                if path not in upload.arrived:
                    target.parent.mkdir(parents=True, exist_ok=True)
                    target.hardlink_to(draft)  # which fails on a disk that takes two of the names for one
                    upload.arrived.add(path)
        finally:
            draft.unlink(missing_ok=True)

    def remove(self, upload: StagedUpload, name: str) -> None:
        """Take a file or a whole folder out of an upload."""
        with self._lock:
            paths = {path for path in upload.files if f"{path}/".startswith(f"{name}/")}
            upload.files = {path: file for path, file in upload.files.items() if path not in paths}
            if paths:
                upload.arrived -= paths
                upload.store.purge(name)

    def seal(self, upload: StagedUpload) -> None:
        """Reserve an upload for its ingest, or raise if a file of it has not arrived."""
        with self._lock:
            require_whole(self.get(upload.id, None))
            upload.is_being_ingested = True

    def discard(self, upload: StagedUpload, why: str) -> None:
        """Delete an upload's files."""
        with self._lock:
            self._uploads.pop(upload.id, None)
            self._ended = dict([*self._ended.items()][-MOST_UPLOADS:]) | {upload.id: why}
        shutil.rmtree(upload.folder, ignore_errors=True)

    def sweep(self) -> None:
        """Delete the uploads that were abandoned, and all that began before an erasure, which cannot see into them."""
        with self._lock:
            waiting = [upload for upload in self._uploads.values() if not upload.is_being_ingested]
            for upload in (upload for upload in waiting if time.monotonic() - upload.used_s > IDLE_S):
                self.discard(upload, "it was left alone for an hour")
        erasures = self._erasures() if waiting else set()
        with self._lock:
            for upload in (upload for upload in waiting if erasures - upload.erasures and not upload.is_being_ingested):
                self.discard(upload, "something was erased from the lake, and no copy of that may stay")

    def _begin(self, by: str, erasures: set[str]) -> StagedUpload:
        if len(self._uploads) >= MOST_UPLOADS:
            raise EgodataError(f"The server has {MOST_UPLOADS} uploads under way. Try again when some have ended.")
        upload_id = secrets.token_hex(16)
        (folder := self._folder / upload_id).mkdir()
        address = f"browser://{now():%Y-%m-%d-%H%M}-{secrets.token_hex(2)}/upload"
        self._uploads[upload_id] = StagedUpload(upload_id, by, folder, _SentFiles(folder, address), erasures)
        return self._uploads[upload_id]

    def _erasures(self) -> set[str]:
        return {entry.key for entry in self._lake.tombstones()}


def require_whole(upload: StagedUpload) -> None:
    """Raise unless every file of an upload has arrived."""
    if missing := upload.missing:
        raise EgodataError(f"{missing[0]} has not arrived. Send it again, or remove it.")
    if not upload.files:
        raise UsageError("The upload has no files. Choose some first.")


@contextmanager
def staging_for(lake: Lake) -> Iterator[Staging]:
    """Open a place for uploads, which is removed with them when the block or the process ends."""
    with ExitStack() as cleanup:
        folder = cleanup.enter_context(lake.with_own_scratch()).scratch / "uploads"
        folder.mkdir(0o700)
        command = [sys.executable, "-I", "-S", "-c", _REMOVE_AT_THE_END, str(folder)]
        cleanup.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True))
        staging, has_ended = Staging(lake, folder), threading.Event()
        cleanup.callback(has_ended.set)

        def keep_sweeping() -> None:
            while not has_ended.wait(_SWEEP_S):
                with suppress(EgodataError, OSError):  # a lake that does not answer is asked again
                    staging.sweep()

        threading.Thread(target=keep_sweeping, daemon=True).start()
        yield staging


def _with_files(known: dict[str, SentFile], added: Collection[SentFile]) -> dict[str, SentFile]:
    files = dict(known)
    for file in added:
        _check_path(file.path)
        if files.setdefault(file.path, file) != file:
            raise UsageError(
                f"The upload has another file named {file.path}. Remove that one, or put each in a folder of its own."
            )
        if len(files) > MOST_FILES:
            raise UsageError(f"An upload has at most {MOST_FILES:,} files. Send them in parts, or as one zip.")
    folders = {path[:end] for path in files for end, character in enumerate(path) if character == "/"}
    if clashes := folders & files.keys():
        raise UsageError(f"{min(clashes)} is the name of both a file and a folder. Rename one.")
    return files


def _check_path(path: str) -> None:
    names = path.split("/")
    if {"", ".", ".."} & {*names} or "\0" in path:
        raise UsageError(f"{path[:200]!r} is not the path of a file inside the upload. Rename it.")
    if len(path.encode()) > _LONGEST_PATH_BYTES or any(len(name.encode()) > _LONGEST_NAME_BYTES for name in names):
        raise UsageError(
            f"{path[:200]!r}: a name has at most {_LONGEST_NAME_BYTES} bytes, and a path {_LONGEST_PATH_BYTES:,}."
        )
