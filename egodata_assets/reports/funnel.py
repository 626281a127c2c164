"""Works out which stage each recorded episode and second reached, and what stopped the rest."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import polars as pl

from egodata_assets.capture import ties
from egodata_assets.capture.ingest import custody, listing
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.feedback import TrainingRun
from egodata_assets.core.records.privacy import Status
from egodata_assets.core.records.reviews import Verdict
from egodata_assets.core.records.state import DROPPED
from egodata_assets.curation import score_table
from egodata_assets.pipeline import selection, staleness
from egodata_assets.release import recall, versions
from egodata_assets.release.versions import Release
from egodata_assets.reports.episode_usage import EpisodeUsage
from egodata_assets.reports.feedback.runs import training_runs
from egodata_assets.reports.funnel_stages import ACCEPTED, Stage, Stop
from egodata_assets.reports.still_released import uncounted_rows

if TYPE_CHECKING:
    from egodata_assets.core.programs import Program

GROUP_KEYS = ("device", "contributor", "site", "protocol_version")
BETWEEN_EPISODES = "between episodes"
SCHEMA = pl.Schema(
    {
        "capture": pl.String(),
        "episode": pl.String(),  # null for a whole capture, and for time that adds no episode to the count
        "program": pl.String(),
        "episodes": pl.Int64(),
        "duration_ns": pl.Int64(),  # null if it was never measured
        "reached": pl.Int8(),  # the number of the last stage
        "reason": pl.String(),  # why it did not reach the next stage
        "reviewed": pl.Boolean(),  # a person approved or rejected it
        **dict.fromkeys(GROUP_KEYS, pl.String()),
    }
)

type Row = Mapping[str, Any]


@dataclass(frozen=True)
class Funnel:
    """A cached view of a lake's catalog, releases and training runs, from which reports are built."""

    lake: Lake
    programs: Programs
    known_backlog: staleness.Backlog | None = None
    tables: dict[str, pl.DataFrame] = field(default_factory=dict)  # which funnels of an unchanged lake may share
    _program_cache: dict[str, "Program | None"] = field(default_factory=dict, init=False)

    @cached_property
    def backlog(self) -> staleness.Backlog:
        """Return the catalog's rows, and which of the captures are stale."""
        return self.known_backlog or staleness.backlog(self.lake, self.programs)

    @cached_property
    def scores(self) -> dict[str, score_table.ProgramScores]:
        """Return the scores of each program that has episodes. None is read or computed until it is asked for."""
        return {scores.name: scores for scores in score_table.by_program(self.lake, self.programs, self.backlog.table)}

    @cached_property
    def releases(self) -> list[Release]:
        """Return every release that has not been erased."""
        return [versions.load(self.lake, name) for name in versions.names(self.lake)]

    @cached_property
    def runs(self) -> list[TrainingRun]:
        """Return the latest report of each training run."""
        return training_runs(self.lake)

    @property
    def table(self) -> pl.DataFrame:
        """Return a table with each recorded second in exactly one row. Overlap counts towards the earlier episode."""
        if "table" not in self.tables:
            judged = [part for row in self.backlog.table.iter_rows(named=True) for part in self._capture_rows(row)]
            self.tables["table"] = pl.DataFrame([*judged, *self._unjudged_rows()], SCHEMA)
        return self.tables["table"]

    @property
    def only_in_releases(self) -> pl.DataFrame:
        """Return what approved versions hold, and `table` stops sooner since it was dropped, held, trimmed or replaced.

        A row adds to the stage in `reached`, and to no earlier one.
        """
        if "only_in_releases" not in self.tables:
            approved = [release.record.result.plan for release in self.releases if self.state_of(release) == "approved"]
            rows = pl.DataFrame(list(uncounted_rows(self.table, approved, self.runs)), SCHEMA)
            keys = self.table.select("capture", "program", *GROUP_KEYS).unique("capture")
            self.tables["only_in_releases"] = rows.drop("program", *GROUP_KEYS).join(keys, "capture").select(*SCHEMA)
        return self.tables["only_in_releases"]

    def accepted(self, program: "Program") -> pl.DataFrame:
        """Return the catalog rows of a program and those that it draws on, with accepted episodes only."""
        is_included = pl.col("program").is_in([program.name, *program.draws_on])
        accepted = self.table.filter(is_included, pl.col("reached") >= ACCEPTED.number)
        rows = self.backlog.table
        episodes = (
            rows.select("id", "episode_rows")
            .explode("episode_rows", empty_as_null=True)
            .with_columns(episode=pl.col("episode_rows").struct.field("id"))
            .join(
                accepted, left_on=("id", "episode"), right_on=("capture", "episode"), how="semi", maintain_order="left"
            )
            .group_by("id", maintain_order=True)
            .agg("episode_rows")
        )
        return rows.drop("episode_rows").join(episodes, "id", maintain_order="left").select(rows.columns)

    def program(self, name: str) -> "Program | None":
        """Return a program, or None if it is missing or its file is invalid."""
        if name not in self._program_cache:
            self._program_cache[name] = None
            with suppress(BadDataError):  # reported in `backlog.program_faults`
                self._program_cache[name] = self.programs.find(name)
        return self._program_cache[name]

    def state_of(self, release: Release) -> str:
        """Return a release's state, counting a lost right that no run has recorded yet."""
        return release.state_if_rights_lost if release.name in self._affected else release.state

    @cached_property
    def _affected(self) -> recall.Affected:
        return recall.affected(self.lake, self.programs)

    def _capture_rows(self, row: Row) -> Iterator[Row]:
        total_ns, holding = row["duration_ns"], row["holding"]
        capture_fields = {
            "capture": row["id"],
            "program": row["program"],
            "reviewed": False,
            **_group_keys(json.loads(row["keys"])),
        }
        if holding:
            stage = Stage.UPLOADED if row["recorded"] and row["uploaded"] else Stage.RECORDED
            amounts = {"episodes": row["attempts"], "duration_ns": total_ns}
            yield capture_fields | amounts | {"reached": stage.number, "reason": holding[0]}
            return
        identity = custody.load(self.lake, row["id"]).revision.identity if row["reworks"] else None
        stops: list[tuple[Row, Stop | None]] = [
            (
                left_out,
                (Stage.PASSED_CHECKS, "dropped by a person")
                if left_out["check"] == DROPPED
                else (Stage.UPLOADED, left_out["check"]),
            )
            for left_out in row["left_out"]
        ]
        stops += [(episode, self._stop(row, episode)) for episode in row["episode_rows"]]
        until_ns = used_ns = 0
        for episode, stop in sorted(stops, key=lambda pair: (pair[0]["start_ns"], pair[0]["id"])):
            end_ns = max(min(episode["end_ns"], total_ns), until_ns)
            start_ns = min(max(episode["start_ns"], until_ns), end_ns)
            until_ns, used_ns = end_ns, used_ns + end_ns - start_ns
            is_reviewed = episode.get("review") in (Verdict.APPROVED, Verdict.REJECTED)
            episode_fields = {"episode": episode["id"], "episodes": 1, "reviewed": is_reviewed}
            for (stage, reason), duration_ns in (
                [(stop, end_ns - start_ns)]
                if stop
                else self._usage.stops(row["id"], episode["id"], start_ns, end_ns, identity)
            ):
                yield (
                    capture_fields
                    | episode_fields
                    | {"duration_ns": duration_ns, "reached": stage.number, "reason": reason}
                )
                episode_fields = {"episodes": 0}  # the episode counts once; its other rows carry only time
        if rest_ns := total_ns - used_ns:
            yield capture_fields | {
                "episodes": 0,
                "duration_ns": rest_ns,
                "reached": Stage.UPLOADED.number,
                "reason": BETWEEN_EPISODES,
            }

    def _stop(self, row: Row, episode: Row) -> Stop | None:
        """Return where an episode stopped, or None if it is accepted."""
        verdict, program = Verdict(episode["review"]), self.program(row["program"])
        if verdict.bars:
            return Stage.PASSED_CHECKS, "rejected in review" if verdict is Verdict.REJECTED else "in doubt"
        if verdict is Verdict.UNVERIFIED and program and program.review.required == "all":
            return Stage.PASSED_CHECKS, "awaits review"
        if not row["eligible"] or row["id"] in self.without_rights:
            if row["privacy"] == Status.NEEDS_REVIEW:
                return Stage.NOT_HELD_IN_REVIEW, "privacy review"
            blockers = self.without_rights.get(row["id"]) or row["blockers"]
            return Stage.NOT_HELD_IN_REVIEW, ties.cause_in("; ".join(blockers)) or "rights"
        return None

    @cached_property
    def without_rights(self) -> dict[str, tuple[str, ...]]:
        """Return the blockers of captures that lost a right after their verdict, or because a copy of them did."""
        return staleness.current_rights_blockers(self.lake, self.programs, self.backlog.table)

    @cached_property
    def _usage(self) -> EpisodeUsage:
        usage = EpisodeUsage()
        for release in sorted(self.releases, key=lambda release: release.record.at):
            if not release.name.is_pilot:
                plan = release.record.result.plan
                usage.add(plan, self.state_of(release), [run for run in self.runs if run.digest == plan.digest])
        return usage

    def trained_but_uncounted(self, program: str | None = None) -> int:
        """Count the episodes that a run trained on, whose version was recalled or never approved."""
        used_by_digest = {run.digest: set[str]() for run in self.runs}
        for run in self.runs:
            used_by_digest[run.digest].update(run.episodes or ())
        plans = (release.record.result.plan for release in self.releases)
        trained = {
            (episode.capture, episode.part_of or episode.id)
            for plan in plans
            if plan.digest in used_by_digest
            for episode in plan.episodes
            if episode.id in used_by_digest[plan.digest]
        }
        rows = pl.concat([self.table, self.only_in_releases])
        rows = rows.filter(pl.col("program") == program) if program else rows
        counted = set(rows.filter(pl.col("reached") == Stage.USED.number).select("capture", "episode").iter_rows())
        captures = set(rows["capture"])
        return sum(capture in captures for capture, _ in trained - counted)

    def _unjudged_rows(self) -> Iterator[Row]:
        """Yield a row for each pending capture and unfinished upload, as one episode of unknown length."""
        judged, one_episode = set(self.backlog.table["id"]), {"episodes": 1, "reviewed": False}
        for capture, keys in selection.keys_of_pending(self.lake).items():
            if capture not in judged:
                stop = {"reached": Stage.UPLOADED.number, "reason": "awaits a run"}
                yield {"capture": capture, "program": keys["program"], **_group_keys(keys), **one_episode, **stop}
        if listing.is_known_empty(self.lake):
            return
        from egodata_assets.capture.ingest import inbox

        for name, keys in inbox.incomplete(self.lake).items():
            stop = {"reached": Stage.RECORDED.number, "reason": "upload not finished"}
            yield {
                "capture": f"inbox/{name}",
                "program": keys.get("program"),
                **_group_keys(keys),
                **one_episode,
                **stop,
            }


def _group_keys(keys: Mapping[str, str]) -> dict[str, str | None]:
    return {key: keys.get(key) for key in GROUP_KEYS} | {"site": keys.get("site") or keys.get("environment")}
