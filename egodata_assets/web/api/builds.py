"""Answers the dialog that previews and builds a version."""

from collections import Counter
from dataclasses import dataclass, field
from threading import Lock
from typing import Any

import polars as pl

from egodata_assets.core.errors import EgodataError, counted
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.release import Purpose
from egodata_assets.core.records.rights import Use
from egodata_assets.operations import releases
from egodata_assets.operations.build_preview import BuildPreview, preview_build
from egodata_assets.operations.processing import Runner
from egodata_assets.operations.releases import BuildOptions
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release import exports, proofs, versions
from egodata_assets.release.versions import Release, ReleaseName
from egodata_assets.web.api.selection import Selection, matches_of
from egodata_assets.web.jobs import Job, Outcome
from egodata_assets.web.routing import Router
from egodata_assets.web.site import Call

router = Router()


class Scope(Record):
    """The episodes to build from. With no selection, they are all of a program's."""

    selection: Selection | None = None


class Build(Scope):
    """What the dialog asks for."""

    program: str
    version: str = ""
    formats: tuple[str, ...] = ()
    use: Use | None = None
    purpose: Purpose = Purpose.MAIN
    keep: float | None = None
    captures: tuple[str, ...] = ()  # one of the groups that the preview offered
    waive: tuple[str, ...] = ()
    why: str | None = None

    def options(self, call: Call) -> BuildOptions:
        """Return the build's options. Only a waiver carries the user's name."""
        given = self.model_dump(mode="json", include={"formats", "use", "purpose", "keep", "captures"})
        options = BuildOptions(
            **given, **({"waive": self.waive, "by": call.user, "why": self.why} if self.waive else {})
        )
        return options.with_only(matches_of(call, self.selection)) if self.selection else options


@router.post("/builds/choices")
def choices(call: Call, scope: Scope) -> dict[str, Any]:
    """Return the formats, and the programs that could take these episodes, the one with the most first."""
    table, programs, offered = call.backlog().table.select("id", "program", "episodes"), user_programs(), []
    if scope.selection:
        table = table.filter(pl.col("id").is_in(list(matches_of(call, scope.selection))))
    episodes = dict(table.group_by("program").agg(pl.col("episodes").sum()).iter_rows())
    # A build that was stopped is finished by building it again, so its number is still free.
    built = (name for name in versions.names(call.lake) if versions.load_summary(call.lake, name).state != "unproven")
    taken = [*built, *versions.erased(call.lake)]
    for name in sorted(programs.files(), key=lambda name: (name not in episodes, -episodes.get(name, 0), name)):
        try:
            program = programs.get(name)
        except EgodataError:  # the app's frame reports a program that cannot be read
            continue
        if episodes.keys() & {name, *program.draws_on}:
            numbers = [other.version for other in taken if other.program == name]
            offered.append({"name": name, "use": program.use, "keep": program.curation.keep, "versions": numbers})
    formats = [{"name": name, "title": known.title} for name, known in exports.formats().items()]
    return {"programs": offered, "formats": formats}


@dataclass
class _Previews:
    """Plans one at a time, since a large lake's takes long, and skips those that their user has since replaced."""

    planning: Lock = field(default_factory=Lock)
    asked: Counter[str] = field(default_factory=Counter)


@router.post("/builds/preview")
def preview(call: Call, build: Build) -> BuildPreview:
    """Return what a build would hold and leave out."""
    previews = call.site.shared(_Previews)
    previews.asked[call.user] = number = previews.asked[call.user] + 1
    with previews.planning:
        if number != previews.asked[call.user]:
            raise EgodataError("You asked for another preview since.")
        options = build.model_copy(update={"why": "A preview"}).options(call)
        return preview_build(call.lake, build.program, options)


@router.post("/builds")
def start(call: Call, build: Build) -> dict[str, Any]:
    """Queue a build."""
    name, options = ReleaseName(build.program, build.version.strip()), build.options(call)
    options.start(call.lake, name)  # which refuses wrong options while the dialog is still open
    if "groot" in options.formats:
        proofs.groot_checkout()

    def outcome(lake: Lake, release: Release, job: Job) -> Outcome:
        if release.failures:
            job.error(EgodataError(release.failures[0].explanation))
        if warning := releases.numbering_warning(lake, release):
            job.warn(warning)
        episodes = counted(len(release.record.result.plan.episodes), "episode")
        ending = "failed its proof" if release.failures else "passed its proof"
        return Outcome(f"{name} has {episodes}, and {ending}.", f"/releases/{name}")

    def work(lake: Lake, runner: Runner, job: Job) -> Outcome:
        return outcome(lake, releases.build(lake, name, options, runner.process, runner.build), job)

    if not (build_on_workers := call.site.options.build_on_workers):
        return call.start(f"Build {name}", work)

    def wait(job: Job) -> Outcome:
        with call.site.lake.with_own_scratch() as lake:
            build_on_workers(lake, name, options)
            return outcome(lake, versions.load(lake, name), job)

    return call.site.jobs.start_waiting(f"Build {name}", call.user, wait).as_json()
