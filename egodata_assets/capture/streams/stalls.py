"""Finds where a tracker or a robot's state repeats its last values while the thing that it measures moves on."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from egodata_assets.core.arrays import Flags, Levels, runs_of

_NEAR_SAMPLES, _TIMES_FASTER, _FEWEST_COLUMNS = 6, 3, 3
_SIDE = re.compile("left|right", re.IGNORECASE)


def parts_of(columns: Sequence[str], groups: Mapping[str, Sequence[str]]) -> list[tuple[str, ...]]:
    """Returns the sets of columns that may stall by themselves: all, each declared group, and each side."""
    sides: dict[str, list[str]] = {}
    for name in columns:
        if side := _SIDE.search(name):
            sides.setdefault(side[0].lower(), []).append(name)
    parts = [tuple(name for name in columns if name in part) for part in (*groups.values(), *sides.values())]
    large = [part for part in parts if len(part) >= _FEWEST_COLUMNS]
    return list(dict.fromkeys([tuple(columns), *large])) if columns else []


def stalled_samples(columns: Sequence[Levels]) -> Flags:
    """Flags samples that repeat exactly, from the midst of motion until several columns leap to catch up.

    An encoder at rest repeats exactly too, but sets off from where it was. Zeros are how some trackers say "lost".
    """
    is_same, is_zero = np.arange(len(columns[0])) > 0, np.ones(len(columns[0]), bool)
    for values in columns:
        is_same[1:] &= values[1:] == values[:-1]
        is_zero &= values == 0
    stalled = np.zeros(len(is_same), bool)
    for first, end in runs_of(is_same & ~is_zero):
        if end - first >= _NEAR_SAMPLES and first > _NEAR_SAMPLES and end + _NEAR_SAMPLES < len(stalled):
            leaps = sum(_leaps(values, first, end) for values in columns)
            stalled[first:end] = leaps >= min(_FEWEST_COLUMNS, len(columns))
    return stalled


def _leaps(values: Levels, first: int, end: int) -> bool:
    with np.errstate(invalid="ignore"):  # between two infinities
        before = np.abs(np.diff(values[first - _NEAR_SAMPLES - 1 : first]))
        leap, *after = np.abs(np.diff(values[end - 1 : end + _NEAR_SAMPLES + 1]))
    is_moving = min(np.count_nonzero(before), np.count_nonzero(after)) >= _NEAR_SAMPLES // 2
    return bool(is_moving and leap > _TIMES_FASTER * np.max([*before, *after]))
