"""A take's export grid, and which sample of each stream every step takes."""

import math

import numpy as np

from egodata_assets.capture.signals.timing import Integers
from egodata_assets.capture.timelines.clocks import Placed, Timeline, steady_rate_hz
from egodata_assets.capture.timelines.resample import (
    Picks,
    grid_over,
    latest_at_or_before,
    on_their_own_tick,
    step_times_ns,
)
from egodata_assets.core.records.time import NS_PER_S, Grid
from egodata_assets.sources.readers.game_session import ACTIONS

_MOST_STEPS_OF_TICKS = 8  # a video that is further from its ticks is held by `video_length`


def export_grid(timeline: Timeline) -> Grid | None:
    lead, take = timeline.lead, timeline.take
    rate_hz = lead and lead.timing.period_ns and (take.program.export.fps or steady_rate_hz(take, lead.signal))
    if not lead or not rate_hz:
        return None
    start_ns = int(lead.known_ns[0])
    return grid_over(start_ns, start_ns + lead.timing.duration_ns, rate_hz)


def is_too_sparse(timeline: Timeline, grid: Grid) -> bool:
    """One wild timestamp must not cost days of encoding the same frame."""
    return not timeline.lead or grid.steps > 20_000 + 60 * len(timeline.lead.rows)


def moments_ns(timeline: Timeline, grid: Grid) -> Integers:
    """When each step is. One that shows a game's new frame is on that frame's tick, so it gets no other's action."""
    steps_ns, camera = step_times_ns(grid), timeline.camera
    if not camera or camera.tick_times_ns is None:
        return steps_ns
    frames = picks_of(timeline, camera, grid)
    return np.minimum.accumulate(np.where(frames.valid, camera.tick_times_ns[frames.positions], steps_ns)[::-1])[::-1]


def picks_of(timeline: Timeline, placed: Placed, grid: Grid) -> Picks:
    steps_ns = moments_ns(timeline, grid) if placed.tick_times_ns is None else step_times_ns(grid)
    if placed.signal.name == ACTIONS and placed.signal.tick_hz:
        return on_their_own_tick(steps_ns, placed.times_ns, placed.signal.tick_hz)
    max_age_ns = max(math.ceil(NS_PER_S / grid.rate_hz), placed.timing.period_ns)
    return latest_at_or_before(steps_ns, placed.known_ns, max_age_ns, placed.resolution_ns)


def action_ticks(timeline: Timeline, actions: Placed, grid: Grid) -> Integers:
    """For each step, the position of the action on each tick from its own to the next step's, or -1.

    There are as many columns as the fullest step needs, which after a late frame is more than usual.
    """
    tick_hz = actions.signal.tick_hz
    assert tick_hz and actions.ticks is not None and timeline.first_tick is not None
    own = timeline.first_tick + np.floor((moments_ns(timeline, grid) + 2) * float(tick_hz / NS_PER_S)).astype(np.int64)
    usual = math.ceil(tick_hz / grid.rate_hz)
    ends = np.append(own[1:], own[-1] + usual)
    wanted = own[:, None] + np.arange(np.clip((ends - own).max(), usual, _MOST_STEPS_OF_TICKS * usual))
    positions = np.searchsorted(actions.ticks, wanted, side="right") - 1
    return np.where((actions.ticks[positions] == wanted) & (wanted < ends[:, None]), positions, -1)
