"""Answers the review screen: the queue, and who is dealt which item of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

import polars as pl
from pydantic import Field

from egodata_assets.core.records.base import Record
from egodata_assets.pipeline import selection
from egodata_assets.pipeline.where import Matches
from egodata_assets.review.live_queue import LiveQueue
from egodata_assets.review.presence import Seat, item_key
from egodata_assets.review.queue import GROUPS, Group, Kind
from egodata_assets.web.routing import Router
from egodata_assets.web.site import Call

router = Router()

type Row = dict[str, Any]


class Place(Record):
    """An item, which need not be in the queue any longer."""

    kind: Kind
    capture: str
    episode: str | None = None
    group: Group


class View(Record):
    """The part of the queue that a page shows."""

    seat: Annotated[str, Field(pattern=r"^[\w-]{1,64}$")] = "none"
    capture: str | None = None  # all of this capture, in place of the queue
    group: Group | None = None
    limit: int = Field(50, ge=1, le=2000)


class Move(View):
    """A request for the next or the previous item."""

    start: Place | None = None
    backwards: bool = False
    wraps: bool = True


class Stay(View):
    """A page's word that it is at an item, or at none."""

    at: Place | None = None


@dataclass
class _Chosen:
    matches: Matches | None = None  # found once, so that an episode does not vanish when its review changes a key


@router.get("/review/queue")
def queue(call: Call, view: View) -> dict[str, Any]:
    """Return the first items of the queue, how many there are of each kind, and who else is at each."""
    every, others = _items(call, view), Seat(call.lake, view.seat, call.user).others()
    items = every.filter(group=view.group) if view.group else every
    return {
        "total": len(items),
        "counts": dict.fromkeys(GROUPS, 0) | dict(every["group"].value_counts().iter_rows()),
        "items": [row | {"others": others.get(_key(row), [])} for row in items.head(view.limit).to_dicts()],
        "reviewers": sorted({name for names in others.values() for name in names}),
        "where": call.site.options.review_where,
        "program_faults": call.site.shared(LiveQueue).faults(call.backlog().table),
    }


@router.post("/review/deal")
def deal(call: Call, move: Move) -> dict[str, Any]:
    """Give a page the next item at which nobody else is. Within one capture it gets the very next, whoever is there."""
    items = _items(call, move)
    items = (items.filter(group=move.group) if move.group else items).with_row_index("position")
    if move.start:
        rank, capture, episode = GROUPS.index(move.start.group), move.start.capture, move.start.episode or ""
        items = items.with_columns(
            side=pl.coalesce(_side(pl.col("rank"), rank), _side(pl.col("capture"), capture), _side(_EPISODE, episode))
        ).filter((pl.col("kind") != move.start.kind) | (pl.col("capture") != capture) | (episode != _EPISODE))
        before, after = items.filter(~pl.col("side")), items.filter("side")
        items = before.reverse() if move.backwards else pl.concat([after, before]) if move.wraps else after
    elif move.capture:
        items = items.sort(~pl.col("kind").is_in(["quarantine", "episode"]), maintain_order=True)
    seat, offered = Seat(call.lake, move.seat, call.user), dict[str, Row]()

    def keys() -> Iterator[str]:
        for row in items.drop("side", strict=False).iter_rows(named=True, buffer_size=16):
            offered[key := _key(row)] = row
            yield key

    dealt = next(keys(), None) if move.capture else seat.take_first_free(keys())
    return {"item": offered[dealt] if dealt else None}


@router.post("/review/stay")
def stay(call: Call, asked: Stay) -> dict[str, Any]:
    """Keep a page's claim on its item, or give it up. Return who else is at the item, and whether it still waits."""
    seat = Seat(call.lake, asked.seat, call.user)
    if not (at := asked.at):
        seat.leave()
        return {"others": [], "waits": False}
    seat.stay(key := item_key(at.kind, selection.resolve(call.lake, at.capture), at.episode))
    same = _items(call, asked).filter(pl.col("episode").eq_missing(at.episode), kind=at.kind, capture=at.capture)
    return {"others": seat.others().get(key, []), "waits": not same.is_empty()}


_EPISODE = pl.col("episode").fill_null("")


def _side(column: pl.Expr, value: int | str) -> pl.Expr:
    """Return an expression that is true after a value, false before it, and null at it."""
    return pl.when(column != value).then(column > value)


def _key(row: Row) -> str:
    return item_key(row["kind"], row["capture"], row["episode"])


def _items(call: Call, view: View) -> pl.DataFrame:
    live, table = call.site.shared(LiveQueue), call.backlog().table
    if view.capture:
        return live.items_of(call.lake, table, selection.resolve(call.lake, view.capture))
    chosen, where = call.site.shared(_Chosen), call.site.options.review_where
    if where and chosen.matches is None:
        chosen.matches = selection.select_episodes(call.lake, where)
    return live.items(call.lake, table, chosen.matches)
