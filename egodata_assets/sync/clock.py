"""Unwraps a device's timestamps across clock resets, into one increasing axis in seconds."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from egodata_assets.core.records.time import NS_PER_S
from egodata_assets.sync.traces import Numbers

type Integers = NDArray[np.int64]

_BETWEEN_RUNS_S = 1000
_MAX_RUNS = 16


@dataclass(frozen=True)
class DeviceClock:
    """A device's clock, with its runs (the spans between resets) laid end to end, far apart."""

    zeros_ns: tuple[int, ...] = (0,)  # each run's first stamp
    starts_s: tuple[float, ...] = (0,)  # where each run starts on the unwrapped axis

    @classmethod
    def of(cls, stamps_ns: Integers, runs: Integers) -> Self:
        """Build the clock from a stream's timestamps and the run number of each."""
        parts = [stamps_ns[runs == run] for run in range(runs[-1] + 1)]
        lengths_s = [int(np.ptp(part)) / NS_PER_S + _BETWEEN_RUNS_S for part in parts[:-1]]
        return cls(tuple(int(part.min()) for part in parts), tuple(np.cumsum([0.0, *lengths_s]).tolist()))

    def seconds(self, stamps_ns: Integers, runs: Integers | int = 0) -> Numbers:
        """Convert timestamps to seconds on the unwrapped axis."""
        return np.asarray((stamps_ns - np.array(self.zeros_ns)[runs]) / NS_PER_S + np.array(self.starts_s)[runs])

    def run_at(self, seconds: float) -> int:
        """Return the run that a time on the unwrapped axis belongs to."""
        return max(int(np.searchsorted(self.starts_s, seconds + _BETWEEN_RUNS_S / 2)) - 1, 0)

    def stamp_ns(self, seconds: float, run: int) -> int:
        """Convert a time on the unwrapped axis back to a timestamp of the given run."""
        return self.zeros_ns[run] + round((seconds - self.starts_s[run]) * NS_PER_S)


def runs_in(stamps_ns: Integers) -> Integers:
    """Return, for each timestamp in file order, how many times the clock had been reset before it.

    Rows that are only out of order fill a gap. A reset covers the same times twice, or jumps to long before them.
    """
    runs, intervals = np.zeros(len(stamps_ns), np.int64), np.diff(stamps_ns)
    if not (intervals > 0).any():
        return runs
    period_ns = int(np.median(intervals[intervals > 0]))
    falls = np.flatnonzero(intervals < -max(5 * period_ns, NS_PER_S // 50)) + 1
    first = 0
    for fall, end in zip(falls, [*falls[1:], len(stamps_ns)], strict=True) if 0 < len(falls) < _MAX_RUNS else ():
        before, after = stamps_ns[first:fall], stamps_ns[fall:end]
        if min(len(before), len(after)) < 5 or (behind := after[after < before[-1]]).size < 3:
            continue
        covered_twice = ((before >= behind.min()) & (before <= behind.max())).sum() > len(behind) / 4
        if covered_twice or before.min() - after.max() > NS_PER_S:
            runs[fall:], first = runs[fall] + 1, int(fall)
    return runs
