"""Turns the catalog into cards: one row for each episode, and one for each capture that has none."""

import json

import polars as pl

from egodata_assets.core.records.reviews import Verdict
from egodata_assets.core.records.time import NS_PER_S
from egodata_assets.pipeline.where import Matches

_OF_CAPTURE = ("state", "program", "privacy", "arrived_at", "holding")
_SOURCE_KEYS = ("dataset", "source", "device", "model", "format")  # the first that a capture has names its source
_SPAN = ("id", "start_ns", "end_ns")
_OF_EPISODE = (*_SPAN, "task", "later_tasks", "outcome", "review", "objects", "stages")
_IN_REVIEW = {Verdict.REJECTED: "A reviewer rejected it.", Verdict.NEEDS_REVIEW: "It needs a review."}


def cards_of(table: pl.DataFrame) -> pl.DataFrame:
    """Return the cards of some of the catalog's rows. `why` says what keeps one that is not `ready` from a release."""
    kept = _episodes(table, "episode_rows", *_OF_EPISODE)
    dropped = _episodes(table, "dropped", *_OF_EPISODE, "by", "why").with_columns(
        status=pl.lit("dropped"), why=pl.format("{} dropped it: “{}”", "by", "why")
    )
    cut = pl.concat([kept, dropped.drop("by")], how="diagonal")
    left_out = (
        _episodes(table.filter(pl.col("reason").is_null()), "left_out", *_SPAN, "reason", "check")
        .filter(pl.col("end_ns") > pl.col("start_ns"))
        .join(cut, ["capture", "episode"], how="anti")
        .unique(["capture", "episode"], keep="first")
        .rename({"reason": "why"})
        .with_columns(status=pl.lit("left_out"))
    )
    episodes = pl.concat([cut, left_out], how="diagonal")
    hands = _unnested(table, "hands").select("capture", "episode", hands=pl.col("either") / pl.col("steps"))
    cards = (
        _captures(table)
        .join(episodes, "capture", how="left")
        .join(hands.unique(["capture", "episode"]).fill_nan(None), ["capture", "episode"], how="left")
    )
    is_held, in_review = pl.col("reason").is_not_null(), pl.col("review").replace_strict(_IN_REVIEW, default=None)
    blocker = pl.coalesce("blocker", in_review)
    is_blocked = blocker.is_not_null() | pl.col("episode").is_null()
    status = pl.when(is_held).then(pl.lit("held")).when(is_blocked).then(pl.lit("blocked")).otherwise(pl.lit("ready"))
    return cards.select(
        *("capture", "episode", "state", "program", "source", "verdict", "privacy", "arrived_at", "has_camera"),
        *("outcome", "review", "hands", "keys", "later_tasks"),
        task=pl.when(pl.col("episode").is_null()).then("stated_task").otherwise("task"),
        is_task_unread=(pl.col("status") == "left_out").fill_null(False)
        | (pl.col("episode").is_null() & pl.col("is_imported")),
        terms=pl.concat_list("objects", "stages"),
        checks=pl.when(pl.col("check").is_null()).then("holding").otherwise(pl.concat_list("check")),
        status=pl.coalesce("status", status),
        why=pl.coalesce("why", "reason", blocker),
        start_s=pl.col("start_ns").fill_null(0) / NS_PER_S,
        length_s=pl.coalesce(pl.col("end_ns") - pl.col("start_ns"), pl.col("duration_ns").replace(0, None)) / NS_PER_S,
    )


def updated(cards: pl.DataFrame, before: pl.DataFrame, table: pl.DataFrame) -> pl.DataFrame:
    """Return the cards of `table`, given those of the catalog as it was `before`."""
    version = ["id", "state"]
    same = table.select(version).join(before.select(version), version, how="semi")["id"].implode()
    return pl.concat([cards.filter(pl.col("capture").is_in(same)), cards_of(table.filter(~pl.col("id").is_in(same)))])


def _captures(table: pl.DataFrame) -> pl.DataFrame:
    facts = {text: json.loads(text) for text in table["facts"].unique()}
    keys = json.loads(f"[{','.join(table['keys'])}]")
    sources = (
        next(filter(None, (stated.get(key) or facts[text].get(key) for key in _SOURCE_KEYS)), None)
        for stated, text in zip(keys, table["facts"], strict=True)
    )
    return table.select(
        *_OF_CAPTURE,
        *("reason", "duration_ns", "keys"),
        pl.Series("source", sources, pl.String),
        pl.Series("stated_task", (stated.get("task") for stated in keys), pl.String),
        capture="id",
        verdict="disposition",
        blocker=pl.col("blockers").list.first(),
        has_camera=pl.col("files").list.len() > 0,
        is_imported=pl.col("dataset_location").is_not_null(),
    )


def _unnested(table: pl.DataFrame, column: str) -> pl.DataFrame:
    return table.select(column, capture="id").explode(column, empty_as_null=False).unnest(column)


def _episodes(table: pl.DataFrame, column: str, *fields: str) -> pl.DataFrame:
    return _unnested(table, column).select("capture", *fields).rename({"id": "episode"})


def matches_in(cards: pl.DataFrame) -> Matches:
    """Return some cards as the captures and episodes that operations take."""
    by_capture = cards.group_by("capture", maintain_order=True).agg(pl.col("episode").drop_nulls())
    return {capture: frozenset(episodes) or None for capture, episodes in by_capture.iter_rows()}
