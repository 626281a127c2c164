"""The export grid, and the causal rule that puts a stream on it."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from egodata_assets.capture.streams.timing import ROUNDING_NS, ticks_to_ns
from egodata_assets.core.arrays import Integers
from egodata_assets.core.records.time import NS_PER_S, Grid

_PATIENCE = Fraction(3, 5)  # of a stream's period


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


def latest_at_or_before(steps_ns: Integers, samples_ns: Integers, resolution_ns: int = 0) -> Integers:
    """Positions, with -1 for none. Never the nearest sample, which may lie in the future.

    A file that rounds its timestamps to `resolution_ns` writes a frame of 66.67 ms as 67. That is the step's own.
    """
    return np.searchsorted(samples_ns, steps_ns + resolution_ns // 2 + ROUNDING_NS, side="right") - 1


def in_turn(
    steps_ns: Integers, samples_ns: Integers, period_ns: Fraction, stride: int, resolution_ns: int = 0
) -> tuple[Integers, Integers]:
    """For a stream that has `stride` samples a step: the positions, and until when each step waited for its own.

    Jitter puts such a sample now before its step and now after, which would repeat one and skip the next. So a step
    waits a little for a sample that is due, as a control loop would. One that keeps exactly to 1000/1001 of the
    grid's rate, as 29.97 fps does, is merely slower, and gets no such grace.
    """
    latest, patience_ns = latest_at_or_before(steps_ns, samples_ns, resolution_ns), round(_PATIENCE * period_ns)
    if (np.diff(latest) >= stride).all():
        return latest, steps_ns
    ntsc_ns = float(period_ns * Fraction(1001, 1000))
    is_uneven = np.abs((np.diff(samples_ns) + ntsc_ns / 2) % ntsc_ns - ntsc_ns / 2) > resolution_ns + 1000
    first_uneven = int(np.argmax(np.append(is_uneven, True))) + 1
    samples, positions, waited_ns = samples_ns.tolist(), latest.tolist(), steps_ns.tolist()
    for step in range(1, len(positions)):
        due = positions[step - 1] + stride
        if positions[step - 1] >= 0 and positions[step] < due:
            has_come = first_uneven <= due < len(samples) and samples[due] <= waited_ns[step] + patience_ns
            waited_ns[step] = samples[due] if has_come else waited_ns[step] + patience_ns
            positions[step] = due if has_come else max(positions[step], positions[step - 1])
    return np.array(positions), np.array(waited_ns)


def fresh(positions: Integers, steps_ns: Integers, samples_ns: Integers, step_ns: int) -> Picks:
    """A sample is valid on the first step that takes it, unless its stream had stopped before the take began."""
    valid = (positions >= 0) & (np.diff(positions, prepend=-1) != 0)
    if len(valid) and valid[0]:
        before = samples_ns[max(positions[0] - 1, 0) : positions[0] + 1]
        valid[0] = steps_ns[0] - before[-1] <= max(step_ns, before[-1] - before[0])
    return Picks(positions, valid)


def on_their_own_tick(steps_ns: Integers, actions_ns: Integers, tick_hz: Fraction) -> Picks:
    """An action belongs to its tick alone. It is never carried into a tick that has none."""
    positions = latest_at_or_before(steps_ns, actions_ns)
    too_old = steps_ns - actions_ns[np.maximum(positions, 0)] > math.floor(NS_PER_S / tick_hz) - 2 * ROUNDING_NS
    positions = np.where(too_old, -1, positions)
    return Picks(positions, (positions >= 0) & (np.diff(positions, prepend=-1) != 0))
