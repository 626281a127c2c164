"""Works out what an erasure would remove. Nothing here changes the lake."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import Literal

from egodata_assets.capture import ledger
from egodata_assets.capture.ingest import known_episodes, taken
from egodata_assets.capture.ingest.custody import load
from egodata_assets.core.errors import StorageError
from egodata_assets.core.lake import Lake
from egodata_assets.core.lake.store import Version
from egodata_assets.core.records.base import Checksum, Record, now
from egodata_assets.core.records.custody import IdentityClaim, Revision
from egodata_assets.core.records.manifest import Manifest
from egodata_assets.core.records.release_decisions import Erased
from egodata_assets.maintenance.erasure.archives import ArchiveEdit
from egodata_assets.maintenance.erasure.earlier_versions import EarlierVersions
from egodata_assets.maintenance.erasure.label_edits import LabelEdit
from egodata_assets.maintenance.erasure.traces import Traces, traces_of
from egodata_assets.maintenance.erasure.uploads import InboxErasure
from egodata_assets.release import versions
from egodata_assets.sources.readers import reader_for, sidecar_reader

type Shared = Literal["ask", "erase", "keep"]

# Two takes may have the same short log by chance, so one neither links them nor gets a tombstone.
_MIN_DISTINCTIVE_BYTES = 4096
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
    """Everything that one erasure removes or rewrites. It is stored as the erasure's journal."""

    captures: tuple[str, ...]
    originals: dict[str, int]  # sizes, by SHA-256
    tombstones: tuple[str, ...]
    inbox: tuple[str, ...]  # files and whole folders to delete
    releases: dict[str, Erased]  # by PROGRAM@VERSION
    sharers: dict[str, tuple[str, ...]]  # other captures, each with the shared files that are kept for it
    sharing: tuple[str, ...]  # the erased captures that use such a shared file
    by: str
    why: str
    label_files: tuple[LabelEdit, ...] = ()  # inbox files that also hold other captures' labels
    archives: tuple[ArchiveEdit, ...] = ()  # inbox zips that also hold other captures
    earlier_uploads: tuple[Version, ...] = ()  # a bucket's old versions of overwritten or deleted uploads
    spared_uploads: tuple[Version, ...] = ()  # other people's old versions, under a key that is deleted
    traces: Traces = Traces()
    contributor: str | None = None
    is_barred: bool = False  # copies of the footage have been restricted, which must precede its removal

    @property
    def is_empty(self) -> bool:
        """Return whether there is nothing to erase."""
        return not (self.captures or self.inbox or self.label_files or self.archives or self.earlier_uploads)


@dataclass(frozen=True)
class UploadIndex:
    """An index of every upload of every capture. It walks the whole lake, since erasure must be thorough."""

    lake: Lake

    @cached_property
    def revisions(self) -> dict[str, list[Revision]]:
        """Return each capture's revisions, by its id."""
        ids = {entry.key.split("/")[2] for entry in self.lake.store.list(ledger.revisions("").rstrip("/"))}
        return self.lake.map_by(lambda capture: self.lake.history(ledger.revisions(capture), Revision), sorted(ids))

    @cached_property
    def manifests(self) -> dict[str, Manifest]:
        """Return each capture's manifest, as amended."""
        return self.lake.map_by(lambda capture: load(self.lake, capture).manifest, self.revisions)

    @cached_property
    def holders(self) -> dict[str, set[str]]:
        """Return the captures that hold each file, by its SHA-256."""
        holders: dict[str, set[str]] = {}
        for capture, revisions in self.revisions.items():
            for checksum in (checksum for revision in revisions for checksum in revision.files.values()):
                holders.setdefault(checksum.sha256, set()).add(capture)
        return holders

    def recordings(self, capture: str) -> Iterator[tuple[str, Checksum]]:
        """Yield the files that are a capture's own recordings.

        Its manifest, calibrations, look-up table and dataset description are left out, as others may share them.
        """
        manifest = self.manifests[capture]
        shareable = {*manifest.calibration_paths, manifest.engine.pts_to_tick if manifest.engine else None}
        for revision in self.revisions[capture]:
            names = (
                revision.part.recordings if revision.part else revision.files.keys() - {*revision.manifests, *shareable}
            )
            files = {name: revision.files[name] for name in sorted(names) if name in revision.files}
            yield from _distinctive_files(files, [*manifest.listed_paths, *(names if revision.part else ())]).items()
        for files in self._repacked.get(capture, ()):
            yield from ((name, file) for name, file in files.items() if file.sha256 in self.holders)

    @cached_property
    def _claims(self) -> dict[str, IdentityClaim]:
        entries = self.lake.store.list(ledger.identity_claims("").rstrip("/"))
        return self.lake.map_by(lambda key: self.lake.require(key, IdentityClaim), (entry.key for entry in entries))

    @cached_property
    def _repacked(self) -> dict[str, list[dict[str, Checksum]]]:
        """Return the later files of a dataset in which each capture's episode arrived again."""
        files: dict[str, list[dict[str, Checksum]]] = {}
        for claim in self._claims.values():
            files.setdefault(claim.capture, []).extend([claim.files] if claim.files else [])
        return files

    def episode_keys(self, captures: Collection[str]) -> set[str]:
        """Return the keys that would know these episodes in other files, less any that another capture has too."""
        keys = set[str]()
        for capture, upload in ((name, upload) for name in captures for upload in self.revisions[name]):
            with suppress(StorageError):  # a lost original must not stop an erasure
                if (episode := known_episodes.Episode.of(self.lake, upload.part, upload.files)) and episode.contents:
                    keys.add(known_episodes.rows_key(episode.contents, known_episodes.stem_of(capture)))
        return keys - {key.split("/")[2] for key, claim in self._claims.items() if claim.capture not in captures}

    @cached_property
    def _sources(self) -> dict[str, set[str | None]]:
        named = {capture: m.provenance.sources for capture, m in self.manifests.items() if m.provenance}
        owners = self.lake.map_by(partial(ledger.owner_of, self.lake), chain.from_iterable(named.values()))
        return {capture: {owners[name] for name in names} for capture, names in named.items()}

    def made_from(self, captures: Collection[str]) -> set[str]:
        """Return the other captures that were augmented or generated from these."""
        erased = set(captures)
        return {capture for capture, sources in self._sources.items() if capture not in erased and sources & erased}

    def sharers(self, captures: Collection[str]) -> dict[str, tuple[str, ...]]:
        """Return the other captures that hold a recording of these, each with the shared files."""
        shared_files: dict[str, set[str]] = {}
        erased = set(captures)
        for name, checksum in (recording for capture in captures for recording in self.recordings(capture)):
            for other in self.holders[checksum.sha256] - erased:
                shared_files.setdefault(other, set()).add(name)
        return {other: tuple(sorted(shared_files[other])) for other in sorted(shared_files)}


def scope_of(
    lake: Lake, requested: Collection[str], contributor: str | None, shared: Shared, by: str, why: str
) -> Scope:
    """Work out the scope of erasing captures, with everything that was derived from them.

    If `shared` is "erase", captures that share a recording with them are erased too.
    """
    lake = taken.with_moved_uploads(lake)
    index, captures = UploadIndex(lake), set(requested)
    while added := index.made_from(captures) | ({*index.sharers(captures)} if shared == "erase" else set()):
        captures |= added
    sharers = index.sharers(captures)
    revisions = [revision for capture in captures for revision in index.revisions[capture]]
    originals = {
        checksum.sha256: checksum.size_bytes
        for revision in revisions
        for checksum in revision.files.values()
        if index.holders[checksum.sha256] <= captures
    }
    recordings = {file.sha256: file.size_bytes for capture in captures for _, file in index.recordings(capture)}
    recordings = {sha256: size for sha256, size in recordings.items() if sha256 in originals}
    others = [
        revision for capture, history in index.revisions.items() if capture not in captures for revision in history
    ]
    identities = {revision.identity for revision in revisions} - {other.identity for other in others}
    traces = traces_of(lake, index.revisions, index.manifests, captures, contributor)
    uploads = InboxErasure(lake, index.revisions, captures, traces, contributor, originals, recordings)
    versions_in_bucket = EarlierVersions(uploads)
    by, why = traces.scrub_text(by), traces.named.replaced(why, traces.stand_in)
    return Scope(
        captures=tuple(sorted(captures)),
        originals=originals,
        tombstones=tuple(
            sorted({*recordings, *uploads.waiting_recordings(), *identities, *index.episode_keys(captures)})
        ),
        inbox=uploads.keys,
        label_files=uploads.label_edits,
        archives=uploads.archive_edits,
        earlier_uploads=versions_in_bucket.erased,
        spared_uploads=versions_in_bucket.spared,
        traces=Traces.model_validate(traces.model_dump() | {"others": sorted({*traces.others, *uploads.names()})}),
        contributor=contributor,
        releases=dict(_affected_releases(lake, captures, by, why)),
        sharers=sharers,
        sharing=tuple(sorted(capture for capture in captures if index.sharers([capture]).keys() - captures)),
        by=by,
        why=why,
    )


def _distinctive_files(files: Mapping[str, Checksum], listed: Collection[str]) -> dict[str, Checksum]:
    """Return the files that no other take could have by chance, as it could a README or a short log."""
    largest = max((file.size_bytes for file in files.values()), default=0)

    def is_distinctive(name: str, size_bytes: int) -> bool:
        is_read = reader_for(name) or sidecar_reader(name) or name in listed or name.rpartition("/")[0] in listed
        is_short_log = size_bytes < _MIN_DISTINCTIVE_BYTES and name.lower().endswith(_LOG_SUFFIXES)
        return size_bytes > 0 and (bool(is_read and not is_short_log) or size_bytes == largest > _MIN_DISTINCTIVE_BYTES)

    return {name: file for name, file in files.items() if is_distinctive(name, file.size_bytes)}


def _affected_releases(lake: Lake, captures: Collection[str], by: str, why: str) -> Iterator[tuple[str, Erased]]:
    for name in versions.names(lake):
        release = versions.load(lake, name)
        plan = release.record.result.plan
        if erased := tuple(episode.id for episode in plan.episodes if episode.capture in captures):
            others = tuple(episode.id for episode in plan.episodes if episode.capture not in captures)
            yield (
                str(name),
                Erased(by=by, why=why, at=now(), digest=plan.digest, episodes=erased, other_episodes=others),
            )
