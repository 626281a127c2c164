"""Finds the cards that a person is looking at, or has selected."""

from functools import partial
from urllib.parse import parse_qs

import polars as pl

from egodata_assets.core.errors import EgodataError, UsageError, counted
from egodata_assets.core.records.base import Record
from egodata_assets.operations.browse.cards import matches_in
from egodata_assets.operations.browse.index import Index, Indexer
from egodata_assets.operations.browse.view import View
from egodata_assets.pipeline.where import Matches
from egodata_assets.web.api.report import episodes_behind
from egodata_assets.web.site import Call

type CardId = tuple[str, str | None]  # a capture, and its episode if it has any


class Selection(Record):
    """The `cards` that were ticked, or all that the query in `view` shows but those."""

    cards: tuple[CardId, ...] = ()
    view: str | None = None
    count: int | None = None  # that the page showed


def index_of(call: Call) -> Index:
    """Return the lake's cards as they are now."""
    return call.site.shared(Indexer).current(call.lake, call.backlog(), call.site.jobs.ended)


def view_of(call: Call, query: str) -> View:
    """Return the view that the query of a Browse address describes."""

    parsed = parse_qs(query, keep_blank_values=True)
    return View(call.lake, call.site.shared(Indexer), index_of(call), parsed, partial(episodes_behind, call))


def cards_in(call: Call, selection: Selection) -> pl.DataFrame:
    """Return the selected cards, or raise if they are no longer as many as the person saw."""
    view = view_of(call, selection.view or "")
    ticked = view.index.listed(selection.cards)
    cards = view.index.cards.filter(ticked if selection.view is None else view.passing() & ~ticked)
    if selection.count not in (None, len(cards)):
        raise EgodataError(
            f"You selected {counted(selection.count or 0, 'episode')}, but the lake has changed since, and that "
            f"selection now has {len(cards):,}. Nothing was changed. Select them again."
        )
    if cards.is_empty():
        raise UsageError("No episode is selected.")
    return cards


def matches_of(call: Call, selection: Selection) -> Matches:
    """Return the selected captures and episodes."""
    return matches_in(cards_in(call, selection))
