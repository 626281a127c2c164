"""Finds what approved versions still hold after the lake has moved on, since a later decision changes no version."""

from collections.abc import Iterator, Sequence

import polars as pl

from egodata_assets.core.records.reviews import Verdict
from egodata_assets.reports.columns import ROUNDING_STEPS, most_before, parts_of, step_ns_of
from egodata_assets.reports.episode_usage import Version
from egodata_assets.reports.funnel_stages import UNREPORTED, Stage, stopped


def uncounted_rows(table: pl.DataFrame, approved: Sequence[Version]) -> Iterator[pl.DataFrame]:
    """Yield funnel rows for each released or used episode, and stretch of time, that `table` stops sooner."""
    if not approved:
        return
    pinned = pl.concat(
        version.plan.captures.table.select(
            "identity", capture="id", version=pl.lit(number), is_unreported=pl.lit(not version.is_use_reported)
        )
        for number, version in enumerate(approved)
    )
    # Numbers stand for captures and recordings from here on, since they sort and join far sooner.
    captures = pinned.group_by("capture", maintain_order=True).agg(pl.col("is_unreported").any()).with_row_index("row")
    recordings = pinned.select("capture", "identity").unique(maintain_order=True).with_row_index("recording")
    pinned = pinned.join(recordings, ("capture", "identity")).join(captures.select("capture", "row"), "capture")
    parts = pl.concat(_parts(version, pinned.filter(version=number)) for number, version in enumerate(approved))
    for stage, own in ((Stage.RELEASED, parts), (Stage.USED, parts.filter("is_trained"))):
        counted = (
            table.lazy()
            .filter(pl.col("reached") >= stage.number)
            .join(captures.lazy(), "capture")
            .select("row", "episode", "duration_ns")
        )
        reason = pl.when(pl.col("is_unreported") & (stage is Stage.RELEASED)).then(pl.lit(UNREPORTED))
        rows = _beyond(own, counted.collect()).join(captures, "row", maintain_order="left")
        yield rows.select("capture", "episode", "episodes", "duration_ns", "reviewed", **stopped(stage, reason))


def _parts(version: Version, pinned: pl.DataFrame) -> pl.DataFrame:
    return (
        parts_of(version.plan)
        .join(pinned.lazy().select("capture", "row", "recording"), "capture", maintain_order="left")
        .select(
            *("row", "recording", "episode", "start_ns", "end_ns"),
            step_ns=pl.lit(step_ns_of(version.plan)),
            reviewed=pl.col("review") == Verdict.APPROVED,
            is_trained=version.is_trained,
        )
        .collect()
    )


def _beyond(parts: pl.DataFrame, counted: pl.DataFrame) -> pl.DataFrame:
    """Return the episodes of `parts` that are not counted, and then the time that is left over in each capture."""
    rest_ns, own_ns = pl.col("rest_ns"), pl.col("covered_ns")
    totals = (
        _covered(parts, "row")
        .join(counted.group_by("row").agg(counted_ns=pl.col("duration_ns").sum()), "row", "left")
        .select("row", rest_ns=(own_ns - pl.col("counted_ns").fill_null(0)).clip(0))
    )
    missing = parts.join(counted, ("row", "episode"), "anti", maintain_order="left")
    taken_ns = own_ns.cum_sum().over("row")
    episodes = (
        missing.group_by("row", "episode", maintain_order=True)
        .agg(pl.col("reviewed").any())
        .join(_covered(missing, "row", "episode"), ("row", "episode"), maintain_order="left")
        .join(totals, "row", maintain_order="left")
        .select(
            *("row", "episode", "reviewed"),
            episodes=pl.lit(1, pl.Int64),
            duration_ns=(rest_ns - taken_ns + own_ns).clip(0, own_ns),
        )
    )
    left = (
        totals.join(episodes.group_by("row").agg(taken_ns=pl.col("duration_ns").sum()), "row", "left")
        .select("row", duration_ns=rest_ns - pl.col("taken_ns").fill_null(0))
        .filter(pl.col("duration_ns") > 0)
    )
    rounding_ns = ROUNDING_STEPS * pl.col("episode").n_unique() * pl.col("step_ns").max()
    time = (
        left.join(parts.join(left, "row", "semi").group_by("row").agg(rounding_ns=rounding_ns), "row")
        .filter(pl.col("duration_ns") > pl.col("rounding_ns"))
        .select("row", "duration_ns", episodes=pl.lit(0, pl.Int64), reviewed=False)
    )
    return pl.concat([episodes, time], how="diagonal").sort("row", maintain_order=True)


def _covered(parts: pl.DataFrame, *by: str) -> pl.DataFrame:
    """Return the time that each group's parts cover. What several versions hold of one recording counts once."""
    keys = (*by, "recording")
    from_ns = most_before(pl.col("end_ns"), pl.struct(keys).rle_id(), pl.col("start_ns"))
    return (
        parts.select(*keys, "start_ns", "end_ns")
        .sort(*keys, "start_ns")
        .with_columns(covered_ns=(pl.col("end_ns") - from_ns).clip(0))
        .group_by(by)
        .agg(pl.col("covered_ns").sum())
    )
