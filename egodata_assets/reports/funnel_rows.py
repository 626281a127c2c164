"""Turns the catalog into the funnel's rows, in which each recorded second counts once."""

from collections.abc import Collection, Mapping, Sequence

import polars as pl

from egodata_assets.capture import ties
from egodata_assets.core.records.privacy import Status
from egodata_assets.core.records.reviews import Verdict
from egodata_assets.core.records.state import DROPPED
from egodata_assets.reports.columns import entries_of, manifest_values, most_before
from egodata_assets.reports.episode_usage import Version, shares_of
from egodata_assets.reports.funnel_stages import ACCEPTED, Stage, stopped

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
_IS_HELD = pl.col("holding").list.len() > 0


def group_keys(keys: pl.Series) -> pl.DataFrame:
    """Return the values by which the funnel is broken down, from manifests' keys as JSON."""
    site = pl.coalesce(pl.col("site").replace("", None), "environment")
    return manifest_values(keys, (*GROUP_KEYS, "environment")).with_columns(site=site).select(GROUP_KEYS)


def judged_episodes(
    rows: pl.DataFrame, without_rights: Mapping[str, Sequence[str]], fully_reviewed: Collection[str]
) -> pl.DataFrame:
    """Return the spans of the catalog's `episode_rows`, with their capture's `row` and where each stopped.

    `reason` is null for an accepted one. `fully_reviewed` names the programs that require a review of every episode.
    """
    episodes = entries_of(rows["episode_rows"], "id", "start_ns", "end_ns", "review")
    of_capture = rows.select(
        needs_review=pl.col("program").is_in(fully_reviewed), blocked=_blocked(rows, without_rights)
    )
    review = pl.col("review")
    in_review = (
        pl.when(review == Verdict.REJECTED)
        .then(pl.lit("rejected in review"))
        .when(review == Verdict.NEEDS_REVIEW)
        .then(pl.lit("in doubt"))
        .when(review == Verdict.UNVERIFIED, "needs_review")
        .then(pl.lit("awaits review"))
    )
    reached = (
        pl.when(pl.col("in_review").is_not_null())
        .then(Stage.PASSED_CHECKS.number)
        .when(pl.col("blocked").is_not_null())
        .then(Stage.NOT_HELD_IN_REVIEW.number)
        .otherwise(ACCEPTED.number)
    )
    return (
        episodes.hstack(of_capture[episodes["row"]])
        .with_columns(in_review=in_review)
        .with_columns(reached=reached.cast(pl.Int8), reason=pl.coalesce("in_review", "blocked"))
        .drop("needs_review", "blocked", "in_review")
    )


def _blocked(rows: pl.DataFrame, without_rights: Mapping[str, Sequence[str]]) -> pl.Expr:
    """Return an expression for what keeps a capture from being eligible, or null if it is."""
    current = {capture: "; ".join(blockers) for capture, blockers in without_rights.items()}
    stored = pl.when(~pl.col("eligible")).then(pl.col("blockers").list.join("; "))
    texts = rows.select(pl.col("id").replace_strict(current, default=stored, return_dtype=pl.String)).to_series()
    causes = {text: ties.cause_in(text) or "rights" for text in texts.drop_nulls().unique()}
    return (
        pl.when(texts.is_not_null(), pl.col("privacy") == Status.NEEDS_REVIEW)
        .then(pl.lit("privacy review"))
        .otherwise(pl.lit(texts).replace(causes))
    )


def judged_rows(rows: pl.DataFrame, episodes: pl.DataFrame, versions: Sequence[Version]) -> pl.DataFrame:
    """Return the funnel's rows for the catalog's captures, given their `judged_episodes`."""
    spans = _spans(rows, episodes)
    is_accepted, length_ns = pl.col("reason").is_null(), pl.col("end_ns") - pl.col("start_ns")
    accepted = spans.select("span", "row", "episode", "start_ns", "end_ns").filter(spans["reason"].is_null())
    owners = rows.select(capture="id", identity=pl.when(pl.col("reworks") > 0).then("identity"))
    shares = pl.concat(
        [
            spans.filter(~is_accepted).select("span", "reached", "reason", duration_ns=length_ns),
            shares_of(accepted.hstack(owners[accepted["row"]]), versions),
        ]
    ).sort("span", maintain_order=True)
    is_first = pl.col("span").ne_missing(pl.col("span").shift())  # an episode counts once; its other rows are only time
    in_episodes = shares.hstack(spans.select("row", "episode", "reviewed")[shares["span"]]).select(
        *("row", "duration_ns", "reached", "reason"),
        episode=pl.when(is_first).then("episode"),
        episodes=is_first.cast(pl.Int64),
        reviewed=is_first & pl.col("reviewed"),
    )
    parts = pl.concat([in_episodes, _outside_episodes(rows, spans)], how="diagonal").sort("row", maintain_order=True)
    captures = rows.select("program", capture="id").hstack(group_keys(rows["keys"]))
    return parts.hstack(captures[parts["row"]]).select(*SCHEMA)


def _spans(rows: pl.DataFrame, episodes: pl.DataFrame) -> pl.DataFrame:
    """Return all episodes of captures that are not held, in order. Overlap counts towards the earlier one."""
    is_dropped, span = pl.col("check") == DROPPED, ("row", "id", "start_ns", "end_ns")
    left_out = entries_of(rows["left_out"]).select(
        *span,
        reached=pl.when(is_dropped).then(Stage.PASSED_CHECKS.number).otherwise(Stage.UPLOADED.number).cast(pl.Int8),
        reason=pl.when(is_dropped).then(pl.lit("dropped by a person")).otherwise("check"),
        reviewed=False,
    )
    is_reviewed = pl.col("review").is_in([str(Verdict.APPROVED), str(Verdict.REJECTED)])
    spans = pl.concat([left_out, episodes.select(*span, "reached", "reason", reviewed=is_reviewed)])
    spans = spans.hstack(rows.select(total_ns="duration_ns", is_held=_IS_HELD)[spans["row"]])
    end_ns, until_ns = pl.col("end_ns"), pl.col("until_ns")
    return (
        spans.filter(~pl.col("is_held"))
        .sort("row", "start_ns", "id", maintain_order=True)
        .with_columns(end_ns=pl.min_horizontal("end_ns", "total_ns"))
        .with_columns(until_ns=most_before(end_ns, pl.col("row"), pl.lit(0)))
        .with_columns(end_ns=pl.max_horizontal(end_ns, until_ns))
        .select("row", "reached", "reason", "reviewed", pl.col("start_ns").clip(until_ns, end_ns), end_ns, episode="id")
        .with_row_index("span")
    )


def _outside_episodes(rows: pl.DataFrame, spans: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each held capture, and for the time between the episodes of each other one."""
    used = spans.lazy().group_by("row").agg(used_ns=(pl.col("end_ns") - pl.col("start_ns")).sum())
    stop = stopped(Stage.UPLOADED, pl.col("holding").list.first().fill_null(BETWEEN_EPISODES))
    has_arrived = ~_IS_HELD | (pl.col("recorded") & pl.col("uploaded"))
    return (
        rows.lazy()
        .with_row_index("row")
        .join(used, "row", "left")
        .with_columns(pl.col("duration_ns") - pl.col("used_ns").fill_null(0))
        .filter(_IS_HELD | (pl.col("duration_ns") != 0))
        .select(
            *("row", "duration_ns"),
            reached=pl.when(has_arrived).then(stop["reached"]).otherwise(pl.lit(Stage.RECORDED.number, pl.Int8)),
            reason=stop["reason"],
            episodes=pl.col("attempts") * _IS_HELD,
            reviewed=False,
        )
        .collect()
    )
