"""A robot's state and action as arrays on the master clock, as its files have them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from egodata_assets.capture.streams.joint_pairs import Pair, pairs_of
from egodata_assets.capture.streams.jumps import continuous
from egodata_assets.capture.streams.take import ACTION, STATE, Signal
from egodata_assets.capture.timeline.clocks import Timeline
from egodata_assets.capture.timeline.features import columns_for
from egodata_assets.core.arrays import Flags, Integers, Levels, runs_of
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.records.base import Origin
from egodata_assets.core.records.time import NS_PER_S, Interval

_MIN_SAMPLES = 10
_LARGEST = 1e38


@dataclass(frozen=True)
class Series:
    """The rows of a state or an action in which every value is a number."""

    key: str
    signal: Signal
    names: tuple[str, ...]
    times_ns: Integers
    values: Levels

    @cached_property
    def period_s(self) -> float:
        """Return the usual time between its samples."""
        return float(np.median(np.diff(self.times_ns))) / NS_PER_S

    @property
    def intervals(self) -> Levels:
        """Return the times between its samples, in units of the usual one."""
        return np.diff(self.times_ns) / NS_PER_S / self.period_s

    @cached_property
    def motion(self) -> Levels:
        """Return its values without the jumps that only change how a rotation is written."""
        return continuous(self.values)

    def at(self, times_ns: Integers, values: Levels) -> Levels:
        """Return the rows of `values` that are nearest to each of these times."""
        return values[np.searchsorted(self.times_ns[:-1] + np.diff(self.times_ns) // 2, times_ns)]

    def stretches(self, runs: Iterable[tuple[int, int]]) -> list[Interval]:
        """Return the times of these runs of samples, with those that touch joined."""
        flags: Flags = np.zeros(len(self.times_ns), bool)
        for first, end in runs:
            flags[first:end] = True
        period_ns = round(self.period_s * NS_PER_S)
        return [
            Interval(start_ns=int(self.times_ns[first]), end_ns=int(self.times_ns[end - 1]) + period_ns)
            for first, end in runs_of(flags)
        ]


@dataclass(frozen=True)
class Joints:
    """A take's state and action. Either is None if it is absent, very short, an estimate or a game's."""

    state: Series | None
    action: Series | None

    @classmethod
    def of(cls, timeline: Timeline) -> "Joints":
        """Read the streams that the take exports as its state and its action."""
        state, action = _series(timeline, STATE), _series(timeline, ACTION)
        return cls(state, action)

    @cached_property
    def reached(self) -> Levels:
        """Return the state's motion at the action's times. It has no columns unless there are both."""
        if not (self.state and self.action):
            return np.zeros((0, 0))
        return self.state.at(self.action.times_ns, self.state.motion)

    @cached_property
    def pairs(self) -> list[Pair]:
        """Return which value of the state each value of the action drives."""
        if not (self.state and self.action):
            return []
        return pairs_of(self.action.motion, self.reached, self.action.names, self.state.names, self.action.period_s)


def _series(timeline: Timeline, key: str) -> Series | None:
    mapping = timeline.take.features.get(key)
    stream = timeline.streams.get(mapping.stream) if mapping else None
    if not (mapping and stream) or stream.ticks is not None or stream.signal.origin is Origin.ESTIMATE:
        return None
    if stream.signal.kind in ("pose", "hands", "imu"):  # these have gates of their own
        return None
    try:
        columns = {name: stream.column(name) for name in columns_for(stream.signal, mapping, key)}
    except BadDataError:  # reported by the `exportable` gate
        return None
    names = tuple(name for name, values in columns.items() if (np.abs(values) < _LARGEST).mean() > 0.5)
    if not names:
        return None
    values = np.column_stack([columns[name] for name in names])
    is_usable = (np.abs(values) < _LARGEST).all(axis=1) & (np.diff(stream.times_ns, prepend=stream.times_ns[0] - 1) > 0)
    if is_usable.sum() < _MIN_SAMPLES:
        return None
    return Series(key, stream.signal, names, stream.times_ns[is_usable], values[is_usable])
