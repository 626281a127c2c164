"""A capture as it stands in the raw tier, and the gates on its custody."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from egodata_assets.capture import ledger
from egodata_assets.capture.ingest import consent
from egodata_assets.capture.ingest.manifests import Stated, parse_manifests
from egodata_assets.capture.ingest.overlay import Change, Overlay, Upload
from egodata_assets.core.documents import MAX_DOCUMENT_BYTES
from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Program
from egodata_assets.core.records.base import Checksum, digest_of, slug
from egodata_assets.core.records.checks import Disposition, Family
from egodata_assets.core.records.custody import Amendment, DatasetPart, Doubt, IdentityClaim, Revision
from egodata_assets.core.records.manifest import Manifest
from egodata_assets.core.records.state import CaptureState
from egodata_assets.sources.readers import reader_for, reader_named, sidecar_reader
from egodata_assets.sources.readers.layouts import recordings_in

_LEAST_TELLING = 4  # characters
_TABLE_SUFFIXES = (".jsonl", ".parquet")
_NO_FOOTAGE = (*_TABLE_SUFFIXES, ".ndjson", ".json", ".csv", ".tsv", ".gcsv", ".yaml", ".yml", ".txt", ".md", ".pdf")


@dataclass(frozen=True)
class Custody:
    id: str
    number: int
    revision: Revision
    amendments: int
    stated: Stated
    changes: tuple[Change, ...] = ()
    doubts: tuple[Doubt, ...] = ()  # that nobody has settled
    owner: str | None = None  # of its identity

    @property
    def manifest(self) -> Manifest:
        return self.stated.manifest

    @property
    def location(self) -> str:
        return Lake.numbered(ledger.revisions(self.id), self.number)

    @property
    def default_program(self) -> str:
        return default_program(self.revision.files, self.revision.manifests, self.stated, self.revision.part)

    @property
    def identity(self) -> str:
        return identity_of(self.revision.files, self.revision.manifests, self.stated, self.revision.part)

    @property
    def is_duplicate(self) -> bool:
        return self.owner not in (None, self.id)

    @property
    def missing(self) -> list[str]:
        listed = self.revision.part.recordings if self.revision.part else self.manifest.listed_paths
        return [path for path in listed if not files_at(path, self.revision.files)]

    def mismatches(self) -> Iterator[tuple[str, str, str, str]]:
        """The stream, its path, what arrived and what the manifest says."""
        for name, source in self.manifest.streams.items():
            arrived = self.revision.files.get(source.path)
            if arrived and source.sha256 not in (None, arrived.sha256):
                yield name, source.path, f"SHA-256 {arrived.sha256}", f"SHA-256 {source.sha256}"
            elif arrived and source.size_bytes not in (None, arrived.size_bytes):
                yield name, source.path, f"{arrived.size_bytes} bytes", f"{source.size_bytes} bytes"


def files_at[T](path: str, files: Mapping[str, T]) -> dict[str, T]:
    """The file at `path`, or those in the folder there, by their paths from it."""
    if path in files:
        return {path: files[path]}
    return {name.removeprefix(f"{path}/"): each for name, each in files.items() if name.startswith(f"{path}/")}


def recordings_among(names: Iterable[str], manifests: Iterable[str], stated: Stated) -> list[str]:
    """The files that are read: those that the manifest lists, or else those that a reader knows."""
    others = sorted(set(names) - set(manifests))
    if stated.manifest.streams:
        listed = set(stated.manifest.listed_paths)
        return [name for name in others if name in listed or name.rpartition("/")[0] in listed]
    if not manifests:
        return others
    tables = _TABLE_SUFFIXES if stated.is_session else ()
    found = {path for recording in recordings_in(others) for path in recording.paths}
    return [name for name in others if name in found or PurePosixPath(name).suffix.lower() in tables]


def default_program(names: Iterable[str], manifests: Iterable[str], stated: Stated, part: DatasetPart | None) -> str:
    if part:
        return reader_named(part.reader).program
    paths = recordings_among(names, manifests, stated)
    programs = {reader.program for path in paths if (reader := reader_for(path) or sidecar_reader(path))}
    return "game" if stated.is_session else max(programs - {"ego"}, default="ego")


def identity_of(
    files: Mapping[str, Checksum], manifests: Iterable[str], stated: Stated, part: DatasetPart | None
) -> str:
    names = files.keys() & part.recordings if part else recordings_among(files, manifests, stated) or files
    names = set(names) - set(stated.manifest.calibration_paths) or names  # a new calibration makes no new take
    hashes = sorted(files[name].sha256 for name in names)
    return digest_of(hashes, part.name) if part and part.name else hashes[0] if len(hashes) == 1 else digest_of(hashes)


def manifest_bytes(lake: Lake, files: Mapping[str, Checksum], manifests: Iterable[str]) -> dict[str, bytes]:
    contents = {}
    for name in manifests:
        with lake.original(files[name]).open("rb") as file:
            contents[name] = file.read(MAX_DOCUMENT_BYTES + 1)
    return contents


def load(lake: Lake, capture: str, proposed: Iterable[Amendment] = ()) -> Custody:
    """The latest upload, under every amendment so far and any that are `proposed`."""
    revisions = lake.history(ledger.revisions(capture), Revision)
    recorded = lake.history(ledger.amendments(capture), Amendment)
    amendments, uploads = [*recorded, *proposed], [_upload(lake, revision) for revision in revisions]
    overlay = Overlay(uploads, amendments, lambda: lake.history(ledger.states(capture), CaptureState))
    stated, doubts = overlay.stated, consent.open_doubts(lake, capture, amendments)
    if doubts:
        withheld = consent.withheld_over(lake, capture, doubts, amendments)
        rights = tuple(right for right in stated.manifest.rights if right not in withheld)
        stated = replace(stated, manifest=stated.manifest.model_copy(update={"rights": rights}))
    return Custody(capture, len(revisions), revisions[-1], len(recorded), stated, tuple(overlay.changes), tuple(doubts))


def _upload(lake: Lake, revision: Revision) -> Upload:
    """Times are counted on its master and its footage. A new log, calibration or note beside those moves none."""
    manifests = parse_manifests(manifest_bytes(lake, revision.files, revision.manifests))
    names = set(revision.part.recordings if revision.part else revision.files) - set(revision.manifests)
    timed = {name for name in names if PurePosixPath(name).suffix.lower() not in _NO_FOOTAGE}
    streams = manifests.values.get("streams")
    master = streams.get(str(manifests.values.get("master"))) if isinstance(streams, dict) else None
    timed = (timed or names) | {str(master.get("path") if isinstance(master, dict) else master)}
    return Upload(revision, manifests, frozenset(revision.files[name].sha256 for name in timed & revision.files.keys()))


def public_id(lake: Lake, custody: Custody, device: Mapping[str, str]) -> str:
    """What exports call it: its id, unless that gives away a file's name, a person, a place or a device."""
    first, manifest = lake.require(lake.numbered(ledger.revisions(custody.id), 1), Revision), custody.manifest
    names = [PurePosixPath(name).stem for name in first.files if name not in first.manifests]
    names += manifest.identifiers(device).values()
    words = f"-{slug(custody.id)}-"
    spellings = (slug(name) for name in names if re.search("[a-z0-9]", name.lower()))
    is_telling = any(f"-{each}-" in words or (len(each) >= _LEAST_TELLING and each in words) for each in spellings)
    is_from_a_name = custody.id.endswith(first.identity[:8])
    return digest_of(custody.id, first.identity)[:16] if is_telling or is_from_a_name else custody.id


def claim_identity(lake: Lake, custody: Custody) -> Custody:
    """Only a sound upload claims, so that a broken one never turns its own mended copy into the duplicate.

    A claim lapses when its capture gets other bytes, so a file that was ingested under the wrong id can have its own.
    """
    sound = not (custody.stated.faults or custody.missing or any(custody.mismatches()))
    sound = sound and any(checksum.size_bytes for checksum in custody.revision.files.values())
    log = ledger.identity_claims(custody.identity)
    while True:
        claims = lake.history(log, IdentityClaim)
        owner = claims[-1].capture if claims else None
        if owner == custody.id or (
            owner and ledger.exists(lake, owner) and load(lake, owner).identity == custody.identity
        ):
            return replace(custody, owner=owner)
        if not sound:
            return custody
        lake.create(lake.numbered(log, len(claims) + 1), IdentityClaim(capture=custody.id))


@dataclass(frozen=True)
class Intake:
    custody: Custody
    program: Program
    unknown_program: str | None  # why the manifest's program is not the one in use


GATES = Gates[Intake](Family.CUSTODY)


@GATES.gate(Disposition.QUARANTINE, "Then ingest it again, or use `egodata amend {id} --set KEY=VALUE --why TEXT`.")
def manifest(intake: Intake) -> Iterator[Finding]:
    """The manifest parses, its keys and values are valid, and its program exists."""
    custody = intake.custody
    faults = [*custody.stated.faults, *filter(None, [intake.unknown_program])]
    fine = "The manifest is valid." if custody.revision.manifests else "There is no manifest, and none is needed."
    yield Finding(not faults, some_of(faults, 10, " ") or fine, len(faults), 0, evidence=(custody.location,))


@GATES.gate(Disposition.QUARANTINE, "Add what is missing, then ingest it again with `--id {id}`.")
def expected_files(intake: Intake) -> Iterator[Finding]:
    """Every file that the manifest lists has arrived. A file that it does not list is kept, and unverified."""
    custody, revision = intake.custody, intake.custody.revision
    read = [*revision.files] if revision.part else recordings_among(revision.files, revision.manifests, custody.stated)
    if custody.missing:
        names = (
            f"{path} (a link out of the capture)" if path in revision.outside_links else path
            for path in custody.missing
        )
        yield Finding(
            False, f"Listed files are missing: {some_of(names)}.", len(read), len(read) + len(custody.missing)
        )
    elif not read:
        links = (
            f" Links out of the capture are not followed: {some_of(revision.outside_links)}."
            if revision.outside_links
            else ""
        )
        yield Finding(False, f"There is a manifest, but no recording is beside it.{links}", 0, 1)
    else:
        yield Finding(True, f"{counted(len(read), 'file')} arrived.", len(read))
    if read and (unlisted := sorted(set(revision.files) - {*read, *revision.manifests})):
        yield Finding(
            None, f"Kept but not read, as the manifest does not list them: {some_of(unlisted)}.", len(unlisted)
        )


@GATES.gate(
    Disposition.QUARANTINE,
    "Copy the file again and ingest it with `--id {id}`. If the manifest is wrong, "
    "use `egodata amend {id} --set streams.NAME.sha256=HASH --why TEXT`.",
)
def checksums(intake: Intake) -> Iterator[Finding]:
    """Each file has the SHA-256 and size that the manifest gives."""
    custody = intake.custody
    wrong = list(custody.mismatches())
    for stream, path, arrived, stated in wrong:
        message = f"{path}: wrong checksum. It has {arrived}, and the manifest says {stated}."
        yield Finding(False, message, arrived, stated, stream, evidence=(custody.location,))
    given = [s.path for s in custody.manifest.streams.values() if s.sha256 and s.path in custody.revision.files]
    if not wrong and given:
        population = f"{len(given)} of {counted(len(custody.revision.files), 'file')}"
        yield Finding(
            True, f"Checksums match for {some_of(given)}.", 0, 0, population=population, evidence=(custody.location,)
        )
    elif not wrong:
        yield Finding(None, "No checksum was given to compare with. Each file's was recorded on arrival.")


@GATES.gate(Disposition.REJECT, "Work with that capture; this one is kept as evidence.")
def duplicate(intake: Intake) -> Iterator[Finding]:
    """No other capture has the same recordings, byte for byte."""
    custody = intake.custody
    if custody.is_duplicate:
        yield Finding(False, f"It is a byte-for-byte duplicate of {custody.owner}.", custody.owner)
    else:
        yield Finding(True, "No other capture has these bytes.")


@GATES.gate(Disposition.QUARANTINE, "Add it with `egodata amend {id} --set KEY=VALUE --why TEXT`.")
def required_metadata(intake: Intake) -> Iterator[Finding]:
    """The manifest has every key under the program's `required_metadata`."""
    given, required = intake.custody.manifest, intake.program.required_metadata
    tasks = ["task"] if given.episodes and all(episode.task for episode in given.episodes) else []
    absent = [key for key in required if key not in (*given.plain(), *tasks, "id", "program")]
    message = f"The program requires metadata that is absent: {', '.join(absent)}."
    present = [key for key in required if key not in absent]
    yield Finding(not absent, message if absent else "No required metadata is absent.", [*present], [*required])


@GATES.gate(Disposition.QUARANTINE, "Or correct the sheet, and give it to `egodata amend --metadata SHEET --why TEXT`.")
def sheet_understood(intake: Intake) -> Iterator[Finding]:
    """A person has settled all that a spreadsheet said of the capture and that could not be understood."""
    if doubts := intake.custody.doubts:
        causes = some_of(dict.fromkeys(doubt.message for doubt in doubts), 10, " ")
        yield Finding(
            False, f"{causes} Settle it with {consent.how_to_settle(intake.custody.id, doubts)}.", len(doubts), 0
        )


@GATES.gate(
    Disposition.QUARANTINE, "Give the form's reference, yes or no with `egodata amend {id} --set KEY=VALUE --why TEXT`."
)
def consent_clear(intake: Intake) -> Iterator[Finding]:
    """What the manifest says of consent is a reference, a yes, or a no that is on record."""
    stated = intake.custody.stated
    own = stated.manifest.extra
    for key in consent.unclear_in(own):
        yield Finding(False, f"`{key}` is {own[key]!r}, which may mean no.")
    for key in (key for key in own if consent.refused_in({key: own[key]}) - stated.denied):
        yield Finding(False, f"`{key}` is {own[key]!r}, and that no is not on record.")


@GATES.gate(
    Disposition.QUARANTINE,
    "Say what holds now with `egodata amend {id} --set KEY=VALUE --why TEXT`. An empty value takes it back.",
)
def amendments_placed(intake: Intake) -> Iterator[Finding]:
    """It is clear which episode, event, stream and footage each amendment is about in the latest upload."""
    unclear = [change for change in intake.custody.changes if change.doubt]
    causes = (f"`{change.key_now}` was amended to {_shown(change.value)}, and {change.doubt}." for change in unclear)
    if unclear:
        yield Finding(False, some_of(causes, 10, " "), len(unclear), 0)
    for change in (change for change in intake.custody.changes if change.hides_news):
        yield Finding(None, f"The latest upload has other `{change.key}`, which are not used: an amended list holds.")


def _shown(value: object) -> str:
    return "nothing" if value is None else repr(value) if isinstance(value, str) else "a value of several parts"
