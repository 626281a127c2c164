"""Imports and exports labels, records decisions on them, and publishes guidelines."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from egodata_assets.capture.annotations.history import guidelines_of
from egodata_assets.core.decisions import require_author
from egodata_assets.core.errors import EgodataError, UsageError, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.lake.store import read_file
from egodata_assets.core.programs.spec import ReviewPolicy
from egodata_assets.labels import guidelines, label_studio
from egodata_assets.labels.drafts import Options
from egodata_assets.labels.importing import Imported, Importer
from egodata_assets.operations.handoff import cleared_captures, empty_folder
from egodata_assets.operations.processing import Process, Reporter, pending_among, stale_among
from egodata_assets.pipeline import handoff, selection, staleness
from egodata_assets.pipeline.run import user_programs
from egodata_assets.review.decisions import ReviewService
from egodata_assets.review.history import Decided, Row


def import_labels(
    lake: Lake,
    locations: Sequence[str],
    options: Options,
    by: str,
    reporter: Reporter,
    process: Process,
    capture: str | None = None,
) -> list[Imported]:
    """Import label files. One that cannot be read is reported, and has no entry in the result."""
    capture = None if capture is None else selection.resolve(lake, capture)
    importer, imports = Importer(lake, user_programs(), by, options, process), list[Imported]()
    for location in locations:
        try:
            name, data = read_file(location)
            imports.append(importer.take(name, data, capture, [name, Path(name).stem.rpartition(".")[0] or name]))
        except EgodataError as error:
            reporter.error(error)
    process(pending_among(lake, dict.fromkeys(labelled for imported in imports for labelled in imported.captures)))
    return imports


@dataclass(frozen=True)
class LabelProject:
    """A Label Studio project in a folder."""

    folder: Path
    tasks: list[label_studio.Task]
    refused: dict[str, str]  # why, by capture


def export_project(
    lake: Lake,
    location: str,
    capture: str | None,
    where: Mapping[str, str],
    video_url: str,
    *,
    in_house: bool = False,
    blank: bool = False,
) -> LabelProject:
    """Write redacted videos and their labels into an empty folder, as a project for Label Studio."""
    project, programs = LabelProject(empty_folder(location), [], {}), set[str]()
    for state, videos in cleared_captures(lake, capture, where, project.refused, in_house=in_house):
        tasks = label_studio.tasks_of(videos, project.folder, video_url, blank=blank)
        project.tasks.extend(tasks)
        programs.add(state.program)
        if not tasks:
            project.refused[state.id] = (
                "it has no camera, or privacy cuts all of it"
                if state.episodes or not videos.is_only_episodes
                else "the episodes that the search found are dropped"
            )
    if project.tasks:
        newest = [guideline for program in sorted(programs) for guideline in guidelines_of(lake, program)[-1:]]
        label_studio.write_project(project.tasks, newest, project.folder)
    return project


@dataclass(frozen=True)
class LabelDecision:
    """A reviewer's decision on some labels of one capture."""

    action: Literal["accept", "reject", "retract"]
    labels: Sequence[str]
    by: str
    role: str
    why: str | None = None
    text: str | None = None  # a correction, for `accept`
    overrules: Sequence[str] = ()  # the ids of decisions that contradict this one


def decide(lake: Lake, capture: str, decision: LabelDecision, process: Process) -> list[Row]:
    """Record a decision on labels. Return the decisions of others that still contradict it."""
    programs = user_programs()
    process(stale_among(lake, [capture]))
    try:
        state = handoff.open_to_labels(lake, programs, staleness.backlog(lake, programs), capture, waits=True)
    except handoff.RefusedError as error:
        raise EgodataError(f"{capture} cannot be labelled: {error}") from None
    service, opposing = ReviewService(lake, state, decision.by, decision.role, decision.why), list[Row]()
    labels = [service.standing(label).label.id for label in dict.fromkeys(decision.labels)]
    if decision.action == "retract":
        service.retract(labels)
    else:
        opposing = _accept_or_reject(service, labels, decision)
    process([capture])
    return opposing


def _accept_or_reject(service: ReviewService, labels: Sequence[str], decision: LabelDecision) -> list[Row]:
    def opposing() -> dict[str, Row]:
        decided = Decided(service.lake, service.state, ReviewPolicy(), service.by)
        rows = (row for label in labels for row in decided.on_label(service.standing(label).label))
        return {row["id"]: row for row in rows if not row["is_own"] and row["value"] != decision.action}

    if decision.overrules:
        require_author("Overruling", service.by, service.why)
        if unknown := [other for other in decision.overrules if other not in opposing()]:
            known = f"Those that do are: {some_of(opposing())}." if opposing() else "None does."
            raise UsageError(f"--overrules {unknown[0]} is no decision that contradicts this one. {known}")
    for label in labels:
        if decision.action == "accept":
            service.accept(label, text=decision.text)
        else:
            service.reject(label)
    if decision.overrules:
        service.overrule(decision.overrules)
    return list(opposing().values())


def preview_guideline(lake: Lake, location: str) -> guidelines.Impact:
    """Return the labels, captures and releases that the guideline in this file would touch. It changes nothing."""
    return guidelines.impact_of(lake, user_programs(), *read_file(location))


def apply_guideline(
    lake: Lake,
    preview: guidelines.Impact,
    by: str,
    backfill: Callable[[guidelines.Impact], str | None],
    process: Process,
) -> tuple[guidelines.Impact, str | None]:
    """Publish a guideline, and migrate the labels that it touches. Return what it touched, and the backfill's id.

    `backfill` may hand the captures to someone else. `process` is given those that are still stale after that.
    """
    impact = guidelines.publish(lake, preview.guideline, by)
    backfill_id = backfill(impact) if impact.captures else None
    process(stale_among(lake, impact.captures))
    return impact, backfill_id
