"""Compares a game's controls with its camera and its picture, and finds a capture card's delay."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from egodata_assets.capture.streams.take import ACTION
from egodata_assets.capture.timeline import features
from egodata_assets.capture.timeline.clocks import AlignedStream, Timeline
from egodata_assets.capture.timeline.sync.comparison import Comparer, Comparison, Purpose
from egodata_assets.capture.timeline.sync.signals import between_frames, is_later
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.programs.export import FeatureMap
from egodata_assets.core.records.time import NS_PER_S
from egodata_assets.sources.readers.game_session import ACTIONS
from egodata_assets.sync.matching import Matcher, Method
from egodata_assets.sync.traces import Numbers, Trace

_LOOK = Method("look input against camera yaw", 0, 0.9, 0.5, 0.2, reach_s=3, enough_evidence=6)
_PAN = replace(_LOOK, name="look input against the picture's pan", least_fit=0.4)
_MOVE = replace(_LOOK, name="move input against the camera's motion")
_YAW = replace(_PAN, name="camera yaw against the picture's pan")
_ONSETS = Method("input onsets against animation onsets", 0, 1, 0.35, 0, reach_s=3)
_FLASH = Method("a flash on button-down", 0, 0, 0.4, 0, reach_s=3, window_s=15)
_YAW_FIELD = re.compile(r"(^|[._])(yaw|heading|angle)(_?(deg|rad)\w*)?$", re.IGNORECASE)
_POSITION_FIELD = re.compile(r"^((\w+\.)?(pos(ition|e)?|loc(ation)?)[._][xyz012]|[xyz])$", re.IGNORECASE)
_MAX_CONTROLS, _MIN_SAMPLES = 12, 20


@dataclass(frozen=True)
class GameSync:
    """The sync measurements of one game session."""

    comparer: Comparer
    timeline: Timeline

    def test_claim(self) -> list[Comparison]:
        """Test the recorder's claim that logs and video share one tick. Stop at the first effect that matches."""
        comparisons = []
        if self._yaw and self._pan:
            matcher = Matcher(self._pan[1], self._yaw[1], _YAW)
            comparisons.append(
                self.comparer.compare(Purpose.VIDEO, (self._pan[0].signal, self._yaw[0].signal), matcher)
            )
        for purpose, effect, method in self._effects():
            comparisons += (tried := self._with_controls(purpose, effect, method))
            if any(comparison.is_known for comparison in tried):
                break
        return comparisons

    def _effects(self) -> Iterator[tuple[Purpose, tuple[AlignedStream, Trace] | None, Method]]:
        """Yield the effects of input, most reliable first. With momentum, it is acceleration that follows input."""
        yield Purpose.ACTIONS, self._yaw, _LOOK
        yield Purpose.ACTIONS, (moves := self._moves()), _MOVE
        yield Purpose.ACTIONS, _acceleration(moves), _MOVE
        yield Purpose.ACTIONS, self._pan, _PAN
        yield Purpose.ACTIONS, _acceleration(self._pan), _PAN
        yield Purpose.ANIMATION, self._picture("change"), _ONSETS

    def measure_delay(self) -> list[Comparison]:
        """Measure a capture card's delay from a flash on button-down, or else from look input against the pan.

        A flash shows at the moment of the press. A turn shows `response_ticks` after its input.
        """
        flashes, comparisons = self._picture("flash"), []
        if flashes and self._controls:
            actions, edges_s, values = self._controls
            buttons = values[:, np.isin(values, (0, 1)).all(axis=0)]
            if (presses := np.diff(buttons, axis=0).clip(0)).any():
                matcher = Matcher(flashes[1], Trace.of_amounts(edges_s[:-1], presses), _FLASH)
                comparisons.append(self.comparer.compare(Purpose.DELAY, (flashes[0].signal, actions.signal), matcher))
        if not any(comparison.is_known for comparison in comparisons):
            comparisons += self._with_controls(Purpose.DELAY, self._pan, _PAN)
        return comparisons

    def _with_controls(
        self, purpose: Purpose, effect: tuple[AlignedStream, Trace] | None, method: Method
    ) -> list[Comparison]:
        if not effect or not self._controls:
            return []
        actions, edges_s, values = self._controls
        assert actions.signal.tick_hz
        if purpose is Purpose.ANIMATION:  # an animation may follow a hold, a press or a release
            changes = np.diff(values := values[:, : _MAX_CONTROLS // 3], axis=0, prepend=values[:1])
            values = np.hstack([values, changes > 0, changes < 0])
            values = values[:, values.std(axis=0) > 0]
        matcher = Matcher(effect[1], Trace.of_amounts(edges_s, values / values.std(axis=0)), method)
        comparison = self.comparer.compare(purpose, (effect[0].signal, actions.signal), matcher)
        # In a trace, an action spans from its tick to the next, so it already appears one tick later.
        game = self.timeline.take.program.game
        shows_after = game.animation_ticks if purpose is Purpose.ANIMATION else None
        ticks = game.response_ticks if shows_after is None else shows_after
        return [replace(comparison, expected_s=float((1 - ticks) / actions.signal.tick_hz))]

    @cached_property
    def _controls(self) -> tuple[AlignedStream, Numbers, Numbers] | None:
        """Return the action stream, its tick edges and its busiest controls, with each command as a button."""
        take, actions = self.timeline.take, self.timeline.streams.get(ACTIONS)
        if not actions or not actions.signal.tick_hz or actions.timing.instants < _MIN_SAMPLES:
            return None
        later = is_later(actions.times_ns / NS_PER_S)
        rows, times_s = actions.rows[later], actions.times_ns[later] / NS_PER_S
        mapping = take.features.get(ACTION)
        mapping = mapping if mapping and mapping.stream == ACTIONS else FeatureMap(stream=ACTIONS)
        with suppress(BadDataError):  # reported by the `exportable` gate
            wanted, inverse = np.unique(rows, return_inverse=True)
            controls = features.values_of(actions.signal, mapping, ACTION, take.program.game, wanted)
            values = controls.numbers[inverse]
            if controls.commands:
                commonest = np.argsort(-np.bincount(values[:, -1].astype(int)))[:_MAX_CONTROLS]
                values = np.column_stack([values[:, :-1], values[:, -1:] == commonest])
            changes = (np.diff(values, axis=0) != 0).sum(axis=0)
            if len(busiest := np.argsort(-changes, kind="stable")[: min(_MAX_CONTROLS, (changes > 0).sum())]):
                return actions, np.append(times_s, times_s[-1] + float(1 / actions.signal.tick_hz)), values[:, busiest]
        return None

    @cached_property
    def _yaw(self) -> tuple[AlignedStream, Trace] | None:
        stated = self.timeline.take.program.game.yaw
        for log, times_s, names, angles in self._logged(
            re.compile(f"^{re.escape(stated)}$") if stated else _YAW_FIELD, 1
        ):
            circle = 360 if "deg" in names[0].lower() or np.nanmax(np.abs(angles)) > 6.3 else 2 * np.pi
            turns = (np.diff(angles, axis=0) + circle / 2) % circle - circle / 2
            return log, Trace.of_amounts(times_s, _without_jumps(turns))
        return None

    def _moves(self) -> tuple[AlignedStream, Trace] | None:
        for log, times_s, _, positions in self._logged(_POSITION_FIELD, 3):
            return log, Trace.of_amounts(times_s, _without_jumps(np.diff(positions, axis=0)))
        return None

    def _logged(
        self, pattern: re.Pattern[str], limit: int
    ) -> Iterator[tuple[AlignedStream, Numbers, list[str], Numbers]]:
        """Yield the first `limit` fields that match, with their times, from the camera log and the state log."""
        for log in filter(None, map(self.timeline.streams.get, ("camera", "state"))):
            if not log.signal.tick_hz or not log.signal.stream.one_per_tick:
                continue
            if names := [name for name in next(features.log_rows(log.signal))[2] if pattern.search(name)][:limit]:
                rows = (map(row.get, names) for _, _, row in features.log_rows(log.signal))
                values = np.array(
                    [[v if isinstance(v, int | float) and abs(v) < 1e12 else np.nan for v in row] for row in rows]
                )
                later = is_later(log.times_ns / NS_PER_S)
                if np.isfinite(values := values[log.rows[later]]).all(axis=1).sum() >= _MIN_SAMPLES:
                    yield log, log.times_ns[later] / NS_PER_S, names, values

    @cached_property
    def _pan(self) -> tuple[AlignedStream, Trace] | None:
        return self._picture("shift_x")

    def _picture(self, column: str) -> tuple[AlignedStream, Trace] | None:
        camera = self.timeline.camera
        if not camera or column not in camera.signal.numeric_columns:
            return None
        # Frames that share a tick add up.
        times_s = camera.sampled_ns / NS_PER_S
        amounts = between_frames(camera.signal.column(column)[:, None], camera.rows)
        if len(firsts := np.flatnonzero(is_later(times_s))) < _MIN_SAMPLES:
            return None
        amounts = np.add.reduceat(amounts[: firsts[-1]], firsts[:-1])
        return camera, Trace.of_amounts(times_s[firsts], amounts)


def _without_jumps(moves: Numbers) -> Numbers:
    """Replace very large moves with NaN. A respawn moves the camera without any input."""
    sizes = np.linalg.norm(moves, axis=1, keepdims=True)
    return np.where(sizes > 10 * np.quantile(sizes[sizes > 0], 0.9), np.nan, moves) if (sizes > 0).any() else moves


def _acceleration(effect: tuple[AlignedStream, Trace] | None) -> tuple[AlignedStream, Trace] | None:
    if effect is None:
        return None
    speeds, known = effect[1].means(edges_s := effect[1].edges_s)
    changes = np.diff(np.where(known[:, None], speeds, np.nan), axis=0)
    sizes = np.abs(changes[np.abs(changes) > 0])
    limit = 2 * np.quantile(sizes, 0.75) if len(sizes) else 0  # hitting a wall stops a body faster than any input
    return effect[0], Trace.of_amounts(edges_s[1:], np.where(np.abs(changes) > limit, np.nan, changes))
