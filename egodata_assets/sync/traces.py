"""Stores a signal as its running total, so that its mean over any interval is exact and cheap."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

type Numbers = NDArray[np.float64]
type Flags = NDArray[np.bool_]

_LONGEST_INTERVAL = 3.5  # in periods; a longer interval is a gap


@dataclass(frozen=True)
class Trace:
    """A multichannel signal as running totals. Times are float seconds, so they should start near zero."""

    edges_s: Numbers
    totals: Numbers  # a row for each channel, and a column for each edge
    unknown_s: Numbers  # the running total of time in which nothing is known
    period_s: float

    @classmethod
    def of_amounts(cls, edges_s: Numbers, amounts: Numbers) -> Self:
        """Build a trace from the amount (or NaN) in each interval between ascending edges."""
        totals = np.zeros((amounts.shape[1], len(edges_s)))
        totals[:, 1:] = amounts.T
        return cls._summed(edges_s, totals)

    @classmethod
    def of_rates(cls, times_s: Numbers, channels: Sequence[Numbers]) -> Self:
        """Build a trace by integrating sampled rates, one channel at a time to save memory."""
        totals, lengths_s = np.zeros((len(channels), len(times_s))), np.diff(times_s)
        with np.errstate(invalid="ignore", over="ignore"):
            for amounts, rates in zip(totals, channels, strict=True):
                amounts[1:] = (rates[1:] + rates[:-1]) / 2 * lengths_s
        return cls._summed(times_s, totals)

    @classmethod
    def _summed(cls, edges_s: Numbers, totals: Numbers) -> Self:
        """Accumulate `totals` in place. It comes with each interval's amount under that interval's later edge."""
        lengths_s = np.diff(edges_s)
        period_s = float(np.median(lengths_s))
        # Stamps that come in bursts have a median far below their true period.
        known = lengths_s <= _LONGEST_INTERVAL * max(period_s, float(np.quantile(lengths_s, 0.95)) / 2)
        for amounts in totals[:, 1:]:
            known &= np.abs(amounts) < 1e30
        for amounts in totals[:, 1:]:
            np.cumsum(np.where(known, amounts, 0), out=amounts)
        return cls(edges_s, totals, np.concatenate([[0], np.cumsum(np.where(known, 0, lengths_s))]), period_s)

    def means(self, edges_s: Numbers) -> tuple[Numbers, Flags]:
        """Return the mean of each interval between `edges_s`, and whether the signal is known throughout it."""
        lengths_s = np.diff(edges_s)
        totals = np.array([np.interp(edges_s, self.edges_s, channel) for channel in self.totals])
        inside = (edges_s >= self.edges_s[0] - 1e-6) & (edges_s <= self.edges_s[-1] + 1e-6)
        known = np.diff(np.interp(edges_s, self.edges_s, self.unknown_s)) <= 1e-3 * lengths_s
        return (np.diff(totals) / lengths_s).T, known & inside[1:] & inside[:-1]

    @cached_property
    def spans_s(self) -> list[tuple[float, float]]:
        """Return the spans that have samples, so that a search can skip the days before one corrupt timestamp."""
        breaks = np.flatnonzero(np.diff(self.edges_s) > max(10, 20 * self.period_s))
        firsts, lasts = self.edges_s[np.append(0, breaks + 1)], self.edges_s[np.append(breaks, -1)]
        return [(first, last) for first, last in zip(firsts.tolist(), lasts.tolist(), strict=True) if last > first]
