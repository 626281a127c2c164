"""A sample of one dataset's values for one feature, and how closely two such samples match."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from egodata_assets.core.arrays import Flags, Levels
from egodata_assets.curation.merging.names import Kind, kinds_of

QUANTILES = (0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98)
_MOMENTS = np.linspace(0, 1, 16)  # shares of an episode's length
_IDLE_SHARE = 0.04  # of a joint's width
_MIN_LEVELS, _MAX_SKIPPED_STEPS = 12, 20


def spread_over[T](items: Sequence[T], most: int) -> list[T]:
    """Return at most `most` items, evenly spaced."""
    return [items[index] for index in np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]


@dataclass(frozen=True)
class Outline:
    """Where each joint spends its time, and where it usually is at each moment of an episode. A column is a joint."""

    quantiles: Levels
    course: Levels

    @property
    def span(self) -> Levels:
        """Return each joint's range, without its outliers."""
        return np.asarray(self.quantiles[-1] - self.quantiles[0])

    @property
    def size(self) -> Levels:
        """Return how far each joint gets from zero."""
        return np.asarray(np.abs(self.quantiles).max(axis=0))

    @property
    def start(self) -> Levels:
        """Return the usual first pose."""
        return np.asarray(self.course[0])

    def of(self, columns: Sequence[int]) -> "Outline":
        """Return the outline of some joints."""
        return Outline(self.quantiles[:, list(columns)], self.course[:, list(columns)])

    def converted(self, scale: Levels | float, offset: Levels | float = 0) -> "Outline":
        """Return the outline of the values times `scale` plus `offset`."""
        return Outline(np.sort(self.quantiles * scale + offset, axis=0), self.course * scale + offset)

    def distance(self, other: "Outline") -> Levels:
        """Return how far each joint lies from the other's, in the joints' own unit."""
        gaps = (self.quantiles - other.quantiles, self.course - other.course)
        return np.asarray(sum(np.abs(gap).mean(axis=0) for gap in gaps) / 2)

    def distances(self, other: "Outline") -> Levels:
        """Return a row for each of its joints, with the distance to each of the other's."""
        return np.array([self.of([joint]).distance(other) for joint in range(self.course.shape[1])])

    def widths(self, kinds: Sequence[Kind]) -> Levels:
        """Return the distance that is large for each joint: its range, or more for one that hardly moves."""
        widths = np.maximum(self.span, self.size / 4)
        for kind in set(kinds):
            group = [other == kind for other in kinds]
            least = np.median(self.size[group]) * (0.7 if kind == "gripper" else 0.4)
            widths[group] = widths[group].clip(max(least, np.median(self.span[group]) / 2, 1e-9))
        return np.asarray(widths)

    def range_text(self, joint: int) -> str:
        """Return a joint's range, for a message."""
        return f"{number_text(self.quantiles[0, joint])} to {number_text(self.quantiles[-1, joint])}"


@dataclass(frozen=True)
class Joints:
    """One feature of one dataset, in some of its episodes."""

    dataset: str
    names: tuple[str, ...]
    episodes: tuple[Levels, ...]  # each with a row for each valid step
    units: tuple[str | None, ...]  # as declared
    tasks: frozenset[str] = frozenset()

    @cached_property
    def rows(self) -> Levels:
        """Return the steps of all its episodes."""
        return np.concatenate(self.episodes)

    @cached_property
    def kinds(self) -> list[Kind]:
        """Return what each joint measures."""
        return kinds_of(self.names)

    @cached_property
    def outline(self) -> Outline:
        """Return its ranges and its usual course, without the idle ends that differ from operator to operator."""
        least = _outline_of(self.episodes).widths(self.kinds) * _IDLE_SHARE
        busy = []
        for rows in self.episodes:
            first, last = ((np.abs(side - side[0]) > least).any(axis=1).argmax() for side in (rows, rows[::-1]))
            busy.append(rows[max(first - 1, 0) : len(rows) - max(last - 1, 0)])
        return _outline_of([part if len(part) else rows for part, rows in zip(busy, self.episodes, strict=True)])

    @cached_property
    def is_moving(self) -> Flags:
        """Flag the joints that move within an episode. The others are parked, and may be parked anywhere."""
        travels = np.median([np.ptp(rows, axis=0) for rows in self.episodes], axis=0)
        return np.asarray(travels > self.outline.widths(self.kinds) / 2)

    @cached_property
    def steps(self) -> Levels:
        """Return the step in which each joint's values come, as an encoder's do, or NaN where they have none."""
        return np.array([_step_of([rows[:, joint] for rows in self.episodes]) for joint in range(len(self.names))])

    def shares_a_task(self, other: "Joints") -> bool:
        """Return whether the two have a task in common, or one states none."""
        ours, theirs = ({task.casefold().strip(" .") for task in joints.tasks} for joints in (self, other))
        return not (ours and theirs) or bool(ours & theirs)

    def reordered(self, columns: Sequence[int], names: Sequence[str] = ()) -> "Joints":
        """Return these columns, under new names if any are given."""
        return replace(
            self,
            names=tuple(names or (self.names[column] for column in columns)),
            episodes=tuple(rows[:, list(columns)] for rows in self.episodes),
            units=tuple(self.units[column] for column in columns),
        )

    def converted(self, scale: Levels, offset: Levels) -> "Joints":
        """Return the values times `scale` plus `offset`. A joint that is scaled loses its declared unit."""
        units = tuple(unit if abs(factor) == 1 else None for unit, factor in zip(self.units, scale, strict=True))
        return replace(self, episodes=tuple(rows * scale + offset for rows in self.episodes), units=units)


def _outline_of(episodes: Sequence[Levels]) -> Outline:
    courses = [rows[(_MOMENTS * (len(rows) - 1)).round().astype(int)] for rows in episodes]
    return Outline(np.quantile(np.concatenate(episodes), QUANTILES, axis=0), np.median(courses, axis=0))


def _step_of(episodes: Sequence[Levels]) -> float:
    """Return the step that most episodes' values lie on. Each is tried alone, since an arm can be calibrated again."""
    steps = []
    for values in episodes:
        gaps = np.diff(np.unique(values.astype(np.float32)).astype(np.float64))
        if len(gaps) >= _MIN_LEVELS:
            counts = (near := gaps[gaps < _MAX_SKIPPED_STEPS * gaps.min()]) / gaps.min()
            is_on_a_grid = len(near) >= _MIN_LEVELS and np.abs(counts - counts.round()).max() < 0.05
            is_on_a_grid &= gaps.min() > 1e-5 * np.abs(values).max()  # float32 is a grid of its own
            steps.append(near.sum() / counts.round().sum() if is_on_a_grid else np.nan)
    found = np.array(steps)[np.isfinite(steps)]
    return float(np.median(found)) if 2 * len(found) > len(steps) else np.nan


def correlations(first: Levels, second: Levels) -> Levels:
    """Return the correlation of each column with the same one of the other table, or 0 if either is constant."""
    first, second = first - first.mean(axis=0), second - second.mean(axis=0)
    return np.asarray((first * second).sum(axis=0) / np.sqrt((first**2).sum(0) * (second**2).sum(0)).clip(1e-300))


def follows(action: Joints, state: Joints) -> Flags:
    """Flag the joints whose action stays close to their state, as a position target does."""
    if action.rows.shape != state.rows.shape:
        return np.zeros(len(action.names), bool)
    gaps = np.median(np.abs(action.rows - state.rows), axis=0)
    return np.asarray(gaps <= 0.2 * state.outline.widths(state.kinds))


def number_text(value: float) -> str:
    """Return a number with three significant digits, and no exponent if it is large."""
    return f"{value:.0f}" if abs(value) >= 100 else f"{value + 0.0:.3g}" if abs(value) >= 1e-4 else "0"
