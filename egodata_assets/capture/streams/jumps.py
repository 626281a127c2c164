"""Finds spikes and jumps in a robot's state or action, without knowing its units."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from egodata_assets.capture.streams.joint_pairs import GRIPPER, UNCHANGED, Pair, despiked, moves_in_steps, usual_range
from egodata_assets.core.arrays import Flags, Levels, runs_of

# Speeds and forces do spike, at every impact.
_NOT_A_POSITION = re.compile(r"vel|speed|twist|acc|effort|torque|force|wrench|current|load|contact|tactile", re.I)
_LONGEST_SPIKE, _NEIGHBOURS = 3, 15  # samples
_SWITCH_LEVELS = (-1, 0, 1, 100, 255)


@dataclass(frozen=True)
class Jump:
    """A column's samples from `first` up to `end`, which it reached far faster than it otherwise moves."""

    column: int
    first: int
    end: int
    size: float
    is_spike: bool  # it comes straight back
    is_certain: bool = True  # false if a sound robot or scene could have done it


def continuous(values: Levels) -> Levels:
    """Undo the jumps that only change how a rotation is written: wrapped angles, and flipped quaternions and axes."""
    values = values.copy()
    for first in range(values.shape[1] - 3):
        block = values[:, first : first + 4]
        is_flip = (block[1:] * block[:-1]).sum(axis=1) < -0.8
        if is_flip.any() and np.mean(np.abs(np.linalg.norm(block, axis=1) - 1) < 0.01) > 0.9:
            block[1:] *= np.cumprod(np.where(is_flip, -1, 1))[:, None]
    steps, before, after = np.diff(values, axis=0), values[:-1], values[1:]
    if np.abs(steps).max(initial=0) < 2:
        return values
    is_rewritten = np.zeros(steps.shape, bool)
    for half in (np.pi, 180.0):
        is_angle = np.quantile(np.abs(values), 0.98, axis=0) <= 2.02 * half
        is_wrap = (np.abs(np.abs(steps) - 2 * half) < 0.15 * half) & (np.maximum(before, after) <= 2.02 * half)
        is_wrap &= (np.minimum(before, after) >= -1.02 * half) | (np.abs(before * after) < 0.1 * half**2)
        is_rewritten |= is_wrap & is_angle
        for first in range(values.shape[1] - 2):
            three = slice(first, first + 3)
            near_half = np.abs(np.linalg.norm(values[:, three], axis=1) - half) < 0.1 * half
            flips_axis = near_half[1:] & near_half[:-1] & ((before * after)[:, three].sum(axis=1) < -0.7 * half**2)
            turns_over = (np.abs(np.abs(steps[:, [first, first + 2]]) - half) < 0.3 * half).all(axis=1)
            turns_over &= np.abs(np.abs(before[:, first + 1]) - half / 2) < 0.1 * half  # Euler angles at their pole
            is_rewritten[flips_axis | turns_over, three] = True
    values[1:] -= np.cumsum(np.where(is_rewritten, steps, 0), axis=0)
    return values


def state_jumps(
    state: Levels, names: Sequence[str], intervals: Levels, action: Levels, pairs: Sequence[Pair], ratio: float
) -> list[Jump]:
    """Find the spikes and jumps of a state. `intervals` are the times between samples, in usual intervals.

    `action` is sampled with the state. A lasting jump is certain only in a value that the action drives, since an
    object may be put somewhere else.
    """
    driven, targeted = {pair.state for pair in pairs}, {pair.state: pair for pair in pairs if pair.gain is None}
    jumps, ranges = [], np.ptp(despiked(state), axis=0)
    for jump in _with_gross_spikes(list(_abrupt(state, intervals, ratio)), state, ratio):
        name = names[jump.column]
        if _NOT_A_POSITION.search(name) or (jump.column not in driven and _is_a_speed(state, jump.column)):
            continue
        pair = targeted.get(jump.column)
        if pair and _was_commanded(jump, state[:, jump.column], action[:, pair.action], pair.lag):
            continue
        is_joint = jump.column in (targeted if GRIPPER.search(name) else driven)
        share = jump.size / max(ranges[jump.column], usual_range(ranges), 1e-12)  # an object's bounce is small
        if is_joint or (jump.is_spike and (jump.column in driven or share > (1.5 if pairs else 0.3))):
            jumps.append(_judged(jump, len(state), True))
        elif share > 0.3 and (jump.is_spike or _moves_on_both_sides(state[:, jump.column], jump)):
            jumps.append(_judged(jump, len(state), False))
    return jumps


def action_jumps(
    action: Levels, names: Sequence[str], intervals: Levels, state: Levels, pairs: Sequence[Pair], ratio: float
) -> list[Jump]:
    """Find the spikes and jumps of an action. `state` is sampled with it.

    A target may jump if the robot then goes there. An increment or a speed may change at once, so only a spike far
    outside the range of the others counts.
    """
    targets = {pair.action: pair for pair in pairs if pair.gain is None}
    abrupt, smooth = list(_abrupt(action, intervals, ratio)), despiked(action)
    reach = max(usual_range(np.ptp(smooth, axis=0)), usual_range(np.abs(smooth).max(axis=0)) * bool(not targets))
    jumps = []
    for jump in abrupt:
        if jump.is_spike:
            if jump.column in targets or jump.size > 2 * max(reach, np.ptp(smooth[:, jump.column])):
                jumps.append(jump)
        elif (pair := targets.get(jump.column)) and not GRIPPER.search(names[jump.column]):
            jumps += [jump] * _is_not_followed(jump, action[:, jump.column], state[:, pair.state], pair.lag)
    return [_judged(jump, len(action), True) for jump in _with_gross_spikes(jumps, action, ratio)]


def _is_not_followed(jump: Jump, target: Levels, position: Levels, lag: int) -> bool:
    direction = np.sign(target[jump.first] - target[jump.first - 1])
    soon = slice(jump.first - 1, jump.first + lag + _NEIGHBOURS)
    asked, made = (direction * (values[soon] - values[soon][0]) for values in (target, position))
    is_behind = (asked - made)[asked > jump.size / 2].min() > 0.7 * jump.size
    return bool(len(asked) > _NEIGHBOURS // 2 and made.max() < 0.8 * jump.size and is_behind)


def _was_commanded(jump: Jump, position: Levels, target: Levels, lag: int) -> bool:
    """Return whether a joint's target had just jumped too. If both jump at once in mid-motion, rows are missing."""
    direction = np.sign(position[jump.first] - position[jump.first - 1])
    end = jump.first + moves_in_steps(target)
    return bool((direction * np.diff(target[max(jump.first - lag - 4, 0) : end]) > 0.7 * jump.size).any())


def _judged(jump: Jump, samples: int, is_certain: bool) -> Jump:
    """Many recorders write a reset or a placeholder in the first or last row, which makes a jump there uncertain."""
    is_inside = jump.first > 1 and jump.end < samples
    return Jump(jump.column, jump.first, jump.end, jump.size, jump.is_spike, is_certain and is_inside)


def _abrupt(values: Levels, intervals: Levels, ratio: float) -> Iterator[Jump]:
    """Yield the steps that are `ratio` times those around them, and that are large for this robot."""
    steps = np.diff(values, axis=0)
    sizes, smooth = np.abs(steps) / np.maximum(intervals, 1)[:, None], despiked(values)
    ranges = np.ptp(smooth, axis=0)
    usual = usual_range(ranges)
    # A value in smaller units than the others is judged by its own range, and one that only jitters by theirs.
    travels = (ranges > 0.002 * usual) & (ranges < 0.02 * usual) & (ranges > 0.1 * np.abs(steps).sum(axis=0))
    least = 0.15 * np.where(travels & (ranges > 0.2), ranges, np.maximum(ranges, usual))
    for column in np.flatnonzero((sizes > least).any(axis=0)).tolist():
        own, is_abrupt = sizes[:, column], np.zeros(len(steps), bool)
        changes = own[own > min(UNCHANGED * ranges[column], own.max() / 2)]
        floor = max(least[column], ratio * np.quantile(changes, 0.75, method="lower"))
        for step in np.flatnonzero(own > floor).tolist():
            around = np.sort(own[max(step - _NEIGHBOURS, 0) : step + _NEIGHBOURS + 1])
            # The four largest may be this spike and another.
            is_abrupt[step] = own[step] > ratio * around[-5] and _is_alone(steps[:, column], step, ratio)
        least_lasting = least[column] * (4 if moves_in_steps(values[:, column]) else 1.3)
        jumps = _paired_up(values[:, column], column, is_abrupt)
        yield from (jump for jump in jumps if jump.is_spike or jump.size > least_lasting)


def _is_alone(steps: Levels, step: int, ratio: float) -> bool:
    """Return false for the largest of several steps in one direction, which are a quick move."""
    along = np.sign(steps[step]) * steps[max(step - 2, 0) : step + 3]
    return bool(np.sort(along)[-2] * min(ratio, 4) < abs(steps[step]))


def _paired_up(values: Levels, column: int, is_abrupt: Flags) -> Iterator[Jump]:
    steps, done = np.diff(values), 0
    for step in np.flatnonzero(is_abrupt).tolist():
        if step < done:
            continue
        near = range(max(step - _LONGEST_SPIKE, done), min(step + _LONGEST_SPIKE + 1, len(steps)))
        back = next((other for other in near if abs(steps[other] + steps[step]) < 0.5 * abs(steps[step])), step)
        first, done = min(step, back) + 1, max(step, back) + 1
        yield Jump(column, first, max(done, first + 1), float(abs(steps[step])), back != step)


def _with_gross_spikes(jumps: list[Jump], values: Levels, ratio: float) -> list[Jump]:
    """Add the spikes that dwarf every column's range. Those count even in a value that rests, or is a switch."""
    smooth = despiked(values)
    excursions = np.abs(values - smooth)
    widest = max(np.ptp(smooth, axis=0).max(), np.quantile(excursions, 0.9, axis=0).max())
    is_gross = (excursions > ratio / 2 * widest) & ~np.isin(values, _SWITCH_LEVELS) & (widest > 0)
    for jump in jumps:
        is_gross[jump.first - 1 : jump.end + 1, jump.column] = False
    return jumps + [
        Jump(column, first, end, float(excursions[first:end, column].max()), True)
        for column in np.flatnonzero(is_gross.any(axis=0)).tolist()
        for first, end in runs_of(is_gross[:, column]).tolist()
    ]


def _is_a_speed(state: Levels, column: int) -> bool:
    """Return whether a column is the rate of change of another, as an unnamed speed is."""
    changes, values = np.diff(state, axis=0), sliding_window_view(state[:, column], len(state) - 1)
    sizes = np.outer(np.linalg.norm(values, axis=1), np.linalg.norm(changes, axis=0))
    return bool((np.abs(values @ changes) > 0.8 * sizes).any())


def _moves_on_both_sides(values: Levels, jump: Jump) -> bool:
    sides = (values[max(jump.first - 5, 0) : jump.first], values[jump.first : jump.first + 5])
    return all(np.ptp(side) > 0.01 * jump.size for side in sides)
