"""Gates on what arrived: the manifest, the files, their checksums and consent."""

from collections.abc import Iterator
from dataclasses import dataclass

from egodata_assets.capture.ingest import consent
from egodata_assets.capture.ingest.custody import Custody, recordings_among
from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.programs import Program
from egodata_assets.core.records.checks import Disposition, Family


@dataclass(frozen=True)
class Intake:
    """An ingested capture, and the program that judges it."""

    custody: Custody
    program: Program
    unknown_program: str | None  # why the manifest's program is not the one in use


GATES = Gates[Intake](Family.CUSTODY)


@GATES.gate(
    Disposition.QUARANTINE,
    "Fix the manifest and ingest it again, or use `egodata amend {id} --set KEY=VALUE --why TEXT`.",
)
def manifest(intake: Intake) -> Iterator[Finding]:
    """The manifest parses, its keys and values are valid, and its program exists."""
    custody = intake.custody
    faults = [*custody.stated.faults, *filter(None, [intake.unknown_program])]
    fine = "The manifest is valid." if custody.revision.manifests else "There is no manifest, and none is needed."
    yield Finding(not faults, some_of(faults, 10, " ") or fine, len(faults), 0, evidence=(custody.location,))


@GATES.gate(Disposition.QUARANTINE, "Add the missing files, then ingest it again with `--id {id}`.")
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
    for stream, path, actual, stated in wrong:
        message = f"{path}: wrong checksum. It has {actual}, and the manifest says {stated}."
        yield Finding(False, message, actual, stated, stream, evidence=(custody.location,))
    given = [s.path for s in custody.manifest.streams.values() if s.sha256 and s.path in custody.revision.files]
    if not wrong and given:
        population = f"{len(given)} of {counted(len(custody.revision.files), 'file')}"
        yield Finding(
            True, f"Checksums match for {some_of(given)}.", 0, 0, population=population, evidence=(custody.location,)
        )
    elif not wrong:
        yield Finding(None, "The manifest gives no checksums to verify. Each file's SHA-256 was recorded on arrival.")


@GATES.gate(Disposition.REJECT, "Use that capture instead. This one is kept only as a record of the upload.")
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
    yield Finding(not absent, message if absent else "All required metadata is present.", [*present], [*required])


@GATES.gate(Disposition.QUARANTINE, "Or correct the sheet, and give it to `egodata amend --metadata SHEET --why TEXT`.")
def sheet_understood(intake: Intake) -> Iterator[Finding]:
    """Every spreadsheet cell about the capture was understood, or has since been settled by a person."""
    if doubts := intake.custody.doubts:
        causes = some_of(dict.fromkeys(doubt.message for doubt in doubts), 10, " ")
        yield Finding(
            False, f"{causes} Settle it with {consent.how_to_settle(intake.custody.id, doubts)}.", len(doubts), 0
        )


@GATES.gate(
    Disposition.QUARANTINE,
    "Set it to yes, no or the consent form's reference with `egodata amend {id} --set KEY=VALUE --why TEXT`.",
)
def consent_clear(intake: Intake) -> Iterator[Finding]:
    """The manifest's consent is a form's reference, a yes, or a no that has been recorded as a refusal."""
    stated = intake.custody.stated
    extra = stated.manifest.extra
    for key in consent.unclear_in(extra):
        yield Finding(False, f"`{key}` is {extra[key]!r}, which may mean no.")
    for key in (key for key in extra if consent.refused_in({key: extra[key]}) - stated.denied):
        yield Finding(False, f"`{key}` is {extra[key]!r}, and that no is not on record.")


@GATES.gate(
    Disposition.QUARANTINE,
    "Confirm or change the value with `egodata amend {id} --set KEY=VALUE --why TEXT`. An empty value cancels the "
    "amendment.",
)
def amendments_placed(intake: Intake) -> Iterator[Finding]:
    """Each amendment can be matched to its episode, event, stream and footage in the latest upload."""
    unclear = [change for change in intake.custody.changes if change.doubt]
    causes = (f"`{change.key_now}` was amended to {_shown(change.value)}, and {change.doubt}." for change in unclear)
    if unclear:
        yield Finding(False, some_of(causes, 10, " "), len(unclear), 0)
    for change in (change for change in intake.custody.changes if change.hides_news):
        yield Finding(None, f"The latest upload changes `{change.key}`, but the amended list is used instead.")


def _shown(value: object) -> str:
    return "nothing" if value is None else repr(value) if isinstance(value, str) else "a value of several parts"
