"""Applies the filters, the search and the order that an address holds."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce

import numpy as np
import polars as pl
from numpy.typing import NDArray

from egodata_assets.core.errors import UsageError, nearest
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.manifest import manifest_key
from egodata_assets.curation.scoring.measures import MEASURES
from egodata_assets.curation.search import words
from egodata_assets.operations.browse.facets import Facet, Mask, in_range
from egodata_assets.operations.browse.index import CARD, KEY_PREFIX, Index, Indexer
from egodata_assets.operations.browse.similar import Similar, find_similar
from egodata_assets.pipeline.run import user_programs
from egodata_assets.pipeline.where import Matches
from egodata_assets.release import latest
from egodata_assets.release.versions import ReleaseName

# By their names in an address, with their columns.
FACETS = {
    **{name: name for name in ("status", "program", "source", "task", "verdict", "split", "review", "outcome")},
    "contributor": f"{KEY_PREFIX}contributor",
    "privacy": "privacy",
    "check": "checks",
    "capture": "capture",
}
RANGES = {"length": "length_s", "score": "score", "hands": "hands"}
SORTS = RANGES | {"arrived": "arrived_at", "task": "task", "name": "capture"} | {name: name for name in MEASURES}
_OTHERS = ("q", "see", "like", "release", "report", "sort")
_MOST_VALUES, _MOST_WORDS = 200, 20

type Query = Mapping[str, Sequence[str]]
type FromReport = Callable[[str], tuple[Matches, str]]  # a token's episodes, and its title


@dataclass
class View:
    """The cards that a query shows. Several values of one filter are alternatives."""

    lake: Lake
    indexer: Indexer
    index: Index
    query: Query
    from_report: FromReport
    titles: dict[str, str] = field(default_factory=dict)  # of the filters whose values are not words

    def __post_init__(self) -> None:
        known = [*FACETS, *RANGES, *_OTHERS]
        for name in (name for name in self.query if name not in known and not name.startswith(KEY_PREFIX)):
            raise UsageError(f"There is no filter {name!r}. Did you mean {nearest(name, known)} or {KEY_PREFIX}{name}?")
        if sum(map(len, self.query.values())) > _MOST_VALUES:
            raise UsageError(f"A view takes at most {_MOST_VALUES} filters. Remove some.")

    def one(self, name: str) -> str:
        """Return the last value that the query gives for a name, or nothing."""
        return next(reversed(self.query.get(name, ())), "").strip()

    def facet(self, name: str) -> Facet:
        """Return a filter's facet. With a version chosen, the splits are that version's."""
        if name == "split" and self.release:
            return self.index.once(("splits", self.release), lambda: Facet.of(self.splits))
        if name.startswith(KEY_PREFIX):
            key = name.removeprefix(KEY_PREFIX)
            return self.index.facet(name if key in self.index.keys else KEY_PREFIX + manifest_key(key))
        return self.index.facet(FACETS[name])

    @cached_property
    def release(self) -> ReleaseName | None:
        """Return the version whose episodes are shown, if one is chosen."""
        written = self.one("release")
        return latest.resolve(self.lake, user_programs(), ReleaseName.parse(written)) if written else None

    @cached_property
    def splits(self) -> pl.Series:
        """Return each card's split, in the chosen version or else in its program's newest."""
        if not self.release:
            return self.index.cards["split"]
        splits = self.indexer.splits_in(self.lake, self.release)
        return self.index.cards.select(CARD).join(splits, CARD, how="left", maintain_order="left")["split"]

    @cached_property
    def similar(self) -> Similar | None:
        """Return what a search of the pictures found among the filtered cards, if one is asked for."""
        text, example = self.one("see"), self.one("like")
        if not text and not example:
            return None
        for capture in self.index.cards.filter(pl.col("episode") == example)["capture"].head(1):
            self.titles["like"] = f"{capture}.{example.removeprefix(capture).partition('.')[2]}"
        return find_similar(self.lake, self.index, self.filtered, text or None, None if text else example)

    @property
    def filtered(self) -> Mask:
        """Return the cards that pass the filters, before any search of the pictures."""
        return self._all_of(self._masks.values())

    def passing(self, but: str = "") -> Mask:
        """Return the cards that pass every filter `but` one, which is what that one's counts are of."""
        masks = [mask for name, mask in self._masks.items() if name != but]
        # Before anything is indexed, the counts still show, so that a person can narrow what is to be indexed.
        if (found := self.similar) and not (but and found.to_embed and not len(found.rows)):
            masks.append(found.mask)
        return self._all_of(masks)

    def rows(self) -> NDArray[np.uint32]:
        """Return the rows of the cards that are shown, in order."""
        mask, name = self.passing(), (sort := self.one("sort")).removeprefix("-")
        if not sort:
            return self.similar.rows if self.similar else np.flatnonzero(mask).astype(np.uint32)
        if name not in SORTS:
            raise UsageError(f"Episodes cannot be sorted by {name!r}. Did you mean {nearest(name, SORTS)}?")
        order = self.index.order(SORTS[name], descending=sort.startswith("-"))
        return order[mask[order]]

    def _all_of(self, masks: Iterable[Mask]) -> Mask:
        return reduce(np.logical_and, masks, np.ones(len(self.index.cards), bool))

    @cached_property
    def _masks(self) -> dict[str, Mask]:
        masks = {
            name: self.facet(name).having(values)
            for name, values in self.query.items()
            if name not in (*RANGES, *_OTHERS)
        }
        for name in RANGES.keys() & self.query.keys():
            numbers = self.index.numbers(RANGES[name])
            masks[name] = np.any([in_range(numbers, written, name) for written in self.query[name]], axis=0)
        if self.release:
            masks["release"] = self.splits.is_not_null().to_numpy()
        if token := self.one("report"):
            matches, self.titles["report"] = self.from_report(token)
            masks["report"] = self.index.among(matches)
        if text := self.one("q"):
            masks["q"] = self._with_words(text)
        return masks

    def _with_words(self, text: str) -> Mask:
        """Return the cards whose tasks, labels and objects have every word, or whose id or manifest has the text."""
        index, stems = self.index, words.stems_of(text)[:_MOST_WORDS]
        facets = [(index.facet(name), _stems(index, name)) for name in ("task", "terms")]
        has_words = self._all_of(
            [
                np.any([facet.where(words.shares_found([stem], indexed) > 0) for facet, indexed in facets], axis=0)
                for stem in stems
            ]
        )
        has_text: Mask = index.texts.str.contains(text.lower(), literal=True).to_numpy()
        return has_text | has_words if stems else has_text


def _stems(index: Index, name: str) -> pl.Series:
    values = index.facet(name).values
    return index.once(("stems", name), lambda: pl.Series(map(words.indexed, values), dtype=pl.String))
