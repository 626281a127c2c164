"""How far each recorded episode and second came, and what stopped the rest."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

import polars as pl

from egodata_assets.capture import catalog, upkeep
from egodata_assets.capture.ingest import inbox
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Program, Programs
from egodata_assets.core.records.feedback import TrainingRun
from egodata_assets.core.records.privacy import Status
from egodata_assets.core.records.reviews import Verdict
from egodata_assets.release import recall, versions
from egodata_assets.release.versions import Release
from egodata_assets.reports.feedback.runs import training_runs


class Stage(StrEnum):
    RECORDED = "recorded"
    UPLOADED = "uploaded"
    PASSED_CHECKS = "passed_automated_checks"
    PASSED_REVIEW = "passed_review"
    ELIGIBLE = "eligible"
    RELEASED = "released"
    USED = "used_in_training"

    @property
    def number(self) -> int:
        return list(Stage).index(self)


ACCEPTED = Stage.ELIGIBLE
BY = ("device", "contributor", "site", "protocol_version")
BETWEEN = "between episodes"
SCHEMA = pl.Schema(
    {
        "capture": pl.String(),
        "episode": pl.String(),  # null for a whole capture, and for the time between its episodes
        "program": pl.String(),
        "episodes": pl.Int64(),
        "duration_ns": pl.Int64(),  # null if it was never measured
        "reached": pl.Int8(),  # the number of the last stage
        "reason": pl.String(),  # for not reaching the next
        "reviewed": pl.Boolean(),
        **dict.fromkeys(BY, pl.String()),
    }
)

type Row = Mapping[str, Any]
type Stop = tuple[Stage, str | None]


@dataclass(frozen=True)
class Funnel:
    lake: Lake
    programs: Programs

    @cached_property
    def backlog(self) -> upkeep.Backlog:
        return upkeep.backlog(self.lake, self.programs)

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

    def accepted(self, program: str) -> pl.DataFrame:
        """The catalog's rows of a program, each with only its accepted episodes."""
        own = self.table.filter(pl.col("program") == program, pl.col("reached") >= ACCEPTED.number)
        is_accepted = pl.element().struct.field("id").is_in(own["episode"].implode())
        rows = self.backlog.table.filter(pl.col("id").is_in(own["capture"].implode()))
        return rows.with_columns(pl.col("episode_rows").list.eval(pl.element().filter(is_accepted)))

    def program(self, name: str) -> Program | None:
        try:
            return self.programs.find(name)
        except BadDataError:  # the backlog names it
            return None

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
        stops = [(each, (Stage.UPLOADED, each["check"])) for each in row["left_out"]]
        stops += [(each, self._stop(row, each)) for each in row["episode_rows"]]
        until_ns = used_ns = 0
        for each, (stage, reason) in sorted(stops, key=lambda pair: (pair[0]["start_ns"], pair[0]["id"])):
            end_ns = max(min(each["end_ns"], total_ns), until_ns)
            own_ns = max(end_ns - max(each["start_ns"], until_ns), 0)
            until_ns, used_ns = end_ns, used_ns + own_ns
            yield about | {
                "episode": each["id"],
                "episodes": 1,
                "duration_ns": own_ns,
                "reached": stage.number,
                "reason": reason,
                "reviewed": each.get("review", Verdict.UNVERIFIED) != Verdict.UNVERIFIED,
            }
        if rest_ns := total_ns - used_ns:
            yield about | {"episodes": 0, "duration_ns": rest_ns, "reached": Stage.UPLOADED.number, "reason": BETWEEN}

    def _stop(self, row: Row, episode: Row) -> Stop:
        verdict, program = Verdict(episode["review"]), self.program(row["program"])
        if verdict.bars:
            return Stage.PASSED_CHECKS, "rejected in review" if verdict is Verdict.REJECTED else "in doubt"
        if verdict is Verdict.UNVERIFIED and program and program.review.required == "all":
            return Stage.PASSED_CHECKS, "awaits review"
        if not row["eligible"] or row["id"] in self.lapsed:
            return Stage.PASSED_REVIEW, "privacy review" if row["privacy"] == Status.NEEDS_REVIEW else "rights"
        return self._fates.get((row["id"], episode["id"])) or self._fates.get((row["id"], None), _NOT_BUILT)

    @cached_property
    def lapsed(self) -> set[str]:
        """Captures that have lost a right since their verdict, or through a twin."""
        table, lapsed = self.backlog.table, set[str]()
        for (name,), rows in table.group_by("program"):
            if program := self.program(name):
                lapsed |= catalog.withdrawn_twins(table, program.rights_for()).keys() & set(rows["id"])
        return lapsed | upkeep.without_rights_now(self.lake, self.programs, table).keys()

    @cached_property
    def _fates(self) -> dict[tuple[str, str | None], Stop]:
        """The furthest that any version took an episode, or else why the last one to see it left it out."""
        fates: dict[tuple[str, str | None], Stop] = {}
        built = sorted((each for each in self.releases if not each.name.is_pilot), key=lambda each: each.record.at)
        for each in (each for release in built for each in release.record.result.plan.excluded):
            reason = _LEFT_OUT.get(each.code, f"left out: {each.code.replace('_', ' ')}")
            fates[each.capture, each.episode] = (ACCEPTED, reason)
        for release in built:
            plan = release.record.result.plan
            state = self.state_of(release)
            used, unused = _use_of([run for run in self.runs if run.digest == plan.digest])
            for episode in plan.episodes:
                stop: Stop = (Stage.USED, None) if episode.id in used else (Stage.RELEASED, unused)
                stop = (
                    stop
                    if state == "approved"
                    else (ACCEPTED, "awaits approval" if state == "candidate" else f"version {state}")
                )
                key = (episode.capture, episode.part_of or episode.id)
                fates[key] = max(stop, fates.get(key, stop), key=lambda each: each[0].number)
        return fates

    def _unjudged(self) -> Iterator[Row]:
        """Of unknown length, and one episode each until a run says more."""
        known, one = set(self.backlog.table["id"]), {"episodes": 1, "reviewed": False}
        for capture, keys in upkeep.keys_of_pending(self.lake).items():
            if capture not in known:
                stop = {"reached": Stage.UPLOADED.number, "reason": "awaits a run"}
                yield {"capture": capture, "program": keys["program"], **_by(keys), **one, **stop}
        for name, keys in inbox.incomplete(self.lake).items():
            stop = {"reached": Stage.RECORDED.number, "reason": "upload not finished"}
            yield {"capture": f"inbox/{name}", "program": keys.get("program"), **_by(keys), **one, **stop}


_NOT_BUILT: Stop = (ACCEPTED, "in no version yet")
_LEFT_OUT = {
    "routed": "routed to another set",
    # These no longer hold, or it would not have come this far.
    **dict.fromkeys(("waiting", "rights", "privacy", "fault", "unreviewed"), _NOT_BUILT[1]),
    **dict.fromkeys(("unverified", "quarantine", "repeat", "reject", "rejected", "needs_review"), _NOT_BUILT[1]),
}


def _by(keys: Mapping[str, str]) -> dict[str, str | None]:
    return {key: keys.get(key) for key in BY} | {"site": keys.get("site") or keys.get("environment")}


def _use_of(runs: Sequence[TrainingRun]) -> tuple[set[str], str]:
    """The episodes that were trained on, and what can be said of the rest."""
    used = {episode for run in runs for episode in run.episodes or ()}
    return used, "no run used it" if runs and all(run.episodes is not None for run in runs) else UNREPORTED


UNREPORTED = "use not reported"
