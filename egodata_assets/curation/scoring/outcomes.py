"""Measures of whether an episode does what the others of its task do: where it ends, and how it uses its hand."""

from itertools import pairwise

import numpy as np

from egodata_assets.core.arrays import Flags, Levels
from egodata_assets.core.errors import counted
from egodata_assets.curation.scoring.cohort import Cohort, Values
from egodata_assets.curation.scoring.measurements import Measurement, excess_of, usual


def end_distance(cohort: Cohort, trust: Levels) -> Measurement:
    """Measure how far each episode ends from where the others do.

    A column may end at a fixed value, or at one that follows from the start, such as a goal or an object left alone.
    """
    starts, ends = cohort.state[cohort.starts], cohort.state[cohort.starts + cohort.lengths - 1]
    misses = np.abs(ends - usual(ends, trust))
    followed = _misses_given_start(starts, ends, trust)
    is_followed = usual(followed, trust, 0.7) < 0.5 * usual(misses, trust, 0.7)
    misses = np.where(is_followed, followed, misses)
    misses = misses / (usual(misses, trust, 0.8) + 0.25)
    distances, columns = np.sqrt(np.square(misses).mean(axis=1)) + 0.3, misses.argmax(axis=1)
    ratios = distances / usual(distances, trust)

    def describe(number: int) -> str:
        return (
            f"It ends {ratios[number]:.1f} times as far from the others' ending as is usual, "
            f"most of all in {cohort.state_name(columns[number])}."
        )

    return Measurement("end_distance", ratios, excess_of(np.log(ratios), trust, 0.28), cohort.lengths - 1, describe)


def _misses_given_start(starts: Values, ends: Values, trust: Levels) -> Levels:
    """Return how far each column of the end is from a line on the one column of the start that predicts it best."""
    weights = np.repeat(trust[:, None], ends.shape[1], axis=1)
    for _ in range(3):
        share = weights / weights.sum(axis=0)
        start_means, centred = share.T @ starts, ends - (share * ends).sum(axis=0)
        covariance = (share * centred).T @ starts
        variance = share.T @ np.square(starts) - np.square(start_means) + 1e-4
        best = (np.arange(ends.shape[1]), (np.square(covariance) / variance).argmax(axis=1))
        misses: Levels = np.abs(centred - (starts[:, best[1]] - start_means[best]) * covariance[best] / variance[best])
        weights = trust[:, None] / (1 + np.square(misses / (2 * usual(misses, trust) + 0.02)))
    return misses


class Grips:
    """How each episode opens and closes the grippers that its task uses."""

    def __init__(self, cohort: Cohort) -> None:
        self._cohort, commands = cohort, cohort.action[:, cohort.grippers]
        low, high = np.quantile(commands[cohort.rows().ravel()], (0.05, 0.95), axis=0)
        travel = np.maximum.reduceat(commands, cohort.starts) - np.minimum.reduceat(commands, cohort.starts)
        # This leaves out a hand that rests in most episodes.
        used = np.flatnonzero((np.quantile(travel, 0.6, axis=0) > 0.6 * (high - low)) & (high > low))
        self._names = [cohort.action_name(cohort.grippers[column]) for column in used]
        self._travel = travel[:, used]
        levels = ((commands[:, used] - low[used]) / (high - low)[used]).astype(np.float32)
        episodes = [cohort.of(levels, number) for number in range(len(cohort))] if len(used) else []
        self._holds = np.array([_hold_share(cohort, number, own) for number, own in enumerate(episodes)])
        shortest = max(1, round(0.1 * min(cohort.rate_hz, 30)))
        self._changes = [[_changes(column, shortest) for column in own.T] for own in episodes]

    def measurements(self, trust: Levels) -> list[Measurement]:
        """Return each measure of the grippers, or none if the task uses none."""
        return [self._gripper_travel(trust), self._hold_share(trust), self._retries(trust)] if self._names else []

    def _gripper_travel(self, trust: Levels) -> Measurement:
        shares = self._travel / np.maximum(usual(self._travel, trust), 1e-6)
        travel = np.quantile(shares, 0.3, axis=1)
        # It is no fault if many of the others leave it still as well.
        excess = np.clip(0.7 * min(float(usual(travel, trust, 0.25)), 1) - travel, 0, None) / 0.06

        def describe(number: int) -> str:
            name = self._names[shares[number].argmin()]
            return f"Its gripper never closes as the others' do: {name} moves {shares[number].min():.0%} as far."

        return Measurement("gripper_travel", travel, excess, self._cohort.lengths // 2, describe)

    def _hold_share(self, trust: Levels) -> Measurement:
        holds = self._holds
        excess = np.maximum(excess_of(holds, trust, 0.05), excess_of(-holds, trust, 0.05))
        steps = [(columns[0] or [0])[-1] for columns in self._changes]

        def describe(number: int) -> str:
            return (
                f"It may let go early or grasp late: its gripper's command is high for {holds[number]:.0%} of its "
                f"path, where {usual(holds, trust):.0%} is usual."
            )

        return Measurement("hold_share", holds, excess, np.array(steps), describe)

    def _retries(self, trust: Levels) -> Measurement:
        counts = np.array([[len(changes) for changes in columns] for columns in self._changes])
        typical = usual(counts, trust)
        extra, busiest = np.median(counts - typical, axis=1).clip(0), (counts - typical).argmax(axis=1)
        steps = [
            (columns[column][: int(typical[column]) + 1] or [0])[-1]
            for columns, column in zip(self._changes, busiest, strict=True)
        ]

        def describe(number: int) -> str:
            times, usual_times = int(counts[number, busiest[number]]), typical[busiest[number]]
            return f"Its gripper opens or closes {counted(times, 'time')}, where {usual_times:.0f} is usual."

        return Measurement("retries", extra / 2, excess_of(extra, trust, 0.6), np.array(steps), describe)


def _hold_share(cohort: Cohort, number: int, levels: Values) -> float:
    """Return the gripper's mean level along an episode's path, in which pauses and pace play no part."""
    path = cohort.of(cohort.state if cohort.state.size else cohort.action, number)
    stride = max(1, len(path) // 64)
    way = np.linalg.norm(np.diff(path[::stride], axis=0), axis=1) + 1e-9
    return float(way @ levels[::stride][:-1].clip(0, 1).mean(axis=1) / way.sum())


def _changes(levels: Values, shortest: int) -> list[int]:
    """Return the steps at which a gripper's command crosses from one end of its range to the other, and stays."""
    clear = np.flatnonzero(np.abs(levels - 0.5) > 0.15)
    is_high: Flags = levels[clear] > 0.5
    turns = [0, *(np.flatnonzero(is_high[1:] != is_high[:-1]) + 1).tolist(), len(clear)]
    lasting = [first for first, end in pairwise(turns) if end - first >= shortest]
    return [int(clear[later]) for earlier, later in pairwise(lasting) if is_high[earlier] != is_high[later]]
