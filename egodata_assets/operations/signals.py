"""Arranges every signal of a take as plots: what is exported, and each stream as it was recorded."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from egodata_assets.analyzers import motion
from egodata_assets.capture.hands.features import HANDS
from egodata_assets.capture.retargeting.retarget import RETARGETING
from egodata_assets.capture.streams.joint_pairs import pairs_of
from egodata_assets.capture.streams.take import ACTION, STATE
from egodata_assets.capture.timeline import view as views
from egodata_assets.capture.timeline.clocks import AlignedStream, Timeline
from egodata_assets.capture.timeline.resample import step_times_ns
from egodata_assets.core.arrays import Integers, runs_of
from egodata_assets.core.errors import UsageError
from egodata_assets.core.geometry.rotations import Numbers
from egodata_assets.core.lake import Derived, Lake
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.embodiment import Retargeting
from egodata_assets.core.records.hands import Hands
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.time import Interval, to_s
from egodata_assets.core.records.timeline import Feature, View
from egodata_assets.pipeline.run import CaptureRun

_MOST_POINTS, _LEAST_POINTS, _MOST_VALUES = 1200, 100, 40_000  # of a line, and of all the lines of a group
_GAP_PERIODS, _LEAST_STEPS_TO_PAIR = 2.5, 20
_AXIS = re.compile(r"(.*?)[_.]?(?<![a-z])([xyzw])(_px|_m)?")
_MOTION_UNITS = {"shift_x": "widths/frame", "shift_y": "widths/frame", "roll": "rad/frame"}


@dataclass(frozen=True)
class Plot:
    """Lines that share one scale. They are NaN where there is no value."""

    name: str
    unit: str | None
    lines: Mapping[str, Numbers]
    commands: Sequence[str] = ()  # what its values stand for, if they number a game's commands


@dataclass(frozen=True)
class Group:
    """The plots of one feature or stream, which are read only when they are asked for."""

    key: str
    title: str
    about: str
    read: Callable[[], tuple[Integers, list[Plot]]]  # with the time of each row
    is_main: bool = False


@dataclass(frozen=True)
class Signals:
    """The signals of a capture whose state is up to date."""

    lake: Lake
    programs: Programs
    state: CaptureState

    def groups(self) -> Iterator[Group]:
        """Yield the state against the action first, and then the picture's motion, by which mouse look is judged."""
        features = {key: feature for key, (feature, _) in self._features.items()}
        if is_paired := STATE in features and ACTION in features:
            yield Group("joints", "State and action", "as exported", self._state_and_action, is_main=True)
        elif ACTION in features:
            yield Group(ACTION, "Action", "as exported", partial(self._feature, ACTION), is_main=True)
        camera = self._timeline.camera
        if camera and motion.Motion.name in camera.signal.analyses and "shift_x" in camera.signal.numeric_columns:
            read = partial(self._stream, camera, motion.COLUMNS[:3], _MOTION_UNITS)
            yield Group("picture", "Motion of the picture", f"estimated in {camera.signal.name}", read, is_main=True)
        for key in (key for key in features if key != ACTION and not (is_paired and key == STATE)):
            yield Group(key, key.removeprefix("observation."), "as exported", partial(self._feature, key))
        for name, stream in self._timeline.streams.items():
            signal = stream.signal
            if signal.kind != "gps" and signal.numeric_columns and len(stream.rows):
                about = "measured in each picture" if signal.stream.picture else f"{signal.kind}, as recorded"
                read = partial(self._stream, stream, signal.numeric_columns, signal.stream.units)
                yield Group(f"stream:{name}", name, about, read)

    def not_plotted(self) -> dict[str, str]:
        """Return why each stream that is in no group has no plot."""
        exported, reasons = {feature.stream for feature, _ in self._features.values()}, {}
        for name, signal in self._timeline.take.signals.items():
            if signal.kind == "gps":
                reasons[name] = "it tells where the recording was made"
            elif not signal.stream.samples:
                reasons[name] = "it has no samples"
            elif name not in self._timeline.streams:
                reasons[name] = "it is not on the master clock"
            elif not signal.numeric_columns and name not in exported:
                reasons[name] = "it has no columns of numbers"
        return reasons

    def plots(self, key: str, window: Interval) -> dict[str, Any]:
        """Return one group's plots within a window, with few enough points to draw.

        Where rows are joined, a line keeps the least and the greatest value, so that no spike is lost. It has a gap
        wherever any of the joined rows has no value. What privacy cut is a gap too.
        """
        if not (group := next((group for group in self.groups() if group.key == key), None)):
            raise UsageError(f"{self.state.id} has no signal {key!r}.")
        times_ns, plots = group.read()
        first, end = np.searchsorted(times_ns, [window.start_ns, window.end_ns]).tolist()
        rows = slice(max(first - 1, 0), end + 1)
        times_ns, is_cut = times_ns[rows], np.zeros(len(times_ns[rows]), bool)
        for cut in self.state.privacy.cuts:
            is_cut[slice(*np.searchsorted(times_ns, [cut.start_ns, cut.end_ns]))] = True
        points = np.clip(_MOST_VALUES // max(sum(len(plot.lines) for plot in plots), 1), _LEAST_POINTS, _MOST_POINTS)
        stride = -(-len(times_ns) // int(points)) or 1
        firsts = np.arange(0, len(times_ns), stride)

        def line(name: str, values: Numbers) -> dict[str, Any]:
            values = np.where(is_cut | ~np.isfinite(values[rows]), np.nan, values[rows])
            low, high = (each.reduceat(values, firsts) for each in (np.fmin, np.fmax))
            gaps = runs_of(np.logical_or.reduceat(np.isnan(values), firsts)).tolist()
            return {"name": name, "low": _rounded(low), "high": _rounded(high) if stride > 1 else None, "gaps": gaps}

        return {
            "times_s": (times_ns[firsts] / 1e9).round(6).tolist(),
            "end_s": to_s(int(times_ns[-1] + (np.median(np.diff(times_ns)) if len(times_ns) > 1 else 0))),
            "plots": [
                {"name": plot.name, "unit": plot.unit, "commands": plot.commands}
                | {"lines": [line(*item) for item in plot.lines.items()]}
                for plot in plots
            ],
        }

    @cached_property
    def _timeline(self) -> Timeline:
        return CaptureRun(self.lake, self.programs, self.state.id).timeline

    @cached_property
    def _features(self) -> dict[str, tuple[Feature, Derived[Any]]]:
        records, kinds = self.state.records, {"view": View, HANDS: Hands, RETARGETING: Retargeting}
        tables: list[Derived[Any]] = [self.lake.pinned(records[n], kind) for n, kind in kinds.items() if n in records]
        return {key: (feature, table) for table in tables for key, feature in table.result.features.items()}

    @cached_property
    def _step_times_ns(self) -> Integers:
        return step_times_ns(self.lake.pinned(self.state.records["view"], View).result.grid)

    def _columns(self, key: str) -> dict[str, Numbers]:
        feature, record = self._features[key]
        table = pl.read_parquet(self.lake.payload(record, views.TABLE), columns=[key, f"valid.{key}"], glob=False)
        values = np.where(table[f"valid.{key}"].to_numpy()[:, None], table[key].to_numpy(), np.nan)
        return dict(zip(feature.names, values.T, strict=True))

    def _feature(self, key: str) -> tuple[Integers, list[Plot]]:
        return self._step_times_ns, self._with_commands(_by_axes(self._columns(key), self._features[key][0].units), key)

    def _with_commands(self, plots: Sequence[Plot], key: str) -> list[Plot]:
        feature = self._features[key][0]
        return [replace(p, commands=feature.commands) if p.name in feature.command_names else p for p in plots]

    def _state_and_action(self) -> tuple[Integers, list[Plot]]:
        states, actions = self._columns(STATE), self._columns(ACTION)
        state_units, action_units = (self._features[key][0].units for key in (STATE, ACTION))
        period_s = float(1 / self.lake.pinned(self.state.records["view"], View).result.grid.rate_hz)
        commands = {
            joint: command
            for joint, command in _commands_by_joint(states, actions, period_s).items()
            if len({state_units.get(joint), action_units.get(command)} - {None}) < 2
        }
        plots = [
            Plot(
                joint if commands.get(joint, joint) == joint else f"{joint} / {commands[joint]}",
                state_units.get(joint),
                {"state": values} | ({"action": actions[commands[joint]]} if joint in commands else {}),
            )
            for joint, values in states.items()
        ]
        alone = (name for name in actions if name not in commands.values())
        plots += [Plot(name, action_units.get(name), {"action": actions[name]}) for name in alone]
        return self._step_times_ns, self._with_commands(plots, ACTION)

    def _stream(
        self, stream: AlignedStream, names: Sequence[str], units: Mapping[str, str]
    ) -> tuple[Integers, list[Plot]]:
        """A row with no values follows each sample that the next is late for, so that no line bridges a gap."""
        intervals_ns = np.diff(stream.times_ns)
        period_ns = int(np.median(intervals_ns[intervals_ns > 0])) if intervals_ns.any() else 0
        late = np.flatnonzero(intervals_ns > _GAP_PERIODS * period_ns) + 1
        columns = {name: np.insert(stream.column(name), late, np.nan) for name in names}
        return np.insert(stream.times_ns, late, stream.times_ns[late - 1] + period_ns), _by_axes(columns, units)


def _commands_by_joint(
    states: Mapping[str, Numbers], actions: Mapping[str, Numbers], period_s: float
) -> dict[str, str]:
    """Pair by name, or else by which joint is seen to follow which target. A speed shares no scale with a position."""
    if by_name := {name: name for name in states if name in actions}:
        return by_name
    state, action = (np.column_stack([*each.values()]).astype(np.float64) for each in (states, actions))
    known = np.isfinite(state).all(axis=1) & np.isfinite(action).all(axis=1)
    if known.sum() < _LEAST_STEPS_TO_PAIR:
        return {}
    pairs = pairs_of(action[known], state[known], [*actions], [*states], period_s)
    return {[*states][pair.state]: [*actions][pair.action] for pair in pairs if pair.gain is None}


def _by_axes(columns: Mapping[str, Numbers], units: Mapping[str, str]) -> list[Plot]:
    """Put the axes of one vector, such as `gyro_x` and `gyro_y`, on one plot."""
    vectors: dict[tuple[str, str | None, bool], dict[str, str]] = {}
    for name in columns:
        axis = _AXIS.fullmatch(name)
        own = vectors.setdefault((axis[1] + (axis[3] or "") if axis else name, units.get(name), bool(axis)), {})
        own[axis[2] if axis and axis[2] not in own else name] = name
    plots = []
    for (stem, unit, _), own in vectors.items():
        lines = {label * (len(own) > 1): columns[name] for label, name in own.items()}
        plots.append(Plot(stem if stem and len(own) > 1 else ", ".join(own.values()), unit, lines))
    return plots


def _rounded(values: Numbers) -> list[float | None]:
    """Keep five digits of how far a line travels, however far from zero it is."""
    known = values[np.isfinite(values)].astype(np.float64)
    size = (np.ptp(known) or np.abs(known).max()) if len(known) else 0
    digits = int(np.clip(5 - np.log10(size or 1), 0, 30))
    return [None if math.isnan(value) else round(value, digits) for value in values.tolist()]
