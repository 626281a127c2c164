"""Chooses a take's export grid, and the sample that each step takes from each stream."""

import math
from fractions import Fraction
from functools import cached_property

import numpy as np

from egodata_assets.capture.streams.timing import ROUNDING_NS
from egodata_assets.capture.timeline.clocks import AlignedStream, Timeline, steady_rate_hz
from egodata_assets.capture.timeline.resample import (
    Picks,
    grid_over,
    latest_at_or_before,
    mark_fresh,
    pick_in_sequence,
    pick_on_tick,
    step_times_ns,
)
from egodata_assets.core.arrays import Integers
from egodata_assets.core.records.time import NS_PER_S, Grid
from egodata_assets.sources.readers.game_session import ACTIONS

_SAME_RATE = 0.05
_MAX_STEPS_OF_TICKS = 8  # a longer gap between frames fails `video_length`


def export_grid(timeline: Timeline) -> Grid | None:
    """Return the grid that spans the lead stream, at the program's rate or the stream's. None if it has no rate."""
    lead, take = timeline.lead, timeline.take
    rate_hz = lead and lead.timing.period_ns and (take.program.export.fps or steady_rate_hz(take, lead.signal))
    if not lead or not rate_hz:
        return None
    start_ns = int(lead.known_ns[0])
    return grid_over(start_ns, start_ns + lead.timing.duration_ns, rate_hz)


def is_too_sparse(timeline: Timeline, grid: Grid) -> bool:
    """Return whether the grid has far more steps than samples, as one corrupt timestamp would cause."""
    return not timeline.lead or grid.steps > 20_000 + 60 * len(timeline.lead.rows)


class Schedule:
    """The time of each step, and the sample that it takes from each stream. No step uses a later sample."""

    def __init__(self, timeline: Timeline, grid: Grid) -> None:
        self.timeline, self.grid, self._even_ns = timeline, grid, step_times_ns(grid)
        self._sequences: dict[str, tuple[Integers, Integers] | None] = {}

    @cached_property
    def moments_ns(self) -> Integers:
        """Return each step's time: the grid's, or later if it waited for a sample. In a game, its frame's tick."""
        take, camera = self.timeline.take, self.timeline.camera
        if camera and camera.tick_times_ns is not None:
            frames = self.picks(camera)
            on_ticks_ns = np.where(frames.valid, camera.tick_times_ns[frames.positions], self._even_ns)
            return np.minimum.accumulate(on_ticks_ns[::-1])[::-1]
        names = [*(exported.name for exported in take.exported_cameras.values()), *take.mapped_streams]
        exported = () if take.manifest.engine else filter(None, map(self.timeline.streams.get, names))
        return np.asarray(
            np.max([self._even_ns, *(sequence[1] for sequence in map(self._in_sequence, exported) if sequence)], axis=0)
        )

    def picks(self, stream: AlignedStream) -> Picks:
        """Return the sample that each step takes from a stream, and whether that sample is new."""
        # A camera follows the even grid, so that mapping another feature never changes its clip.
        steps_ns = (
            self._even_ns if stream.signal.stream.picture or stream.tick_times_ns is not None else self.moments_ns
        )
        if stream.signal.name == ACTIONS and stream.signal.tick_hz:
            return pick_on_tick(steps_ns, stream.times_ns, stream.signal.tick_hz)
        sequence = self._in_sequence(stream)
        positions = sequence[0] if sequence else latest_at_or_before(steps_ns, stream.known_ns, stream.resolution_ns)
        return mark_fresh(positions, steps_ns, stream.known_ns, math.ceil(NS_PER_S / self.grid.rate_hz))

    def ticks_in(self, tick_hz: Fraction) -> Integers:
        """Return each step's tick, counted from the start of the master clock."""
        return np.asarray(np.floor((self.moments_ns + ROUNDING_NS) * float(tick_hz / NS_PER_S)), np.int64)

    def action_ticks(self, actions: AlignedStream) -> Integers:
        """Return, for each step, the position of the action on each of its ticks, or -1.

        There are as many columns as the longest step has ticks, which is more than usual after a late frame.
        """
        tick_hz, first_tick = actions.signal.tick_hz, self.timeline.first_tick
        assert tick_hz and actions.ticks is not None and first_tick is not None
        step_ticks = first_tick + self.ticks_in(tick_hz)
        usual = math.ceil(tick_hz / self.grid.rate_hz)
        ends = np.append(step_ticks[1:], step_ticks[-1] + usual)
        wanted = step_ticks[:, None] + np.arange(np.clip((ends - step_ticks).max(), usual, _MAX_STEPS_OF_TICKS * usual))
        positions = np.searchsorted(actions.ticks, wanted, side="right") - 1
        return np.where((actions.ticks[positions] == wanted) & (wanted < ends[:, None]), positions, -1)

    def _in_sequence(self, stream: AlignedStream) -> tuple[Integers, Integers] | None:
        """Apply `pick_in_sequence` to a stream at the grid's rate, or a camera at a multiple of it. Else None."""
        signal = stream.signal
        if signal.name not in self._sequences:
            self._sequences[signal.name] = None
            if stream.ticks is None and (rate_hz := steady_rate_hz(self.timeline.take, signal)):
                stride = max(round(rate_hz / self.grid.rate_hz), 1) if signal.stream.picture else 1
                if abs(rate_hz / self.grid.rate_hz / stride - 1) <= _SAME_RATE:
                    self._sequences[signal.name] = pick_in_sequence(
                        self._even_ns,
                        stream.known_ns,
                        NS_PER_S / self.grid.rate_hz / stride,
                        stride,
                        stream.resolution_ns,
                    )
        return self._sequences[signal.name]
