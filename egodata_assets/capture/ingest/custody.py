"""Loads a capture from the raw tier, and works out its identity and public id."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from egodata_assets.capture import ledger
from egodata_assets.capture.ingest import consent, datasets
from egodata_assets.capture.ingest.manifests import ResolvedManifest, parse_manifests
from egodata_assets.capture.ingest.overlay import Change, Overlay, Upload
from egodata_assets.core.documents import MAX_DOCUMENT_BYTES
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import Checksum, digest_of, slug
from egodata_assets.core.records.custody import Amendment, DatasetPart, Doubt, IdentityClaim, Revision
from egodata_assets.core.records.manifest import Manifest
from egodata_assets.core.records.state import CaptureState

_MIN_REVEALING_LENGTH = 4  # characters
_TABLE_SUFFIXES = (".jsonl", ".parquet")
_NO_FOOTAGE = (*_TABLE_SUFFIXES, ".ndjson", ".json", ".csv", ".tsv", ".gcsv", ".yaml", ".yml", ".txt", ".md", ".pdf")


@dataclass(frozen=True)
class Custody:
    """A capture in the raw tier: its latest revision, with all amendments applied."""

    id: str
    number: int
    revision: Revision
    amendments: int
    stated: ResolvedManifest
    changes: tuple[Change, ...] = ()
    doubts: tuple[Doubt, ...] = ()  # still open
    owner: str | None = None  # the capture that has claimed these recordings

    @property
    def manifest(self) -> Manifest:
        """Return the manifest, with amendments applied."""
        return self.stated.manifest

    @property
    def location(self) -> str:
        """Return the lake key of the revision's record."""
        return Lake.numbered(ledger.revisions(self.id), self.number)

    @property
    def default_program(self) -> str:
        """Return the program to use if the manifest names none."""
        return default_program(self.revision.files, self.revision.manifests, self.stated, self.revision.part)

    @property
    def dataset_location(self) -> str | None:
        """Return the address of the robot dataset that it is an episode of, or None."""
        return datasets.location_of(self.revision.source, self.revision.part, self.revision.files)

    @property
    def plain_keys(self) -> dict[str, str]:
        """Return the manifest's plain keys, with `dataset` for an episode of one."""
        return datasets.default_keys(self.dataset_location) | self.manifest.plain()

    @property
    def identity(self) -> str:
        """Return the digest of its recordings."""
        return identity_of(self.revision.files, self.revision.manifests, self.stated, self.revision.part)

    @property
    def is_duplicate(self) -> bool:
        """Return whether another capture has claimed the same recordings."""
        return self.owner not in (None, self.id)

    @property
    def missing(self) -> list[str]:
        """Return the listed paths that have not arrived."""
        listed = self.revision.part.recordings if self.revision.part else self.manifest.listed_paths
        return [path for path in listed if not files_at(path, self.revision.files)]

    def mismatches(self) -> Iterator[tuple[str, str, str, str]]:
        """Yield (stream, path, actual, stated) for each file whose hash or size differs from the manifest's."""
        for name, source in self.manifest.streams.items():
            arrived = self.revision.files.get(source.path)
            if arrived and source.sha256 not in (None, arrived.sha256):
                yield name, source.path, f"SHA-256 {arrived.sha256}", f"SHA-256 {source.sha256}"
            elif arrived and source.size_bytes not in (None, arrived.size_bytes):
                yield name, source.path, f"{arrived.size_bytes} bytes", f"{source.size_bytes} bytes"


def files_at[T](path: str, files: Mapping[str, T]) -> dict[str, T]:
    """Return the file at `path`, or the files in the folder there, keyed by their paths relative to it."""
    if path in files:
        return {path: files[path]}
    return {name.removeprefix(f"{path}/"): file for name, file in files.items() if name.startswith(f"{path}/")}


def recordings_among(names: Iterable[str], manifests: Iterable[str], stated: ResolvedManifest) -> list[str]:
    """Return the files to read: those that the manifest lists, or else those that a reader recognises."""
    from egodata_assets.sources.readers.layouts import recordings_in

    others = sorted(set(names) - set(manifests))
    if stated.manifest.streams:
        listed = set(stated.manifest.listed_paths)
        return [name for name in others if name in listed or name.rpartition("/")[0] in listed]
    if not manifests:
        return others
    tables = _TABLE_SUFFIXES if stated.is_session else ()
    recognised = {path for recording in recordings_in(others) for path in recording.paths}
    return [name for name in others if name in recognised or PurePosixPath(name).suffix.lower() in tables]


def default_program(
    names: Iterable[str], manifests: Iterable[str], stated: ResolvedManifest, part: DatasetPart | None
) -> str:
    """Return the program that suits the files' readers, or `ego` if none asks for another."""
    from egodata_assets.sources.readers import reader_for, reader_named, sidecar_reader

    if part:
        return reader_named(part.reader).program
    paths = recordings_among(names, manifests, stated)
    programs = {reader.program for path in paths if (reader := reader_for(path) or sidecar_reader(path))}
    return "game" if stated.is_session else max(programs - {"ego"}, default="ego")


def identity_of(
    files: Mapping[str, Checksum], manifests: Iterable[str], stated: ResolvedManifest, part: DatasetPart | None
) -> str:
    """Return a digest of the recordings' bytes, which is the same under any file name or capture id."""
    names = files.keys() & part.recordings if part else recordings_among(files, manifests, stated) or files
    names = set(names) - set(stated.manifest.calibration_paths) or names  # a new calibration is not a new take
    hashes = sorted(files[name].sha256 for name in names)
    return digest_of(hashes, part.name) if part and part.name else hashes[0] if len(hashes) == 1 else digest_of(hashes)


def manifest_bytes(lake: Lake, files: Mapping[str, Checksum], manifests: Iterable[str]) -> dict[str, bytes]:
    """Read the manifest files from the raw tier, stopping just past the size limit."""
    contents = {}
    for name in manifests:
        with lake.original(files[name]).open("rb") as file:
            contents[name] = file.read(MAX_DOCUMENT_BYTES + 1)
    return contents


def load(lake: Lake, capture: str, proposed: Iterable[Amendment] = ()) -> Custody:
    """Load a capture's latest upload, with every recorded amendment and any `proposed` ones applied."""
    revisions = lake.history(ledger.revisions(capture), Revision)
    recorded = lake.history(ledger.amendments(capture), Amendment)
    amendments, uploads = [*recorded, *proposed], [_upload(lake, revision) for revision in revisions]
    overlay = Overlay(uploads, amendments, lambda: lake.history(ledger.states(capture), CaptureState))
    stated, doubts = overlay.stated, consent.open_doubts(lake, capture, amendments)
    if doubts:
        withheld = consent.suspended_rights(lake, capture, doubts, amendments)
        rights = tuple(right for right in stated.manifest.rights if right not in withheld)
        stated = replace(stated, manifest=stated.manifest.model_copy(update={"rights": rights}))
    return Custody(capture, len(revisions), revisions[-1], len(recorded), stated, tuple(overlay.changes), tuple(doubts))


def _upload(lake: Lake, revision: Revision) -> Upload:
    """Parse one revision. Its footage is the master stream and the media files, which are what times refer to."""
    manifests = parse_manifests(manifest_bytes(lake, revision.files, revision.manifests))
    names = set(revision.part.recordings if revision.part else revision.files) - set(revision.manifests)
    timed = {name for name in names if PurePosixPath(name).suffix.lower() not in _NO_FOOTAGE}
    streams = manifests.values.get("streams")
    master = streams.get(str(manifests.values.get("master"))) if isinstance(streams, dict) else None
    timed = (timed or names) | {str(master.get("path") if isinstance(master, dict) else master)}
    return Upload(revision, manifests, frozenset(revision.files[name].sha256 for name in timed & revision.files.keys()))


def public_id(lake: Lake, custody: Custody, device: Mapping[str, str]) -> str:
    """Return the capture's id for exports: its own, or a hash if that reveals a file, person, place or device."""
    first, manifest = lake.require(lake.numbered(ledger.revisions(custody.id), 1), Revision), custody.manifest
    names = [PurePosixPath(name).stem for name in first.files if name not in first.manifests]
    names += manifest.identifiers(device).values()
    words = f"-{slug(custody.id)}-"
    spellings = (slug(name) for name in names if re.search("[a-z0-9]", name.lower()))
    is_revealing = any(
        f"-{spelling}-" in words or (len(spelling) >= _MIN_REVEALING_LENGTH and spelling in words)
        for spelling in spellings
    )
    is_from_a_name = custody.id.endswith(first.identity[:8])
    return digest_of(custody.id, first.identity)[:16] if is_revealing or is_from_a_name else custody.id


def claim_identity(lake: Lake, custody: Custody) -> Custody:
    """Claim the recordings for this capture unless another has, and return the capture with its `owner` set.

    Only a valid upload claims, so that a broken one never makes its fixed copy the duplicate. A claim lapses when its
    capture gets other bytes, so a file ingested under the wrong id can later have its own.
    """
    is_valid = not (custody.stated.faults or custody.missing or any(custody.mismatches()))
    is_valid = is_valid and any(checksum.size_bytes for checksum in custody.revision.files.values())
    log = ledger.identity_claims(custody.identity)
    while True:
        claims = lake.history(log, IdentityClaim)
        owner = claims[-1].capture if claims else None
        if owner == custody.id or (
            owner and ledger.exists(lake, owner) and load(lake, owner).identity == custody.identity
        ):
            return replace(custody, owner=owner)
        if not is_valid:
            return custody
        lake.create(lake.numbered(log, len(claims) + 1), IdentityClaim(capture=custody.id))
