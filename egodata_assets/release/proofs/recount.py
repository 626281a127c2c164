"""Tests stated statistics against the canonical episodes, by other means than fitted them: in one pass, by counting."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from egodata_assets.core.records.timeline import Layout
from egodata_assets.release.canonical import CanonicalEpisode

_NEEDED = ("mean", "std", "min", "max", "q01", "q99")
_ROUNDING = 1e-5  # of a value's size: a loader may hold its statistics as float32


class Recount:
    def __init__(self, stated: Mapping[str, Mapping[str, Any]], layout: Layout) -> None:
        widths = dict.fromkeys(layout.cameras, 3) | dict.fromkeys(layout.depths, 1)
        widths |= {key: len(each.names) for key, each in layout.features.items()}
        figures = {key: {n: np.ravel(v).astype(np.float64) for n, v in stated.get(key, {}).items()} for key in widths}
        self._lacking = [
            key for key, own in figures.items() if any(len(own.get(n, ())) != widths[key] for n in _NEEDED)
        ]
        self._tallies = {key: _Tally(own) for key, own in figures.items() if key not in self._lacking}

    def add(self, canonical: CanonicalEpisode) -> None:
        for key, tally in self._tallies.items():
            if footage := canonical.cameras.get(key) or canonical.depths.get(key):
                counts = footage.histogram.T
                levels = np.arange(len(counts)) / (255 if key in canonical.cameras else 1)
                tally.add(np.broadcast_to(levels[:, None], counts.shape), counts)
            else:
                rows = canonical.measured(key).astype(np.float64)
                tally.add(np.nan_to_num(rows), ~np.isnan(rows))

    def faults(self) -> Iterator[str]:
        yield from (f"it lacks statistics of {key}" for key in self._lacking)
        yield from (f"the {name} of {key} is wrong" for key, each in self._tallies.items() for name in each.wrong())


class _Tally:
    def __init__(self, stated: Mapping[str, NDArray[np.float64]]) -> None:
        self._stated, width = stated, len(stated["mean"])
        self._slack = _ROUNDING * np.maximum(np.abs(stated["min"]), np.abs(stated["max"])) + 1e-30
        # An extreme is the quantile with nothing beyond it.
        self._shares = {"min": 0.0, "max": 1.0} | {
            n: int(n[1:]) / 100 for n in stated if n[0] == "q" and n[1:].isdigit()
        }
        self._sums = np.zeros((3, width))  # the count, and the first two moments about the stated mean
        self._ranks = {name: np.zeros((2, width)) for name in self._shares}

    def add(self, rows: NDArray[np.float64], weights: NDArray[Any]) -> None:
        apart = rows - self._stated["mean"]
        self._sums += [(weights * apart**power).sum(axis=0) for power in range(3)]
        for name, ranks in self._ranks.items():
            ranks += [(weights * (rows < self._stated[name] + side * self._slack)).sum(axis=0) for side in (-1, 1)]

    def wrong(self) -> Iterator[str]:
        seen = self._sums[0] > 0
        count, first, second = self._sums[:, seen]
        spread, slack = np.sqrt((second / count - (first / count) ** 2).clip(0)), self._slack[seen]
        yield from ["mean"] * bool((np.abs(first / count) > slack).any())
        yield from ["std"] * bool((np.abs(spread - self._stated["std"][seen]) > slack).any())
        for name, share in self._shares.items():
            below, up_to = self._ranks[name][:, seen]
            place = share * (count - 1)
            yield from [name] * bool(((below > np.ceil(place)) | (up_to <= np.floor(place))).any())
