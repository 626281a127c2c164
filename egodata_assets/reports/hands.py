"""How much of the footage shows a hand: by episode, by contributor and by device."""

import polars as pl

from egodata_assets.core.records.base import Record
from egodata_assets.core.records.manifest import person_key
from egodata_assets.reports.columns import manifest_values

_GROUPS = ("contributor", "device")


class HandShare(Record):
    """The share of one contributor's or one device's steps on which a hand is in view."""

    by: str
    value: str | None
    episodes: int
    steps: int
    share: float
    left_share: float
    right_share: float
    lowest_share: float  # of one episode


def episode_shares(catalog: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each episode in which hands were looked for, whether or not it was held."""
    rows = catalog.select("program", "keys", "hands", capture="id").filter(pl.col("hands").list.len() > 0)
    rows = rows.drop("keys").hstack(manifest_values(rows["keys"], _GROUPS))
    return (
        rows.explode("hands", empty_as_null=False)
        .unnest("hands")
        .select(
            "episode",
            "capture",
            "program",
            *_GROUPS,
            "source",
            "steps",
            steps_in_view="either",
            share=pl.col("either") / pl.col("steps"),
            left_share=pl.col("left") / pl.col("steps"),
            right_share=pl.col("right") / pl.col("steps"),
        )
    )


def hand_shares(catalog: pl.DataFrame, program: str | None) -> list[HandShare]:
    """Return the share of each contributor and then of each device, the lowest first."""
    rows = episode_shares(catalog)
    rows = rows.filter(program=program) if program else rows
    steps, shares = pl.col("steps"), pl.col("share", "left_share", "right_share")
    people = {name: person_key(name) for name in rows["contributor"].drop_nulls().unique()}
    groups = {"contributor": pl.col("contributor").replace(people), "device": pl.col("device")}
    return [
        HandShare(by=key, **row)
        for key, group in groups.items()
        for row in rows.group_by(group=group)
        .agg(
            ((shares * steps).sum() / steps.sum()).round(4),
            value=pl.col(key).first(),
            episodes=pl.len(),
            steps=steps.sum(),
            lowest_share=pl.col("share").min().round(4),
        )
        .sort("share", "value")
        .drop("group")
        .iter_rows(named=True)
    ]
