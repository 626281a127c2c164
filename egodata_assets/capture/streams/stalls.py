"""Detects a tracker or a robot's state that repeats its last values while the real motion goes on."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from egodata_assets.core.arrays import Flags, Levels, runs_of

_CONTEXT_SAMPLES, _JUMP_RATIO, _MIN_COLUMNS = 6, 3, 3
_SIDE = re.compile("left|right", re.IGNORECASE)


def stall_groups(columns: Sequence[str], groups: Mapping[str, Sequence[str]]) -> list[tuple[str, ...]]:
    """Return the sets of columns that can stall independently: all of them, each declared group, and each side."""
    sides: dict[str, list[str]] = {}
    for name in columns:
        if side := _SIDE.search(name):
            sides.setdefault(side[0].lower(), []).append(name)
    parts = [tuple(name for name in columns if name in part) for part in (*groups.values(), *sides.values())]
    large = [part for part in parts if len(part) >= _MIN_COLUMNS]
    return list(dict.fromkeys([tuple(columns), *large])) if columns else []


def stalled_samples(columns: Sequence[Levels]) -> Flags:
    """Flag runs of identical samples that begin in mid-motion and end with a jump in several columns.

    An encoder at rest also repeats, but then moves on without a jump. All-zero samples mean "tracking lost" and are not
    flagged.
    """
    is_same, is_zero = np.arange(len(columns[0])) > 0, np.ones(len(columns[0]), bool)
    for values in columns:
        is_same[1:] &= values[1:] == values[:-1]
        is_zero &= values == 0
    stalled = np.zeros(len(is_same), bool)
    for first, end in runs_of(is_same & ~is_zero):
        if end - first >= _CONTEXT_SAMPLES and first > _CONTEXT_SAMPLES and end + _CONTEXT_SAMPLES < len(stalled):
            jumps = sum(_jumps(values, first, end) for values in columns)
            stalled[first:end] = jumps >= min(_MIN_COLUMNS, len(columns))
    return stalled


def _jumps(values: Levels, first: int, end: int) -> bool:
    with np.errstate(invalid="ignore"):  # between two infinities
        before = np.abs(np.diff(values[first - _CONTEXT_SAMPLES - 1 : first]))
        jump, *after = np.abs(np.diff(values[end - 1 : end + _CONTEXT_SAMPLES + 1]))
    is_moving = min(np.count_nonzero(before), np.count_nonzero(after)) >= _CONTEXT_SAMPLES // 2
    return bool(is_moving and jump > _JUMP_RATIO * np.max([*before, *after]))
