"""Walks the lake's records to learn which objects must exist, their checksums, and what refers to them.

Others may write during the walk, so an object counts as missing only after a direct look-up.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import StrEnum
from itertools import batched

import polars as pl
from pydantic import BaseModel, ValidationError

from egodata_assets.capture import ledger
from egodata_assets.capture.ingest.listing import KNOWN
from egodata_assets.core import progress
from egodata_assets.core.errors import EgodataError, StorageError
from egodata_assets.core.lake import Entry, Lake
from egodata_assets.core.lake.checksums import has_own_checksum, json_without_checksum
from egodata_assets.core.lake.lake import FORMAT_KEY, WITNESSES
from egodata_assets.core.records.base import Checksum
from egodata_assets.core.records.custody import Revision
from egodata_assets.core.records.release import PinnedCapture
from egodata_assets.core.records.row_tables import json_of
from egodata_assets.core.records.state import CaptureState
from egodata_assets.curation.search import index
from egodata_assets.maintenance.integrity import key_layout
from egodata_assets.release import plan_tables, pseudonyms
from egodata_assets.release.folder import CHECKSUM_LIST
from egodata_assets.release.versions import SEAL
from egodata_assets.sources.readers import video

_READ_THREADS = 8  # a bucket answers each request slowly
# Every kind of record refers to steps and states by key, so no model is needed to find references.
_REFERENCE = re.compile(rb'"(working/[\w./-]+/record\.json)"|"state":"((?:state|working)/[\w./-]+/\d{6,}\.json)"')
_PLAN_TABLE = re.compile(rb'\{"key":"(export/[\w./-]+\.parquet)","rows":')


class Problem(StrEnum):
    """A kind of damage."""

    MISSING = "missing"
    CHANGED = "changed"
    UNREADABLE = "unreadable"
    ADDED = "added"  # to a release's folder
    BEHIND = "behind"  # the catalog, whose latest snapshot is gone


@dataclass(frozen=True)
class Fault:
    """A problem with one object, and its cause in words."""

    problem: Problem
    cause: str


class _AnyStep(BaseModel):
    """The part of a step's record that is the same for every result."""

    method: str
    inputs: dict[str, str]
    folder: str
    files: dict[str, Checksum]


class LakeScan:
    """An index of the lake's objects and references, with the faults in its records. It is built on construction."""

    def __init__(self, lake: Lake) -> None:
        self.lake = lake
        self.entries = {entry.key: entry for tier in key_layout.TIERS for entry in lake.store.list(tier)}
        self.faults: dict[str, Fault] = {}
        self.records: set[str] = set()  # those that are intact
        self.checksums: dict[str, Checksum] = {}  # of originals and payloads
        self.folders: set[str] = set()  # the folders of committed attempts
        self.referrers: dict[str, list[str]] = defaultdict(list)  # the records that refer to each key or folder
        self.latest: dict[str, int] = {}  # the number of each capture's last intact state
        self._required: dict[str, str] = {}  # records that must exist, each with a key that proves it
        self._log_lengths: dict[str, int] = {}
        has_format = lake.store.entry(FORMAT_KEY)
        if not has_format and not any(key.startswith(f"{WITNESSES}/") for key in self.entries):
            raise EgodataError(f"There is no lake in {lake.store.url()}. Check EGODATA_HOME and EGODATA_LAKE.")
        if not has_format:
            self.faults[FORMAT_KEY] = Fault(Problem.MISSING, "Every lake must have this file.")
        self._read_records()
        self._find_missing_records()

    def is_gone(self, key: str) -> bool:
        """Return whether a key is absent now, by asking the store."""
        return not self.lake.store.entry(key)

    def read_all[T](self, keys: Collection[str], read: Callable[[str], T]) -> Iterator[tuple[str, T | None]]:
        """Yield each key with the result of `read`, run in parallel.

        The result is None for a missing file, and for an unreadable one, which is recorded as a fault. A bucket that
        does not answer raises StorageError.
        """

        def attempt(key: str) -> T | None:
            try:
                return read(key)
            except OSError as error:
                self.faults[key] = Fault(Problem.UNREADABLE, f"{error.strerror}.")
            except StorageError:
                if not self.is_gone(key):
                    raise
            return None

        with ThreadPoolExecutor(_READ_THREADS) as pool:
            for batch in batched(keys, 16 * _READ_THREADS):
                yield from zip(batch, pool.map(attempt, batch), strict=True)

    def _read_records(self) -> None:
        keys = []
        for entry in self.entries.values():
            if key_layout.is_marker(entry.key, entry.size_bytes):
                self._index_marker(entry)
            elif key_layout.carries_its_checksum(entry.key):
                keys.append(entry.key)
        with progress.task("Reading records", len(keys)) as advance:
            for key, read in self.read_all(keys, self._read):
                advance(1)
                if read is False:
                    self.faults[key] = Fault(Problem.CHANGED, "It no longer has its embedded checksum.")
                elif read:
                    self.records.add(key)
                    try:
                        self._index_record(key, b"" if read is True else read)
                    except ValidationError as error:
                        cause = f"It is intact, but this egodata cannot read it ({error.errors()[0]['msg']})."
                        self.faults[key] = Fault(Problem.UNREADABLE, cause)

    def _read(self, key: str) -> bytes | bool | None:
        """Return a record's JSON, True for an intact snapshot, False for a bad checksum, or None if it is missing."""
        if key.endswith(index.SUFFIX):
            return index.is_intact(key, self.lake.store.chunks(key))
        if (table := plan_tables.KEY.fullmatch(key)) and table["table"] == "captures":
            data = self.lake.store.read(key)
            return None if data is None else has_own_checksum([data]) and _references_in(data)
        if key.endswith(".parquet"):
            return has_own_checksum(self.lake.store.chunks(key))
        data = self.lake.store.read(key)
        return None if data is None else has_own_checksum([data]) and json_without_checksum(data)

    def _index_marker(self, entry: Entry) -> None:
        if entry.key.startswith(f"{WITNESSES}/"):
            self._required[entry.key.removeprefix(f"{WITNESSES}/")] = entry.key

    def _index_record(self, key: str, data: bytes) -> None:
        if (
            (numbered := key_layout.NUMBERED.fullmatch(key))
            and (number := int(numbered["number"])) > 1
            and numbered["log"] != KNOWN
        ):
            self._log_lengths[numbered["log"]] = max(number, self._log_lengths.get(numbered["log"], 0))
        if key_layout.REVISION.fullmatch(key):
            for checksum in Revision.model_validate_json(data).files.values():
                self._add_file_reference(key, self.lake.original_key(checksum.sha256), checksum)
            return
        release = key_layout.release_of(key)
        if (
            release and release.erasure in self.entries
        ):  # an erased release's approval stays, and refers to erased records
            return
        for reference in {(match[1] or match[2]).decode() for match in _REFERENCE.finditer(data)} - {key}:
            if key_layout.ANY_STEP.match(reference) or key_layout.is_state(reference):  # not an uploaded file's name
                self._add_record_reference(key, reference)
        if release and key == release.record:
            for table in _PLAN_TABLE.findall(data):
                self._add_record_reference(key, table.decode())
        if key_layout.is_state(key):
            self._index_state(key, CaptureState.model_validate_json(data))
        elif key_layout.ANY_STEP.match(key) and key.endswith(f"/{key_layout.RECORD}"):
            self._index_step(key, _AnyStep.model_validate_json(data))

    def _index_state(self, key: str, state: CaptureState) -> None:
        self._add_record_reference(key, state.records["revision"])
        decisions = (ledger.amendments(state.id).rpartition("/")[0], *state.eligibility.logs)
        claims = (ledger.identity_claims(state.identity), ledger.public_name(state.public_id))
        for folder in (*decisions, *claims, ledger.guidelines(state.program)):
            self.referrers[folder].append(key)
        if key_layout.STATE.fullmatch(key):
            number = int(key.rpartition("/")[2].removesuffix(".json"))
            self.latest[state.id] = max(number, self.latest.get(state.id, 0))

    def _index_step(self, key: str, step: _AnyStep) -> None:
        self.folders.add(step.folder)
        release = key_layout.release_of(key)
        copies = [step.inputs["release"]] if release and step.method == SEAL else []
        for folder in (step.folder, *copies):
            for name, checksum in step.files.items():
                self._add_file_reference(key, f"{folder}/{name}", checksum)
        if release and key != release.record:  # a proof
            self._required[release.record] = key
        elif release:
            self.referrers[pseudonyms.KEY].append(key)
            self.referrers[f"decisions/splits/{release.program}"].append(key)
            if (listing := f"{step.folder}/{CHECKSUM_LIST}") in self.entries:
                self._required[f"{release.working}/{SEAL}/{key_layout.RECORD}"] = listing
        if step.method == "chapters":  # states do not refer to the readings of single chapters
            readings = f"working/{key_layout.capture_of(key)}/read_{video.READER.name}"
            for chapter in step.inputs.values():
                self._add_record_reference(key, f"{readings}/{chapter[:32]}/{key_layout.RECORD}")

    def _add_record_reference(self, referrer: str, key: str) -> None:
        self.referrers[key].append(referrer)
        self._required[key] = referrer

    def _add_file_reference(self, referrer: str, key: str, checksum: Checksum) -> None:
        self.referrers[key].append(referrer)
        self.checksums[key] = checksum

    def _find_missing_records(self) -> None:
        for log, length in self._log_lengths.items():
            for number in range(1, length):
                self._required.setdefault(self.lake.numbered(log, number), self.lake.numbered(log, length))
        for key, evidence in self._required.items():
            if key not in self.entries and self.is_gone(key) and not self.is_gone(evidence):
                self.faults[key] = Fault(Problem.MISSING, f"{evidence} shows that it was written.")


def _references_in(pinned_captures: bytes) -> bytes:
    """Return a plan's table of captures as JSON, in which its references are found as in any record."""
    return "\n".join(json_of(PinnedCapture, pl.read_parquet(pinned_captures))).encode()
