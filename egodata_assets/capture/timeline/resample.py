"""Builds the export grid, and picks a stream's samples on it without looking ahead."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from egodata_assets.capture.streams.timing import ROUNDING_NS, ticks_to_ns
from egodata_assets.core.arrays import Integers
from egodata_assets.core.records.time import NS_PER_S, Grid

_MAX_WAIT = Fraction(3, 5)  # of a stream's period


@dataclass(frozen=True)
class Picks:
    """The position of the sample that each step takes (-1 for none), and whether that sample is new."""

    positions: Integers
    valid: NDArray[np.bool_]


def grid_over(start_ns: int, end_ns: int, rate_hz: Fraction) -> Grid:
    """Return the grid of steps that covers a span at this rate."""
    # The last frame's length is an estimate, so a remainder under a tenth of a step gets no step.
    steps = math.ceil((end_ns - start_ns) * rate_hz / NS_PER_S - Fraction(1, 10))
    return Grid(rate_hz=rate_hz, start_ns=start_ns, steps=max(steps, 0))


def step_times_ns(grid: Grid) -> Integers:
    """Return the time of each step of a grid."""
    return grid.start_ns + ticks_to_ns(np.arange(grid.steps), grid.rate_hz)


def latest_at_or_before(steps_ns: Integers, samples_ns: Integers, resolution_ns: int = 0) -> Integers:
    """Return the position of the latest sample at or before each step, or -1. The nearest could be in the future.

    Half of `resolution_ns` is allowed for rounding: a frame at 66.67 ms that is stamped 67 ms belongs to that step.
    """
    return np.searchsorted(samples_ns, steps_ns + resolution_ns // 2 + ROUNDING_NS, side="right") - 1


def pick_in_sequence(
    steps_ns: Integers, samples_ns: Integers, period_ns: Fraction, stride: int, resolution_ns: int = 0
) -> tuple[Integers, Integers]:
    """Pick every `stride`th sample despite jitter. Return the positions, and the time until which each step waited.

    Jitter puts a sample now before its step and now after, which would repeat one and skip the next. So a step waits
    briefly for a sample that is due, as a control loop would. A stream at exactly 1000/1001 of the grid's rate, such as
    29.97 fps, is just slower and is not waited for.
    """
    latest, max_wait_ns = latest_at_or_before(steps_ns, samples_ns, resolution_ns), round(_MAX_WAIT * period_ns)
    if (np.diff(latest) >= stride).all():
        return latest, steps_ns
    ntsc_ns = float(period_ns * Fraction(1001, 1000))
    is_uneven = np.abs((np.diff(samples_ns) + ntsc_ns / 2) % ntsc_ns - ntsc_ns / 2) > resolution_ns + 1000
    first_uneven = int(np.argmax(np.append(is_uneven, True))) + 1
    samples, positions, waited_ns = samples_ns.tolist(), latest.tolist(), steps_ns.tolist()
    for step in range(1, len(positions)):
        due = positions[step - 1] + stride
        if positions[step - 1] >= 0 and positions[step] < due:
            has_arrived = first_uneven <= due < len(samples) and samples[due] <= waited_ns[step] + max_wait_ns
            waited_ns[step] = samples[due] if has_arrived else waited_ns[step] + max_wait_ns
            positions[step] = due if has_arrived else max(positions[step], positions[step - 1])
    return np.array(positions), np.array(waited_ns)


def mark_fresh(positions: Integers, steps_ns: Integers, samples_ns: Integers, step_ns: int) -> Picks:
    """Mark each sample valid on the first step that takes it, unless it was already stale when the take began."""
    valid = (positions >= 0) & (np.diff(positions, prepend=-1) != 0)
    if len(valid) and valid[0]:
        before = samples_ns[max(positions[0] - 1, 0) : positions[0] + 1]
        valid[0] = steps_ns[0] - before[-1] <= max(step_ns, before[-1] - before[0])
    return Picks(positions, valid)


def pick_on_tick(steps_ns: Integers, actions_ns: Integers, tick_hz: Fraction) -> Picks:
    """Pick the action on each step's own tick. An action is never carried into a tick that has none."""
    positions = latest_at_or_before(steps_ns, actions_ns)
    too_old = steps_ns - actions_ns[np.maximum(positions, 0)] > math.floor(NS_PER_S / tick_hz) - 2 * ROUNDING_NS
    positions = np.where(too_old, -1, positions)
    return Picks(positions, (positions >= 0) & (np.diff(positions, prepend=-1) != 0))
