"""What an erasure would remove. Nothing here changes the lake."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from egodata_assets.capture import ledger
from egodata_assets.capture.ingest.custody import load
from egodata_assets.core.lake import Lake
from egodata_assets.core.lake.store import Version
from egodata_assets.core.records.base import Checksum, Record, now
from egodata_assets.core.records.custody import Revision
from egodata_assets.core.records.release import Erased
from egodata_assets.maintenance.erasure.archives import ArchiveEdit
from egodata_assets.maintenance.erasure.label_edits import LabelEdit
from egodata_assets.maintenance.erasure.traces import Traces, traces_of
from egodata_assets.maintenance.erasure.uploads import Uploads
from egodata_assets.release import versions
from egodata_assets.sources.readers import reader_for, sidecar_reader

type Shared = Literal["ask", "erase", "keep"]

# Two takes may have the same short log by chance. It neither ties them together, nor is it barred for ever.
_LEAST_OWN_BYTES = 4096
_LOG_SUFFIXES = (
    ".jsonl",
    ".json",
    ".csv",
    ".gcsv",
    ".txt",
    ".parquet",
    ".yaml",
    ".yml",
    ".zarray",
    ".zattrs",
    ".zgroup",
)


class Scope(Record):
    captures: tuple[str, ...]
    originals: dict[str, int]  # sizes, by SHA-256
    tombstones: tuple[str, ...]
    inbox: tuple[str, ...]  # files, and folders that go whole
    releases: dict[str, Erased]  # by PROGRAM@VERSION
    sharers: dict[str, tuple[str, ...]]  # other captures, with the files that hold them too, and so are kept
    sharing: tuple[str, ...]  # those of its own captures that are in such a file
    by: str
    why: str
    label_files: tuple[LabelEdit, ...] = ()  # in the inbox, that hold other captures' labels too
    archives: tuple[ArchiveEdit, ...] = ()  # in the inbox, that hold other captures too
    earlier_uploads: tuple[Version, ...] = ()  # that a bucket keeps of what was overwritten or deleted
    spared_uploads: tuple[Version, ...] = ()  # other people's, under a key that goes
    traces: Traces = Traces()
    contributor: str | None = None
    is_barred: bool = False  # the copies of their footage are tied, which needs it to be there

    @property
    def is_empty(self) -> bool:
        return not (self.captures or self.inbox or self.label_files or self.archives or self.earlier_uploads)


@dataclass(frozen=True)
class Holdings:
    """Every upload of every capture. Erasure is rare and must be thorough, so it does walk the lake."""

    lake: Lake

    @cached_property
    def revisions(self) -> dict[str, list[Revision]]:
        ids = {entry.key.split("/")[2] for entry in self.lake.store.list(ledger.revisions("").rstrip("/"))}
        return {capture: self.lake.history(ledger.revisions(capture), Revision) for capture in sorted(ids)}

    @cached_property
    def holders(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for capture, revisions in self.revisions.items():
            for checksum in (checksum for each in revisions for checksum in each.files.values()):
                found.setdefault(checksum.sha256, set()).add(capture)
        return found

    def recordings(self, capture: str) -> Iterator[tuple[str, Checksum]]:
        """Not its manifest, calibrations, look-up table or a dataset's description, which others may rightly share."""
        manifest = load(self.lake, capture).manifest
        common = {*manifest.calibration_paths, manifest.engine.pts_to_tick if manifest.engine else None}
        for revision in self.revisions[capture]:
            names = (
                revision.part.recordings if revision.part else revision.files.keys() - {*revision.manifests, *common}
            )
            files = {name: revision.files[name] for name in sorted(names) if name in revision.files}
            yield from _own(files, [*manifest.listed_paths, *(names if revision.part else ())]).items()

    @cached_property
    def _sources(self) -> dict[str, set[str | None]]:
        stated = {capture: load(self.lake, capture).manifest.provenance for capture in self.revisions}
        return {
            capture: {ledger.owner_of(self.lake, name) for name in each.sources}
            for capture, each in stated.items()
            if each
        }

    def made_from(self, captures: Collection[str]) -> set[str]:
        """Other captures that were augmented or generated from these."""
        named = set(captures)
        return {each for each, sources in self._sources.items() if each not in named and sources & named}

    def sharers(self, captures: Collection[str]) -> dict[str, tuple[str, ...]]:
        found: dict[str, set[str]] = {}
        named = set(captures)
        for name, checksum in (each for capture in captures for each in self.recordings(capture)):
            for other in self.holders[checksum.sha256] - named:
                found.setdefault(other, set()).add(name)
        return {other: tuple(sorted(found[other])) for other in sorted(found)}


def scope_of(lake: Lake, named: Collection[str], contributor: str | None, shared: Shared, by: str, why: str) -> Scope:
    holdings, captures = Holdings(lake), set(named)
    while more := holdings.made_from(captures) | ({*holdings.sharers(captures)} if shared == "erase" else set()):
        captures |= more
    sharers = holdings.sharers(captures)
    revisions = [each for capture in captures for each in holdings.revisions[capture]]
    originals = {
        checksum.sha256: checksum.size_bytes
        for each in revisions
        for checksum in each.files.values()
        if holdings.holders[checksum.sha256] <= captures
    }
    recordings = {c.sha256: c.size_bytes for capture in captures for _, c in holdings.recordings(capture)}
    recordings = {sha256: size for sha256, size in recordings.items() if sha256 in originals}
    others = [each for capture, own in holdings.revisions.items() if capture not in captures for each in own]
    identities = {each.identity for each in revisions} - {each.identity for each in others}
    traces = traces_of(lake, holdings.revisions, captures, contributor)
    uploads = Uploads(lake, holdings.revisions, captures, traces, contributor, originals, recordings)
    by, why = traces.hidden(by), traces.named.replaced(why, traces.stand_in)
    return Scope(
        captures=tuple(sorted(captures)),
        originals=originals,
        tombstones=tuple(sorted({*recordings, *uploads.waiting_recordings(), *identities})),
        inbox=uploads.keys,
        label_files=uploads.label_edits,
        archives=uploads.archive_edits,
        earlier_uploads=uploads.earlier,
        spared_uploads=uploads.spared,
        traces=Traces.model_validate(traces.model_dump() | {"others": sorted({*traces.others, *uploads.names()})}),
        contributor=contributor,
        releases=dict(_releases(lake, captures, by, why)),
        sharers=sharers,
        sharing=tuple(sorted(each for each in captures if holdings.sharers([each]).keys() - captures)),
        by=by,
        why=why,
    )


def _own(files: Mapping[str, Checksum], listed: Collection[str]) -> dict[str, Checksum]:
    """Those that no other take has by chance, as it may a read-me or a short log."""
    largest = max((each.size_bytes for each in files.values()), default=0)

    def is_own(name: str, size_bytes: int) -> bool:
        is_read = reader_for(name) or sidecar_reader(name) or name in listed or name.rpartition("/")[0] in listed
        is_short_log = size_bytes < _LEAST_OWN_BYTES and name.lower().endswith(_LOG_SUFFIXES)
        return size_bytes > 0 and (bool(is_read and not is_short_log) or size_bytes == largest > _LEAST_OWN_BYTES)

    return {name: each for name, each in files.items() if is_own(name, each.size_bytes)}


def _releases(lake: Lake, captures: Collection[str], by: str, why: str) -> Iterator[tuple[str, Erased]]:
    for name in versions.names(lake):
        release = versions.load(lake, name)
        plan = release.record.result.plan
        if theirs := tuple(each.id for each in plan.episodes if each.capture in captures):
            rest = tuple(each.id for each in plan.episodes if each.capture not in captures)
            yield str(name), Erased(by=by, why=why, at=now(), digest=plan.digest, episodes=theirs, other_episodes=rest)
