"""Says when a take is idle, by its joints or its picture. Trims and proposed bounds both come from here."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from egodata_assets.capture.streams.take import ACTION, STATE
from egodata_assets.capture.timeline.clocks import Timeline
from egodata_assets.core import idle
from egodata_assets.core.arrays import Flags, Levels
from egodata_assets.core.programs.export import FEEDBACK_KEYS
from egodata_assets.core.records.timeline import View

DONE = "next.done"
_JUMP = 0.05  # of a reward's range, in one step


def needs_picture(view: View, *, is_game: bool) -> bool:
    """Return whether the picture must rest too. Only a robot's commands show all that its operator does."""
    return is_game or ACTION not in view.features


def picture_change(timeline: Timeline, steps: pl.DataFrame) -> Levels | None:
    """Return how much the main camera's picture changes at each step, or None if that was not measured."""
    camera = timeline.camera
    if not camera or "change" not in camera.signal.numeric_columns or f"row.{camera.signal.name}" not in steps:
        return None
    rows = steps[f"row.{camera.signal.name}"].to_numpy()
    return np.where(rows >= 0, camera.signal.column("change")[rows], np.nan)


@dataclass(frozen=True)
class Activity:
    """What shows motion in a take, with a row for each step of its grid."""

    view: View
    steps: pl.DataFrame
    change: Levels | None
    is_game: bool

    @property
    def is_measured(self) -> bool:
        """Return whether the take has anything in which motion could be seen."""
        return self._has_numbers or self.change is not None

    def kept_steps(self, span: range) -> range | None:
        """Return an episode's steps without its idle start and end, or None if it is idle throughout."""
        rate_hz, rows = float(self.view.grid.rate_hz), slice(span.start, span.stop)
        moving = ~self._other_rests(rows)
        if self._has_numbers and (joints := idle.moving_span(*self._numbers(rows), rate_hz)):
            moving[joints.start : joints.stop] = True
        if not moving.any():
            return None
        steps = np.flatnonzero(moving | self._feedback_changes(rows))
        kept = idle.with_margins(range(int(steps[0]), int(steps[-1]) + 1), len(span), rate_hz)
        return kept and span[kept.start : kept.stop]

    def still_steps(self) -> Flags:
        """Flag every step of the take at which nothing moves."""
        still = self._other_rests(slice(None))
        if self._has_numbers:
            still &= idle.still_steps(*self._numbers(slice(None)), float(self.view.grid.rate_hz))
        return still

    @property
    def _has_numbers(self) -> bool:
        return STATE in self.view.features or ACTION in self.view.features

    def _numbers(self, rows: slice) -> tuple[Levels, Levels]:
        return self._values(STATE, rows), self._values(ACTION, rows)

    def _values(self, key: str, rows: slice) -> Levels:
        steps = self.steps[rows]
        if key not in self.view.features:
            return np.empty((len(steps), 0))
        return np.where(steps[f"valid.{key}"].to_numpy()[:, None], steps[key].to_numpy(), np.nan).astype(float)

    def _other_rests(self, rows: slice) -> Flags:
        """Flag the steps at which the picture rests, and no control of a game is held down."""
        still = np.ones(len(self.steps[rows]), bool)
        if self.change is not None:
            still &= idle.still_frames(self.change[rows], float(self.view.grid.rate_hz))
        if self.is_game and (feature := self.view.features.get(ACTION)):
            controls = self._values(ACTION, rows)[:, [name not in feature.command_names for name in feature.names]]
            still &= ~np.nan_to_num(controls).any(axis=1)
        return still

    def _feedback_changes(self, rows: slice) -> Flags:
        """Flag the steps at which a reward jumps or a success is declared. An export moves a final `next.done`."""
        changes = np.zeros(len(self.steps[rows]), bool)
        for key in (key for key in FEEDBACK_KEYS if key in self.view.features):
            values = self._values(key, rows)
            known = np.flatnonzero(np.isfinite(values).all(axis=1))
            known = known[known < len(values) - 1] if key == DONE else known
            if len(known) > 1:
                jumps = np.abs(np.diff(values[known], axis=0)) > _JUMP * np.ptp(values[known], axis=0)
                changes[known[1:]] |= jumps.any(axis=1)
        return changes
