"""Everything that a report says, as one record. The page, the JSON, the CSV files and Dagster all show this."""

from collections.abc import Iterator, Sequence
from datetime import datetime

import polars as pl

from egodata_assets.core.errors import counted
from egodata_assets.core.programs import Program
from egodata_assets.core.records.base import Record, now
from egodata_assets.core.records.release import Change
from egodata_assets.release import latest, versions
from egodata_assets.release.unverified import unverified_in
from egodata_assets.release.versions import Release, ReleaseName
from egodata_assets.reports.acceptance import Answer, Inquiry
from egodata_assets.reports.costs import Spending, spending_of
from egodata_assets.reports.coverage import Coverage, coverage_of
from egodata_assets.reports.examples import Example, examples_of
from egodata_assets.reports.feedback.plan import CollectionPlan, collection_plan
from egodata_assets.reports.funnel import Funnel
from egodata_assets.reports.recapture import Retake, recapture_list
from egodata_assets.reports.tally import Sums, sums_of


class OfProgram(Record):
    program: str
    version: int
    coverage: Coverage
    costs: Spending
    plan: CollectionPlan


class OfRelease(Record):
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
    program: str | None  # None for the whole lake
    at: datetime
    warnings: tuple[str, ...]
    funnel: Sums
    programs: tuple[OfProgram, ...]
    recapture: tuple[Retake, ...]
    releases: tuple[OfRelease, ...]


def make_report(funnel: Funnel, program: str | None = None, releases: Sequence[ReleaseName] = ()) -> Report:
    """With no `releases`, each program's newest version and its `latest` are examined."""
    parts, rows = funnel.table, funnel.backlog.table
    if program:
        parts = parts.filter(pl.col("program") == funnel.programs.get(program).name)
    built = {each.name.program for each in funnel.releases}
    names = [program] if program else sorted({*parts["program"].drop_nulls(), *built})
    own = set(parts["capture"])
    chosen = [versions.load(funnel.lake, each) for each in releases] or [r for n in names for r in _current(funnel, n)]
    return Report(
        program=program,
        at=now(),
        warnings=tuple(_warnings(funnel, program, own)),
        funnel=sums_of(parts),
        programs=tuple(_of_program(funnel, each) for name in names if (each := funnel.program(name))),
        recapture=tuple(each for each in recapture_list(funnel.lake, rows) if each.capture in own),
        releases=tuple(of_release(funnel, each) for each in chosen),
    )


def _warnings(funnel: Funnel, program: str | None, captures: set[str]) -> Iterator[str]:
    yield from funnel.backlog.program_faults
    if stale := captures & funnel.backlog.stale.keys():
        yield f"The verdict on {counted(len(stale), 'capture')} is out of date. Run `egodata run`."
    if lost := funnel.trained_though_lost(program):
        yield (
            f"Runs trained on {counted(lost, 'episode')} that the funnel does not count as used: recalled, "
            "never approved, or changed since. `egodata trace CAPTURE` names the runs."
        )
    if program and (sources := funnel.programs.get(program).draws_on):
        yield (
            f"{program} draws on {', '.join(sources)}. Its coverage counts their accepted episodes, by their "
            f"thresholds. Their funnel and cost are in `egodata report {sources[0]}`."
        )


def _of_program(funnel: Funnel, program: Program) -> OfProgram:
    coverage = coverage_of(funnel.lake, program, funnel.accepted(program))
    return OfProgram(
        program=program.name,
        version=program.version,
        coverage=coverage,
        costs=spending_of(funnel, program, coverage),
        plan=collection_plan(funnel, program, coverage),
    )


def _current(funnel: Funnel, program: str) -> Iterator[Release]:
    own = [each for each in funnel.releases if each.name.program == program and not each.name.is_pilot]
    pointed = latest.pointed_at(funnel.lake, program)
    for number, each in enumerate(sorted(own, key=lambda each: each.record.at, reverse=True)):
        if number == 0 or each.name.version == pointed:
            yield each


def of_release(funnel: Funnel, release: Release) -> OfRelease:
    contents = release.record.result
    program = funnel.program(release.name.program) or Program.model_validate(contents.spec)
    return OfRelease(
        release=str(release.name),
        state=funnel.state_of(release),
        digest=contents.plan.digest,
        episodes=len(contents.plan.episodes),
        answers=tuple(Inquiry(funnel.lake, release, program, funnel.runs).answers()),
        since=contents.history.since,
        changes=contents.history.changes,
        unverified=tuple(unverified_in(release)),
        examples=tuple(examples_of(funnel, release)),
    )
