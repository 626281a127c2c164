"""A bag's `/clock`, which states the simulation's time at each moment of the recorder's."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from egodata_assets.core.records.time import NS_PER_S

TOPIC = "/clock"
_MAX_AGE_NS = NS_PER_S


@dataclass(frozen=True)
class SimClock:
    arrivals_ns: NDArray[np.int64]  # ascending
    times_ns: NDArray[np.int64]

    def at(self, wall_ns: pl.Series) -> pl.Series:
        """The latest time that it had stated, as a ROS node would see. Null before it spoke, or once it is silent."""
        latest = self._latest(wall_ns)
        is_silent = (latest < 0) | (wall_ns.to_numpy() - self.arrivals_ns[latest] > _MAX_AGE_NS)
        return pl.Series(self.times_ns[latest]).set(pl.Series(is_silent), None)

    def arrival(self, wall_ns: pl.Series) -> pl.Series:
        """The same, but never null: what came before the clock's first time had arrived by then."""
        return pl.Series(self.times_ns[self._latest(wall_ns).clip(0)])

    def _latest(self, wall_ns: pl.Series) -> NDArray[np.intp]:
        return np.searchsorted(self.arrivals_ns, wall_ns.to_numpy(), side="right") - 1
