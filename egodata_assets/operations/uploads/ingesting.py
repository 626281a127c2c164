"""Ingests what an upload or an address holds, with a person's answers, through the operations that commands use."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Literal

import polars as pl
from pydantic import Field

from egodata_assets import catalog
from egodata_assets.capture import ledger
from egodata_assets.capture.ingest.amend import Overrides
from egodata_assets.core.errors import BadDataError, EgodataError, UsageError, counted
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import Record, is_name
from egodata_assets.core.records.rights import Right
from egodata_assets.labels.drafts import Options
from egodata_assets.operations.amend import amend_captures
from egodata_assets.operations.ingest import Ingestion, overrides_for
from egodata_assets.operations.labels import import_labels
from egodata_assets.operations.processing import Process, Reporter
from egodata_assets.operations.sheets import read_metadata
from egodata_assets.operations.uploads.contents import Contents
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release import recall

_FAULTS_SHOWN = 10


class LabelChoice(Record):
    """A label file to import, with what its rows do not say."""

    name: str
    capture: str = ""  # an id, or the name of a recording in the same upload
    annotator: str = ""
    fps: float | None = Field(None, gt=0, le=10_000)
    spatial_frame: Literal["operator", "image", "robot_base"] | None = None
    guideline: int | None = Field(None, ge=1)
    replace: bool = False


class Answers(Record):
    """What a person says about an ingest. What is left empty stays as the files state it."""

    program: str = ""
    rights: tuple[Right, ...] = ()
    values: dict[Literal["task", "contributor", "consent", "dataset"], str] = {}
    replaces: str = ""  # the capture of which this is a new upload
    sheet: str = ""
    columns: dict[str, str] = {}
    why: str = ""  # for a sheet that comes alone, which corrects captures in the lake
    labels: tuple[LabelChoice, ...] = ()


@dataclass
class Brought:
    """What an ingest came to."""

    captures: list[str] = field(default_factory=list)
    new: int = 0
    said: list[str] = field(default_factory=list)  # a sentence on each thing that was done


def check_answers(lake: Lake, answers: Answers) -> Overrides:
    """Return the values and rights that the answers give, or raise. A program is only ever a name, and no file."""
    values = {str(key): text for key, text in answers.values.items() if text.strip()}
    if answers.program:
        values["program"] = user_programs().get(answers.program).name
    if answers.replaces:
        if not is_name(answers.replaces) or not ledger.exists(lake, answers.replaces):
            raise UsageError(f"There is no capture {answers.replaces!r} to upload again.")
        values["id"] = answers.replaces
    try:
        return overrides_for(values, answers.rights)
    except UsageError as error:
        raise UsageError(str(error).replace("the command line: ", "")) from None


def bring_in(
    lake: Lake, contents: Contents, answers: Answers, by: str, reporter: Reporter, process: Process
) -> Brought:
    """Ingest the recordings with their sheet, or give a lone sheet to the lake's captures. Then import the labels."""
    overrides, brought = check_answers(lake, answers), Brought()
    named = [*filter(None, [answers.sheet]), *(choice.name for choice in answers.labels)]
    if unknown := [name for name in named if name not in contents.tables | contents.label_files]:
        raise UsageError(f"{unknown[0]} is no longer among the files. Look at them again.")
    location, columns = contents.tables.get(answers.sheet), [f"{a}={b}" for a, b in answers.columns.items()]
    ids: dict[str, str] = {}
    if contents.discovery.arrivals:
        # A program's file is the operator's, so it does not remember what one person says of a sheet's columns.
        ingestion = Ingestion(lake, by, reporter, remembers_columns=False)
        uploads = ingestion.find([contents.discovery], overrides, read_metadata(location, columns if location else ()))
        ingested = ingestion.ingest(uploads, process)
        if not ingested.captures:
            raise EgodataError("Nothing could be ingested.")
        warn_of_recalls(ingested.affected, ingested.changed, reporter)
        ids = {contents.shortened(upload.source): upload.id for upload in ingested.received}
        brought.captures = ingested.captures
        brought.new = len({upload.id for upload in ingested.received if upload.is_new_revision})
        known = len(brought.captures) - brought.new
        brought.said += [f"Ingested {counted(brought.new, 'capture')}."] * bool(brought.new)
        brought.said += [f"The lake had {counted(known, 'capture')} already."] * bool(known)
    elif location:
        amended = amend_captures(
            lake, reporter, process, by=by, why=answers.why, values={}, metadata=location, columns=columns,
            remembers_columns=False,
        )  # fmt: skip
        warn_of_recalls(amended.affected, amended.captures, reporter)
        brought.captures = amended.captures
        fits = counted(len(amended.captures), "capture")
        brought.said.append(f"The sheet fits {fits}, and changed {len(amended.changed):,}.")
    elif not answers.labels:
        raise EgodataError("There is nothing to ingest. The manual's Sources page lists what is read.")
    for name in (name for name in contents.tables | contents.label_files if name not in named):
        reporter.warn(f"{name}: passed over, as it was not chosen.")
    _import(lake, contents, answers.labels, ids, by, reporter, process, brought)
    return brought


def _import(
    lake: Lake,
    contents: Contents,
    choices: Sequence[LabelChoice],
    ids: dict[str, str],
    by: str,
    reporter: Reporter,
    process: Process,
    brought: Brought,
) -> None:
    files = contents.tables | contents.label_files
    groups: dict[LabelChoice, list[str]] = {}
    for choice in choices:
        groups.setdefault(choice.model_copy(update={"name": ""}), []).append(files[choice.name])
    added, labelled = 0, list[str]()
    for choice, locations in groups.items():
        options = Options(
            annotator=choice.annotator.strip() or None,
            spatial_frame=choice.spatial_frame,
            guideline=choice.guideline,
            fps=Fraction(str(choice.fps)) if choice.fps else None,
            replace=choice.replace,
        )
        capture = ids.get(choice.capture, choice.capture.strip()) or None
        try:
            imports = import_labels(lake, locations, options, by, reporter, process, capture)
        except EgodataError as error:
            reporter.error(error)
            continue
        for imported in imports:
            for remark in imported.file.remarks:
                reporter.warn(remark)
            more = len(imported.faults) - _FAULTS_SHOWN
            rest = [f"{imported.file.name}: {counted(more, 'more row')} cannot be taken."] * (more > 0)
            for fault in (*imported.faults[:_FAULTS_SHOWN], *rest):
                reporter.error(BadDataError(fault))
            added += sum(tally.added for tally in imported.captures.values())
            labelled += imported.captures
    if choices:
        brought.said.append(f"Added {counted(added, 'label')}.")
        brought.captures = list(dict.fromkeys([*brought.captures, *labelled]))


def warn_of_recalls(affected: recall.Affected, among: Collection[str], reporter: Reporter) -> None:
    """Name each version in which one of these captures has lost a right."""
    for name, (release, lost) in affected.items():
        if not lost.keys().isdisjoint(among):
            consequence = "is recalled" if release.approval else "can no longer be approved"
            reporter.warn(f"{name} has a capture that lost a right by this, and {consequence}. Build a new version.")


def verdicts_of(lake: Lake, captures: Sequence[str]) -> dict[str, object]:
    """Count some captures by verdict, with their episodes and how many of them something keeps out of releases."""
    table = catalog.read(lake, ("id", "disposition", "reason", "eligible", "privacy", "episodes"))
    rows = table.filter(pl.col("id").is_in(captures))
    is_blocked = pl.col("reason").is_null() & (~pl.col("eligible") | (pl.col("privacy") == "unverified"))
    return {
        "verdicts": dict(Counter(rows["disposition"]).most_common()),
        "episodes": rows["episodes"].sum(),
        "held": rows["reason"].count(),
        "blocked": len(rows.filter(is_blocked)),
    }
