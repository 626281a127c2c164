"""`ingest` and `run`."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path

from egodata_assets.capture.ingest import discover, inbox, sheet
from egodata_assets.capture.ingest.amend import Overrides, key_values, parse_overrides
from egodata_assets.capture.ingest.custody import default_program
from egodata_assets.capture.ingest.discover import Arrival
from egodata_assets.capture.ingest.intake import Received, peek, receive
from egodata_assets.cli.labels import report_import
from egodata_assets.cli.launcher import launcher
from egodata_assets.cli.output import Output
from egodata_assets.cli.pilot import Pilot
from egodata_assets.cli.reports import name_affected, report_captures
from egodata_assets.cli.sheets import read_metadata, remember_columns, report_faults
from egodata_assets.core import progress, settings
from egodata_assets.core.errors import BadDataError, CannotStoreError, EgodataError, UsageError, counted, some_of
from egodata_assets.core.lake import Lake, open_lake
from egodata_assets.core.machine import machine_fault
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.custody import Revision
from egodata_assets.core.records.rights import parse_rights
from egodata_assets.labels import inbox as label_inbox
from egodata_assets.maintenance.erasure import retention
from egodata_assets.pipeline import staleness
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release import recall


def ingest(arguments: Namespace, out: Output) -> int:
    programs = user_programs()
    overrides = _overrides(arguments, programs)
    rows = read_metadata(arguments)
    with open_lake() as lake:
        arrivals, all_found = _find(arguments.sources, lake, out, arguments.metadata)
        if "id" in overrides.values and len(arrivals) > 1:
            raise UsageError(
                f"An id names one capture, and these sources hold {len(arrivals)}. Ingest them one by one."
            )
        given, is_understood = _match(rows, arrivals, overrides, out) if rows else ({}, True)
        given = {source: given.get(source, Overrides()) | overrides for source in arrivals}
        with launcher(out) as launch:
            by, batch = settings.user_name(), dict[str, Revision]()

            def take(arrival: Arrival) -> list[Received]:
                return [receive(lake, arrival, given[arrival.source], by, batch)]

            if arguments.sample and given:
                stated = [(arrivals[source], row) for source, row in given.items()]
                is_proven = Pilot(lake, launch, out).run(
                    stated, arguments.sample, lambda a: _receive_all([a], take, out)[0]
                )
                return 0 if is_proven and all_found and is_understood and not launch.failed else 1
            received, all_taken = _receive_all([arrivals[source] for source in given], take, out)
            ids = list(dict.fromkeys(each.id for each in received))
            owners = [each.duplicate_of for each in received if each.duplicate_of]
            backlog = staleness.backlog(lake, programs)
            known = [each.id for each in received if each.revision > 1 or not each.is_new_revision]
            if changed := backlog.stale.keys() & {*known, *owners}:  # a release may rest on a right that is now refused
                name_affected(recall.enforce(lake, programs), changed, out)
            launch.process([capture for capture in dict.fromkeys([*ids, *owners]) if capture in backlog.stale])
        if ids or out.as_json:
            report_captures(lake, ids, out, launch.failed)
    return 0 if all_found and all_taken and is_understood and not launch.failed else 1


def run(arguments: Namespace, out: Output) -> int:
    with open_lake() as lake, launcher(out) as launch:
        found = inbox.survey_when_settled(lake)
        _, all_taken = _receive_all(found.ready, lambda arrival: inbox.take(lake, arrival), out)
        backlog = staleness.backlog(lake, user_programs(), fetch_models=True, columns=staleness.STALENESS)
        for fault in backlog.program_faults:
            out.error(BadDataError(fault))
        for name, reason in found.waiting.items():
            out.warn(f"inbox/{name} waits: {reason}.")
        name_affected(recall.enforce(lake, user_programs()), backlog.stale, out)
        launch.process(list(backlog.stale))
        labelled, all_labels_taken = _take_labels(lake, found, out)
        launch.process([capture for capture in staleness.pending(lake) if capture in labelled])
        if due := retention.due(lake, user_programs()):
            out.warn(f"{counted(len(due), 'capture')} may no longer be kept. See `egodata erase --due --why TEXT`.")
        if backlog.stale or labelled or out.as_json:
            report_captures(lake, sorted({*backlog.stale, *labelled}), out, launch.failed)
        elif not backlog.program_faults:
            out.say("Everything is up to date.")
    return 0 if all_taken and all_labels_taken and not launch.failed and not backlog.program_faults else 1


def _take_labels(lake: Lake, found: inbox.InboxScan, out: Output) -> tuple[set[str], bool]:
    dropped, faults = label_inbox.survey(lake, found)
    for name, fault in faults.items():
        out.warn(f"inbox/{name} was not taken whole: {fault}")
    labelled, all_taken = set[str](), True
    for each in dropped:
        if isinstance(result := label_inbox.take(lake, user_programs(), each), str):
            out.error(BadDataError(result))
            all_taken = False
        else:
            all_taken &= report_import(result, out) or not result.file.faults
            labelled |= result.captures.keys()
    return labelled, all_taken


def _overrides(arguments: Namespace, programs: Programs) -> Overrides:
    given = key_values(arguments.set, "--set")
    if arguments.id is not None:
        given["id"] = arguments.id
    if name := arguments.program or given.get("program"):
        is_file = name.endswith((".yaml", ".yml")) or "/" in name
        given["program"] = (programs.add(Path(name).expanduser()) if is_file else programs.get(name)).name
    try:
        allowed = Overrides(rights=dict.fromkeys(parse_rights(arguments.allow), True))
    except ValueError as error:
        raise UsageError(f"--allow {error}") from None
    try:
        return parse_overrides(given, "the command line") | allowed
    except BadDataError as error:
        raise UsageError(str(error)) from None


def _find(
    sources: Sequence[str], lake: Lake, out: Output, sheet_location: str | None
) -> tuple[dict[str, Arrival], bool]:
    arrivals: dict[str, Arrival] = {}
    all_found = True
    for source in sources:
        try:
            found = discover.find(source, lake.store.url())
            for path in found.passed_over:
                if not sheet_location or Path(path).name != Path(sheet_location).name:
                    out.warn(discover.why_passed_over(path))
            for remark in found.remarks:
                out.warn(remark)
            for fault in found.faults:
                out.error(BadDataError(fault))
                all_found = False
            if not found.arrivals and not found.faults:
                raise EgodataError(f"{source}: it holds no recording. docs/sources.md lists the kinds that are read.")
            arrivals |= {arrival.source: arrival for arrival in found.arrivals}
        except (EgodataError, OSError) as error:
            out.error(error)
            all_found = False
    return arrivals, all_found


def _match(
    rows: sheet.Sheet, arrivals: dict[str, Arrival], command_line: Overrides, out: Output
) -> tuple[dict[str, Overrides], bool]:
    """Return what the sheet says of each source, and whether all of it was understood and every no was placed."""
    stated = {source: peek(arrival) for source, arrival in arrivals.items()}
    targets = {
        source: [*sheet.paths_of(source, a.files, a.manifests), *filter(None, [stated[source].manifest.id])]
        for source, a in arrivals.items()
    }

    def program_of(source: str) -> str:
        arrival, own = arrivals[source], stated[source]
        return own.manifest.program or default_program(arrival.files, arrival.manifests, own, arrival.part)

    chosen = command_line.values.get("program")
    rows, programs = sheet.in_their_programs(rows, targets, program_of, str(chosen) if chosen else None)
    remember_columns(rows, programs, out)
    matches = sheet.match(rows, targets)
    lost = sheet.hold_without_row(matches, command_line.rights.keys() - command_line.refused)
    for remark in rows.remarks:
        out.warn(remark)
    for row in (row for row in matches.unmatched if row not in lost):
        out.warn(f"Unmatched row: {sheet.describe_unmatched(row)}")
    for source in matches.without_row:
        out.warn(f"Unmatched file: {source} has no row in {rows.name}, and is ingested without one.")
    advice = "If that capture is in the lake, give the sheet to `egodata amend --metadata`."
    faults = [*(f"{sheet.UNUSED_NO}{sheet.describe_unmatched(row)} {advice}" for row in lost), *matches.held()]
    report_faults(faults, out)
    return {source: matches.of(source) for source in arrivals}, not faults


def _receive_all(
    arrivals: Sequence[Arrival], take: Callable[[Arrival], list[Received]], out: Output
) -> tuple[list[Received], bool]:
    received, all_taken = [], True
    with progress.task(f"Copying {counted(len(arrivals), 'capture')}", len(arrivals)) as advance:
        for arrival in arrivals:
            try:
                for each in take(arrival):
                    received.append(each)
                    for remark in each.remarks:
                        out.warn(remark)
                    if each.is_new_revision and each.revision > 1:
                        out.warn(f"{arrival.source} is revision {each.revision} of {each.id}. Earlier ones are kept.")
                    elif each.is_superseded:
                        out.warn(f"{arrival.source} is an earlier upload of {each.id}, and the latest stays in force.")
                    if each.overruled:
                        keys = some_of(f"`{key}`" for key in each.overruled)
                        out.warn(f"{each.id} keeps a person's correction of {keys}. Only `egodata amend` replaces it.")
            except (EgodataError, OSError) as error:
                if isinstance(fault := machine_fault(error), CannotStoreError):
                    raise fault from error
                out.error(error, about=f"{arrival.source} is not ingested: ")
                all_taken = False
            advance(1)
    return received, all_taken
