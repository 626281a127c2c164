"""The export grid, and the causal rule that puts a stream on it."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from egodata_assets.capture.signals.timing import Integers, ticks_to_ns
from egodata_assets.core.records.time import NS_PER_S, Grid

_ROUNDING_NS = 2  # two times that are equal as fractions may each have been rounded down


@dataclass(frozen=True)
class Picks:
    """For each step: the position of the sample that it takes (-1 for none), and whether that sample is new."""

    positions: Integers
    valid: NDArray[np.bool_]


def grid_over(start_ns: int, end_ns: int, rate_hz: Fraction) -> Grid:
    # A sliver at the end is the estimate of the last frame's length, and gets no step of its own.
    steps = math.ceil((end_ns - start_ns) * rate_hz / NS_PER_S - Fraction(1, 10))
    return Grid(rate_hz=rate_hz, start_ns=start_ns, steps=max(steps, 0))


def step_times_ns(grid: Grid) -> Integers:
    return grid.start_ns + ticks_to_ns(np.arange(grid.steps), grid.rate_hz)


def latest_at_or_before(steps_ns: Integers, samples_ns: Integers, max_age_ns: int, resolution_ns: int = 0) -> Picks:
    """Never the nearest sample, which may lie in the future.

    A file that rounds its timestamps to `resolution_ns` writes a frame of 66.67 ms as 67. That is the step's own.
    """
    positions = np.searchsorted(samples_ns, steps_ns + resolution_ns // 2 + _ROUNDING_NS, side="right") - 1
    ages_ns = steps_ns - samples_ns[np.maximum(positions, 0)]
    is_new = np.diff(positions, prepend=-1) != 0
    return Picks(positions, (positions >= 0) & is_new & (ages_ns <= max_age_ns))


def on_their_own_tick(steps_ns: Integers, actions_ns: Integers, tick_hz: Fraction) -> Picks:
    """An action belongs to its tick alone. It is never carried into a tick that has none."""
    max_age_ns = math.floor(NS_PER_S / tick_hz) - 2 * _ROUNDING_NS
    picks = latest_at_or_before(steps_ns, actions_ns, max_age_ns)
    too_old = steps_ns - actions_ns[np.maximum(picks.positions, 0)] > max_age_ns
    return Picks(np.where(too_old, -1, picks.positions), picks.valid)
