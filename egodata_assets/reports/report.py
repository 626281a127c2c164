"""Builds a report as one record, which the page, the JSON, the CSV files and Dagster all show."""

from collections.abc import Iterator, Sequence
from datetime import datetime

import polars as pl

from egodata_assets.core.errors import counted
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Program
from egodata_assets.core.records.base import Record, now
from egodata_assets.core.records.release import Change
from egodata_assets.core.runtime import without_collecting_garbage
from egodata_assets.release import latest, versions
from egodata_assets.release.unverified import unverified_in
from egodata_assets.release.versions import Release, ReleaseName
from egodata_assets.reports.acceptance import AcceptanceReview, Answer
from egodata_assets.reports.costs import CostSummary, summarize_costs
from egodata_assets.reports.coverage import Coverage, coverage_of
from egodata_assets.reports.examples import Example, examples_of
from egodata_assets.reports.feedback.plan import CollectionPlan, collection_plan
from egodata_assets.reports.funnel import Funnel
from egodata_assets.reports.hands import HandShare, hand_shares
from egodata_assets.reports.recapture import Retake, recapture_list
from egodata_assets.reports.scores import ScoreSummary, summarize_scores
from egodata_assets.reports.tally import FunnelSummary, summarize_funnel


class ProgramReport(Record):
    """A program's coverage, costs, collection plan and scores."""

    program: str
    version: int
    coverage: Coverage
    costs: CostSummary
    plan: CollectionPlan
    scores: ScoreSummary = ScoreSummary()


class ReleaseReport(Record):
    """A release's acceptance answers, changes, unverified checks and examples."""

    release: str
    state: str
    digest: str
    episodes: int
    answers: tuple[Answer, ...]
    since: str | None
    changes: tuple[Change, ...]
    unverified: tuple[dict[str, str], ...]
    examples: tuple[Example, ...]


class Report(Record):
    """The report on one program, or on the whole lake."""

    program: str | None  # None for the whole lake
    at: datetime
    warnings: tuple[str, ...]
    funnel: FunnelSummary
    programs: tuple[ProgramReport, ...]
    recapture: tuple[Retake, ...]
    releases: tuple[ReleaseReport, ...]
    hands: tuple[HandShare, ...] = ()


@without_collecting_garbage()
def make_report(
    funnel: Funnel, program: str | None = None, releases: Sequence[ReleaseName] = (), *, with_releases: bool = True
) -> Report:
    """Build the report. Without `releases`, it covers each program's newest version and its `latest`."""
    funnel_rows, still_held, catalog_rows = funnel.table, funnel.only_in_releases, funnel.backlog.table
    if program:
        funnel_rows = funnel_rows.filter(pl.col("program") == funnel.programs.get(program).name)
        still_held = still_held.filter(pl.col("program") == program)
    released_programs = {release.name.program for release in funnel.releases}
    names = [program] if program else sorted({*funnel_rows["program"].unique().drop_nulls(), *released_programs})
    captures = catalog_rows["id"].filter(catalog_rows["program"] == program) if program else None
    if with_releases and not releases:
        releases = [release for name in names for release in current_releases(funnel.lake, name)]
    built = {release.name: release for release in funnel.releases}
    releases_to_report = [built.get(release) or versions.load(funnel.lake, release) for release in releases]
    return Report(
        program=program,
        at=now(),
        warnings=tuple(_warnings(funnel, program, funnel_rows["capture"])),
        funnel=summarize_funnel(funnel_rows, still_held),
        programs=tuple(_program_report(funnel, spec) for name in names if (spec := funnel.program(name))),
        recapture=tuple(recapture_list(catalog_rows, captures)),
        releases=tuple(release_report(funnel, release) for release in releases_to_report),
        hands=tuple(hand_shares(catalog_rows, program)),
    )


def _warnings(funnel: Funnel, program: str | None, captures: pl.Series) -> Iterator[str]:
    yield from (fault.encode(errors="backslashreplace").decode() for fault in funnel.backlog.program_faults)
    if stale := captures.filter(captures.is_in(list(funnel.backlog.stale))).n_unique():
        yield f"The verdict on {counted(stale, 'capture')} is out of date. Run `egodata run`."
    if uncounted := funnel.trained_but_uncounted(program):
        yield (
            f"Training runs used {counted(uncounted, 'episode')} that the funnel does not count as used, because "
            "their version was recalled or never approved. `egodata trace CAPTURE` names the runs."
        )
    if program and (sources := funnel.programs.get(program).draws_on):
        yield (
            f"{program} draws on {', '.join(sources)}. Its coverage counts their accepted episodes, by their "
            f"thresholds. Their funnel and cost are in `egodata report {sources[0]}`."
        )


def _program_report(funnel: Funnel, program: Program) -> ProgramReport:
    coverage = coverage_of(funnel.lake, program, funnel.accepted(program))
    return ProgramReport(
        program=program.name,
        version=program.version,
        coverage=coverage,
        costs=summarize_costs(funnel, program, coverage),
        plan=collection_plan(funnel, program, coverage),
        scores=summarize_scores(funnel.scores.get(program.name)),
    )


def current_releases(lake: Lake, program: str) -> list[ReleaseName]:
    """Return a program's newest version, and its `latest` if that is another."""
    names = [name for name in versions.names(lake, program) if not name.is_pilot]
    names.sort(key=lambda name: versions.load_outlined(lake, name)[0].record.at, reverse=True)
    latest_version = latest.current_version(lake, program)
    return [name for number, name in enumerate(names) if number == 0 or name.version == latest_version]


def release_report(funnel: Funnel, release: Release) -> ReleaseReport:
    """Build the section of a report that is about one release."""
    contents = release.record.result
    program = funnel.program(release.name.program) or Program.model_validate(contents.spec)
    return ReleaseReport(
        release=str(release.name),
        state=funnel.state_of(release),
        digest=contents.plan.digest,
        episodes=len(contents.plan.episodes),
        answers=tuple(AcceptanceReview(funnel.lake, release, program, funnel.runs, funnel.backlog.table).answers()),
        since=contents.history.since,
        changes=contents.history.changes,
        unverified=tuple(unverified_in(release)),
        examples=tuple(examples_of(funnel, release)),
    )
