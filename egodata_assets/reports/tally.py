"""Sums the funnel by stage and by loss: overall, and by program, device, contributor, site and protocol."""

import polars as pl

from egodata_assets.core.records.base import Record
from egodata_assets.core.records.manifest import person_key
from egodata_assets.core.records.time import NS_PER_S
from egodata_assets.reports.funnel import GROUP_KEYS
from egodata_assets.reports.funnel_stages import ACCEPTED, UNREPORTED, Stage

NS_PER_HOUR = 3600 * NS_PER_S


class StageTotal(Record):
    """The episodes and hours that reached a stage."""

    stage: Stage
    episodes: int | None  # None, as is `hours`, if training use was not reported
    hours: float | None
    of_unknown_length: int  # captures that `hours` leaves out
    reviewed_and_passed: int | None = None  # this plus `not_reviewed` is `episodes`; None before review
    not_reviewed: int | None = None
    # Of `episodes` and `hours`, what a version still holds though it has since been dropped, held or changed.
    no_longer_accepted: int = 0
    no_longer_accepted_hours: float = 0


class Loss(Record):
    """The episodes and hours that stopped short of a stage for one reason."""

    stage: Stage  # the stage that was not reached
    reason: str
    episodes: int
    hours: float
    of_unknown_length: int


class Tally(Record):
    """The totals of every stage, and the losses between them."""

    stages: tuple[StageTotal, ...]
    losses: tuple[Loss, ...]
    unreviewed: int  # episodes that went on without a review, as their program requires none

    def at(self, stage: Stage) -> StageTotal:
        """Return the total that reached a stage."""
        return self.stages[stage.number]

    @property
    def accepted(self) -> int:
        """Return the number of accepted episodes."""
        return self.at(ACCEPTED).episodes or 0


class GroupTally(Tally):
    """The tally for one value of a key, such as one device."""

    value: str | None


class FunnelSummary(Tally):
    """The overall tally, with its breakdown by each key."""

    by: dict[str, tuple[GroupTally, ...]]


def summarize_funnel(table: pl.DataFrame, only_in_releases: pl.DataFrame | None = None) -> FunnelSummary:
    """Tally rows of `Funnel.table` and `Funnel.only_in_releases`, overall and by each key."""
    if only_in_releases is not None:
        parts = table.with_columns(is_extra=False), only_in_releases.with_columns(is_extra=True)
        table = pl.concat(parts)
    by = {key: _groups(table, key) for key in ("program", *GROUP_KEYS)}
    return FunnelSummary(**dict(tally_of(table)), by=by)


def tally_of(table: pl.DataFrame) -> Tally:
    """Tally rows of `Funnel.table`."""
    stops = (
        table.group_by("reached", "reason", is_extra="is_extra" if "is_extra" in table else pl.lit(False))
        .agg(
            pl.col("episodes").sum(),
            ns=pl.col("duration_ns").sum(),
            unknown=pl.col("duration_ns").null_count(),
            unreviewed=pl.col("episodes").filter(~pl.col("reviewed")).sum(),
            is_unreported=(pl.col("reason") == UNREPORTED).any(),
        )
        .sort("reached", "episodes", "ns", "reason", descending=[False, True, True, False])
        .to_dicts()
    )
    stages = []
    for stage in Stage:
        extra = [stop for stop in stops if stop["is_extra"] and stop["reached"] == stage.number]
        reached_stops = [stop for stop in stops if not stop["is_extra"] and stop["reached"] >= stage.number] + extra
        episodes, ns, unknown = (sum(stop[key] for stop in reached_stops) for key in ("episodes", "ns", "unknown"))
        is_known = stage is not Stage.USED or episodes or not any(stop["is_unreported"] for stop in stops)
        amounts: dict[str, float | None] = (
            {"episodes": episodes, "hours": ns / NS_PER_HOUR} if is_known else {"episodes": None, "hours": None}
        )
        if is_known and stage.number >= Stage.NOT_HELD_IN_REVIEW.number:
            not_reviewed = sum(stop["unreviewed"] for stop in reached_stops)
            amounts |= {"reviewed_and_passed": episodes - not_reviewed, "not_reviewed": not_reviewed}
        amounts["no_longer_accepted"] = sum(stop["episodes"] for stop in extra)
        amounts["no_longer_accepted_hours"] = sum(stop["ns"] for stop in extra) / NS_PER_HOUR
        stages.append(StageTotal(stage=stage, of_unknown_length=unknown, **amounts))
    losses = (
        Loss(
            stage=list(Stage)[stop["reached"] + 1],
            reason=stop["reason"],
            episodes=stop["episodes"],
            hours=stop["ns"] / NS_PER_HOUR,
            of_unknown_length=stop["unknown"],
        )
        for stop in stops
        if stop["reason"] and not stop["is_extra"]
    )
    unreviewed = stages[Stage.NOT_HELD_IN_REVIEW.number].not_reviewed or 0
    return Tally(stages=tuple(stages), losses=tuple(losses), unreviewed=unreviewed)


def _groups(table: pl.DataFrame, key: str) -> tuple[GroupTally, ...]:
    """Tally by one key. `C-014` and `c-014` are one contributor, as they are for rights."""
    if key == "contributor":
        spellings = {person_key(name): name for name in sorted(table[key].drop_nulls().unique())}
        canonical = {name: spellings[person_key(name)] for name in table[key].drop_nulls().unique()}
        table = table.with_columns(pl.col(key).replace(canonical))
    groups = (GroupTally(value=value, **dict(tally_of(rows))) for (value,), rows in table.group_by(key))
    return tuple(sorted(groups, key=lambda group: (group.value is None, group.value or "")))
