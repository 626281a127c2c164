"""`labels` and `guideline`."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import asdict, astuple, fields
from pathlib import Path
from typing import Any

from egodata_assets.capture import ledger
from egodata_assets.capture.annotations.history import guidelines_of
from egodata_assets.capture.ingest.amend import key_values
from egodata_assets.cli.output import Output
from egodata_assets.cli.privacy import empty_folder
from egodata_assets.cli.reports import report_captures
from egodata_assets.core import settings
from egodata_assets.core.decisions import signed
from egodata_assets.core.errors import BadDataError, EgodataError, UsageError, counted, some_of
from egodata_assets.core.lake import open_lake
from egodata_assets.core.lake.store import read_file
from egodata_assets.core.programs.spec import ReviewPolicy
from egodata_assets.core.records.manifest import manifest_key
from egodata_assets.core.records.time import as_rate
from egodata_assets.core.tables import as_csv
from egodata_assets.labels import agreement as agreements
from egodata_assets.labels import guidelines, label_studio, listing
from egodata_assets.labels.drafts import Options
from egodata_assets.labels.importing import Imported, Importer
from egodata_assets.labels.videos import HandOff
from egodata_assets.pipeline import handoff, staleness
from egodata_assets.pipeline.run import CaptureRun, user_programs
from egodata_assets.release import withdrawals
from egodata_assets.review.decisions import ReviewService
from egodata_assets.review.history import Decided, Row, in_words

_FAULTS_SHOWN = 50


def import_labels(arguments: Namespace, out: Output) -> int:
    from egodata_assets.cli.launcher import launcher

    try:
        fps = None if arguments.fps is None else as_rate(arguments.fps)
    except ValueError as error:
        raise UsageError(f"--fps {error}") from None
    given: dict[str, Any] = {each.name: getattr(arguments, each.name) for each in fields(Options)} | {"fps": fps}
    options, tallies, is_whole = Options(**given), dict[str, dict[str, int]](), True
    with open_lake() as lake, launcher(out) as launch:
        capture = None if arguments.capture is None else staleness.resolve(lake, arguments.capture)
        importer = Importer(lake, user_programs(), settings.user_name(), options, launch.process)
        for location in arguments.files:
            try:
                name, data = read_file(location)
                result = importer.take(name, data, capture, [name, Path(name).stem.rpartition(".")[0] or name])
            except EgodataError as error:
                out.error(error)
                is_whole = False
                continue
            is_whole &= report_import(result, out)
            for each, tally in result.captures.items():
                tallies[each] = {key: n + tallies.get(each, {}).get(key, 0) for key, n in asdict(tally).items()}
        waiting = staleness.pending(lake)
        launch.process([each for each in tallies if each in waiting])
        if tallies or out.as_json:
            report_captures(lake, tallies, out, launch.failed, {each: {"imported": n} for each, n in tallies.items()})
    return 0 if is_whole and not launch.failed else 1


def report_import(result: Imported, out: Output) -> bool:
    """Whether all of it was taken."""
    for remark in result.file.remarks:
        out.warn(remark)
    for fault in result.faults[:_FAULTS_SHOWN]:
        out.error(BadDataError(fault))
    if more := result.faults[_FAULTS_SHOWN:]:
        out.error(BadDataError(f"{result.file.name}: {counted(len(more), 'more row')} cannot be taken."))
    if tallies := result.captures.values():
        added, known, superseded, retracted = map(sum, zip(*map(astuple, tallies), strict=True))
        others = {"there already": known, "superseded": superseded, "retracted": retracted}
        rest = "".join(f", {n:,} {what}" for what, n in others.items() if n)
        out.say(f"{result.file.name} ({result.file.format}): {counted(added, 'label')} added{rest}.")
    return not result.faults


def export_labels(arguments: Namespace, out: Output) -> int:
    folder, tasks, refused, names = empty_folder(arguments.folder), list[label_studio.Task](), {}, set[str]()
    with open_lake() as lake:
        withdrawals.tie_copies(lake)
        programs = user_programs()
        backlog = staleness.backlog(lake, programs)
        for capture in staleness.select(lake, arguments.capture, key_values(arguments.where, "--where")):
            try:
                state = handoff.cleared_for_labelling(lake, programs, backlog, capture, in_house=arguments.in_house)
            except handoff.RefusedError as error:
                refused[capture] = str(error)
                continue
            hand_off = HandOff(CaptureRun(lake, programs, capture), state)
            own = label_studio.tasks_of(hand_off, folder, arguments.video_url, blank=arguments.blank)
            tasks += own
            names.add(state.program)
            refused |= {} if own else {capture: "it has no camera, or privacy cuts all of it"}
        if tasks:
            latest = [each for name in sorted(names) for each in guidelines_of(lake, name)[-1:]]
            label_studio.write_project(tasks, latest, folder)
    if out.as_json:
        paths = {
            "path": str(folder),
            "tasks": str(folder / label_studio.TASKS),
            "config": str(folder / label_studio.CONFIG),
        }
        videos = [each["data"] for each in tasks]
        out.json(paths | {"videos": videos, "refused": [{"capture": c, "reason": r} for c, r in refused.items()]})
    else:
        out.table(("capture", "why"), refused.items(), "Refused")
    if not tasks:
        raise EgodataError("Nothing was exported. " + some_of((f"{c}: {r}" for c, r in refused.items()), 1))
    out.say(f"{counted(len(tasks), 'task')} in {folder}. docs/labels.md says how to open them in Label Studio.")
    return 0


def list_labels(arguments: Namespace, out: Output) -> int:
    with open_lake() as lake:
        chosen = staleness.select(lake, arguments.capture, key_values(arguments.where, "--where"))
        rows = [
            {"capture": capture} | row
            for capture in chosen
            if (state := ledger.current_state(lake, capture)[1])
            for row in listing.label_rows(lake, state, with_history=arguments.history)
        ]
    shown = ("capture", "id", "layer", "kind", "start_s", "end_s", "status", "text")
    return _report(rows, listing.COLUMNS, shown, arguments.csv, out, "There is no label. Try `egodata labels import`.")


def agreement(arguments: Namespace, out: Output) -> int:
    with open_lake() as lake:
        chosen = staleness.select(lake, arguments.capture, key_values(arguments.where, "--where"))
        found = agreements.figures(lake, user_programs(), chosen, list(map(manifest_key, arguments.stratify)))
    if not any(each.denominator for each in found):
        out.warn("No capture has like labels from two annotators. Name each with `labels import --annotator NAME`.")
    columns = [each.name for each in fields(agreements.Figure)]
    shown = [*(name for name in columns if name != "of"), "of"]
    return _report([asdict(each) for each in found], columns, shown, arguments.csv, out, "")


def _report(
    rows: list[dict[str, Any]], columns: Sequence[str], shown: Sequence[str], csv: str | None, out: Output, if_none: str
) -> int:
    def cell(value: object) -> object:
        if isinstance(value, bool):
            return "yes" if value else "no"
        return "; ".join(value) if isinstance(value, list) else value

    if csv:
        Path(csv).expanduser().write_bytes(as_csv(columns, ([cell(row[name]) for name in columns] for row in rows)))
        out.say(f"Wrote {counted(len(rows), 'row')} to {csv}.")
    if out.as_json:
        out.json(rows)
    elif not rows:
        out.say(if_none)
    elif not csv:
        out.table(shown, ([f"{v:g}" if isinstance(v := row[name], float) else v for name in shown] for row in rows))
    return 0


def decide(arguments: Namespace, out: Output) -> int:
    from egodata_assets.cli.launcher import launcher

    with open_lake() as lake, launcher(out) as launch:
        capture, programs = staleness.resolve(lake, arguments.capture), user_programs()
        launch.process([capture] * (capture in staleness.backlog(lake, programs).stale))
        try:
            state = handoff.open_to_labels(lake, programs, staleness.backlog(lake, programs), capture, waits=True)
        except handoff.RefusedError as error:
            raise EgodataError(f"{capture} cannot be labelled: {error}") from None
        desk = ReviewService(lake, state, arguments.by or settings.user_name(), arguments.role, arguments.why)
        ids = [desk.standing(each).label.id for each in dict.fromkeys(arguments.labels)]
        if arguments.action == "retract":
            desk.retract(ids)
        else:
            _judge_labels(desk, ids, arguments, out)
        launch.process([capture])
        report_captures(lake, [capture], out, launch.failed)
    return 1 if launch.failed else 0


def _judge_labels(desk: ReviewService, ids: Sequence[str], arguments: Namespace, out: Output) -> None:
    def opposed() -> dict[str, Row]:
        decided = Decided(desk.lake, desk.state, ReviewPolicy(), desk.by)
        rows = (row for label_id in ids for row in decided.on_label(desk.standing(label_id).label))
        return {row["id"]: row for row in rows if not row["is_own"] and row["value"] != arguments.action}

    if arguments.overrules:
        signed("Overruling", desk.by, desk.why)
        if unknown := [decision for decision in arguments.overrules if decision not in opposed()]:
            known = f"Those that do are: {some_of(opposed())}." if opposed() else "None does."
            raise UsageError(f"--overrules {unknown[0]} is no decision that contradicts this one. {known}")
    for label_id in ids:
        if arguments.action == "accept":
            desk.accept(label_id, text=arguments.text)
        else:
            desk.reject(label_id)
    if arguments.overrules:
        desk.overrule(arguments.overrules)
    for decision, row in opposed().items():
        out.warn(
            f"{in_words([row])[0]} You disagree, so the label is in doubt. To overrule that, decide on it again with "
            f"--overrules {decision} --why TEXT. `egodata labels list {desk.state.id}` has its id as it is now."
        )


def guideline(arguments: Namespace, out: Output) -> int:
    backfill, failed = None, list[str]()
    with open_lake() as lake:
        impact = guidelines.impact_of(lake, user_programs(), *read_file(arguments.file))
        if arguments.apply:
            from egodata_assets.cli.launcher import launcher

            impact = guidelines.publish(lake, impact.guideline, arguments.by or settings.user_name())
            with launcher(out) as launch:
                backfill = launch.backfill(impact.guideline, impact.captures)
                stale = staleness.backlog(lake, user_programs()).stale  # all, with no daemon; else what it left
                launch.process([each for each in impact.captures if each in stale])
            failed = launch.failed
    name = f"Version {impact.guideline.version} of {impact.guideline.program}"
    if out.as_json:
        about = impact.guideline.model_dump(include={"program", "version"}) | {"published": impact.is_published}
        releases = [{"release": release, "captures": own} for release, own in impact.releases.items()]
        touched = {"captures": impact.captures, "labels": list(map(asdict, impact.labels)), "releases": releases}
        out.json(about | touched | {"backfill": backfill})
        return 1 if failed else 0
    changes = ((c["layer"], c["text"], c["labels"], c["becomes"], c["review"]) for c in impact.changes())
    out.table(("layer", "term", "labels", "becomes", "goes to review for"), changes, "Labels")
    out.table(
        ("release", "captures"),
        ((k, some_of(own)) for k, own in impact.releases.items()),
        "Releases, which stay as they are",
    )
    captures = f"{len(impact.captures)} of {counted(impact.out_of, 'capture')}"
    out.say(f"\n{name} touches {captures}" + (f": {some_of(impact.captures, 50)}." if impact.captures else "."), "bold")
    if not arguments.apply:
        out.say("Nothing has changed. Add --apply to publish it, and to backfill those captures.")
    else:
        where = f" Dagster's backfill is {backfill}." if backfill else ""
        out.say(f"It is published.{where}" + " Run `egodata review` next." * any(each.review for each in impact.labels))
    return 1 if failed else 0
