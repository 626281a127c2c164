"""Ranks cards by what their pictures show: by a text, or by likeness to an episode."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from egodata_assets.core.lake import Lake
from egodata_assets.core.models.builtin import SIGLIP
from egodata_assets.core.models.registry import local_model_digest
from egodata_assets.core.records.time import to_s
from egodata_assets.operations import search
from egodata_assets.operations.browse.cards import matches_in
from egodata_assets.operations.browse.facets import Mask
from egodata_assets.operations.browse.index import CARD, Index

NEAREST = 120
_SEARCHES_KEPT = 16


@dataclass(frozen=True)
class Similar:
    """The nearest cards, and what the search could not cover."""

    rows: NDArray[np.uint32]  # the best first
    mask: Mask
    at_s: dict[int, float]  # the best moment, by row
    to_embed: int  # captures that have no vectors yet
    unsearched: dict[str, int]  # other captures, by the reason
    has_model: bool = True


def find_similar(lake: Lake, index: Index, among: Mask, text: str | None, like: str | None) -> Similar:
    """Search the cards in `among`. Nothing is downloaded or embedded: `embed` does that, and may take long."""
    recent: dict[object, Similar] = index.once("searches", dict)
    key = (text, like, np.packbits(among).tobytes())
    if (known := recent.get(key)) is None:
        known = _search(lake, index, among, text, like)
        if not known.to_embed:
            recent[key] = known
            for old in list(recent)[:-_SEARCHES_KEPT]:
                recent.pop(old, None)
    return known


def embed(lake: Lake, index: Index, among: Mask, text: str | None, like: str | None) -> search.SearchResult:
    """Embed the frames that the same search lacks, after downloading the model if need be."""
    return search.search(lake, text, like=like, among=matches_in(index.cards.filter(among)), top=1)


def _search(lake: Lake, index: Index, among: Mask, text: str | None, like: str | None) -> Similar:
    chosen, mask = matches_in(index.cards.filter(among)), np.zeros(len(among), bool)
    nothing = np.zeros(0, np.uint32)
    if not chosen or not local_model_digest(SIGLIP.name, download=False):
        return Similar(nothing, mask, {}, len(chosen), {}, has_model=not chosen)
    try:
        result = search.search(lake, text, like=like, among=None if among.all() else chosen, top=NEAREST, embeds=False)
    except search.NotEmbeddedError:
        return Similar(nothing, mask, {}, len(chosen), {})
    moments = pl.DataFrame(
        [(moment.capture, moment.episode, to_s(moment.at_ns or moment.start_ns)) for moment in result.moments],
        {"capture": pl.String, "episode": pl.String, "at_s": pl.Float64},
        orient="row",
    ).unique(CARD, keep="first", maintain_order=True)
    found = moments.join(index.cards.select(CARD).with_row_index("row").filter(among), CARD, maintain_order="left")
    mask[rows := found["row"].to_numpy()] = True
    to_embed = sum(item.code == search.NOT_EMBEDDED for item in result.unsearched)
    others = Counter(item.reason for item in result.unsearched if item.code != search.NOT_EMBEDDED)
    return Similar(rows, mask, dict(found.select("row", "at_s").iter_rows()), to_embed, dict(others))
