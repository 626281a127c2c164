"""What nothing refers to, and nobody has touched for a while.

Originals are never among it: an ingest adopts one that is there already, and writes nothing that would show it.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Literal

from egodata_assets import catalog
from egodata_assets.capture import ledger
from egodata_assets.core.lake import Entry, Lake
from egodata_assets.core.records.base import Record
from egodata_assets.core.workdirs import in_use
from egodata_assets.maintenance.integrity import key_layout
from egodata_assets.maintenance.integrity.dependents import Tracer
from egodata_assets.maintenance.integrity.scan import LakeScan

type Kind = Literal["lost race", "killed attempt", "old snapshot", "stale scratch", "stale marker"]

_SCRATCH = "tmp"


class Garbage(Record):
    key: str  # of a file, or of a folder that goes whole
    kind: Kind
    objects: int
    size_bytes: int


@dataclass(frozen=True)
class Findings:
    garbage: list[Garbage]
    recent: list[Garbage]  # within the grace period
    damaged: list[str]  # records; what they may have named is kept


def find(lake: Lake, grace_s: float) -> Findings:
    before_s, survey = time.time() - grace_s, LakeScan(lake)
    found = Findings([], [], sorted(survey.faults))
    for key, kind, entries, since_s in (*_attempts(survey), *_snapshots(survey), *_markers(survey), *_scratch(lake)):
        each = Garbage(key=key, kind=kind, objects=len(entries), size_bytes=sum(e.size_bytes for e in entries))
        (found.garbage if since_s <= before_s else found.recent).append(each)
    return found


def remove(lake: Lake, garbage: Iterable[Garbage]) -> Iterator[Garbage]:
    """Gives what went. An attempt that has been committed since it was found stays."""
    for each in garbage:
        if each.kind != "killed attempt" or not lake.store.entry(key_layout.record_of(each.key)):
            lake.purge(each.key)
            yield each


type _Candidate = tuple[str, Kind, list[Entry], float]  # the last is when it may last have been in use


def _attempts(survey: LakeScan) -> Iterator[_Candidate]:
    """Where a record is damaged, nobody knows what it named, so all of its capture or release stays."""
    tracer = Tracer(survey)
    doubtful = {owner for key in survey.faults for each in tracer.resting_on(key) if (owner := _owner(each))}
    attempts: dict[str, list[Entry]] = defaultdict(list)
    for key, entry in survey.entries.items():
        if (attempt := key_layout.attempt_of(key)) and attempt not in survey.folders:
            attempts[attempt].append(entry)
    for attempt, entries in attempts.items():
        record = key_layout.record_of(attempt)
        if record not in survey.faults and _owner(record) not in doubtful:
            yield attempt, "lost race" if record in survey.records else "killed attempt", entries, _newest_s(entries)


def _snapshots(survey: LakeScan) -> Iterator[_Candidate]:
    """Each was in use until the next was written."""
    if not any(key.startswith(f"{catalog.SNAPSHOTS}/") for key in survey.faults):
        numbered = {
            int(m["number"]): e for key, e in survey.entries.items() if (m := key_layout.SNAPSHOT.fullmatch(key))
        }
        for older, newer in pairwise(numbered[number] for number in sorted(numbered)):
            yield older.key, "old snapshot", [older], newer.changed_s


def _markers(survey: LakeScan) -> Iterator[_Candidate]:
    """Of an ingest that was killed before its capture existed."""
    damaged = set(map(key_layout.capture_of, survey.faults))
    for capture, keys in survey.lake.markers("pending").items():
        if capture not in damaged and not ledger.exists(survey.lake, capture):
            entries = (survey.entries[key] for key in keys if key in survey.entries)
            yield from ((entry.key, "stale marker", [entry], entry.changed_s) for entry in entries)


def _scratch(lake: Lake) -> Iterator[_Candidate]:
    for folder in sorted(Path(lake.store.url(_SCRATCH)).glob(".egodata-work-*")) if lake.is_local else ():
        key = f"{_SCRATCH}/{folder.name}"
        if not in_use(folder) and (entries := lake.store.list(key)):
            yield key, "stale scratch", entries, _newest_s(entries)


def _owner(key: str) -> object:
    return key_layout.capture_of(key) or key_layout.release_of(key)


def _newest_s(entries: Iterable[Entry]) -> float:
    return max(entry.changed_s for entry in entries)
