"""The members of a split, which are captures or episodes, with what links them, as tables."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import polars as pl

from egodata_assets.capture.attribution import loose_key
from egodata_assets.core.programs.spec import SplitClaim
from egodata_assets.core.records.row_tables import mapped
from egodata_assets.release.splits.links import MEMBER, links_of

_TABLES = (
    "table",
    "keys",
    "partial_keys",
    "shared_values",
    "capture_values",
    "episodes",
    "relatives",
    "copies",
    "ancestry",
)


@dataclass(frozen=True)
class Members:
    """The units that are assigned to splits: captures, or in a split by episode, episodes.

    Every table has the `member`. Those of keys and values also have a `key`, and all but the first two a `value`.
    """

    table: pl.DataFrame  # a row for each, with its `capture`, its `frames`, what it was `made_by`, and `is_real`
    partial_keys: pl.DataFrame  # keys that only some of its episodes have
    keys: pl.DataFrame  # the values that it has for each key of a manifest
    shared_values: pl.DataFrame  # members that share one stay together under any claim
    capture_values: pl.DataFrame  # its capture's ids and footage, as earlier versions saw it
    episodes: pl.DataFrame
    relatives: pl.DataFrame  # what it was made from, retries or overlaps
    copies: pl.DataFrame  # its near-duplicates, which need not be copies of each other
    ancestry: pl.DataFrame  # its direct and indirect relatives outside the version
    ancestors: "Members | None" = None  # those relatives
    _links: dict[tuple[str, ...], pl.DataFrame] = field(default_factory=dict, repr=False, compare=False)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def names(self) -> pl.Series:
        """Return the members' names."""
        return self.table["member"]

    def only(self, names: pl.Series) -> "Members":
        """Return those with these names."""
        if self.names.is_in(names.implode()).all():
            return self
        is_kept = pl.col("member").is_in(names.implode())
        tables = {name: getattr(self, name).filter(is_kept) for name in _TABLES}
        return replace(self, **tables, _links={keys: links.filter(is_kept) for keys, links in self._links.items()})

    def with_ancestors(self, rows_of: Callable[["Members"], pl.DataFrame]) -> pl.DataFrame:
        """Return a table of the members, with their ancestors' rows as if those were their own."""
        rows = rows_of(self)
        if not self.ancestors:
            return rows
        theirs = rows_of(self.ancestors).rename({"member": "ancestor"})
        return pl.concat([rows, self.ancestry.rename({"value": "ancestor"}).join(theirs, "ancestor").drop("ancestor")])

    def values(self, key: str) -> pl.DataFrame:
        """Return each member's values for a key. For `task+environment`, these are all combinations."""

        def combined(first: pl.DataFrame, second: pl.DataFrame) -> pl.DataFrame:
            return first.join(second, "member").select("member", pl.concat_str("value", "value_right", separator="\n"))

        return reduce(combined, (self.keys.filter(key=part)["member", "value"] for part in key.split("+")))

    def lacking(self, key: str, claim: SplitClaim) -> pl.Series:
        """Return the members that have no value for a key, or of which an episode has none.

        A held-out contributor stands in for a missing session, since two people do not share one.
        """
        stated = [key, *["contributor"] * (key == "session" and "contributor" in claim.keys)]
        having = pl.concat(self.values(name)["member"] for name in stated)
        partly = self.partial_keys.filter(pl.col("key").is_in(key.split("+")))["member"]
        return self.names.filter(~self.names.is_in(having.implode()) | self.names.is_in(partly.implode()))

    def links(self, claim: SplitClaim) -> pl.DataFrame:
        """Return every `link` that each member has under this claim, including those of its ancestors."""
        if claim.keys not in self._links:
            self._links[claim.keys] = self.with_ancestors(lambda members: members._own_links(claim))
        return self._links[claim.keys]

    @cached_property
    def name_links(self) -> pl.DataFrame:
        """Return the link that stands for each member itself."""
        return self.table.select("member", links_of(MEMBER, self.names))

    @cached_property
    def capture_links(self) -> pl.DataFrame:
        """Return the links of each member's capture."""
        return _linked(self.capture_values)

    @cached_property
    def copy_links(self) -> pl.DataFrame:
        """Return the links of each member's copies, with each one's name as the `value`."""
        return self.copies.with_columns(links_of(MEMBER, self.copies["value"]))

    def _own_links(self, claim: SplitClaim) -> pl.DataFrame:
        stated = [self.values(key).select("member", key=pl.lit(key), value="value") for key in claim.keys]
        if "contributor" in claim.keys:
            people = self.values("contributor")
            stated.append(people.select("member", key=pl.lit("spelling"), value=mapped(people["value"], loose_key)))
        named = pl.concat([self.episodes.filter(pl.col("member") != pl.col("value")), self.relatives])
        by_name = named.select("member", links_of(MEMBER, named["value"]))
        return pl.concat([_linked(pl.concat([*stated, self.shared_values])), by_name, self.name_links])


def _linked(values: pl.DataFrame) -> pl.DataFrame:
    distinct = values["key", "value"].unique()
    distinct = distinct.with_columns(links_of(distinct["key"], distinct["value"]))
    return values.join(distinct, ("key", "value"))["member", "link"]
