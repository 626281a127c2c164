"""Finds joints that stand still while they are commanded to move, and tells them from those that are only blocked."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from egodata_assets.capture.streams.joint_pairs import GRIPPER, Pair, despiked, moves_in_steps, usual_range
from egodata_assets.core.arrays import Levels, runs_of

_MIN_SAMPLES = 4


@dataclass(frozen=True)
class Stall:
    """The samples from `first` up to `end`, in which a column of the state ignores its command."""

    column: int
    first: int
    end: int
    distance: float  # the furthest that it was commanded to go, in the state's units


def stalls_of(
    action: Levels, state: Levels, names: Sequence[str], pairs: Sequence[Pair], least_steps: float
) -> list[Stall]:
    """Find where a joint is at rest, and commanded elsewhere, for `least_steps` or more. `names` are the state's."""
    commands, least = despiked(action), max(round(least_steps), _MIN_SAMPLES)
    ranges = np.ptp(commands, axis=0)
    spans = [ranges[p.action] if p.gain is None else np.ptp(state[:, p.state]) for p in pairs]
    usual = usual_range(np.array(spans))
    stalls: list[Stall] = []
    for pair, span in zip(pairs, spans, strict=True):
        if span <= 0.15 * usual and span < 0.3:  # it takes no part in the motion, unless its units are smaller
            continue
        command = commands[np.maximum(np.arange(len(commands)) - pair.lag, 0), pair.action]
        joint = _Joint(pair, command, state[:, pair.state], float(span), bool(GRIPPER.search(names[pair.state])))
        for first, end in joint.rests(least):
            is_new = not any(s.column == pair.state and s.first < end and first < s.end for s in stalls)
            if is_new and (distance := joint.ignored_distance(first, end, least)):
                stalls.append(Stall(pair.state, first, end, distance))
    return stalls


def frozen_commands(action: Levels, state: Levels, least_steps: float) -> Iterator[tuple[int, int]]:
    """Yield the runs in which every target repeats, while joints that had reached theirs move away from them."""
    if action.shape != state.shape:
        return
    usual = usual_range(np.ptp(state, axis=0))
    for first, end in runs_of((action[1:] == action[:-1]).all(axis=1)).tolist():
        if end - first >= max(least_steps, _MIN_SAMPLES) and action[first].any():
            errors = np.abs(despiked(state[first : end + 1]) - action[first])
            has_reached = errors[0] < 0.15 * usual
            if has_reached.mean() > 0.7 and (errors.max(axis=0) > 0.4 * usual)[has_reached].sum() >= 2:
                yield first, end + 1


@dataclass(frozen=True)
class _Joint:
    pair: Pair
    command: Levels  # delayed by the joint's latency
    position: Levels
    span: float
    is_gripper: bool

    def rests(self, least: int) -> Iterator[tuple[int, int]]:
        """Yield the runs in which it repeats one value, and then those in which it only jitters."""
        steps = np.abs(np.diff(self.position))
        for is_still in (steps == 0, steps <= 0.01 * self.span):
            for first, end in runs_of(is_still).tolist():
                if end - first >= least and np.ptp(self.position[first : end + 1]) <= 0.02 * self.span:
                    yield first, end + 1

    def ignored_distance(self, first: int, end: int, least: int) -> float:
        """Return how far it was commanded during a rest, or 0 if it was not, or if an obstacle explains the rest."""
        command, rest = self.command[first:end], self.position[first:end]
        if self.pair.gain is None:
            errors = self.command - self.position
            outside = np.delete(errors, slice(first, end)) if end - first < len(errors) - least else errors[:1]
            errors = errors[first:end] - np.median(outside)  # a joint sags under its weight
            slack = 0.4 if moves_in_steps(self.position) else 0.1  # a hand's reading may have a dead band
            margin = max(slack * self.span, 2 * float(np.median(np.abs(outside - np.median(outside)))))
            # Only what was sent during the rest counts. A robot that idles may sit a little off its last target.
            if np.ptp(self.command[min(first and first - 1 + self.pair.lag, end - 1) : end]) < margin:
                return 0
        else:
            errors, margin = np.cumsum(command) * self.pair.gain, 0.1 * self.span
        is_away = np.abs(errors) > margin / 2
        if is_away.sum() < least / 2 or (distance := float(np.abs(errors).max())) < margin:
            return 0
        if min((errors > margin).sum(), (errors < -margin).sum()) >= least / 2:
            return distance  # nothing blocks a joint from both sides
        if self._catches_up(end, errors[-1], margin) and (errors[-max(least // 2, 3) :] * errors[-1] > 0).all():
            return distance
        return distance if is_away.sum() >= least and not np.ptp(rest) and self._is_dead(first, end, errors) else 0

    def _catches_up(self, end: int, error: float, margin: float) -> bool:
        """Return whether it makes up the whole distance in one step, as a reading does that was not updated."""
        if end == len(self.position) or abs(error) < margin:
            return False
        return bool((self.position[end] - self.position[end - 1]) / error > 0.7)

    def _is_dead(self, first: int, end: int, errors: Levels) -> bool:
        """Return whether an exact rest, with the command on one side of it, is more than an obstacle or a limit."""
        others = np.delete(self.position, slice(first, end))
        if not len(others):
            return True
        if self.is_gripper:  # which is meant to stop on what it holds
            return False
        furthest = errors.max() if errors.sum() > 0 else errors.min()
        goes_beyond = (np.sign(furthest) * (others - self.position[first])).max() > 0.05 * self.span
        steps = np.diff(others)
        turns = np.diff(np.sign(steps[steps != 0])) != 0
        jitters = len(turns) > 20 and turns.mean() > 0.1 and (steps == 0).mean() < 0.3
        is_released = errors[-1] / furthest < 0.5  # the command came back to it
        if self.pair.gain is not None:
            return bool(goes_beyond and (steps == 0).mean() < 0.05)
        if end == len(self.position) and not is_released:
            return bool(goes_beyond or jitters)
        goes_on = end < len(self.position) and (self.position[end:][:5].mean() - self.position[first]) * furthest > 0
        return bool((goes_beyond and jitters) or (goes_on and not is_released))
