"""Finds where a robot or a picture rests, from arrays alone and in any units.

Each column is judged against its own travel and its own jitter. Where rest and motion cannot be told apart, it is
motion, so that a trim errs on the side of keeping.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from egodata_assets.core.arrays import Flags, Levels, runs_of

LEAD_IN_S, LEAD_OUT_S = 0.2, 0.5  # of rest that is kept. What was released may still be falling.
_SHORTEST_TRIM_S = 0.3
_SMOOTHING_S, _JITTER_S, _MOVE_S, _CREEP_S, _SETTLING_S = 0.1, 0.5, 1.0, 0.2, 1.0
# Shares of a column's travel: a move within `_MOVE_S`, the most that a rest may drift, and a slow start in a second.
_MOVE, _DRIFT, _CREEP = 0.05, 0.12, 0.01
_MINOR = 0.2  # of the main columns' travel. A column with less is a limb at rest, or has smaller units.
_NEGLIGIBLE = 0.03  # of the size of the values


@dataclass(frozen=True)
class _Columns:
    """The columns that move at some time, smoothed, with what counts as a move in each."""

    values: Levels
    travel: Levels
    noise: Levels  # the standard deviation of a smoothed value
    jitter: Levels  # how far it strays at rest
    rate_hz: float
    sway: float = 0  # the share of their travel by which the joints wander in an operator's resting hand

    @property
    def least_move(self) -> Levels:
        return np.maximum(_MOVE * self.travel, self.jitter)

    def at(self, steps: slice) -> "_Columns":
        return replace(self, values=self.values[steps])


def active_steps(state: NDArray[Any], action: NDArray[Any], rate_hz: float) -> range | None:
    """Return the steps to keep: all but an idle start and end, less a margin. Return None if nothing ever moves.

    Both arrays have a row for each step, and either may have no columns. NaN marks a value that was not measured.
    """
    return with_margins(moving_span(state, action, rate_hz), len(state), rate_hz)


def with_margins(moving: range | None, steps: int, rate_hz: float) -> range | None:
    """Widen a span of motion by the rest that is kept, and to either end if little would be saved there."""
    if moving is None:
        return None
    first, end = moving.start - _steps(LEAD_IN_S, rate_hz), moving.stop + _steps(LEAD_OUT_S, rate_hz)
    shortest = _SHORTEST_TRIM_S * rate_hz
    return range(first if first >= shortest else 0, end if steps - end >= shortest else steps)


def moving_span(state: NDArray[Any], action: NDArray[Any], rate_hz: float) -> range | None:
    """Return the steps from the first motion to the last, with no margin, or None if nothing ever moves."""
    steps = len(state)
    if steps < 3:
        return range(steps)
    measured, commanded = _signals(state, action, rate_hz)
    first_command = _onset(commanded)
    first = min(first_command, _onset_after_settling(measured, first_command))
    end = steps - min(_onset(columns.at(np.s_[::-1])) for columns in (measured, commanded))
    if first == steps and end == 0:
        return None
    if first >= end:  # one abrupt change, or one that shows from one side only
        first, end = (0 if first == steps else max(end - 1, 0)), (steps if end == 0 else min(first + 1, steps))
    # Nothing is known of steps that were not measured, so a rest ends at them.
    unknown = np.flatnonzero(_long_gaps(np.hstack([state, action]), rate_hz))
    return range(min([first, *unknown[:1].tolist()]), max([end, *(unknown[-1:] + 1).tolist()]))


def still_steps(state: NDArray[Any], action: NDArray[Any], rate_hz: float) -> Flags:
    """Flag the steps at rest: an idle start, an idle end, and pauses of half a second or more between them."""
    still = np.ones(len(state), bool)
    if (span := moving_span(state, action, rate_hz)) is None:
        return still
    still[span.start : span.stop] = False
    window = _steps(_JITTER_S, rate_hz) + 1
    if len(span) > window:
        calm = np.ones(len(span) - window + 1, bool)
        for columns in _signals(state, action, rate_hz):
            windows = np.lib.stride_tricks.sliding_window_view(columns.values[span.start : span.stop], window, axis=0)
            calm &= (np.ptp(windows, axis=2) <= np.maximum(_MOVE / 4 * columns.travel, columns.jitter)).all(axis=1)
        still[span.start : span.stop] = np.convolve(calm, np.ones(window)) > 0
    return still


def still_frames(change: NDArray[Any], rate_hz: float) -> Flags:
    """Flag the frames at rest, given how much each differs from the one before.

    A camera's noise is a change too, so a picture rests only where it is far calmer than elsewhere, or the same.
    """
    known = _filled(change.reshape(-1, 1), keeps_empty=True)
    levels = _smoothed(known, _steps(_CREEP_S, rate_hz) // 2)[:, 0]
    quiet, busy = np.percentile(levels, [3, 97])
    if busy <= 3 * quiet or len(known) < 3:
        return np.asarray(levels == 0)
    # Keyframes refresh the noise, which shows as a change in one frame.
    steady = np.minimum(known, np.sort(_windows(known, min(_steps(_CREEP_S, rate_hz), len(known) - 1)))[:, :, -2])
    levels = _smoothed(steady, _steps(_SMOOTHING_S, rate_hz) // 2)[:, 0]
    quiet = np.percentile(levels, 3)
    still = np.ones(len(levels), bool)
    for first, end in runs_of(levels > 1.5 * quiet + 0.01 * (busy - quiet)):
        still[first:end] = levels[first:end].max() <= 2 * quiet + 0.03 * (busy - quiet)
    return still


def _steps(seconds: float, rate_hz: float) -> int:
    return max(round(seconds * rate_hz), 1)


def _long_gaps(values: NDArray[Any], rate_hz: float) -> Flags:
    gaps = np.zeros(len(values), bool)
    missing = ~np.isfinite(values).any(axis=1)
    for first, end in runs_of(missing) if not missing.all() else ():
        gaps[first:end] = end - first > _JITTER_S * rate_hz
    return gaps


def _filled(values: NDArray[Any], *, keeps_empty: bool = False) -> Levels:
    """Interpolate the values that are missing, and leave out the columns that have none."""
    filled, known = values.astype(float), np.isfinite(values)
    for column in np.flatnonzero(~known.all(axis=0)):
        rows = np.flatnonzero(known[:, column])
        filled[:, column] = np.interp(np.arange(len(filled)), rows, filled[rows, column]) if len(rows) else 0
    return filled if keeps_empty else filled[:, known.any(axis=0)]


def _windows(values: Levels, radius: int) -> Levels:
    padded = np.pad(values, ((radius, radius), (0, 0)), "reflect")
    return np.lib.stride_tricks.sliding_window_view(padded, 2 * radius + 1, axis=0)


def _smoothed(values: Levels, radius: int) -> Levels:
    if not radius:
        return values
    # Mirrored, so that the ends are no noisier than the middle.
    sums = np.cumsum(np.pad(values - values[0], ((radius + 1, radius), (0, 0)), "symmetric"), axis=0)
    return np.asarray(values[0] + (sums[2 * radius + 1 :] - sums[: -2 * radius - 1]) / (2 * radius + 1))


def _signals(state: NDArray[Any], action: NDArray[Any], rate_hz: float) -> tuple[_Columns, _Columns]:
    """Return the state's and the action's columns that move."""
    measured, commands = _moving_columns(_filled(state), rate_hz), _filled(action)
    if not measured.values.size and commands.size:
        # With no state to show it, a steady speed would look like a rest. Speeds are all near zero at some time.
        is_graded = np.array([len(np.unique(column)) > 2 or 0 in column for column in commands.T])
        graded = commands[:, is_graded & (np.ptp(commands, axis=0) > 0)]
        sizes = np.abs(graded) / np.abs(graded).max(axis=0)
        if graded.size and np.sort(sizes, axis=1)[:, -2 if graded.shape[1] > 3 else -1].min() < _MOVE:
            is_speed = np.minimum(sizes[0], sizes[-1]) < 0.99 if graded.shape[1] > 3 else np.s_[:]
            commands = np.hstack([commands, np.cumsum(np.where(sizes > _MOVE, graded, 0)[:, is_speed], axis=0)])
    commanded = _moving_columns(commands, rate_hz)
    sway = max(_sway(measured), _sway(commanded))
    return replace(measured, sway=sway), replace(commanded, sway=sway)


def _sway(columns: _Columns) -> float:
    """Return how far the columns go back and forth at the start, beyond what their noise explains."""
    start = columns.values[: _steps(_JITTER_S, columns.rate_hz) + 1]
    if not start.size:
        return 0
    turns = np.ptp(start, axis=0) - np.abs(start[-1] - start[0]) - 3 * columns.noise
    return float(np.clip(np.percentile(turns / columns.travel, 75) * 30, 0, 0.6 * _MOVE))


def _moving_columns(raw: Levels, rate_hz: float) -> _Columns:
    """Measure each column's travel and jitter, and leave out those that only ever jitter or drift."""
    size = _third_largest(np.abs(raw).max(axis=0))
    raw = raw[:, np.ptp(raw, axis=0) > 0]
    if not raw.size:
        return _Columns(raw, np.empty(0), np.empty(0), np.empty(0), rate_hz)
    radius = round(_SMOOTHING_S * rate_hz) // 2
    values, changes = _smoothed(raw, radius), np.diff(raw, axis=0)
    span, own_size = np.ptp(raw, axis=0), np.abs(raw).max(axis=0)

    # Going back and forth is what tells jitter from motion, which keeps its direction for a while.
    window = min(max(_steps(_JITTER_S, rate_hz), 4), len(changes))
    path = np.cumsum(np.abs(np.vstack([0 * changes[:1], changes])), axis=0)
    detours = path[window:] - path[:-window] - np.abs(raw[window:] - raw[:-window])
    usual = np.maximum(np.median(detours, axis=0), 0)
    at_an_end = np.maximum(*(np.median(part, axis=0) for part in (detours[:window], detours[-window:])))
    noise = np.maximum(usual, at_an_end) / window / np.sqrt(2 * radius + 1)
    jitter = np.minimum(8 * noise, np.maximum(8 * usual / window, 3 * _MOVE * span))

    is_switch = ((raw == raw.min(axis=0)) | (raw == raw.max(axis=0))).all(axis=0) & (span > 0.5 * own_size)
    stands_out = is_switch | (np.ptp(values, axis=0) > 10 * usual / window / np.sqrt(2 * radius + 1))
    is_restless = path[-1] > 6 * span
    # What travels no further than the joints that fidget beside it belongs to the same resting limb.
    fidgets = is_restless & (span < 4 * _NEGLIGIBLE * size)
    fidget_span = 2 * np.median(span[fidgets]) if fidgets.sum() >= 4 else 0
    is_negligible = fidgets | (span < np.maximum(_NEGLIGIBLE * np.minimum(size, 10 * own_size), fidget_span))
    if (is_negligible | ~stands_out).all():
        return _Columns(raw[:, :0], np.empty(0), np.empty(0), np.empty(0), rate_hz)
    main = _third_largest(span[stands_out & (span > 0.02 * _third_largest(span))])
    is_minor = span < np.where(is_restless, 1.5, 1) * _MINOR * main
    speeds = np.abs(values[window:] - values[:-window])
    only_drifts = speeds.max(axis=0) < 2 * np.median(speeds, axis=0)
    # A small column that moves cleanly, and far for its size, is in other units: a gripper's width, say.
    is_clean = (span > 12 * usual) & ~is_restless & (span > np.maximum(_MINOR * own_size, fidget_span)) & ~only_drifts
    is_clean |= is_switch & (usual == 0) & (span > 0.003 * main)
    kept = stands_out & (~is_minor | is_clean)
    travel = np.where(is_minor, 4 * span, np.maximum(span, main))
    jitter = np.where(is_switch, 0, jitter)
    return _Columns(values[:, kept], travel[kept], noise[kept], jitter[kept], rate_hz)


def _third_largest(values: Levels) -> float:
    """Return the size of the main columns. The largest two may be grippers with units of their own."""
    return float(np.sort(values)[-3:][0]) if len(values) else 0.0


def _onset(columns: _Columns) -> int:
    """Return the last step of the first rest, or the number of steps if there is no motion."""
    values, steps, rate_hz = columns.values, len(columns.values), columns.rate_hz
    recent = values - values[np.maximum(np.arange(steps) - _steps(_MOVE_S, rate_hz), 0)]
    moved = np.abs(recent) > columns.least_move
    moved |= np.abs(values - values[0]) > np.maximum(_DRIFT * columns.travel, columns.jitter)
    if not moved.any():
        return steps
    crossings = np.where(moved.any(axis=0), moved.argmax(axis=0), steps)
    onset, lag = int(crossings.min()) - 1, _steps(_CREEP_S, rate_hz)
    # A move is certain only some way in, so follow each of the first ones back to where it began.
    for column in np.flatnonzero((crossings <= onset + _steps(_MOVE_S, rate_hz)) & (crossings < steps)):
        step, track = int(crossings[column]), values[:, column] * np.sign(recent[crossings[column], column])
        for reach in (lag, 4 * lag):  # under noise, only the longer one shows a slow move
            least = max(_CREEP * columns.travel[column] * reach / rate_hz, 2 * columns.noise[column])
            back = reach // 2 if reach > lag else 0
            while step > 0 and track[max(step - back, 0)] - track[max(step - back - reach, 0)] > least:
                step -= 1
        swayed = np.abs(track[step : crossings[column] + 1] - track[0]) < columns.sway * columns.travel[column]
        onset = min(onset, step + int(swayed.argmin()) - 1)
    return max(onset, 0)


def _onset_after_settling(measured: _Columns, first_command: int) -> int:
    """Return the state's onset. What comes to rest before anything is commanded, as a dropped object does, is none."""
    onset, steps = _onset(measured), len(measured.values)
    settled = min(_steps(_SETTLING_S, measured.rate_hz), first_command // 2)
    if first_command == steps or onset >= settled:
        return onset
    later = _onset(measured.at(np.s_[settled:]))
    return settled + later if later >= settled / 2 else onset
