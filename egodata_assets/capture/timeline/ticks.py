"""Aligns a game session's logs and frames by the engine's tick."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import polars as pl

from egodata_assets.capture.streams.take import Signal, Take
from egodata_assets.capture.streams.timing import ticks_to_ns
from egodata_assets.capture.timeline.clocks import (
    ASSUMED,
    LOOKED_UP,
    MASTER,
    AlignedStream,
    Timeline,
    sort_by_time,
    steady_rate_hz,
)
from egodata_assets.core.arrays import Integers
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.records.time import NS_PER_S
from egodata_assets.sources.readers.game_session import ACTIONS
from egodata_assets.sources.readers.image_sequences import LOSSLESS_KINDS
from egodata_assets.sync.traces import Numbers


def align_by_ticks(take: Take, tick_hz: Fraction) -> Timeline:
    """Align a game's logs by their ticks, and its video by the look-up table or, if none is stated, by its rate."""
    logs = {name: signal for name, signal in take.signals.items() if signal.tick_hz and signal.stream.samples}
    ticks = {name: sort_by_time(*signal.stamps) for name, signal in logs.items()}
    camera, fault = take.camera, None
    if camera and take.lookup:
        try:
            frame_ticks = _frame_ticks(camera, take.lookup)
        except BadDataError as error:
            fault = str(error)
        else:
            ticks[camera.name] = (camera.stamps[0], frame_ticks)
    starts = [int(ticks[name][1][0]) for name in (ACTIONS, camera.name if camera else "") if name in ticks]
    if not starts:
        return Timeline(take, lookup_fault=fault)
    zero = min(starts)
    streams = {
        name: AlignedStream(logs[name], rows, ticks_to_ns(stamps - zero, tick_hz), 0, MASTER, stamps)
        for name, (rows, stamps) in ticks.items()
        if name in logs
    }
    if camera and camera.name in ticks:
        rows, stamps = ticks[camera.name]
        sampled_ns = ticks_to_ns(stamps - zero, tick_hz)
        slots_ns = _frame_slots(sampled_ns, tick_hz, steady_rate_hz(take, camera) or tick_hz)
        streams[camera.name] = AlignedStream(camera, rows, slots_ns, 0, LOOKED_UP, stamps, sampled_ns)
    elif camera and take.manifest.engine and not take.manifest.engine.pts_to_tick:
        rows, times_ns = sort_by_time(*camera.stamps)
        streams[camera.name] = AlignedStream(camera, rows, times_ns - times_ns[0], camera.stream.resolution_ns, ASSUMED)
    return _with_other_views(Timeline(take, streams, zero, fault))


def without_delay(timeline: Timeline, tick_hz: Fraction, delays_ns: Numbers | float, method: str) -> Timeline:
    """Move a capture card's frames to the ticks that they show, and drop those outside the action log."""
    camera, actions = timeline.camera, timeline.streams.get(ACTIONS)
    if not camera or not actions or actions.ticks is None or timeline.first_tick is None:
        return timeline
    shown_ns, zero = camera.sampled_ns - delays_ns, timeline.first_tick
    # Round the delay by itself, so that one near half a tick does not repeat and skip ticks by turns.
    shifts = np.round((camera.sampled_ns - shown_ns) * float(tick_hz / NS_PER_S))
    recorded_ticks = (
        zero + np.round(camera.sampled_ns * float(tick_hz / NS_PER_S)) if camera.ticks is None else camera.ticks
    )
    ticks = np.maximum.accumulate((recorded_ticks - shifts).astype(np.int64))
    if (inside := (ticks >= actions.ticks[0]) & (ticks <= actions.ticks[-1])).sum() < 2:
        return replace(timeline, lookup_fault=f"Less its delay, no frame of {camera.signal.file.path} has an action.")
    sampled_ns = ticks_to_ns(ticks[inside] - zero, tick_hz)
    slots_ns = _frame_slots(sampled_ns, tick_hz, steady_rate_hz(timeline.take, camera.signal) or tick_hz)
    moved = AlignedStream(camera.signal, camera.rows[inside], slots_ns, 0, method, ticks[inside], sampled_ns)
    moved = replace(moved, first_ns=round(shown_ns[0]))
    return _with_other_views(replace(timeline, streams=timeline.streams | {camera.signal.name: moved}))


def _with_other_views(timeline: Timeline) -> Timeline:
    """Align other cameras, depth and segmentation frame for frame with the main video."""
    camera, streams, fault = timeline.camera, dict(timeline.streams), timeline.lookup_fault
    for name, signal in timeline.take.signals.items():
        if camera and signal is not camera.signal and (signal.stream.picture or signal.kind in LOSSLESS_KINDS):
            if signal.stream.samples == camera.signal.stream.samples:
                streams[name] = replace(camera, signal=signal)
            else:
                fault = f"{signal.file.path} has {signal.stream.samples:,} frames, unlike {camera.signal.file.path}."
    return replace(timeline, streams=streams, lookup_fault=fault)


def _frame_slots(tick_times_ns: Integers, tick_hz: Fraction, rate_hz: Fraction) -> Integers:
    """Return each frame's time at the video's even rate: the slot after the last frame's, unless frames were dropped.

    Ticks are too coarse for this: at 30 fps on 35 Hz ticks the frames are rounded, and at 60 fps on 30 Hz they share
    ticks.
    """
    frame_ns, tick_ns = float(NS_PER_S / rate_hz), float(NS_PER_S / tick_hz)
    is_rounded = (tick_hz / rate_hz).denominator > 1
    slack_ns = tick_ns - 10 if is_rounded else frame_ns / 2 + 10
    earliest = np.ceil((tick_times_ns - tick_times_ns[0] - slack_ns) / frame_ns).astype(np.int64).clip(0)
    order = np.arange(len(earliest))
    return int(tick_times_ns[0]) + ticks_to_ns(np.maximum.accumulate(earliest - order) + order, rate_hz)


def _frame_ticks(camera: Signal, lookup: Signal) -> Integers:
    """Return each frame's tick from the look-up table. Raise `BadDataError` if the table does not fit the video."""
    key, table = lookup.stream.label, pl.read_parquet(lookup.table, glob=False)
    stamps = camera.series("pts" if "pts" in pl.read_parquet_schema(camera.reader_table) else "time_ns")
    frames = stamps.to_frame("pts").with_row_index("frame_index").cast(pl.Int64)
    ticks = frames.join(table, on=key, how="left", maintain_order="left")["tick"]
    sizes = f"{lookup.file.path} has {len(table):,} rows for the {len(frames):,} frames of {camera.file.path}"
    if ticks.null_count():
        first = ticks.is_null().arg_true()[0]
        raise BadDataError(f"{sizes}, and none for frame {first} ({key} {frames[key][first]}).")
    if len(table) != len(frames):
        raise BadDataError(f"{sizes}, so it cannot be told which frames were lost.")
    if len(back := np.flatnonzero(np.diff(ticks.to_numpy()) < 0)):
        raise BadDataError(f"{lookup.file.path}: the tick runs back at frame {back[0] + 1}.")
    return ticks.to_numpy()
