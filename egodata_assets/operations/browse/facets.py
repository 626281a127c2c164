"""Counts and filters cards by a column's values, or by its ranges."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from egodata_assets.core.errors import UsageError

type Mask = NDArray[np.bool_]
type Numbers = NDArray[np.float64]

NO_VALUE = ""
_BINS = 20
_LOGARITHMIC_FROM = 50  # times the least value
_ROUND_FACTORS = (1, 1.5, 2, 3, 5, 7)


@dataclass(frozen=True)
class Count:
    """How many cards have a value."""

    value: str
    count: int


@dataclass(frozen=True)
class Facet:
    """The values of one column, of which a card may have several."""

    cards: int
    rows: NDArray[np.uint32]
    codes: NDArray[np.uint32]  # into `values`, for each of `rows`
    values: pl.Series  # sorted

    @classmethod
    def of(cls, column: pl.Series) -> Self:
        """Index a column of texts, or of lists of them. A card that has none has `NO_VALUE`."""
        pairs = column.to_frame("value").with_row_index("row")
        if isinstance(column.dtype, pl.List):
            pairs = pairs.explode("value", empty_as_null=True).unique()
        texts = pairs["value"].fill_null(NO_VALUE)
        values = texts.unique().sort()
        return cls(len(column), pairs["row"].to_numpy(), texts.cast(pl.Enum(values)).to_physical().to_numpy(), values)

    def having(self, wanted: Collection[str]) -> Mask:
        """Return the cards that have any of these values."""
        return self.where(self.values.is_in(list(wanted)).to_numpy())

    def where(self, is_wanted: Mask) -> Mask:
        """Return the cards that have any of the values that are marked."""
        mask = np.zeros(self.cards, bool)
        mask[self.rows[is_wanted[self.codes]]] = True
        return mask

    def counts(self, among: Mask, most: int, chosen: Collection[str] = (), find: str = "") -> tuple[list[Count], int]:
        """Return the commonest values that contain `find`, with the chosen ones, and how many others there are."""
        counts = np.bincount(self.codes[among[self.rows]], minlength=len(self.values))
        table = pl.DataFrame({"value": self.values, "count": counts})
        found = table.filter(
            pl.col("count") > 0, pl.col("value").str.to_lowercase().str.contains(find.lower(), literal=True)
        )
        listed = dict(found.sort("count", descending=True, maintain_order=True).head(most).iter_rows())
        listed |= dict.fromkeys(chosen, 0) | dict(table.filter(pl.col("value").is_in(list(chosen))).iter_rows())
        return [Count(*pair) for pair in listed.items()], len(found.filter(~pl.col("value").is_in(list(listed))))


@dataclass(frozen=True)
class Bin:
    """How many cards have a number from `low` up to `high`, and the filter that takes exactly those."""

    low: float
    high: float
    count: int
    range: str


def in_range(values: Numbers, written: str, name: str) -> Mask:
    """Return the cards within `LOW..HIGH`, less those at HIGH. Either may be left out, and nothing means unmeasured."""
    if written == NO_VALUE:
        return np.isnan(values)
    try:
        low, high = written.split("..")
        bounds = float(low or "-inf"), float(high or "inf")
    except ValueError:
        raise UsageError(f"{name}={written} is not a range. Write it as 2..5, 2.. or ..5.") from None
    return (values >= bounds[0]) & (values < bounds[1])


def histogram(values: Numbers, *, is_share: bool) -> list[Bin]:
    """Count the measured values in bins with round edges."""
    if not len(values := values[~np.isnan(values)]):
        return []
    edges = [n / _BINS for n in range(_BINS + 1)] if is_share else _edges(float(values.min()), float(values.max()))
    counts, last = np.histogram(values, edges)[0].tolist(), len(edges) - 2
    return [
        Bin(edges[n], edges[n + 1], count, f"{edges[n]:.12g}..{'' if n == last else f'{edges[n + 1]:.12g}'}")
        for n, count in enumerate(counts)
    ]


def _edges(least: float, most: float) -> list[float]:
    if least > 0 and most > least * _LOGARITHMIC_FROM:
        powers = range(math.floor(math.log10(least)), math.floor(math.log10(most)) + 2)
        edges = [float(f"{factor}e{power}") for power in powers for factor in _ROUND_FACTORS]
    else:
        rough = max((most - least) / _BINS, 0.1)
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
        edges = [round(n * step, 6) for n in range(math.floor(least / step) - 1, math.floor(most / step) + 3)]
    first, end = np.searchsorted(edges, [least, most], side="right")
    return edges[first - 1 : end + 1]
