"""Works out which stage each recorded episode and second reached, and what stopped the rest."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import polars as pl

from egodata_assets.capture.ingest import listing
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.feedback import TrainingRun
from egodata_assets.curation import score_table
from egodata_assets.pipeline import selection, staleness
from egodata_assets.release import recall, versions
from egodata_assets.release.versions import Release
from egodata_assets.reports.columns import entries_of, parts_of
from egodata_assets.reports.episode_usage import Version
from egodata_assets.reports.feedback.runs import training_runs
from egodata_assets.reports.funnel_rows import GROUP_KEYS, SCHEMA, group_keys, judged_episodes, judged_rows
from egodata_assets.reports.funnel_stages import Stage, stopped
from egodata_assets.reports.still_released import uncounted_rows

if TYPE_CHECKING:
    from egodata_assets.core.programs import Program

# The catalog's columns that the funnel's table is made from, and those that a whole report needs.
FUNNEL_COLUMNS = (
    *("id", "identity", "program", "keys", "duration_ns", "holding", "attempts", "recorded", "uploaded", "reworks"),
    *("eligible", "blockers", "privacy", "episode_rows", "left_out"),
)
REPORT_COLUMNS = (
    *FUNNEL_COLUMNS,
    *score_table.CATALOG_COLUMNS,
    *("prints", "footage", "hands", "faults", "imported", "withdrawn", "public_id"),
)


@dataclass(frozen=True)
class Accepted:
    """The accepted episodes that count for a program."""

    captures: pl.DataFrame  # `id`, `prints`, `footage`, `keys`, and the number of accepted `episodes`
    episodes: pl.DataFrame  # their entries in `episode_rows`, each with its capture's position above as `row`


@dataclass(frozen=True)
class Funnel:
    """A cached view of a lake's catalog, releases and training runs, from which reports are built."""

    lake: Lake
    programs: Programs
    known_backlog: staleness.Backlog | None = None
    tables: dict[str, pl.DataFrame] = field(default_factory=dict)  # which funnels of an unchanged lake may share
    columns: Sequence[str] = REPORT_COLUMNS  # to read from the catalog
    _program_cache: dict[str, "Program | None"] = field(default_factory=dict, init=False)

    @cached_property
    def backlog(self) -> staleness.Backlog:
        """Return the catalog's rows, and which of the captures are stale."""
        return self.known_backlog or staleness.backlog(self.lake, self.programs, columns=self.columns)

    @cached_property
    def scores(self) -> dict[str, score_table.ProgramScores]:
        """Return the scores of each program that has episodes. None is read or computed until it is asked for."""
        return {scores.name: scores for scores in score_table.by_program(self.lake, self.programs, self.backlog.table)}

    @cached_property
    def releases(self) -> list[Release]:
        """Return every release that has not been erased."""
        return self.lake.map(lambda name: versions.load(self.lake, name), versions.names(self.lake))

    @cached_property
    def runs(self) -> list[TrainingRun]:
        """Return the latest report of each training run."""
        return training_runs(self.lake)

    @property
    def episodes(self) -> pl.DataFrame:
        """Return the catalog's episodes, each with its capture's `row`, and a `reason` unless it is accepted."""
        if "episodes" not in self.tables:
            rows = self.backlog.table
            programs = ((name, self.program(name)) for name in rows["program"].unique())
            fully_reviewed = [name for name, program in programs if program and program.review.required == "all"]
            self.tables["episodes"] = judged_episodes(rows, self.without_rights, fully_reviewed)
        return self.tables["episodes"]

    @property
    def table(self) -> pl.DataFrame:
        """Return a table with each recorded second in exactly one row. Overlap counts towards the earlier episode."""
        if "table" not in self.tables:
            built = sorted(self.releases, key=lambda release: release.record.at)
            counted = [self._version(release) for release in built if not release.name.is_pilot]
            judged = judged_rows(self.backlog.table, self.episodes, counted)
            self.tables["table"] = pl.concat([judged, *self._unjudged_rows()])
        return self.tables["table"]

    @property
    def only_in_releases(self) -> pl.DataFrame:
        """Return what approved versions hold, and `table` stops sooner since it was dropped, held, trimmed or replaced.

        A row adds to the stage in `reached`, and to no earlier one.
        """
        if "only_in_releases" not in self.tables:
            approved = [self._version(release) for release in self.releases if self.state_of(release) == "approved"]
            parts = [SCHEMA.to_frame()]
            for rows in (rows for rows in uncounted_rows(self.table, approved) if len(rows)):
                keys = self.table.select("capture", "program", *GROUP_KEYS).join(rows, "capture", "semi")
                parts.append(rows.join(keys.unique("capture"), "capture", maintain_order="left").select(*SCHEMA))
            self.tables["only_in_releases"] = pl.concat(parts)
        return self.tables["only_in_releases"]

    def accepted(self, program: "Program") -> Accepted:
        """Return the accepted episodes of a program and of those that it draws on."""
        rows, episodes = self.backlog.table, self.episodes
        is_included = rows["program"].is_in([program.name, *program.draws_on]) & (rows["holding"].list.len() == 0)
        is_accepted = episodes["reason"].is_null() & is_included.gather(episodes["row"])
        fields = ("id", "task", "outcome", "objects", "stages", "failure_modes", "recoveries")
        own = entries_of(rows["episode_rows"], *fields).filter(is_accepted)
        counts = own["row"].rle().struct.unnest()
        captures = rows.select("id", "prints", "footage", "keys")[counts["value"]].with_columns(episodes=counts["len"])
        return Accepted(captures, own.with_columns(pl.col("row").rle_id()))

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

    @cached_property
    def without_rights(self) -> dict[str, tuple[str, ...]]:
        """Return the blockers of captures that lost a right after their verdict, or because a copy of them did."""
        rows = self.backlog.table.select("id", "program", "rights_until")
        return staleness.current_rights_blockers(self.lake, self.programs, rows)

    def _version(self, release: Release) -> Version:
        plan = release.record.result.plan
        return Version(plan, self.state_of(release), [run for run in self.runs if run.digest == plan.digest])

    def trained_but_uncounted(self, program: str | None = None) -> int:
        """Count the episodes that a run trained on, whose version was recalled or never approved."""
        key, with_runs = ("capture", "episode"), (each for each in map(self._version, self.releases) if each.runs)
        if not (trained := [parts_of(version.plan).filter(version.is_trained).select(key) for version in with_runs]):
            return 0
        rows = pl.concat([self.table, self.only_in_releases]).lazy()
        rows = rows.filter(pl.col("program") == program) if program else rows
        uncounted = pl.concat(trained).join(rows.filter(pl.col("reached") == Stage.USED.number), key, "anti")
        return len(uncounted.unique().join(rows, "capture", "semi").collect())

    def _unjudged_rows(self) -> list[pl.DataFrame]:
        """Return a row for each pending capture and unfinished upload, as one episode of unknown length."""
        pending = selection.keys_of_pending(self.lake, besides=self.backlog.table["id"])
        groups = [(pending, stopped(Stage.UPLOADED, "awaits a run"))]
        if not listing.is_known_empty(self.lake):
            from egodata_assets.capture.ingest import inbox

            unfinished = {f"inbox/{name}": keys for name, keys in inbox.incomplete(self.lake).items()}
            groups.append((unfinished, stopped(Stage.RECORDED, "upload not finished")))
        return [
            group_keys(pl.Series(list(map(json.dumps, stated.values()))))
            .with_columns(
                capture=pl.Series(list(stated)),
                program=pl.Series([keys.get("program") for keys in stated.values()]),
                **{"episode": None, "episodes": 1, "duration_ns": None, "reviewed": False} | stop,
            )
            .select(*SCHEMA)
            .cast(SCHEMA)
            for stated, stop in groups
            if stated
        ]
