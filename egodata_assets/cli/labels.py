"""The commands `labels` and `guideline`."""

from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, astuple, fields
from pathlib import Path
from typing import Any

from egodata_assets.capture import ledger
from egodata_assets.capture.ingest.amend import key_values
from egodata_assets.cli.editor import editor
from egodata_assets.cli.output import Output
from egodata_assets.cli.reports import report_captures
from egodata_assets.core import settings
from egodata_assets.core.errors import BadDataError, EgodataError, UsageError, counted, some_of
from egodata_assets.core.lake import open_lake
from egodata_assets.core.records.manifest import manifest_key
from egodata_assets.core.records.time import as_rate
from egodata_assets.core.tables import as_csv
from egodata_assets.labels import agreement as agreements
from egodata_assets.labels import label_studio, listing
from egodata_assets.labels.drafts import Options
from egodata_assets.labels.importing import Imported
from egodata_assets.operations import labels
from egodata_assets.pipeline import selection
from egodata_assets.pipeline.run import user_programs
from egodata_assets.review.history import in_words

_FAULTS_SHOWN = 50


def import_labels(arguments: Namespace, out: Output) -> int:
    """Import label files, and print what each added."""
    try:
        fps = None if arguments.fps is None else as_rate(arguments.fps)
    except ValueError as error:
        raise UsageError(f"--fps {error}") from None
    given: dict[str, Any] = {field.name: getattr(arguments, field.name) for field in fields(Options)} | {"fps": fps}
    files, tallies = arguments.files, dict[str, Counter[str]]()
    with open_lake() as lake, editor(out) as launch:
        imports = labels.import_labels(
            lake, files, Options(**given), settings.user_name(), out, launch.process, arguments.capture
        )
        for imported in imports:
            report_import(imported, out)
            for capture, tally in imported.captures.items():
                tallies.setdefault(capture, Counter()).update(asdict(tally))
        if tallies or out.as_json:
            extras = {capture: {"imported": dict(tally)} for capture, tally in tallies.items()}
            report_captures(lake, tallies, out, launch.failed, extras)
    is_complete = len(imports) == len(files) and not any(imported.faults for imported in imports)
    return 0 if is_complete and not launch.failed else 1


def report_import(result: Imported, out: Output) -> None:
    """Print what one label file added, and what is wrong with it."""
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


def export_labels(arguments: Namespace, out: Output) -> int:
    """Write redacted videos and their labels as a project for Label Studio."""
    where = key_values(arguments.where, "--where")
    with open_lake() as lake:
        project = labels.export_project(
            lake,
            arguments.folder,
            arguments.capture,
            where,
            arguments.video_url,
            in_house=arguments.in_house,
            blank=arguments.blank,
        )
    folder, refused = project.folder, project.refused.items()
    if out.as_json:
        out.json(
            {
                "path": str(folder),
                "tasks": str(folder / label_studio.TASKS),
                "config": str(folder / label_studio.CONFIG),
                "videos": [task["data"] for task in project.tasks],
                "refused": [{"capture": capture, "reason": why} for capture, why in refused],
            }
        )
    else:
        out.table(("capture", "why"), refused, "Refused")
    if not project.tasks:
        raise EgodataError("Nothing was exported. " + some_of((f"{capture}: {why}" for capture, why in refused), 1))
    out.say(
        f"{counted(len(project.tasks), 'task')} in {folder}. See Labels in the manual to open them in Label Studio."
    )
    return 0


def list_labels(arguments: Namespace, out: Output) -> int:
    """List the labels in force, or with their history."""
    with open_lake() as lake:
        chosen = selection.select(lake, arguments.capture, key_values(arguments.where, "--where"))
        rows = [
            {"capture": capture} | row
            for capture in chosen
            if (state := ledger.current_state(lake, capture)[1])
            for row in listing.label_rows(lake, state, with_history=arguments.history)
        ]
    shown = ("capture", "id", "layer", "kind", "start_s", "end_s", "status", "text")
    return _report(rows, listing.COLUMNS, shown, arguments.csv, out, "There is no label. Try `egodata labels import`.")


def agreement(arguments: Namespace, out: Output) -> int:
    """Print how well annotators agree."""
    with open_lake() as lake:
        chosen = selection.select(lake, arguments.capture, key_values(arguments.where, "--where"))
        figures = agreements.figures(lake, user_programs(), chosen, list(map(manifest_key, arguments.stratify)))
    if not any(figure.denominator for figure in figures):
        out.warn("No capture has like labels from two annotators. Name each with `labels import --annotator NAME`.")
    columns = [field.name for field in fields(agreements.Figure)]
    shown = [*(name for name in columns if name != "of"), "of"]
    return _report([asdict(figure) for figure in figures], columns, shown, arguments.csv, out, "")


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
    """Accept, reject or retract labels."""
    decision = labels.LabelDecision(
        arguments.action,
        arguments.labels,
        arguments.by or settings.user_name(),
        arguments.role,
        arguments.why,
        getattr(arguments, "text", None),
        getattr(arguments, "overrules", ()),
    )
    with open_lake() as lake, editor(out) as launch:
        capture = selection.resolve(lake, arguments.capture)
        for opposing in labels.decide(lake, capture, decision, launch.process):
            out.warn(
                f"{in_words([opposing])[0]} You disagree, so the label is in doubt. To overrule that, decide on it "
                f"again with --overrules {opposing['id']} --why TEXT. `egodata labels list {capture}` has its id as "
                "it is now."
            )
        report_captures(lake, [capture], out, launch.failed)
    return 1 if launch.failed else 0


def guideline(arguments: Namespace, out: Output) -> int:
    """Print what a guideline touches, and publish it if that is asked for."""
    backfill, failed = None, list[str]()
    with open_lake() as lake:
        impact = labels.preview_guideline(lake, arguments.file)
        if arguments.apply:
            from egodata_assets.cli.launcher import launcher

            with launcher(out) as launch:
                by = arguments.by or settings.user_name()
                impact, backfill = labels.apply_guideline(lake, impact, by, launch.backfill, launch.process)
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
        out.say(
            f"It is published.{where}" + " Run `egodata review` next." * any(label.review for label in impact.labels)
        )
    return 1 if failed else 0
