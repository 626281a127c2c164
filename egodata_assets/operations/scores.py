"""Ranks episodes by an estimate of what each is worth to a policy."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import polars as pl

from egodata_assets import catalog
from egodata_assets.core.errors import StorageError
from egodata_assets.core.lake import Lake
from egodata_assets.curation import score_table
from egodata_assets.pipeline import selection, staleness
from egodata_assets.pipeline.installed import user_programs

SCORED_ON_SIGHT = 200  # episodes of a program, which take about a second


@dataclass(frozen=True)
class Ranking:
    """The scores of some captures' episodes, and the captures that they do not cover."""

    table: pl.DataFrame  # worst first, as `score_table.SCHEMA`
    held: list[str]
    waiting: list[str]  # for a run. Those that were judged before are scored as they were then


def rank(lake: Lake, where: Mapping[str, str]) -> Ranking:
    """Score the episodes that fit `where`. Each is compared within its whole program regardless."""
    programs, matches = user_programs(), selection.select_episodes(lake, where) if where else {}
    backlog = staleness.backlog(lake, programs, columns=score_table.CATALOG_COLUMNS)
    in_capture = is_listed = pl.lit(True)
    if where:
        whole = [capture for capture, episodes in matches.items() if episodes is None]
        single = [episode for episodes in matches.values() for episode in episodes or ()]
        in_capture = pl.col("id").is_in(list(matches))
        is_listed = in_capture & (pl.col("id").is_in(whole) | pl.col("episode").is_in(single))
    tables = [
        scores.table(store=True).filter(is_listed)
        for scores in score_table.by_program(lake, programs, backlog.table)
        if not scores.captures.filter(in_capture).is_empty()
    ]
    return Ranking(
        score_table.worst_first(*tables),
        held=backlog.table.filter(in_capture, pl.col("reason").is_not_null())["id"].to_list(),
        waiting=[capture for capture in backlog.stale if not where or capture in matches],
    )


def scores_of(lake: Lake, capture: str, rows: pl.DataFrame | None = None) -> pl.DataFrame | None:
    """Return the scores of a capture's episodes, or None if they are out of date and `rank` must compute them.

    The table is empty for a capture that is held, or has no state and no action. `rows` is the catalog, if it was
    read already.
    """
    is_own = pl.col("id") == capture
    rows = catalog.read(lake, score_table.CATALOG_COLUMNS) if rows is None else rows
    peers = rows.filter(pl.col("program").is_in(rows.filter(is_own)["program"].to_list()))
    for scores in score_table.by_program(lake, user_programs(), peers):
        if replace(scores, captures=scores.captures.filter(is_own)).is_measurable:
            try:
                table = scores.table(store=True) if scores.episodes <= SCORED_ON_SIGHT else scores.stored()
            except StorageError:  # `show` must work in a damaged lake, and `score` names the damage
                return None
            return None if table is None else table.filter(is_own)
    return score_table.worst_first()
