"""The episodes that are compared with each other, as arrays on one scale."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from egodata_assets.core.arrays import Integers
from egodata_assets.curation.demonstrations import Demonstration

type Values = NDArray[np.float32]

FEWEST_EPISODES = 5  # with fewer, nothing can be called usual
MOST_EPISODES = 200  # more are compared in parts, so that the cost is linear
SAMPLES = 48  # steps of each episode that the models look at
ENOUGH = 30  # episodes to compare those of rare tasks with
_FEWEST_STEPS = 3
_FARTHEST = 12  # spreads, so that one wild value does not bend a fit
_GRIPPER = re.compile(r"grip|finger|jaw|claw|grasp|thumb|pinky|hand.?(ring|middle|index|open|clos)", re.IGNORECASE)


def cohorts(demonstrations: Sequence[Demonstration], bystanders: Sequence[Demonstration] = ()) -> Iterator["Cohort"]:
    """Group demonstrations by robot and task. A robot's rare tasks form one group, which is of no one task.

    `bystanders` are of other common tasks. They are not scored, and rare tasks may be compared with them.
    """
    robots = defaultdict[tuple[object, ...], dict[str, list[Demonstration]]](lambda: defaultdict(list))
    for episode in sorted(demonstrations, key=content_order):
        if robot := robot_key(episode):
            robots[robot][task_key(episode.task)].append(episode)
    for robot, tasks in robots.items():
        rare = [episode for episodes in tasks.values() if len(episodes) < FEWEST_EPISODES for episode in episodes]
        common = [episodes for episodes in tasks.values() if len(episodes) >= FEWEST_EPISODES]
        yield from (Cohort(part, [], is_one_task=True) for episodes in common for part in _parts(episodes))
        standing_by = [episode for episode in bystanders if robot_key(episode) == robot]
        others = sorted(chain(standing_by, *common), key=content_order) if rare else []
        yield from (Cohort(part, others[: max(0, ENOUGH - len(part))], is_one_task=False) for part in _parts(rare))


def robot_key(episode: Demonstration) -> tuple[object, ...] | None:
    """Return what episodes must share to be compared, or None if this one has too little to measure."""
    if episode.valid.sum() < _FEWEST_STEPS or not (episode.state.size or episode.action.size):
        return None
    shape = (episode.state.shape[1], episode.action.shape[1], round(episode.rate_hz))
    return episode.robot, episode.state_names, episode.action_names, shape


def task_key(task: str | None) -> str:
    """Return a task's words, without case or punctuation."""
    return " ".join(re.findall(r"\w+", (task or "").casefold()))


def _parts(episodes: list[Demonstration]) -> list[list[Demonstration]]:
    count = -(-len(episodes) // MOST_EPISODES)
    return [episodes[len(episodes) * part // count : len(episodes) * (part + 1) // count] for part in range(count)]


def content_order(episode: Demonstration) -> tuple[bytes, str]:
    """Order episodes at random, but the same whatever they are called."""
    middle = episode.steps // 2
    rows = episode.state[middle : middle + 1].tobytes() + episode.action[middle : middle + 1].tobytes()
    return hashlib.sha256(rows).digest(), episode.id


class Cohort:
    """Episodes of one robot, joined end to end. Each column is divided by its spread, so units do not matter."""

    def __init__(self, scored: list[Demonstration], others: list[Demonstration], *, is_one_task: bool) -> None:
        """`others` are there only to be compared with."""
        self.episodes = episodes = scored + others
        self.scored, self.is_one_task = len(scored), is_one_task
        self.rate_hz = episodes[0].rate_hz
        self.lengths = np.array([episode.steps for episode in episodes])
        self.starts = np.cumsum(self.lengths) - self.lengths
        spaced = (np.arange(SAMPLES) + 0.5) / SAMPLES
        valid = [np.flatnonzero(episode.valid) for episode in episodes]
        self.samples = np.array([steps[(spaced * len(steps)).astype(int)] for steps in valid])
        self.raw_state = np.concatenate([_filled(episode.state, episode) for episode in episodes])
        self.raw_action = np.concatenate([_filled(episode.action, episode) for episode in episodes])

    def __len__(self) -> int:
        return len(self.episodes)

    def rows(self, offset: int = 0) -> Integers:
        """Return the rows of each episode's samples, or those `offset` steps later, but within the episode."""
        rows: Integers = self.starts[:, None] + np.clip(self.samples + offset, 0, self.lengths[:, None] - 1)
        return rows

    def of(self, values: Values, number: int) -> Values:
        """Return one episode's rows of a joined array."""
        return values[self.starts[number] : self.starts[number] + self.lengths[number]]

    @cached_property
    def state_columns(self) -> Integers:
        """Return the state's columns that vary, without those that only repeat another's previous step."""
        now, before = (self.raw_state[self.rows(offset)][:, 1:] for offset in (0, -1))
        moves = (now != before).any(axis=(0, 1))
        earlier = {before[..., column].tobytes() for column in np.flatnonzero(moves)}
        is_stacked = np.array([now[..., column].tobytes() in earlier for column in range(now.shape[2])], bool)
        return np.flatnonzero(_varies(now) & ~is_stacked)

    @cached_property
    def action_columns(self) -> Integers:
        """Return the action's columns that vary."""
        return np.flatnonzero(_varies(self.raw_action[self.rows()]))

    @cached_property
    def state(self) -> Values:
        """Return the state. A column that barely moves stays small, or its noise would count as motion."""
        return self._standardized(self.raw_state[:, self.state_columns])

    @cached_property
    def action(self) -> Values:
        """Return the action, scaled as the state is."""
        return self._standardized(self.raw_action[:, self.action_columns])

    def _standardized(self, values: Values) -> Values:
        sampled = values[self.rows()].reshape(len(self) * SAMPLES, -1)
        if not sampled.size:
            return values
        low, centre, high = np.quantile(sampled, (0.02, 0.5, 0.98), axis=0)
        spread = np.where(high > low, np.clip(sampled, low, high).std(axis=0), sampled.std(axis=0))
        spread = np.maximum(spread, 0.05 * np.quantile(spread, 0.6) + 1e-12)
        scaled: Values = (values - centre.astype(np.float32)) / spread.astype(np.float32)
        return scaled.clip(-_FARTHEST, _FARTHEST)

    @cached_property
    def rests(self) -> Values:
        """Return from 0 to 1 for each action column how nearly it rests in a usual episode, as an unused arm does."""
        travel = np.median(np.ptp(self.action[self.rows()], axis=1), axis=0)
        rests: Values = (1 - travel / 1.5).clip(0)
        return rests

    @cached_property
    def followers(self) -> dict[int, int]:
        """Return, for each action column that is a target position, the state column that follows it."""
        action, state = (values[self.rows()].reshape(len(self) * SAMPLES, -1) for values in (self.action, self.state))
        if not action.size or not state.size:
            return {}
        raw_action = self.raw_action[self.rows().ravel()[::4]][:, self.action_columns]
        raw_state = self.raw_state[self.rows().ravel()[::4]][:, self.state_columns]
        apart = np.array([np.median(np.abs(raw_state - column[:, None]), axis=0) for column in raw_action.T])
        likeness = np.corrcoef(action.T, state.T)[: action.shape[1], action.shape[1] :]
        apart = np.where(likeness > 0.5, apart / raw_action.std(axis=0).clip(1e-12)[:, None], np.inf)
        return {column: int(row.argmin()) for column, row in enumerate(apart) if row.min() < 1}

    @cached_property
    def moves(self) -> Values:
        """Return what each action asks to change: a target's distance from its joint, or else the action itself."""
        moves = self.raw_action[:, self.action_columns]
        for column, follower in self.followers.items():
            moves[:, column] -= self.raw_state[:, self.state_columns[follower]]
        return self._standardized(moves)

    @cached_property
    def grippers(self) -> list[int]:
        """Return the action columns that open and close a hand, by their names or because they have two levels."""
        if named := [n for n in range(self.action.shape[1]) if _GRIPPER.search(self.action_name(n))]:
            return named
        sampled = self.action[self.rows().ravel()]
        low, high = np.quantile(sampled, (0.05, 0.95), axis=0)
        is_between = np.abs(sampled - (low + high) / 2) < 0.3 * (high - low)
        return [int(column) for column in np.flatnonzero((is_between.mean(axis=0) < 0.1) & (high > low))]

    def action_name(self, column: int) -> str:
        """Return the name of a column of `action`."""
        return _name(self.episodes[0].action_names, int(self.action_columns[column]), "action")

    def state_name(self, column: int) -> str:
        """Return the name of a column of `state`."""
        return _name(self.episodes[0].state_names, int(self.state_columns[column]), "state")


def _name(names: Sequence[str], column: int, vector: str) -> str:
    return names[column] if names and not names[column].isdecimal() else f"{vector}[{column}]"


def _varies(values: Values) -> NDArray[np.bool_]:
    spread = np.ptp(values, axis=(0, 1))
    varies: NDArray[np.bool_] = spread > 1e-6 * np.abs(values).max(axis=(0, 1))
    return varies


def _filled(values: Values, episode: Demonstration) -> Values:
    """Repeat the last measured row over masked steps, whose zeros would look like jumps."""
    values = values.clip(-1e15, 1e15)  # so that squares stay finite
    if episode.valid.all():
        return values
    steps = np.where(episode.valid, np.arange(episode.steps), episode.valid.argmax())
    return values[np.maximum.accumulate(steps)]
