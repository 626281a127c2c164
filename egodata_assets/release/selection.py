"""The captures and episodes that a plan has chosen so far, as tables."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import polars as pl

from egodata_assets.core.records.timeline import Layout
from egodata_assets.release.facts.schema import Traits
from egodata_assets.release.facts.table import Facts

parse_layout = lru_cache(1024)(Layout.model_validate_json)


@dataclass(frozen=True)
class Cohort:
    """The chosen captures that have the same traits and layout."""

    traits: Traits
    layout: Layout
    captures: list[str]
    episodes: int
    frames: int


@dataclass(frozen=True)
class Selection:
    """Some episodes, in the order of their captures' ids."""

    facts: Facts
    # A row for each part, with its `SPAN`, its `capture`, the id of the whole `episode`, and its row of `details`.
    episodes: pl.DataFrame
    details: pl.DataFrame  # distinct rows of `DETAILS`

    @cached_property
    def ids(self) -> pl.Series:
        """Return the ids of the captures that have any of the episodes."""
        return self.episodes["capture"].rle().struct.field("value").alias("id")

    def columns(self, *names: str) -> pl.DataFrame:
        """Return the `id` and these columns of the facts, for each capture."""
        return self.facts.columns(self.ids, *names)

    def detail(self, name: str) -> pl.Series:
        """Return one of the details of each part."""
        return self.details[name].gather(self.episodes["details"])

    def only(self, is_kept: pl.Series | pl.Expr) -> "Selection":
        """Return the selection with fewer parts."""
        kept = self.episodes.filter(is_kept)
        return self if len(kept) == len(self.episodes) else replace(self, episodes=kept)

    @cached_property
    def cohorts(self) -> list[Cohort]:
        """Return the captures by their traits and layout, in the order of each one's first capture."""
        return list(self._cohorts())

    def _cohorts(self) -> Iterator[Cohort]:
        parts = self.episodes.select("capture", "frames", episodes=self.detail("continues").is_null())
        totals = parts.group_by("capture", maintain_order=True).sum().drop("capture")
        alike = self.columns("traits", "layout").hstack(totals).group_by("traits", "layout", maintain_order=True)
        for traits, layout, *rest in alike.agg("id", pl.col("episodes", "frames").sum()).iter_rows():
            yield Cohort(Traits.model_validate_json(traits), parse_layout(layout), *rest)
