"""The funnel's sums: each stage and each loss, overall and by device, contributor, site and protocol."""

import polars as pl

from egodata_assets.core.records.base import Record
from egodata_assets.core.records.manifest import person_key
from egodata_assets.core.records.time import NS_PER_S
from egodata_assets.reports.funnel import BY
from egodata_assets.reports.stages import ACCEPTED, UNREPORTED, Stage

NS_PER_HOUR = 3600 * NS_PER_S


class Reached(Record):
    stage: Stage
    episodes: int | None  # this and the next are None where nobody has reported
    hours: float | None
    of_unknown_length: int  # captures whose hours are missing from that
    reviewed_and_passed: int | None = None  # this and the next divide `episodes`, from the review's stage on
    not_reviewed: int | None = None


class Loss(Record):
    stage: Stage  # that it did not reach
    reason: str
    episodes: int
    hours: float
    of_unknown_length: int


class Tally(Record):
    stages: tuple[Reached, ...]
    losses: tuple[Loss, ...]
    unreviewed: int  # episodes that went on without a review, as their program requires none

    def at(self, stage: Stage) -> Reached:
        return self.stages[stage.number]

    @property
    def accepted(self) -> int:
        return self.at(ACCEPTED).episodes or 0


class Group(Tally):
    value: str | None


class Sums(Tally):
    by: dict[str, tuple[Group, ...]]


def sums_of(table: pl.DataFrame) -> Sums:
    """Of the rows of `Funnel.table`."""
    by = {key: _groups(table, key) for key in ("program", *BY)}
    return Sums(**dict(tally_of(table)), by=by)


def tally_of(table: pl.DataFrame) -> Tally:
    ends = (
        table.group_by("reached", "reason")
        .agg(
            pl.col("episodes").sum(),
            ns=pl.col("duration_ns").sum(),
            unknown=pl.col("duration_ns").null_count(),
            unreviewed=pl.col("episodes").filter(~pl.col("reviewed")).sum(),
        )
        .sort("reached", "episodes", "ns", "reason", descending=[False, True, True, False])
        .to_dicts()
    )
    stages = []
    for stage in Stage:
        own = [each for each in ends if each["reached"] >= stage.number]
        episodes, ns, unknown = (sum(each[key] for each in own) for key in ("episodes", "ns", "unknown"))
        is_known = stage is not Stage.USED or episodes or all(each["reason"] != UNREPORTED for each in ends)
        amounts = {"episodes": episodes, "hours": ns / NS_PER_HOUR} if is_known else {"episodes": None, "hours": None}
        if is_known and stage.number >= Stage.NOT_HELD_IN_REVIEW.number:
            not_reviewed = sum(each["unreviewed"] for each in own)
            amounts |= {"reviewed_and_passed": episodes - not_reviewed, "not_reviewed": not_reviewed}
        stages.append(Reached(stage=stage, of_unknown_length=unknown, **amounts))
    losses = (
        Loss(
            stage=list(Stage)[e["reached"] + 1],
            reason=e["reason"],
            episodes=e["episodes"],
            hours=e["ns"] / NS_PER_HOUR,
            of_unknown_length=e["unknown"],
        )
        for e in ends
        if e["reason"]
    )
    unreviewed = stages[Stage.NOT_HELD_IN_REVIEW.number].not_reviewed or 0
    return Tally(stages=tuple(stages), losses=tuple(losses), unreviewed=unreviewed)


def _groups(table: pl.DataFrame, key: str) -> tuple[Group, ...]:
    """`C-014` and `c-014` are one contributor, as they are for rights."""
    if key == "contributor":
        spelt = {person_key(each): each for each in sorted(table[key].drop_nulls().unique())}
        same = {each: spelt[person_key(each)] for each in table[key].drop_nulls().unique()}
        table = table.with_columns(pl.col(key).replace(same))
    groups = (Group(value=value, **dict(tally_of(rows))) for (value,), rows in table.group_by(key))
    return tuple(sorted(groups, key=lambda each: (each.value is None, each.value or "")))
