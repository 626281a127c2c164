"""Ranks episodes by an estimate of what each is worth to a policy."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import polars as pl

from egodata_assets.core.errors import StorageError
from egodata_assets.core.lake import Lake
from egodata_assets.curation import score_table
from egodata_assets.pipeline import selection, staleness
from egodata_assets.pipeline.run import user_programs

_SCORED_ON_SIGHT = 200  # episodes of a program, which take about a second


@dataclass(frozen=True)
class Ranking:
    """The scores of some captures' episodes, and the captures that they do not cover."""

    table: pl.DataFrame  # worst first, as `score_table.SCHEMA`
    held: list[str]
    waiting: list[str]  # for a run. Those that were judged before are scored as they were then


def rank(lake: Lake, where: Mapping[str, str]) -> Ranking:
    """Score the episodes of the captures that fit `where`. Each is compared within its whole program regardless."""
    programs = user_programs()
    chosen = set(selection.select(lake, None, where)) if where else None
    backlog = staleness.backlog(lake, programs, columns=(*score_table.CATALOG_COLUMNS, "reason"))
    is_chosen = pl.lit(True) if chosen is None else pl.col("id").is_in(list(chosen))
    tables = [
        scores.table(store=True).filter(is_chosen)
        for scores in score_table.by_program(lake, programs, backlog.table)
        if not scores.captures.filter(is_chosen).is_empty()
    ]
    return Ranking(
        score_table.worst_first(*tables),
        held=backlog.table.filter(is_chosen, pl.col("reason").is_not_null())["id"].to_list(),
        waiting=[capture for capture in backlog.stale if chosen is None or capture in chosen],
    )


def scores_of(lake: Lake, capture: str) -> pl.DataFrame | None:
    """Return the scores of a capture's episodes, or None if its program is large and must be scored anew."""
    for scores in score_table.by_program(lake, user_programs()):
        if capture in scores.captures["id"]:
            own = replace(scores, captures=scores.captures.filter(is_own := pl.col("id") == capture))
            if not own.is_measurable:
                return own.table(store=False)
            with suppress(StorageError):  # `show` must work in a damaged lake, and `score` names the damage
                table = scores.table(store=False) if scores.episodes <= _SCORED_ON_SIGHT else scores.stored()
                return None if table is None else table.filter(is_own)
            return None
    return score_table.worst_first()
