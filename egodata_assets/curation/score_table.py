"""Each program's scores as a table, stored beside the catalog under a digest of all that they depend on."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import polars as pl

from egodata_assets import catalog
from egodata_assets.capture import ledger, rights
from egodata_assets.capture.ingest import custody
from egodata_assets.core.errors import BadDataError, StorageError
from egodata_assets.core.lake import Lake, tables
from egodata_assets.core.lake.checksums import sha256_of
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.reviews import Verdict
from egodata_assets.core.records.rights import Right, Rights
from egodata_assets.core.records.state import DROPPED, Episode
from egodata_assets.core.runtime import without_collecting_garbage
from egodata_assets.curation.score_columns import INPUTS, NOT_MEASURED, SCORE_COLUMNS
from egodata_assets.curation.scoring import measures
from egodata_assets.pipeline import staleness
from egodata_assets.pipeline.installed import about_program

if TYPE_CHECKING:  # reading stored scores loads none of the code that computes them
    from egodata_assets.core.programs import Program
    from egodata_assets.curation.rescoring import Loaded

FOLDER = f"{catalog.SNAPSHOTS}/scores"
_INPUTS = f"{FOLDER}/_inputs"  # what each table was made from
REJECTED, WITHDRAWN = "rejected", "withdrawn"
NO_MOTION = "no_state_or_action"
# Why an episode has no score, by its code.
UNSCORED = {
    DROPPED: "dropped",
    REJECTED: "rejected in review",
    WITHDRAWN: "a right was withdrawn or has expired",
    NO_MOTION: "no state and no action to measure",
    NOT_MEASURED: "too few valid steps",
}
# `id` is the capture's, as in the catalog.
SCHEMA = pl.Schema(dict.fromkeys(("id", "episode", "program", "task"), pl.String()) | SCORE_COLUMNS)
CATALOG_COLUMNS = ("id", "state", "program", "judged_at", "episodes", "rights_until", "features", "dropped", "reason")
_HAS_MOTION = pl.col("features").list.eval(pl.element().str.contains(r"^(action$|observation\.)")).list.any()


@dataclass(frozen=True)
class ProgramScores:
    """The scores of one program's episodes. Episodes of different programs are never compared."""

    lake: Lake
    name: str
    programs: Programs
    captures: pl.DataFrame  # its rows of the catalog that have episodes

    @property
    def episodes(self) -> int:
        """Return how many episodes the program has."""
        return int(self.captures["episodes"].sum())

    @property
    def is_measurable(self) -> bool:
        """Return whether any episode has a state or an action."""
        return bool(self.captures.select(_HAS_MOTION.any()).item())

    @cached_property
    def key(self) -> str:
        """Return the table's key in the lake. It changes with any capture's verdict, and with the method."""
        states = self.captures.select("id", "state", pl.col("judged_at").dt.epoch()).sort("id")
        digest = digest_of(self._method, self._newly_barred, sha256_of([states.write_csv().encode()]))
        return f"{FOLDER}/{self.name}/{digest[:32]}.parquet"

    def stored(self) -> pl.DataFrame | None:
        """Return the stored table, or None if there is none for the captures as they are now."""
        return tables.read_table(self.lake, self.key, SCHEMA, tuple(SCHEMA))

    def table(self, *, store: bool) -> pl.DataFrame:
        """Return the current table, worst first. If it has to be computed, `store` keeps it for the next time."""
        if (table := self.stored()) is not None:
            return table
        key, (table, inputs) = self.key, self._compute()
        if store:
            with suppress(StorageError, OSError):  # someone who may only read still gets the scores
                tables.write_table(self.lake, key, table)
                if len(inputs):
                    name = f"{self._method}.{key.rpartition('/')[2]}"
                    tables.write_table(self.lake, f"{_INPUTS}/{self.name}/{name}", inputs)
        return table

    @cached_property
    def _method(self) -> str:
        return digest_of(measures.VERSION, measures.LOADING_VERSION, self._needed)[:16]

    def _last(self) -> pl.DataFrame:
        """Return the inputs and the scores that were last stored by this method, or no rows."""
        prefix = f"{_INPUTS}/{self.name}/{self._method}."
        entries = [entry for entry in self.lake.store.list(f"{_INPUTS}/{self.name}") if entry.key.startswith(prefix)]
        if entry := max(entries, key=lambda entry: entry.changed_s, default=None):
            key = f"{FOLDER}/{self.name}/{entry.key.removeprefix(prefix)}"
            inputs = tables.read_table(self.lake, entry.key, INPUTS, tuple(INPUTS))
            table = tables.read_table(self.lake, key, SCHEMA, ("id", "episode", *SCORE_COLUMNS))
            if inputs is not None and table is not None:
                return inputs.join(table.filter(pl.col("unscored").ne_missing(DROPPED)), ("id", "episode"))
        return pl.DataFrame(schema=INPUTS | SCORE_COLUMNS)

    @cached_property
    def _needed(self) -> Rights:
        def rights_of(program: "Program | None") -> str:
            return " ".join(program.rights_for() if program else [Right.RECORD])

        needed = rights_of(None)
        with suppress(BadDataError):  # `status` reports broken programs
            needed = about_program(self.programs, self.name, "rights", rights_of)
        return tuple(sorted({Right.RETAIN, *map(Right, needed.split())}))

    @cached_property
    def _newly_barred(self) -> list[str]:
        """Return the captures that have lost a right since their verdict."""
        changed = [*staleness.expired(self.captures), *self.lake.markers("pending")]
        days = rights.retention_days(self.programs, self.name)
        lake, captures = self.lake, sorted(self.captures.filter(pl.col("id").is_in(changed))["id"])
        held = lake.map_by(
            lambda one: rights.eligibility(lake, one, custody.load(lake, one).manifest, (), days), captures
        )
        return [capture for capture, now in held.items() if {*now.lapsed, *now.withdrawn} & {*self._needed}]

    @without_collecting_garbage()
    def _compute(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Return the table, and what its scores were made from."""
        from egodata_assets.curation.rescoring import rescored

        captures = self.captures.filter(_HAS_MOTION, pl.col("episodes") > 0).select(
            "id", "state", "judged_at", is_barred=pl.col("id").is_in(self._newly_barred)
        )
        rows = rescored(self.lake, captures, self._load, self._last())
        parts = rows.select("id", "episode", "task", *SCORE_COLUMNS), *self._without_motion()
        table = pl.concat([SCHEMA.to_frame(), *parts, _unscored(self.captures, "dropped", DROPPED)], how="diagonal")
        unmeasured = pl.struct(pl.lit(None, pl.Float64).alias(name) for name in measures.MEASURES)
        table = table.with_columns(
            pl.col("peers").fill_null(0),
            pl.col("reasons").fill_null(pl.lit([], SCHEMA["reasons"])),
            pl.col("measures").fill_null(unmeasured),
            program=pl.lit(self.name),
        )
        return worst_first(table), rows.select(*INPUTS)

    def _without_motion(self) -> Iterator[pl.DataFrame]:
        """Yield the rows of plain video from the catalog, so that none of its records is read."""
        if captures := self.captures.filter(~_HAS_MOTION)["id"].to_list():
            rows = catalog.read(self.lake, ("id", "episode_rows")).filter(pl.col("id").is_in(captures))
            yield _unscored(rows, "episode_rows", NO_MOTION)

    def _load(self, row: tuple[str, int]) -> "Loaded":
        """Return a capture's demonstrations, and a row for each episode that must not shape the others' scores."""
        from egodata_assets.curation.demonstration_loading import StateWithRights, load_demonstrations

        state = self.lake.require(self.lake.numbered(ledger.states(row[0]), row[1]), StateWithRights)
        lost = {*state.eligibility.lapsed, *state.eligibility.withdrawn}
        is_barred = bool(lost & {*self._needed}) or state.id in self._newly_barred
        codes = {episode.id: WITHDRAWN if is_barred else _set_aside(episode) for episode in state.episodes}
        unscored: list[dict[str, object]] = [
            {"id": state.id, "episode": episode.id, "task": episode.task, "set_aside": code}
            for episode in state.episodes
            if (code := codes[episode.id])
        ]
        usable = [episode for episode in state.episodes if not codes[episode.id]]
        return load_demonstrations(self.lake, state, usable), unscored


def _unscored(captures: pl.DataFrame, column: str, code: str) -> pl.DataFrame:
    """Return a row without a score for each episode in a column of the catalog."""
    episodes, fields = captures.select("id", column).explode(column, empty_as_null=False), pl.col(column).struct
    return episodes.select("id", episode=fields.field("id"), task=fields.field("task")).with_columns(
        unscored=pl.lit(code)
    )


def _set_aside(episode: Episode) -> str | None:
    return REJECTED if episode.review.verdict is Verdict.REJECTED else None


def by_program(lake: Lake, programs: Programs, rows: pl.DataFrame | None = None) -> Iterator[ProgramScores]:
    """Yield the scores of each program that has episodes. `rows` is the catalog, if it was read already."""
    rows = catalog.read(lake, CATALOG_COLUMNS) if rows is None else rows.select(CATALOG_COLUMNS)
    has_episodes = pl.col("episodes") + pl.col("dropped").list.len() > 0
    with_episodes = rows.filter(has_episodes, pl.col("reason").is_null())
    for name in sorted(with_episodes["program"].unique()):
        yield ProgramScores(lake, name, programs, with_episodes.filter(program=name))


def worst_first(*parts: pl.DataFrame) -> pl.DataFrame:
    """Return tables of scores as one, worst first, with the episodes that have no score last."""
    return pl.concat([SCHEMA.to_frame(), *parts]).sort("score", "id", "episode", nulls_last=True)


def count_unscored(table: pl.DataFrame) -> dict[str, int]:
    """Return how many episodes have no score, by the reason in words."""
    counts = table["unscored"].drop_nulls().value_counts().sort("unscored")
    return {UNSCORED[code]: count for code, count in counts.iter_rows()}


def entries(table: pl.DataFrame) -> Sequence[dict[str, object]]:
    """Return a table's rows as `score --json` prints them."""
    first = ("episode", "capture", "score", "reasons")
    return table.rename({"id": "capture"}).select(*first, pl.exclude(first)).to_dicts()
