"""Statistics of a stream's timestamps."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Self

import numpy as np

from egodata_assets.core.arrays import Integers
from egodata_assets.core.records.time import NS_PER_S, to_ns

ROUNDING_NS = 2  # two times that are equal as fractions may each have been rounded down


def ticks_to_ns(ticks: Integers, rate_hz: Fraction) -> Integers:
    """Convert ticks to nanoseconds exactly, rounding down, without overflow."""
    whole, rest = divmod(NS_PER_S * rate_hz.denominator, rate_hz.numerator)
    limit = 2**62 // max(whole + 1, rest)
    ticks = np.clip(ticks, -limit, limit)  # a corrupt tick stays far out of range instead of wrapping
    return ticks * whole + ticks * rest // rate_hz.numerator


@dataclass(frozen=True)
class Timing:
    """The rate, span and intervals of a stream's timestamps."""

    instants: int  # distinct times
    span_ns: int  # from the first to the last
    period_ns: int  # the usual interval, or 0 with fewer than two instants
    shortest_ns: int
    longest_ns: int
    duration_ns: int  # the span, and one usual interval for the last sample
    intervals_ns: Integers
    not_after_the_last: Integers  # positions whose time is not after the one before

    @classmethod
    def of(cls, times_ns: Integers) -> Self:
        """Measure a stream's timestamps, which may be unsorted or repeated."""
        intervals = np.diff(np.sort(times_ns))  # `np.unique` hashes, which takes seconds and 100 MB for an hour's IMU
        intervals = intervals[intervals != 0]
        stalls = np.flatnonzero(np.diff(times_ns) <= 0) + 1
        if not len(intervals):
            return cls(min(len(times_ns), 1), 0, 0, 0, 0, 0, intervals, stalls)
        period = int(np.quantile(intervals, 0.5, method="lower"))
        # The mean of the usual intervals, since rounded timestamps make the median a millisecond off.
        usual = round(float(intervals[np.abs(intervals - period) <= period // 4].mean()))
        span = int(intervals.sum())
        return cls(
            len(intervals) + 1, span, usual, int(intervals.min()), int(intervals.max()), span + usual, intervals, stalls
        )

    @property
    def rate_hz(self) -> float | None:
        """Return the mean rate, gaps included, or None with fewer than two distinct times."""
        return (self.instants - 1) * NS_PER_S / self.span_ns if self.span_ns else None

    def gap_limit_ns(self, gap_s: float) -> int:
        """Return the longest interval that is not a gap: `gap_s`, or 2.5 periods for a slow stream."""
        return max(to_ns(gap_s), self.period_ns * 5 // 2)

    def rate_apart_from_gaps_hz(self, gap_s: float) -> float | None:
        """Return the mean rate over the intervals that are not gaps."""
        steady = self.intervals_ns[self.intervals_ns <= self.gap_limit_ns(gap_s)]
        return len(steady) * NS_PER_S / int(steady.sum()) if len(steady) else None
