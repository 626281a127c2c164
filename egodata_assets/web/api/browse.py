"""Answers the Browse screen: a page of cards, the counts beside them, and searches."""

from contextlib import suppress
from typing import Any

import polars as pl
from pydantic import Field

from egodata_assets.core.errors import EgodataError, UsageError, counted
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import Record
from egodata_assets.curation.scoring.measures import MEASURES
from egodata_assets.operations import scores, search
from egodata_assets.operations.browse import similar
from egodata_assets.operations.browse.facets import histogram
from egodata_assets.operations.browse.index import KEY_PREFIX
from egodata_assets.operations.browse.view import FACETS, RANGES, SORTS, View
from egodata_assets.operations.processing import Runner
from egodata_assets.web.api.selection import view_of
from egodata_assets.web.jobs import Job, Outcome
from egodata_assets.web.routing import Router
from egodata_assets.web.site import Call, Site, call_by

router = Router()

_CARDS_PER_PAGE, _VALUES_SHOWN, _VALUES_FOUND = 48, 6, 200
_OF_A_CARD = ("capture", "episode", "state", "program", "task", "status", "why", "privacy", "review", "outcome")
_KEYS_WITH_A_FACET = ("id", "program", "task", "contributor", "outcome")


class Viewed(Record):
    """The query of a Browse address."""

    view: str = ""


class Paged(Viewed):
    """A page of a view."""

    offset: int = Field(0, ge=0)


class Values(Viewed):
    """The values of one filter that contain a text."""

    name: str
    find: str = ""
    most: int = Field(_VALUES_FOUND, ge=1, le=_VALUES_FOUND)


@router.get("/browse")
def browse(call: Call, asked: Paged) -> dict[str, Any]:
    """Return a page of cards. The first page comes with the counts."""
    view = view_of(call, asked.view)
    rows = view.rows()
    page = rows[asked.offset : asked.offset + _CARDS_PER_PAGE]
    moments = view.similar.at_s if view.similar else {}
    cards = view.index.cards[page].select(
        *_OF_A_CARD,
        *("verdict", "start_s", "length_s", "score", "hands", "has_camera", "is_waiting"),
        view.splits[page],
        pl.Series("found_at_s", [moments.get(row) for row in page.tolist()], pl.Float64),
        check=pl.col("checks").list.first(),
        score_reason=pl.col("reasons").list.first().struct.field("message"),
        sorted_by=name if (name := view.one("sort").removeprefix("-")) in MEASURES else None,
    )
    answer = {"cards": cards.to_dicts(), "total": len(rows)}
    return answer if asked.offset else answer | {"summary": _summary(view)}


@router.get("/browse/values")
def values(call: Call, asked: Values) -> dict[str, Any]:
    """Return more of a filter's values than fit beside the cards."""
    if asked.name not in FACETS and not asked.name.startswith(KEY_PREFIX):
        raise UsageError(f"There is no filter {asked.name!r}.")
    return _counts(view_of(call, asked.view), asked.name, asked.most, asked.find)


@router.post("/browse/score")
def score(call: Call) -> dict[str, Any]:
    """Score every episode, as `egodata score` does."""

    def work(lake: Lake, runner: Runner, job: Job) -> Outcome:
        return Outcome(f"Scored {counted(scores.rank(lake, {}).table['score'].count(), 'episode')}.")

    return call.start("Score episodes", work)


@router.post("/browse/embed")
def embed(call: Call, asked: Viewed) -> dict[str, Any]:
    """Embed the frames that a view's search of the pictures needs."""
    view = view_of(call, asked.view)
    among, text = view.filtered, view.one("see") or None

    def work(lake: Lake, runner: Runner, job: Job) -> Outcome:
        result = similar.embed(lake, view.index, among, text, None if text else view.one("like"))
        for item in (item for item in result.unsearched if item.code == search.FAILED):
            job.error(EgodataError(item.reason), f"{item.capture}: ")
        return Outcome(f"The pictures of {counted(result.episodes, 'episode')} can now be searched.")

    return call.start("Index the pictures", work)


def prepare(site: Site) -> None:
    """Index the lake before anyone asks. If that fails, the first request fails too, and says why."""
    with suppress(Exception), call_by(site, "") as call:
        browse(call, Paged())


def _summary(view: View) -> dict[str, Any]:
    index, passing = view.index, view.passing()
    names = [name for name in FACETS if name != "capture"] + [
        name for name in view.query if name.startswith(KEY_PREFIX)
    ]
    lengths_s, found = index.cards["length_s"].filter(passing), view.similar
    return {
        "in_lake": len(index.cards),
        "without_episodes": index.cards["episode"].filter(passing).null_count(),
        "length_s": lengths_s.sum(),
        "facets": {name: _counts(view, name, _VALUES_SHOWN) for name in names},
        "histograms": {
            name: histogram(index.numbers(column)[view.passing(but=name)], is_share=name != "length")
            for name, column in RANGES.items()
        },
        "keys": [key for key in index.keys if key not in _KEYS_WITH_A_FACET],
        "measures": {name: about for name, about in MEASURES.items() if index.cards[SORTS[name]].count()},
        "faults": index.faults,
        "titles": view.titles,
        "splits_from": [str(view.release)] if view.release else index.splits_from,
        "scores": {"outdated": index.scores.outdated, "missing": index.scores.missing},
        "search": found and {"to_embed": found.to_embed, "unsearched": found.unsearched, "has_model": found.has_model},
    }


def _counts(view: View, name: str, most: int, find: str = "") -> dict[str, Any]:
    counts, more = view.facet(name).counts(view.passing(but=name), most, view.query.get(name, ()), find)
    return {"values": counts, "more": more}
