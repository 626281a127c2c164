"""Reads one episode's frames and signals, as they would be exported and only as rights and privacy allow."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from egodata_assets.capture import ledger
from egodata_assets.capture.episodes.cutting import steps_outside
from egodata_assets.capture.hands.features import HANDS
from egodata_assets.capture.retargeting.retarget import RETARGETING, steps_of
from egodata_assets.core.errors import EgodataError, counted, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.state import CaptureState, Episode
from egodata_assets.core.records.time import NS_PER_S, Grid
from egodata_assets.core.records.timeline import Layout, View
from egodata_assets.operations.edit_targets import choose
from egodata_assets.pipeline import handoff, staleness
from egodata_assets.pipeline.handoff import RefusedError
from egodata_assets.pipeline.redacted_frames import redacted_frames
from egodata_assets.pipeline.run import user_programs


@dataclass(frozen=True)
class FoundEpisode:
    """An episode as it was when it was looked up."""

    capture: str
    episode: Episode
    layout: Layout
    is_dropped: bool
    view: str  # its key in the lake


def find_episode(lake: Lake, name: str) -> FoundEpisode:
    """Return the one episode that a name stands for. A capture's name will do if it has only one."""
    ((capture, ids),) = choose(lake, [name]).items()
    state = ledger.current_state(lake, capture)[1]
    if state is None:
        raise EgodataError(f"{capture} has not been processed yet. Run `egodata run`.")
    episodes = [episode for episode in _episodes(state) if ids is None or episode.id in ids]
    if len(episodes) > 1:
        listed = some_of(episode.id for episode in episodes)
        raise EgodataError(f"{name!r} has {counted(len(episodes), 'episode')}. Name one of them: {listed}.")
    if not episodes or not state.layout:
        reasons = (item.reason for item in state.left_out if ids is None or item.episode in ids)
        raise EgodataError(f"{name!r} has no episode to read. {state.reason or next(reasons, '')}".strip())
    return FoundEpisode(capture, episodes[0], state.layout, episodes[0] not in state.episodes, state.records["view"])


def read_frames(lake: Lake, found: FoundEpisode, frames: range, camera: str) -> Iterator[NDArray[np.uint8]]:
    """Yield an episode's redacted frames, counted from its first. The call itself raises if they may not be seen."""
    programs = user_programs()
    backlog = staleness.backlog(lake, programs, columns=staleness.STALENESS_COLUMNS)
    _, grid = _cleared(lake, found, backlog)
    times_ns = [grid.time_ns(found.episode.first_step + frame) for frame in frames]
    try:
        decoded = redacted_frames(lake, programs, backlog, found.capture, times_ns, camera=camera, with_bars=True)
    except RefusedError as error:
        raise RefusedError(f"The frames of {found.capture} cannot be read: {error}") from None
    return (frame.rgb for frame in decoded)


def read_signals(lake: Lake, found: FoundEpisode) -> pl.DataFrame:
    """Return a row for each frame of an episode, with its time, each feature's vector, and each key's mask."""
    state, _ = _cleared(lake, found, staleness.backlog(lake, user_programs(), columns=staleness.STALENESS_COLUMNS))
    view, table = steps_of(
        lake, lake.pinned(found.view, View), state.records.get(RETARGETING), state.records.get(HANDS)
    )
    steps = pl.DataFrame(table.slice(found.episode.first_step, found.episode.steps))
    return steps.select(
        pl.int_range(pl.len()).alias("frame"),
        (pl.col("time_ns") / NS_PER_S).alias("time_s"),
        *map(steps.get_column, view.features),
        *(steps.get_column(f"valid.{key}") for key in (*view.cameras, *view.features)),
    )


def _episodes(state: CaptureState) -> list[Episode]:
    return [*state.episodes, *(dropped.episode for dropped in state.dropped)]


def _cleared(lake: Lake, found: FoundEpisode, backlog: staleness.Backlog) -> tuple[CaptureState, Grid]:
    """Return the capture's state now, if the episode may be read and is still what was looked up."""
    try:
        if not ledger.exists(lake, found.capture):
            raise RefusedError("it was erased.")
        state = handoff.cleared_for_signals(lake, user_programs(), backlog, found.capture)
        steps = [episode.step_range for episode in _episodes(state) if episode.id == found.episode.id]
        if (state.records["view"], steps, state.layout) != (found.view, [found.episode.step_range], found.layout):
            raise RefusedError("it has changed since it was looked up. Get it again with `project.episode`.")
        grid = lake.pinned(found.view, View).result.grid
        if not steps_outside(state.privacy.cuts, np.array(found.episode.step_range), grid).all():
            raise RefusedError("a part of it was cut for privacy.")
    except RefusedError as error:
        raise RefusedError(f"Episode {found.episode.id} of {found.capture} cannot be read: {error}") from None
    return state, grid
