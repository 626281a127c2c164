"""A capture as it stands in the raw tier, and the gates on its custody."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from egodata_assets.capture import ledger
from egodata_assets.capture.ingest.manifests import FILE_KEYS, Stated, read_manifests
from egodata_assets.core.documents import MAX_DOCUMENT_BYTES
from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Program
from egodata_assets.core.records.base import Checksum, digest_of
from egodata_assets.core.records.checks import Disposition, Family
from egodata_assets.core.records.custody import Amendment, IdentityClaim, Revision
from egodata_assets.core.records.manifest import Manifest
from egodata_assets.sources.readers import reader_for

_TABLE_SUFFIXES = (".jsonl", ".parquet")


@dataclass(frozen=True)
class Custody:
    id: str
    number: int
    revision: Revision
    amendments: int
    stated: Stated
    owner: str | None = None  # of its identity

    @property
    def manifest(self) -> Manifest:
        return self.stated.manifest

    @property
    def location(self) -> str:
        return Lake.numbered(ledger.revisions(self.id), self.number)

    @property
    def default_program(self) -> str:
        return "game" if self.stated.is_session else "ego"

    @property
    def is_duplicate(self) -> bool:
        return self.owner not in (None, self.id)

    @property
    def missing(self) -> list[str]:
        return [path for path in self.manifest.listed_paths if path not in self.revision.files]

    def mismatches(self) -> Iterator[tuple[str, str, str, str]]:
        """The stream, its path, what arrived and what the manifest says."""
        for name, source in self.manifest.streams.items():
            arrived = self.revision.files.get(source.path)
            if arrived and source.sha256 not in (None, arrived.sha256):
                yield name, source.path, f"SHA-256 {arrived.sha256}", f"SHA-256 {source.sha256}"
            elif arrived and source.size_bytes not in (None, arrived.size_bytes):
                yield name, source.path, f"{arrived.size_bytes} bytes", f"{source.size_bytes} bytes"


def recordings_among(names: Iterable[str], manifests: Iterable[str], stated: Stated) -> list[str]:
    """The files that are read: those that the manifest lists, or else those that a reader knows."""
    others = sorted(set(names) - set(manifests))
    if stated.manifest.streams:
        return [name for name in others if name in stated.manifest.listed_paths]
    if not manifests:
        return others
    tables = _TABLE_SUFFIXES if stated.is_session else ()
    return [name for name in others if reader_for(name) or PurePosixPath(name).suffix.lower() in tables]


def identity_of(files: Mapping[str, Checksum], manifests: Iterable[str], stated: Stated) -> str:
    hashes = sorted(files[name].sha256 for name in recordings_among(files, manifests, stated) or files)
    return hashes[0] if len(hashes) == 1 else digest_of(hashes)


def manifest_bytes(lake: Lake, files: Mapping[str, Checksum], manifests: Iterable[str]) -> dict[str, bytes]:
    contents = {}
    for name in manifests:
        with lake.original(files[name]).open("rb") as file:
            contents[name] = file.read(MAX_DOCUMENT_BYTES + 1)
    return contents


def load(lake: Lake, capture: str, proposed: Iterable[Amendment] = ()) -> Custody:
    """The latest upload, under every amendment so far and any that are `proposed`.

    A better copy of a video comes without a manifest, and keeps the last one: its task, episodes and contributor.
    """
    revisions = lake.history(ledger.revisions(capture), Revision)
    number, latest = len(revisions), revisions[-1]
    described = next((revision for revision in reversed(revisions) if revision.manifests), latest)
    amendments = lake.history(ledger.amendments(capture), Amendment)
    in_force = [each if each.revision >= number else _for_other_files(each, latest) for each in amendments]
    files = manifest_bytes(lake, described.files, described.manifests)
    stated = read_manifests(files, [*in_force, *proposed], inherited=described is not latest)
    return Custody(capture, number, latest, len(amendments), stated)


def _for_other_files(amendment: Amendment, revision: Revision) -> Amendment:
    """What it said about an earlier upload's files does not hold for these."""

    def holds(key: str) -> bool:
        about_files = key.partition(".")[0] in FILE_KEYS
        return not about_files or (bool(revision.manifests) and key.endswith((".origin", ".clock")))

    return amendment.model_copy(update={"values": {key: v for key, v in amendment.values.items() if holds(key)}})


def claim_identity(lake: Lake, custody: Custody) -> Custody:
    """Only a sound upload claims, so that a broken one never turns its own mended copy into the duplicate."""
    revision = custody.revision
    key = ledger.identity_claim(identity_of(revision.files, revision.manifests, custody.stated))
    recorded = recordings_among(revision.files, revision.manifests, custody.stated)
    sound = not (custody.stated.faults or custody.missing or any(custody.mismatches()))
    if sound and any(revision.files[name].size_bytes for name in recorded):
        return replace(custody, owner=lake.settle(key, IdentityClaim(capture=custody.id)).capture)
    claim = lake.read(key, IdentityClaim)
    return replace(custody, owner=claim.capture if claim else None)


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
    read = recordings_among(revision.files, revision.manifests, custody.stated)
    if custody.missing:
        names = (
            f"{path} (a link out of the capture)" if path in revision.outside_links else path
            for path in custody.missing
        )
        yield Finding(
            False, f"The manifest lists files that are missing: {some_of(names)}.", [*read], [*read, *custody.missing]
        )
    elif not read:
        links = (
            f" Links out of the capture are not followed: {some_of(revision.outside_links)}."
            if revision.outside_links
            else ""
        )
        yield Finding(False, f"There is a manifest, but no recording is beside it.{links}", [], "a recording")
    else:
        yield Finding(True, f"{counted(len(read), 'file')} arrived.", [*read], [*custody.manifest.listed_paths] or None)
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
