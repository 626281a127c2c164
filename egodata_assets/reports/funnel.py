"""How far each recorded episode and second came, and what stopped the rest."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import polars as pl

from egodata_assets.capture.ingest import custody, inbox
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Program, Programs
from egodata_assets.core.records.feedback import TrainingRun
from egodata_assets.core.records.privacy import Status
from egodata_assets.core.records.reviews import Verdict
from egodata_assets.pipeline import staleness
from egodata_assets.release import recall, versions
from egodata_assets.release.versions import Release
from egodata_assets.reports.episode_usage import EpisodeUsage
from egodata_assets.reports.feedback.runs import training_runs
from egodata_assets.reports.stages import ACCEPTED, Stage, Stop

BY = ("device", "contributor", "site", "protocol_version")
BETWEEN = "between episodes"
SCHEMA = pl.Schema(
    {
        "capture": pl.String(),
        "episode": pl.String(),  # null for a whole capture, and for time that counts no episode
        "program": pl.String(),
        "episodes": pl.Int64(),
        "duration_ns": pl.Int64(),  # null if it was never measured
        "reached": pl.Int8(),  # the number of the last stage
        "reason": pl.String(),  # for not reaching the next
        "reviewed": pl.Boolean(),  # a person approved or rejected it
        **dict.fromkeys(BY, pl.String()),
    }
)

type Row = Mapping[str, Any]


@dataclass(frozen=True)
class Funnel:
    lake: Lake
    programs: Programs
    _found: dict[str, Program | None] = field(default_factory=dict, init=False)

    @cached_property
    def backlog(self) -> staleness.Backlog:
        return staleness.backlog(self.lake, self.programs)

    @cached_property
    def releases(self) -> list[Release]:
        return [versions.load(self.lake, name) for name in versions.names(self.lake)]

    @cached_property
    def runs(self) -> list[TrainingRun]:
        return training_runs(self.lake)

    @cached_property
    def table(self) -> pl.DataFrame:
        """Every recorded second is in one row. Time that two episodes share is the first one's."""
        judged = [part for row in self.backlog.table.iter_rows(named=True) for part in self._parts(row)]
        return pl.DataFrame([*judged, *self._unjudged()], SCHEMA)

    def accepted(self, program: Program) -> pl.DataFrame:
        """The catalog's rows of a program and of those that it draws on, each with only its accepted episodes."""
        is_its = pl.col("program").is_in([program.name, *program.draws_on])
        own = self.table.filter(is_its, pl.col("reached") >= ACCEPTED.number)
        rows = self.backlog.table
        kept = (
            rows.select("id", "episode_rows")
            .explode("episode_rows", empty_as_null=True)
            .with_columns(episode=pl.col("episode_rows").struct.field("id"))
            .join(own, left_on=("id", "episode"), right_on=("capture", "episode"), how="semi", maintain_order="left")
            .group_by("id", maintain_order=True)
            .agg("episode_rows")
        )
        return rows.drop("episode_rows").join(kept, "id", maintain_order="left").select(rows.columns)

    def program(self, name: str) -> Program | None:
        if name not in self._found:
            self._found[name] = None
            with suppress(BadDataError):  # the backlog names it
                self._found[name] = self.programs.find(name)
        return self._found[name]

    def state_of(self, release: Release) -> str:
        """One that has just lost a right is so here, though no run has recorded that yet."""
        return release.state_without_a_right if release.name in self._affected else release.state

    @cached_property
    def _affected(self) -> recall.Affected:
        return recall.affected(self.lake, self.programs)

    def _parts(self, row: Row) -> Iterator[Row]:
        total_ns, holding = row["duration_ns"], row["holding"]
        about = {"capture": row["id"], "program": row["program"], "reviewed": False, **_by(json.loads(row["keys"]))}
        if holding:
            stage = Stage.UPLOADED if row["recorded"] and row["uploaded"] else Stage.RECORDED
            whole = {"episodes": row["attempts"], "duration_ns": total_ns}
            yield about | whole | {"reached": stage.number, "reason": holding[0]}
            return
        identity = custody.load(self.lake, row["id"]).revision.identity if row["reworks"] else None
        stops: list[tuple[Row, Stop | None]] = [(each, (Stage.UPLOADED, each["check"])) for each in row["left_out"]]
        stops += [(each, self._stop(row, each)) for each in row["episode_rows"]]
        until_ns = used_ns = 0
        for each, stop in sorted(stops, key=lambda pair: (pair[0]["start_ns"], pair[0]["id"])):
            end_ns = max(min(each["end_ns"], total_ns), until_ns)
            start_ns = min(max(each["start_ns"], until_ns), end_ns)
            until_ns, used_ns = end_ns, used_ns + end_ns - start_ns
            is_reviewed = each.get("review") in (Verdict.APPROVED, Verdict.REJECTED)
            own = {"episode": each["id"], "episodes": 1, "reviewed": is_reviewed}
            for (stage, reason), own_ns in (
                [(stop, end_ns - start_ns)]
                if stop
                else self._fates.of(row["id"], each["id"], start_ns, end_ns, identity)
            ):
                yield about | own | {"duration_ns": own_ns, "reached": stage.number, "reason": reason}
                own = {"episodes": 0}  # the rest of its time, which came less far
        if rest_ns := total_ns - used_ns:
            yield about | {"episodes": 0, "duration_ns": rest_ns, "reached": Stage.UPLOADED.number, "reason": BETWEEN}

    def _stop(self, row: Row, episode: Row) -> Stop | None:
        """None for one that is accepted."""
        verdict, program = Verdict(episode["review"]), self.program(row["program"])
        if verdict.bars:
            return Stage.PASSED_CHECKS, "rejected in review" if verdict is Verdict.REJECTED else "in doubt"
        if verdict is Verdict.UNVERIFIED and program and program.review.required == "all":
            return Stage.PASSED_CHECKS, "awaits review"
        if not row["eligible"] or row["id"] in self.lapsed:
            reason = "privacy review" if row["privacy"] == Status.NEEDS_REVIEW else "rights"
            return Stage.NOT_HELD_IN_REVIEW, reason
        return None

    @cached_property
    def lapsed(self) -> set[str]:
        """Captures that have lost a right since their verdict, or through a twin."""
        return set(staleness.without_rights_now(self.lake, self.programs, self.backlog.table))

    @cached_property
    def _fates(self) -> EpisodeUsage:
        fates = EpisodeUsage()
        for release in sorted(self.releases, key=lambda each: each.record.at):
            if not release.name.is_pilot:
                plan = release.record.result.plan
                fates.add(plan, self.state_of(release), [run for run in self.runs if run.digest == plan.digest])
        return fates

    def trained_though_lost(self, program: str | None = None) -> int:
        """Episodes that a run names, and that a recall or a later verdict keeps from the last stage."""
        named = {run.digest: set[str]() for run in self.runs}
        for run in self.runs:
            named[run.digest].update(run.episodes or ())
        plans = (each.record.result.plan for each in self.releases)
        trained = {
            (each.capture, each.part_of or each.id)
            for plan in plans
            if plan.digest in named
            for each in plan.episodes
            if each.id in named[plan.digest]
        }
        rows = self.table.filter(pl.col("program") == program) if program else self.table
        counted = set(rows.filter(pl.col("reached") == Stage.USED.number).select("capture", "episode").iter_rows())
        own = set(rows["capture"])
        return sum(capture in own for capture, _ in trained - counted)

    def _unjudged(self) -> Iterator[Row]:
        """Of unknown length, and one episode each until a run says more."""
        known, one = set(self.backlog.table["id"]), {"episodes": 1, "reviewed": False}
        for capture, keys in staleness.keys_of_pending(self.lake).items():
            if capture not in known:
                stop = {"reached": Stage.UPLOADED.number, "reason": "awaits a run"}
                yield {"capture": capture, "program": keys["program"], **_by(keys), **one, **stop}
        for name, keys in inbox.incomplete(self.lake).items():
            stop = {"reached": Stage.RECORDED.number, "reason": "upload not finished"}
            yield {"capture": f"inbox/{name}", "program": keys.get("program"), **_by(keys), **one, **stop}


def _by(keys: Mapping[str, str]) -> dict[str, str | None]:
    return {key: keys.get(key) for key in BY} | {"site": keys.get("site") or keys.get("environment")}
