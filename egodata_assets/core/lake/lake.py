"""Stores originals, derived records, numbered logs and markers, on top of any store."""

import copy
import hashlib
import json
import re
import shutil
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property, partial
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from egodata_assets.core import progress, settings
from egodata_assets.core.errors import EgodataError, ErasedError, StorageError, UsageError
from egodata_assets.core.lake.checksums import (
    checksum_of,
    checksums_in,
    has_own_checksum,
    json_with_checksum,
    json_without_checksum,
)
from egodata_assets.core.lake.steps import Derived, Step
from egodata_assets.core.lake.store import (
    REQUESTS_AT_ONCE,
    Entry,
    S3ClientFactory,
    Source,
    Store,
    open_store,
    unsuitable_server,
)
from egodata_assets.core.records.base import Checksum, Record, digest_of, now
from egodata_assets.core.records.custody import Tombstone
from egodata_assets.core.records.rows import LakeAccess
from egodata_assets.core.workdirs import workdir

if TYPE_CHECKING:
    import polars as pl

FORMAT_VERSION = 1
FORMAT_KEY = "format.json"
# A record that cannot be rebuilt leaves an empty file of the same key here, so that its loss is detected.
WITNESSES = "state/_written"
_UNWITNESSED = ("working/", "state/_", "raw/copied/", "raw/objects/", "inbox/", "taken/", "catalog/")
_CALLS_QUEUED = 10_000  # bounds memory
_MOST_READ_IN_TURN = 8
_COPYING = [threading.Lock() for _ in range(256)]  # so that episodes that share a file copy it once

type MarkerKind = Literal["pending", "changed", "unreported"]


class Lake:
    """A store with the lake's layout and its write-once rules. Get one from `open_lake`."""

    def __init__(self, store: Store, cleanup: ExitStack) -> None:
        self.store = store
        self._cleanup = cleanup
        self._home = settings.home()  # now, since another thread may be the first to need `scratch`
        self._format = self._read_format()
        self._is_ready_to_write = False
        self._intact: set[str] = set()
        self._access = LakeAccess(partial(_read_rows, store))

    @property
    def is_local(self) -> bool:
        """Return whether the lake is a folder, and not a bucket."""
        return "://" not in self.store.url()

    @cached_property
    def scratch(self) -> Path:
        """Return this process's work folder. For a local lake it is on the same disk, so a commit copies nothing."""
        parent = Path(self.store.url("tmp")) if self.is_local else self._home / "tmp"
        return self._cleanup.enter_context(workdir(parent))

    @contextmanager
    def with_own_scratch(self) -> Iterator["Lake"]:
        """Yield this lake with another work folder, which is removed on exit with all that was downloaded."""
        with ExitStack() as cleanup:
            lake = copy.copy(self)
            vars(lake).pop("scratch", None)
            lake._cleanup, lake._intact = cleanup, set()
            yield lake

    def until_closed[T](self, context: AbstractContextManager[T]) -> T:
        """Enter a context that is left when the lake is closed."""
        return self._cleanup.enter_context(context)

    @contextmanager
    def new_folder(self) -> Iterator[Path]:
        """Yield an empty folder in scratch, which is removed afterwards."""
        folder = self.scratch / uuid.uuid4().hex
        folder.mkdir()
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def map[T, R](self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Return a function's result for each item, in order. On S3 several calls wait for their answers at once."""
        if len(items := list(items)) < 2 or self.is_local:
            return [function(item) for item in items]
        with ThreadPoolExecutor(REQUESTS_AT_ONCE, initializer=settings.place_for_threads()) as threads:
            return [result for some in batched(items, _CALLS_QUEUED) for result in threads.map(function, some)]

    def map_by[T, R](self, function: Callable[[T], R], items: Iterable[T]) -> dict[T, R]:
        """Do as `map` does, and return the results by item."""
        items = list(dict.fromkeys(items))
        return dict(zip(items, self.map(function, items), strict=True))

    def fetch(self, key: str) -> Path:
        """Return a local path to an object, downloading it if necessary. Its checksum is not verified."""
        return self.store.local_path(key, self.scratch)

    def prepare_to_write(self) -> None:
        """Write the lake's format if it is new, and refuse a server that would let one write replace another.

        The test writes the format again, with the same bytes. It costs one request and stores nothing, so it is made
        at each opening that writes, and also catches a lake that was moved. Those who only read never get here.
        """
        if self._is_ready_to_write:
            return
        _ = self.scratch  # now, since threads that write would each make one
        if self._format is None:
            format_json = json.dumps({"egodata_lake": FORMAT_VERSION}).encode()
            self.store.create(FORMAT_KEY, format_json, self.scratch)
            self._format = format_json
        if not self.is_local and self.store.create(FORMAT_KEY, self._format, self.scratch):
            raise unsuitable_server(self.store.url(), "ignores")
        self._is_ready_to_write = True

    # Records

    def read[R: Record](self, key: str, model: type[R]) -> R | None:
        """Return a record, or None if it does not exist. Raise StorageError if it is damaged."""
        data = self.store.read(key)
        try:
            return (
                None if data is None else model.model_validate_json(json_without_checksum(data), context=self._access)
            )
        except ValueError as error:
            cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
            raise StorageError(f"{self.store.url(key)} is damaged ({cause}). Restore it from a backup.") from error

    def require[R: Record](self, key: str, model: type[R]) -> R:
        """Return a record. Raise StorageError if it is missing or damaged."""
        record = self.read(key, model)
        if record is None:
            raise StorageError(f"{self.store.url(key)} is missing. Restore it from a backup.")
        return record

    def create(self, key: str, content: Record | bytes) -> bool:
        """Write a record or bytes unless the key exists, and return whether this call wrote it."""
        self.prepare_to_write()
        created = self.store.create(
            key, self._serialize(content) if isinstance(content, Record) else content, self.scratch
        )
        if created and isinstance(content, Record) and not key.startswith(_UNWITNESSED):
            self.store.create(f"{WITNESSES}/{key}", b"", self.scratch)
        return created

    def rewrite(self, key: str, record: Record) -> None:
        """Replace a record, leaving no earlier version. Only erasure may do this."""
        self.store.rewrite(key, self._serialize(record), self.scratch)

    def purge(self, key: str) -> None:
        """Permanently remove a file or a folder, with its witnesses, so that it is not reported as lost."""
        if not key.startswith(_UNWITNESSED):
            self.store.purge(f"{WITNESSES}/{key}")
        self.store.purge(key)

    def get_or_create[R: Record](self, key: str, record: R) -> R:
        """Create `record`, or adopt the one that got there first."""
        return record if self.create(key, record) else self.require(key, type(record))

    # Numbered logs, which count from 1

    def last_number(self, log: str) -> int:
        """Return the number of a log's last entry, or 0 if it is empty."""
        stems = (Path(entry.key).stem for entry in self.store.list(log))
        return max((int(stem) for stem in stems if stem.isdigit()), default=0)

    def history[R: Record](self, log: str, model: type[R]) -> list[R]:
        """Return all of a log's entries, oldest first."""
        keys = [self.numbered(log, number + 1) for number in range(self.last_number(log))]
        read = partial(self.require, model=model)
        return self.map(read, keys) if len(keys) > _MOST_READ_IN_TURN else list(map(read, keys))

    def append(self, log: str, record: Record) -> int:
        """Add a record under a log's next free number, and return that number."""
        number = self.last_number(log) + 1
        while not self.create(self.numbered(log, number), record):
            number += 1
        return number

    @staticmethod
    def numbered(log: str, number: int, suffix: str = ".json") -> str:
        """Return the key of a log's entry."""
        return f"{log}/{number:06d}{suffix}"

    # Markers. Each has a unique name, so removing those that were seen never removes a newer one.

    def mark(self, kind: MarkerKind, capture: str) -> None:
        """Add a marker that says that a capture is pending, has changed, or needs a run in Dagster."""
        self.create(f"state/_{kind}/{capture}/{uuid.uuid4().hex}", b"")

    def mark_each(self, kind: MarkerKind, captures: Iterable[str]) -> None:
        """Add a marker for each of many captures."""
        for capture in (captures := list(captures))[:1]:  # alone, since the first write prepares the lake
            self.mark(kind, capture)
        self.map(lambda capture: self.mark(kind, capture), captures[1:])

    def markers_of(self, kind: MarkerKind, captures: Iterable[str]) -> dict[str, list[str]]:
        """Return the keys of some captures' markers, without listing those of any other."""
        listings = self.map(lambda capture: self.markers(kind, capture), captures)
        return {capture: keys for listing in listings for capture, keys in listing.items()}

    def markers_after(self, kind: MarkerKind, after: str, limit: int) -> tuple[dict[str, list[str]], str | None]:
        """Return up to `limit` markers that follow the key `after`, and the key to go on after if there are more."""
        entries, last = self.store.page(f"state/_{kind}", after, limit)
        keys = _by_capture(entries)
        if last and len(keys) > 1:  # the last capture may have more
            keys.popitem()
            last = next(reversed(keys.values()))[-1]
        return keys, last

    def markers(self, kind: MarkerKind, capture: str = "") -> dict[str, list[str]]:
        """Return the keys of a kind's markers by capture, for one capture or for all."""
        return _by_capture(self.store.list(f"state/_{kind}/{capture}", hidden=False))

    # Originals

    @staticmethod
    def original_key(sha256: str) -> str:
        """Return the key of the original file with this SHA-256."""
        return f"raw/objects/{sha256[:2]}/{sha256}"

    @staticmethod
    def tombstone_key(digest: str) -> str:
        """Return the key of the tombstone for a file's SHA-256 or a capture's identity."""
        return f"decisions/erased/{digest}"

    def tombstones(self) -> list[Entry]:
        """Return what every erasure has left, by which a process that lasts can tell that there was one."""
        return self.store.list(self.tombstone_key("").rpartition("/")[0])

    def refuse_if_erased(self, digest: str, what: str) -> None:
        """Raise ErasedError, naming `what`, if a digest has a tombstone."""
        if tombstone := self.read(self.tombstone_key(digest), Tombstone):
            raise ErasedError(f"{what} was erased on {tombstone.at:%Y-%m-%d}, and cannot come back. Delete this copy.")

    @staticmethod
    def copy_receipt(source: Source, entry: Entry) -> str:
        """Return the key of the record that this version of a file was copied into the raw tier."""
        return f"raw/copied/{digest_of(ascii(source.url(entry.key)), entry.size_bytes, entry.version)}.json"

    def keep_original(self, source: Source, entry: Entry) -> Checksum:
        """Stream a file into the raw tier. A file that was copied before, and has not changed, is not read again."""
        receipt = self.copy_receipt(source, entry)
        with _COPYING[hash(receipt) % len(_COPYING)]:
            return self._keep_original(source, entry, receipt)

    def _keep_original(self, source: Source, entry: Entry, receipt: str) -> Checksum:
        if (known := self.read(receipt, Checksum)) and self.store.entry(self.original_key(known.sha256)):
            return known
        self.prepare_to_write()
        hasher = hashlib.sha256()
        with self.new_folder() as folder:
            draft = folder / "original"
            with (
                draft.open("wb") as file,
                progress.task(f"Copying {Path(entry.key).name}", entry.size_bytes) as advance,
            ):
                for chunk in source.chunks(entry.key):
                    hasher.update(chunk)
                    advance(file.write(chunk))
            checksum = Checksum(sha256=hasher.hexdigest(), size_bytes=draft.stat().st_size)
            after = source.entry(entry.key)
            if not after or (after.version, checksum.size_bytes) != (entry.version, entry.size_bytes):
                raise StorageError(
                    f"{source.url(entry.key)} changed while it was copied. Try again once it is written."
                )
            self.refuse_if_erased(checksum.sha256, Path(entry.key).name)
            if not self.store.entry(self.original_key(checksum.sha256)):
                self.store.create_from(self.original_key(checksum.sha256), draft, self.scratch)
        self.create(receipt, checksum)
        return checksum

    def original(self, checksum: Checksum) -> Path:
        """Return a local path to an original, after verifying its checksum."""
        return self._verified(self.original_key(checksum.sha256), checksum)

    # Derived records

    def derive[T: Record](self, owner: str, step: Step, model: type[T], make: Callable[[Path], T]) -> Derived[T]:
        """Return a step's record, running `make` if there is none. `make` writes payloads into the given folder."""
        return self.commit(self.location_of(owner, step), step, model, make)

    @staticmethod
    def location_of(owner: str, step: Step) -> str:
        """Return the key of a step's record."""
        return f"working/{owner}/{step.method}/{step.key[:32]}/record.json"

    def commit[T: Record](
        self,
        location: str,
        step: Step,
        model: type[T],
        make: Callable[[Path], T],
        copies: Mapping[str, tuple[str, Checksum]] | None = None,
    ) -> Derived[T]:
        """Do as `derive` does, at a given key. A record that is already there is returned, whatever its step.

        `make` may add to `copies`: more payloads, each with the key and the checksum of an object that has its bytes.
        """
        if existing := self.derived(location, model):
            return existing
        self.prepare_to_write()
        with self.new_folder() as folder:
            result, copies = make(folder), copies or {}
            record = _derived_type(model)(
                location=location,
                key=step.key,
                method=step.method,
                version=step.version,
                inputs=dict(step.inputs),
                settings=to_jsonable_python(step.settings),
                status=getattr(result, "status", "complete"),
                folder=f"{location.rpartition('/')[0]}/{folder.name[:12]}",
                files=checksums_in(folder) | {name: checksum for name, (_, checksum) in sorted(copies.items())},
                result=result,
                at=now(),
            )
            if record.files:
                self.store.create_folder(record.folder, folder, self.scratch)
            self.map(
                lambda name: self.store.copy(copies[name][0], f"{record.folder}/{name}", copies[name][1].size_bytes),
                copies,
            )
        return self.get_or_create(location, record)

    def derived[T: Record](self, location: str, model: type[T]) -> Derived[T] | None:
        """Return the step record at a key, or None if there is none."""
        return self.read(location, _derived_type(model))

    def outliving[T: Record](self, location: str | None, step: Step, model: type[T]) -> Derived[T] | None:
        """Return the record at `location` if it differs from `step` only by extra inputs, such as a removed model."""
        last = self.derived(location, model) if location else None
        return last if last and last.key == replace(step, inputs={**last.inputs, **step.inputs}).key else None

    def pinned[T: Record](self, location: str, model: type[T]) -> Derived[T]:
        """Return the step record at a key. Raise StorageError if it is missing."""
        return self.require(location, _derived_type(model))

    def payload[T: Record](self, record: Derived[T], name: str) -> Path:
        """Return a local path to one of a step's files, after verifying its checksum."""
        return self._verified(f"{record.folder}/{name}", record.files[name])

    def forget[T: Record](self, record: Derived[T]) -> None:
        """Delete the cached local copies of a step's files, to free disk space."""
        for name in record.files:
            self.store.uncache(f"{record.folder}/{name}", self.scratch)

    def _serialize(self, record: Record) -> bytes:
        return json_with_checksum(record.model_dump_json(context=self._access).encode())

    def _verified(self, key: str, expected: Checksum) -> Path:
        path = self.fetch(key)
        if key not in self._intact and checksum_of(path) != expected:
            raise StorageError(f"{self.store.url(key)} no longer has its checksum. Restore it from a backup.")
        self._intact.add(key)
        return path

    def _read_format(self) -> bytes | None:
        data = self.store.read(FORMAT_KEY)
        if data is None:
            return None
        try:
            version = json.loads(data)["egodata_lake"]
        except (ValueError, KeyError, TypeError):
            raise EgodataError(
                f"{self.store.url(FORMAT_KEY)} is not a lake's format file. Check EGODATA_LAKE."
            ) from None
        if version != FORMAT_VERSION:
            raise EgodataError(
                f"{self.store.url()} has lake format {version}, and this reads {FORMAT_VERSION}. Upgrade egodata."
            )
        return data


def _read_rows(store: Store, key: str) -> "pl.DataFrame":
    import polars as pl

    if not (data := store.read(key)) or not has_own_checksum([data]):
        raise StorageError(f"{store.url(key)} is {'damaged' if data else 'missing'}. Restore it from a backup.")
    return pl.read_parquet(data)


def _by_capture(markers: Iterable[Entry]) -> dict[str, list[str]]:
    keys: dict[str, list[str]] = {}
    for entry in markers:
        keys.setdefault(entry.key.rsplit("/", 2)[1], []).append(entry.key)
    return keys


def _derived_type[T: Record](model: type[T]) -> type[Derived[T]]:
    return Derived[model]  # type: ignore[valid-type]


@contextmanager
def open_lake(location: str | None = None, s3_client: S3ClientFactory | None = None) -> Iterator[Lake]:
    """Open the lake at a folder or s3://bucket/prefix, by default EGODATA_LAKE. Its scratch is removed on exit."""
    location = location or settings.lake_location()
    for folder in (path for path in (str(settings.home()), location) if re.search(r"^/.*\[.+\]", path)):
        # Polars and LeRobot would find no table there, and Dagster no settings.
        raise UsageError(f"{folder}: libraries read `[…]` in a path as a glob pattern. Use a folder without brackets.")
    with ExitStack() as cleanup:
        yield Lake(open_store(location, s3_client), cleanup)
