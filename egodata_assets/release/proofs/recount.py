"""Checks an export's statistics against the canonical episodes by an independent method: counting, in one pass."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from egodata_assets.core.records.timeline import Layout
from egodata_assets.release.canonical import CanonicalEpisode

_REQUIRED_STATISTICS = ("mean", "std", "min", "max", "q01", "q99")
_ROUNDING = 1e-5  # of a value's size: a loader may hold its statistics as float32


class Recount:
    """A check of the stated statistics of every key in a layout."""

    def __init__(self, stated: Mapping[str, Mapping[str, Any]], layout: Layout) -> None:
        widths = dict.fromkeys(layout.cameras, 3) | dict.fromkeys(layout.maps, 1)
        widths |= {key: len(feature.names) for key, feature in layout.features.items()}
        flat = {
            key: {n: np.ravel(value).astype(np.float64) for n, value in stated.get(key, {}).items()} for key in widths
        }
        self._missing = [
            key
            for key, statistics in flat.items()
            if any(len(statistics.get(n, ())) != widths[key] for n in _REQUIRED_STATISTICS)
        ]
        self._tallies = {key: _Tally(statistics) for key, statistics in flat.items() if key not in self._missing}

    def add(self, canonical: CanonicalEpisode) -> None:
        """Count an episode's valid values and pixels against the stated statistics."""
        for key, tally in self._tallies.items():
            if footage := canonical.cameras.get(key) or canonical.maps.get(key):
                counts = footage.histogram.T
                levels = np.arange(len(counts)) / (255 if key in canonical.cameras else 1)
                tally.add(np.broadcast_to(levels[:, None], counts.shape), counts)
            else:
                rows = canonical.valid_rows(key).astype(np.float64)
                tally.add(np.nan_to_num(rows), ~np.isnan(rows))

    def counts(self) -> dict[str, list[Any]]:
        """Return what has been counted, for `add_counts` of a check of the same statistics."""
        return {key: tally.counts.tolist() for key, tally in self._tallies.items()}

    def add_counts(self, counts: Mapping[str, list[Any]]) -> None:
        """Add what another shard counted."""
        for key, tally in self._tallies.items():
            tally.counts += counts[key]

    def faults(self) -> Iterator[str]:
        """Yield a message for each statistic that is missing or wrong."""
        yield from (f"it lacks statistics of {key}" for key in self._missing)
        yield from (f"the {name} of {key} is wrong" for key, tally in self._tallies.items() for name in tally.wrong())


class _Tally:
    """The running sums and ranks that test one key's statistics."""

    def __init__(self, stated: Mapping[str, NDArray[np.float64]]) -> None:
        self._stated, width = stated, len(stated["mean"])
        self._tolerance = _ROUNDING * np.maximum(np.abs(stated["min"]), np.abs(stated["max"])) + 1e-30
        # The minimum and the maximum are the quantiles at 0 and 1.
        self._quantiles = {"min": 0.0, "max": 1.0} | {
            n: int(n[1:]) / 100 for n in stated if n[0] == "q" and n[1:].isdigit()
        }
        self.counts = np.zeros((3 + 2 * len(self._quantiles), width))
        self._sums = self.counts[:3]  # the count, and the first two moments about the stated mean
        self._ranks = dict(zip(self._quantiles, self.counts[3:].reshape(-1, 2, width), strict=True))

    def add(self, rows: NDArray[np.float64], weights: NDArray[Any]) -> None:
        """Count these rows, each value with its weight."""
        deviations = rows - self._stated["mean"]
        self._sums += [(weights * deviations**power).sum(axis=0) for power in range(3)]
        for name, ranks in self._ranks.items():
            ranks += [(weights * (rows < self._stated[name] + side * self._tolerance)).sum(axis=0) for side in (-1, 1)]

    def wrong(self) -> Iterator[str]:
        """Yield the names of the statistics that the counts contradict."""
        seen = self._sums[0] > 0
        count, first, second = self._sums[:, seen]
        spread, tolerance = np.sqrt((second / count - (first / count) ** 2).clip(0)), self._tolerance[seen]
        yield from ["mean"] * bool((np.abs(first / count) > tolerance).any())
        yield from ["std"] * bool((np.abs(spread - self._stated["std"][seen]) > tolerance).any())
        for name, share in self._quantiles.items():
            below, up_to = self._ranks[name][:, seen]
            rank = share * (count - 1)
            yield from [name] * bool(((below > np.ceil(rank)) | (up_to <= np.floor(rank))).any())
