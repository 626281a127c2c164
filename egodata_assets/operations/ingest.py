"""Copies recordings into the lake, from paths and from its inbox, and has them processed."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from egodata_assets.capture import ledger
from egodata_assets.capture.ingest import consent, discover, finding, inbox, sheet, tidying, together
from egodata_assets.capture.ingest.amend import Overrides, parse_overrides
from egodata_assets.capture.ingest.custody import default_program, load
from egodata_assets.capture.ingest.datasets import LICENSE
from egodata_assets.capture.ingest.discover import Arrival, Discovery
from egodata_assets.capture.ingest.intake import Received, peek_manifest, receive
from egodata_assets.capture.ingest.taken import CannotMoveError
from egodata_assets.core import progress
from egodata_assets.core.errors import (
    BadDataError,
    CannotStoreError,
    EgodataError,
    UsageError,
    counted,
    some_of,
)
from egodata_assets.core.hub.address import is_hub_address
from egodata_assets.core.lake import Lake
from egodata_assets.core.machine import machine_fault
from egodata_assets.core.records.custody import Amendment, Revision
from egodata_assets.core.records.rights import Right, parse_rights
from egodata_assets.labels import inbox as label_inbox
from egodata_assets.labels.importing import Imported
from egodata_assets.maintenance.erasure import retention
from egodata_assets.operations.dataset_names import Upload, earlier_at_addresses, with_distinct_names
from egodata_assets.operations.licenses import LicenseGuard
from egodata_assets.operations.processing import Process, Reporter, pending_among, stale_among
from egodata_assets.operations.sheets import remember_columns, report_faults
from egodata_assets.pipeline import staleness
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release import recall


def overrides_for(values: Mapping[str, str], allow: Sequence[str] = ()) -> Overrides:
    """Validate the manifest values and the rights that a user gives to every capture of an ingest.

    A `program` that is a file is installed under its name.
    """
    values, programs = dict(values), user_programs()
    if name := values.get("program"):
        is_file = name.endswith((".yaml", ".yml")) or "/" in name
        values["program"] = (programs.add(Path(name).expanduser()) if is_file else programs.get(name)).name
    try:
        given, named = parse_rights(allow), parse_rights([re.sub(r"(?i)\ball\b", "", text) for text in allow])
        allowed = Overrides(rights=dict.fromkeys(given, True), unnamed=frozenset(given).difference(named))
    except ValueError as error:
        raise UsageError(f"--allow {error}") from None
    try:
        return parse_overrides(values, "the command line") | allowed
    except BadDataError as error:
        raise UsageError(str(error)) from None


@dataclass(frozen=True)
class Ingested:
    """The outcome of an ingest."""

    captures: list[str]
    changed: set[str]  # those that were in the lake before, and may now have fewer rights
    affected: recall.Affected
    received: list[Received]
    replaced: Sequence[str] = ()  # captures whose place in their dataset another episode has taken


@dataclass
class Ingestion:
    """One ingest. A source that cannot be used is reported and clears `is_complete`, and the rest go on."""

    lake: Lake
    by: str
    reporter: Reporter
    is_complete: bool = True
    remembers_columns: bool = True  # in the programs' files, for later sheets
    _revisions: dict[str, Revision] = field(default_factory=dict)

    def find(
        self,
        sources: Sequence[str | Discovery],
        overrides: Overrides,
        metadata: sheet.Sheet | None = None,
        metadata_location: str | None = None,
        episodes: range | None = None,
    ) -> list[Upload]:
        """Return the recordings at these paths or URLs, each with its row of the sheet and with `overrides`.

        `episodes` takes only those of each dataset. A right that only `all` gives is withheld if a licence forbids it.
        """
        arrivals: dict[str, Arrival] = {}
        for source in sources:
            try:
                arrivals |= {arrival.source: arrival for arrival in self._search(source, metadata_location, episodes)}
            except (EgodataError, OSError) as error:
                self._skip(error)
        if "id" in overrides.values and len(arrivals) > 1:
            raise UsageError(
                f"An id names one capture, and these sources hold {len(arrivals)}. Ingest them one by one."
            )
        rows = self._match_rows(metadata, arrivals, overrides) if metadata else {}
        uploads = [(arrival, rows.get(source, Overrides()) | overrides) for source, arrival in arrivals.items()]
        return list(map(LicenseGuard(self.reporter).for_upload, with_distinct_names(self.lake, uploads)))

    def copy(self, uploads: Sequence[Upload]) -> list[Received]:
        """Copy the uploads into the raw tier."""
        overrides = {arrival.source: values for arrival, values in uploads}

        def copy_one(arrival: Arrival) -> list[Received]:
            upload = receive(self.lake, arrival, overrides[arrival.source], self.by, self._revisions)
            self._remark_on_earlier_no(upload, overrides[arrival.source])
            return [upload]

        return self._copy_each([arrival for arrival, _ in uploads], copy_one)

    def copy_from_inbox(self, arrivals: Sequence[Arrival]) -> list[Received]:
        """Copy finished uploads from the inbox into the raw tier."""
        return self._copy_each(arrivals, lambda arrival: inbox.take(self.lake, arrival))

    def ingest(self, uploads: Sequence[Upload], process: Process) -> Ingested:
        """Copy the uploads, recall the releases that lose a right by them, and process what is new."""
        earlier = earlier_at_addresses(self.lake, [arrival for arrival, _ in uploads])
        guard = LicenseGuard(self.reporter)
        for episode, arrival in earlier:
            if arrival.license and arrival.license != episode.keys.get(LICENSE):
                guard.on_new_terms(episode.keys, arrival.license, load(self.lake, episode.capture).manifest.rights)
        received = self.copy(uploads)
        captures = list(dict.fromkeys(upload.id for upload in received))
        if (
            replaced := sorted({episode.capture for episode, _ in earlier}.difference(captures))
            if self.is_complete
            else []
        ):
            self.reporter.warn(
                f"The lake keeps {counted(len(replaced), 'capture')} whose place in a dataset another episode has "
                f"taken: {some_of(replaced, 3)}. Releases take those too, unless you `egodata drop` them."
            )
        owners = [upload.duplicate_of for upload in received if upload.duplicate_of]
        known = [upload.id for upload in received if upload.revision > 1 or not upload.is_new_revision]
        stale = set(stale_among(self.lake, [*captures, *owners]))
        changed = stale & {*known, *owners}
        affected = recall.enforce(self.lake, user_programs()) if changed else {}
        process([capture for capture in dict.fromkeys([*captures, *owners]) if capture in stale])
        return Ingested(captures, changed, affected, received, replaced)

    def _skip(self, error: BaseException, about: str = "") -> None:
        self.reporter.error(error, about)
        self.is_complete = False

    def _search(self, source: str | Discovery, metadata_location: str | None, episodes: range | None) -> list[Arrival]:
        if isinstance(search := source, str):
            scratch = self.lake.scratch if is_hub_address(search) else None  # where erasure finds what a kill left
            search = finding.find(search, self.lake.store.url(), episodes, scratch)
        for path in search.passed_over:
            if not metadata_location or Path(path).name != Path(metadata_location).name:
                self.reporter.warn(discover.why_passed_over(path))
        for remark in search.remarks:
            self.reporter.warn(remark)
        for fault in search.faults:
            self._skip(BadDataError(fault))
        if not search.arrivals and not search.faults:
            raise EgodataError(f"{source}: it holds no recording. The manual's Sources page lists what is read.")
        return search.arrivals

    def _match_rows(
        self, rows: sheet.Sheet, arrivals: Mapping[str, Arrival], overrides: Overrides
    ) -> dict[str, Overrides]:
        stated = {source: peek_manifest(arrival) for source, arrival in arrivals.items()}
        targets = {
            source: [
                *sheet.paths_of(source, arrival.files, arrival.manifests),
                *filter(None, [stated[source].manifest.id]),
            ]
            for source, arrival in arrivals.items()
        }

        def program_of(source: str) -> str:
            arrival, own = arrivals[source], stated[source]
            return own.manifest.program or default_program(arrival.files, arrival.manifests, own, arrival.part)

        program = overrides.values.get("program")
        rows, programs = sheet.with_program_columns(rows, targets, program_of, str(program) if program else None)
        remember_columns(rows, programs if self.remembers_columns else (), self.reporter)
        matches = sheet.match(rows, targets)
        unused_refusals = sheet.hold_without_row(matches, overrides.rights.keys() - overrides.refused)
        for remark in rows.remarks:
            self.reporter.warn(remark)
        for row in (row for row in matches.unmatched if row not in unused_refusals):
            self.reporter.warn(f"Unmatched row: {sheet.describe_unmatched(row)}")
        for source in matches.without_row:
            self.reporter.warn(f"Unmatched file: {source} has no row in {rows.name}, and is ingested without one.")
        if without_rights := [
            Path(source).name
            for source, row in matches.overrides.items()
            if "consent" in row.values
            and "rights" not in row.values | overrides.values
            and not (row.rights or row.doubts or overrides.rights or stated[source].manifest.rights)
        ]:
            self.reporter.warn(
                f"{rows.name} gives a consent and no rights for {some_of(without_rights, 3)}, so it grants nothing. "
                'Add a column `rights` with what each form allows, such as "record,retain,deliver", and ingest again.'
            )
        advice = "If that capture is in the lake, give the sheet to `egodata amend --metadata`."
        faults = [f"{sheet.UNUSED_NO}{sheet.describe_unmatched(row)} {advice}" for row in unused_refusals]
        faults += matches.held()
        report_faults(faults, self.reporter)
        self.is_complete &= not faults
        return {source: matches.of(source) for source in arrivals}

    def _copy_each(self, arrivals: Sequence[Arrival], copy: Callable[[Arrival], list[Received]]) -> list[Received]:
        received: list[Received] = []
        with progress.task(f"Copying {counted(len(arrivals), 'capture')}", len(arrivals)) as advance:
            for arrival, outcome in together.ingest_each(self.lake, arrivals, copy):
                if isinstance(outcome, list):
                    for upload in outcome:
                        received.append(upload)
                        self._remark_on(upload, arrival.source)
                elif not isinstance(outcome, EgodataError | OSError):
                    raise outcome
                elif isinstance(fault := machine_fault(outcome), CannotStoreError):
                    raise fault from outcome
                else:
                    self._skip(outcome, about=f"{arrival.source} is not ingested: ")
                advance(1)
        return received

    def _remark_on_earlier_no(self, upload: Received, given: Overrides) -> None:
        """Warn if a sheet gives a known capture rights that stay refused, since no upload lifts a no."""
        if not given.placed_rows or (upload.is_new_revision and upload.revision == 1):
            return
        allowed = {*given.rights, *map(str, listed if isinstance(listed := given.values.get("rights"), list) else ())}
        refused = consent.standing_refusals(
            self.lake, upload.id, self.lake.history(ledger.amendments(upload.id), Amendment)
        )
        if names := ",".join(right for right in Right if right in allowed and right in refused - given.refused):
            self.reporter.warn(
                f"{upload.id} still lacks {names}: an earlier no, or a list that left it out, outlasts any upload. "
                f"With consent, run: egodata rights grant --capture {upload.id} {names}"
            )

    def _remark_on(self, upload: Received, source: str) -> None:
        warn = self.reporter.warn
        for remark in upload.remarks:
            warn(remark)
        if upload.is_new_revision and upload.revision > 1:
            warn(f"{source} is revision {upload.revision} of {upload.id}. Earlier ones are kept.")
        elif upload.is_superseded:
            warn(f"{source} is an earlier upload of {upload.id}, and the latest stays in force.")
        if upload.overruled:
            keys = some_of(f"`{key}`" for key in upload.overruled)
            warn(f"{upload.id} keeps a person's correction of {keys}. Only `egodata amend` replaces it.")


@dataclass(frozen=True)
class LakeUpdate:
    """The outcome of bringing a whole lake up to date."""

    stale: list[str]  # the captures that needed a run
    imports: list[Imported]  # of the label files in the inbox
    affected: recall.Affected
    has_broken_program: bool
    is_complete: bool


def update_lake(lake: Lake, reporter: Reporter, process: Process) -> LakeUpdate:
    """Take the recordings and label files in the inbox, and process every capture that is out of date."""
    scan, ingestion = inbox.scan_when_settled(lake), Ingestion(lake, inbox.INBOX, reporter)
    ingestion.copy_from_inbox(scan.ready)
    affected = recall.enforce(lake, user_programs())  # first, since the copies that it finds need a run
    backlog = staleness.backlog(lake, user_programs(), fetch_models=True, columns=staleness.STALENESS_COLUMNS)
    for fault in backlog.program_faults:
        reporter.error(BadDataError(fault))
    for name, reason in scan.waiting.items():
        reporter.warn(f"inbox/{name} waits: {reason}.")
    process(list(backlog.stale))
    imports, has_all_labels = _import_from_inbox(lake, scan, reporter)
    process(pending_among(lake, sorted({capture for imported in imports for capture in imported.captures})))
    try:
        if scan.ready or imports or tidying.is_due(lake, scan.settled):
            tidying.tidy(lake, if_due=True)
    except CannotMoveError as error:
        reporter.warn(str(error))
    if due := retention.due_for_erasure(lake, user_programs()):
        reporter.warn(f"{counted(len(due), 'capture')} may no longer be kept. See `egodata erase --due --why TEXT`.")
    is_complete = ingestion.is_complete and has_all_labels and not backlog.program_faults
    return LakeUpdate(list(backlog.stale), imports, affected, bool(backlog.program_faults), is_complete)


def _import_from_inbox(lake: Lake, scan: inbox.InboxScan, reporter: Reporter) -> tuple[list[Imported], bool]:
    files, faults = label_inbox.survey(lake, scan)
    for name, fault in faults.items():
        reporter.warn(f"inbox/{name} was not taken whole: {fault}")
    imports, is_complete = list[Imported](), True
    for file in files:
        try:
            imported = label_inbox.take(lake, user_programs(), file)
        except BadDataError as error:
            reporter.error(error)
            is_complete = False
        else:
            imports.append(imported)
            is_complete &= not (imported.faults and imported.file.faults)
    return imports, is_complete
