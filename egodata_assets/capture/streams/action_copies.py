"""Finds values of an action that were filled in from the robot's state, and so are not commands."""

from dataclasses import dataclass

import numpy as np

from egodata_assets.core.arrays import Levels, runs_of

_SHIFTS = (0, 1, -1, 2, -2)
# Coarse encoders agree by chance for a while, and a switch's two levels always do.
_CHANGES_IN_A_STRETCH, _STEP_SIZES_IN_A_STRETCH, _LEVELS_THROUGHOUT = 20, 6, 6


@dataclass(frozen=True)
class Copy:
    """The samples from `first` up to `end`, in which a column of the action equals one of the state."""

    action: int
    state: int
    shift: int  # 1 if it is the next step's state, and -1 if it is the last step's
    first: int
    end: int


def moving_columns(values: Levels) -> list[int]:
    """Return the columns that take enough different values for a copy to be told from a coincidence."""
    levels = 1 + (np.diff(np.sort(values, axis=0), axis=0) > 100 * _rounding(values)).sum(axis=0)
    is_counter = np.ptp(np.diff(values, axis=0), axis=0) <= 10 * _rounding(values)  # two of these agree by design
    return [int(column) for column in np.flatnonzero((levels >= _LEVELS_THROUGHOUT) & ~is_counter)]


def copies_of(action: Levels, state: Levels) -> list[Copy]:
    """Find where a moving column of the action equals any column of the state, up to two steps apart."""
    copies: list[Copy] = []
    rounding, samples = _rounding(action), len(action)
    levels = np.sort(state, axis=None)
    for column in moving_columns(action):
        values, tolerance = action[:, column], rounding[column]
        nearest = levels[np.minimum(np.searchsorted(levels, values - tolerance), len(levels) - 1)]
        if (np.abs(nearest - values) <= tolerance).sum() < min(_CHANGES_IN_A_STRETCH, samples - 2):
            continue  # few of its values are anywhere in the state, which is the usual case
        found: list[Copy] = []
        for shift in _SHIFTS:
            start, stop = max(-shift, 0), samples - max(shift, 0)
            is_equal = np.abs(state[start + shift : stop + shift] - values[start:stop, None]) <= tolerance
            for source in np.flatnonzero(is_equal.sum(axis=0) >= min(_CHANGES_IN_A_STRETCH, stop - start)).tolist():
                for first, end in (runs_of(is_equal[:, source]) + start).tolist():
                    if (first, end) == (start, stop):
                        found.append(Copy(column, source, shift, 0, samples))
                    elif _is_no_coincidence(values[first:end], tolerance):
                        found.append(Copy(column, source, shift, first, end))
        copies += [copy for copy in found if (copy.state, copy.shift) == (found[0].state, found[0].shift)]
    return copies


def _is_no_coincidence(values: Levels, tolerance: float) -> bool:
    steps = np.abs(np.diff(values))
    changes = np.sort(steps[steps > 100 * tolerance])
    sizes = 1 + (np.diff(changes) > 10 * tolerance).sum()
    return bool(len(changes) >= _CHANGES_IN_A_STRETCH and sizes >= _STEP_SIZES_IN_A_STRETCH)


def _rounding(values: Levels) -> Levels:
    """Return how far each column may change by being stored in 32 bits."""
    return np.asarray(2e-7 * np.abs(values).max(axis=0))
