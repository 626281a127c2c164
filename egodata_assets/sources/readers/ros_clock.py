"""Maps the recorder's wall time to simulation time, using a bag's `/clock` topic."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from egodata_assets.core.records.time import NS_PER_S

TOPIC = "/clock"
_MAX_AGE_NS = NS_PER_S


@dataclass(frozen=True)
class SimClock:
    """The simulation times published on `/clock`, and the wall time at which each arrived."""

    arrivals_ns: NDArray[np.int64]  # ascending
    times_ns: NDArray[np.int64]

    def at(self, wall_ns: pl.Series) -> pl.Series:
        """Return the simulation time at each wall time, as a ROS node would see it.

        It is null before the first `/clock` message, and when the latest is more than a second old.
        """
        latest = self._latest(wall_ns)
        is_stale = (latest < 0) | (wall_ns.to_numpy() - self.arrivals_ns[latest] > _MAX_AGE_NS)
        return pl.Series(self.times_ns[latest]).set(pl.Series(is_stale), None)

    def arrival(self, wall_ns: pl.Series) -> pl.Series:
        """Return the simulation time at each wall time, never null. Times before the first message get its time."""
        return pl.Series(self.times_ns[self._latest(wall_ns).clip(0)])

    def _latest(self, wall_ns: pl.Series) -> NDArray[np.intp]:
        return np.searchsorted(self.arrivals_ns, wall_ns.to_numpy(), side="right") - 1
