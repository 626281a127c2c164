"""Finds and removes objects that nothing refers to and that have not changed for a grace period.

Originals are never garbage: an ingest can adopt an existing one without writing anything that shows it.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import batched, pairwise
from pathlib import Path
from typing import Literal

from egodata_assets import catalog
from egodata_assets.capture import ledger
from egodata_assets.core.lake import Entry, Lake
from egodata_assets.core.lake.store import REQUESTS_AT_ONCE
from egodata_assets.core.records.base import Record
from egodata_assets.core.workdirs import in_use
from egodata_assets.curation import score_table
from egodata_assets.curation.search import embeddings, index
from egodata_assets.maintenance.integrity import key_layout
from egodata_assets.maintenance.integrity.dependents import DependencyTracer
from egodata_assets.maintenance.integrity.scan import LakeScan
from egodata_assets.pipeline import saved_searches
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release import plan_tables
from egodata_assets.release.facts import table as facts
from egodata_assets.release.shards import running

type Kind = Literal[
    "lost race", "killed attempt", "old snapshot", "stale scratch", "stale marker", "withdrawn vectors", "shards"
]

_SCRATCH = "tmp"


class Garbage(Record):
    """A file or a folder that nothing refers to."""

    key: str
    kind: Kind
    objects: int
    size_bytes: int


@dataclass(frozen=True)
class GarbageReport:
    """The garbage in a lake, divided by age."""

    garbage: list[Garbage]
    recent: list[Garbage]  # within the grace period
    damaged: list[str]  # damaged records; whatever they may refer to is kept


def find(lake: Lake, grace_s: float) -> GarbageReport:
    """Find the garbage, setting aside what was in use within the last `grace_s` seconds."""
    before_s, scan = time.time() - grace_s, LakeScan(lake)
    report = GarbageReport([], [], sorted(scan.faults))
    superseded = (*_snapshots(scan), *_score_tables(scan), *_search_indexes(scan), *_withdrawn_vectors(scan))
    for key, kind, entries, since_s in (
        *_attempts(scan),
        *superseded,
        *_shards(scan),
        *_markers(scan),
        *_scratch(lake),
    ):
        item = Garbage(key=key, kind=kind, objects=len(entries), size_bytes=sum(entry.size_bytes for entry in entries))
        (report.garbage if since_s <= before_s else report.recent).append(item)
    return report


def remove(lake: Lake, garbage: Iterable[Garbage]) -> Iterator[Garbage]:
    """Purge the garbage, and yield each item removed. An attempt that was committed since it was found stays."""

    def purge(item: Garbage) -> Garbage | None:
        if item.kind == "killed attempt" and lake.store.entry(key_layout.record_of(item.key)):
            return None
        if item.kind == "shards":
            running.remove_shards(lake, item.key)
        else:
            lake.purge(item.key)
        return item

    for some in batched(garbage, 1 if lake.is_local else 10 * REQUESTS_AT_ONCE):
        yield from filter(None, lake.map(purge, some))


type _Candidate = tuple[str, Kind, list[Entry], float]  # key, kind, objects, and when it was last in use


def _attempts(scan: LakeScan) -> Iterator[_Candidate]:
    """Yield uncommitted attempts, except those of a capture or release with a damaged record."""
    tracer = DependencyTracer(scan)
    damaged_owners = {
        owner for key in scan.faults for referrer in tracer.all_referrers(key) if (owner := _owner(referrer))
    }
    attempts: dict[str, list[Entry]] = defaultdict(list)
    for key, entry in scan.entries.items():
        if (
            (attempt := key_layout.attempt_of(key))
            and attempt not in scan.folders
            and not key.startswith(running.FOLDER)
        ):
            attempts[attempt].append(entry)
    for attempt, entries in attempts.items():
        record = key_layout.record_of(attempt)
        if record not in scan.faults and _owner(record) not in damaged_owners:
            yield attempt, "lost race" if record in scan.records else "killed attempt", entries, _newest_s(entries)
    for key, entry in scan.entries.items():
        is_unused = plan_tables.KEY.fullmatch(key) and key not in scan.referrers
        if is_unused and (record := key_layout.record_of(key)) not in scan.faults and _owner(key) not in damaged_owners:
            yield key, "lost race" if record in scan.records else "killed attempt", [entry], entry.changed_s


def _snapshots(scan: LakeScan) -> Iterator[_Candidate]:
    """Yield the catalog's superseded snapshots and parts. Each was in use until a revision did without it."""
    if not any(key.startswith(f"{catalog.SNAPSHOTS}/") for key in scan.faults):
        tables = (table.revisions(scan.entries.values()) for table in (catalog.STORED, facts.STORED))
        for older, newer in (pair for revisions in tables for pair in pairwise(revisions)):
            for entry in (entry for entry in older.entries if entry not in newer.entries):
                yield entry.key, "old snapshot", [entry], _newest_s(newer.entries) if newer.entries else time.time()


def _score_tables(scan: LakeScan) -> Iterator[_Candidate]:
    """Yield each program's superseded tables of scores."""
    by_program = defaultdict[str, list[Entry]](list)
    for key, entry in scan.entries.items():
        if key.startswith(f"{score_table.FOLDER}/"):
            by_program[key.rpartition("/")[0]].append(entry)
    for tables in by_program.values():
        for older, newer in pairwise(sorted(tables, key=lambda entry: entry.changed_s)):
            yield older.key, "old snapshot", [older], newer.changed_s


def _search_indexes(scan: LakeScan) -> Iterator[_Candidate]:
    """Yield the search indexes of earlier models and versions. Each can be rebuilt from the stored embeddings."""
    by_folder = defaultdict[str, list[Entry]](list)
    for key, entry in scan.entries.items():
        if key.startswith(f"{index.FOLDER}/"):
            by_folder[key.rpartition("/")[0]].append(entry)
    for older, newer in pairwise(sorted(by_folder, key=lambda folder: _newest_s(by_folder[folder]))):
        yield older, "old snapshot", by_folder[older], _newest_s(by_folder[newer])


def _withdrawn_vectors(scan: LakeScan) -> Iterator[_Candidate]:
    """Yield the embeddings that a withdrawal or an expiry left, as it does where the everyday role may not delete."""
    by_capture = defaultdict[str, list[Entry]](list)
    for key, entry in scan.entries.items():
        if (capture := key_layout.capture_of(key)) and key.startswith(f"{embeddings.folder_of(capture)}/"):
            by_capture[capture].append(entry)
    if by_capture and not scan.faults:
        table = catalog.read(scan.lake, saved_searches.RIGHTS_COLUMNS)
        for capture in table.filter(saved_searches.lacks_rights(table, user_programs()))["id"]:
            if entries := by_capture.get(capture):
                yield embeddings.folder_of(capture), "withdrawn vectors", entries, _newest_s(entries)


def _shards(scan: LakeScan) -> Iterator[_Candidate]:
    """Yield the shards. Each was in use until the last write for any build that listed it."""
    by_shard = defaultdict[str, list[Entry]](list)
    for key, entry in scan.entries.items():
        if key.startswith(f"{running.FOLDER}/"):
            by_shard["/".join(key.split("/")[:4])].append(entry)
    written_s = {folder: _newest_s(entries) for folder, entries in by_shard.items()}
    used_s = dict(written_s)
    for key in filter(running.ORDERS.fullmatch, scan.records):
        if orders := scan.lake.derived(key, running.Orders):
            program, own, _ = key.rsplit("/", 2)
            listed = {f"{program}/{name}" for name in (own, *orders.result.shards)} & written_s.keys()
            last_s = max(written_s[folder] for folder in listed)
            used_s |= {folder: max(used_s[folder], last_s) for folder in listed}
    yield from ((folder, "shards", entries, used_s[folder]) for folder, entries in by_shard.items())


def _markers(scan: LakeScan) -> Iterator[_Candidate]:
    """Yield the markers of ingests that were killed before their capture existed, and reviewers' claims on items."""
    damaged = set(map(key_layout.capture_of, scan.faults))
    existing = ledger.existing(scan.lake, pending := scan.lake.markers("pending"))
    for capture, keys in pending.items():
        if capture not in damaged and capture not in existing:
            entries = (scan.entries[key] for key in keys if key in scan.entries)
            yield from ((entry.key, "stale marker", [entry], entry.changed_s) for entry in entries)
    for entry in scan.entries.values():
        if entry.key.startswith(f"{ledger.REVIEWING}/"):
            yield entry.key, "stale marker", [entry], entry.changed_s


def _scratch(lake: Lake) -> Iterator[_Candidate]:
    for folder in sorted(Path(lake.store.url(_SCRATCH)).glob(".egodata-work-*")) if lake.is_local else ():
        key = f"{_SCRATCH}/{folder.name}"
        if not in_use(folder) and (entries := lake.store.list(key)):
            yield key, "stale scratch", entries, _newest_s(entries)


def _owner(key: str) -> object:
    return key_layout.capture_of(key) or key_layout.release_of(key)


def _newest_s(entries: Iterable[Entry]) -> float:
    return max(entry.changed_s for entry in entries)
