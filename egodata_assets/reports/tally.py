"""Sums the funnel by stage and by loss: overall, and by program, device, contributor, site and protocol."""

from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import polars as pl

from egodata_assets.core.records.base import Record
from egodata_assets.core.records.manifest import person_key
from egodata_assets.core.records.time import NS_PER_S
from egodata_assets.reports.funnel_rows import GROUP_KEYS
from egodata_assets.reports.funnel_stages import ACCEPTED, UNREPORTED, Stage

NS_PER_HOUR = 3600 * NS_PER_S
_STAGES = tuple(Stage)
_STOP, _AMOUNTS = ("reached", "reason", "is_extra"), ("episodes", "ns", "unknown", "unreviewed")

type _Stop = tuple[Any, ...]  # a group's value, then `_STOP` and `_AMOUNTS`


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
    keys = ("program", *GROUP_KEYS)
    stops = _stops(table.lazy(), keys)
    if only_in_releases is not None:
        stops = pl.concat([stops, _stops(only_in_releases.lazy(), keys).with_columns(is_extra=True)])
    return FunnelSummary(**_totals(_summed(stops, pl.lit(None))), by={key: _groups(stops, key) for key in keys})


def tally_of(table: pl.LazyFrame) -> Tally:
    """Tally rows of `Funnel.table`."""
    return Tally(**_totals(_summed(_stops(table, ()), pl.lit(None))))


def _stops(table: pl.LazyFrame, keys: Sequence[str]) -> pl.DataFrame:
    """Sum the rows that share these keys, a stage and a reason. It is the only pass over all of them."""
    amounts = {
        "ns": pl.col("duration_ns"),
        "unknown": pl.col("duration_ns").is_null().cast(pl.Int64),
        "unreviewed": pl.col("episodes") * ~pl.col("reviewed"),
    }
    sums = table.with_columns(**amounts).group_by(*keys, "reached", "reason").agg(pl.col(_AMOUNTS).sum())
    return sums.collect(engine="streaming").with_columns(is_extra=False)


def _summed(stops: pl.DataFrame, value: pl.Expr) -> list[_Stop]:
    """Sum the stops by a value. Each value's come by stage, with the largest first."""
    return (
        stops.with_columns(value=value.cast(pl.String))
        .group_by("value", *_STOP)
        .agg(pl.col(_AMOUNTS).sum())
        .sort("value", "reached", -pl.col("episodes"), -pl.col("ns"), "reason", nulls_last=True)
        .rows()
    )


def _totals(stops: Sequence[_Stop]) -> dict[str, Any]:
    """Return the fields of a tally."""
    stages, is_unreported = list[dict[str, Any]](), any(stop[2] == UNREPORTED for stop in stops)
    for number, stage in enumerate(_STAGES):
        episodes = ns = unknown = unreviewed = extra_episodes = extra_ns = 0
        for _, reached, _, is_extra, own_episodes, own_ns, own_unknown, own_unreviewed in stops:
            if reached == number or (reached > number and not is_extra):
                episodes, ns = episodes + own_episodes, ns + own_ns
                unknown, unreviewed = unknown + own_unknown, unreviewed + own_unreviewed
                if is_extra:
                    extra_episodes, extra_ns = extra_episodes + own_episodes, extra_ns + own_ns
        is_known = stage is not Stage.USED or episodes or not is_unreported
        has_reviews = is_known and number >= Stage.NOT_HELD_IN_REVIEW.number
        stages.append(
            {
                "stage": stage,
                "episodes": episodes if is_known else None,
                "hours": ns / NS_PER_HOUR if is_known else None,
                "of_unknown_length": unknown,
                "reviewed_and_passed": episodes - unreviewed if has_reviews else None,
                "not_reviewed": unreviewed if has_reviews else None,
                "no_longer_accepted": extra_episodes,
                "no_longer_accepted_hours": extra_ns / NS_PER_HOUR,
            }
        )
    losses = [
        Loss(
            stage=_STAGES[reached + 1], reason=reason, episodes=count, hours=ns / NS_PER_HOUR, of_unknown_length=unknown
        )
        for _, reached, reason, is_extra, count, ns, unknown, _ in stops
        if reason and not is_extra
    ]
    return {"stages": stages, "losses": losses, "unreviewed": stages[Stage.NOT_HELD_IN_REVIEW.number]["not_reviewed"]}


def _groups(stops: pl.DataFrame, key: str) -> tuple[GroupTally, ...]:
    """Tally by one key. `C-014` and `c-014` are one contributor, as they are for rights."""
    value = pl.col(key)
    if key == "contributor":
        people = {name: person_key(name) for name in sorted(stops[key].drop_nulls().unique())}
        spellings = {person: name for name, person in people.items()}
        value = value.replace({name: spellings[person] for name, person in people.items()})
    groups = groupby(_summed(stops, value), itemgetter(0))
    return tuple(GroupTally(value=name, **_totals(list(own))) for name, own in groups)
