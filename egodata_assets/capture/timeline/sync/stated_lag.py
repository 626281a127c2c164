"""Removes the lag that a person states for a take's video.

The main camera keeps its times, so that labels and privacy marks stay on their frames. The other streams move.
"""

from dataclasses import replace
from fractions import Fraction

from egodata_assets.capture.streams.take import STATE, Signal, Take
from egodata_assets.capture.timeline.clocks import AlignedStream, Timeline, steady_rate_hz
from egodata_assets.capture.timeline.sync.comparison import Purpose
from egodata_assets.core.errors import some_of
from egodata_assets.core.programs.export import DepthMap, SegmentationMap
from egodata_assets.core.records.lags import STATED_LAG, stated_lags
from egodata_assets.core.records.time import NS_PER_S


def without_stated_lag(timeline: Timeline) -> Timeline:
    """Move the streams by the manifest's `video_lag_ms`, or add a clock fault if it cannot be applied."""
    take, stated = timeline.take, stated_lags(timeline.take.manifest.video_lag_ms)
    if not stated or not take.camera:
        return timeline
    if take.manifest.engine:
        return _with_fault(timeline, f"A game is aligned by its ticks, so `{STATED_LAG}` does not apply. Remove it.")
    if unknown := sorted(stated.keys() - {"", *take.cameras}):
        return _with_fault(
            timeline, f"`{STATED_LAG}` names {some_of(unknown)}, and the cameras are {some_of(take.cameras)}."
        )
    lags_ns = {
        name: _in_whole_steps(take, camera, stated.get(name, stated.get("", 0)))
        for name, camera in take.cameras.items()
    }
    shifts_ns = {
        name: lags_ns[take.camera.name] - lags_ns.get(_camera_of(timeline, stream.signal) or "", 0)
        for name, stream in timeline.streams.items()
    }
    streams = {name: _moved(stream, shifts_ns[name]) for name, stream in timeline.streams.items()}
    used = [*(camera.name for camera in take.exported_cameras.values()), *take.mapped_streams]
    used_ns = [0, *(shifts_ns.get(name, 0) for name in used)]
    return replace(timeline, streams=streams, removed_lags_ns=lags_ns, margins_ns=(max(used_ns), -min(used_ns)))


def _with_fault(timeline: Timeline, fault: str) -> Timeline:
    return replace(timeline, clock_faults=(*timeline.clock_faults, fault))


def _in_whole_steps(take: Take, camera: Signal, lag_ms: float) -> int:
    """Round a lag to the faster of the camera's and the joints' samples. A part of one would cost a whole step."""
    state = take.signals.get(take.features[STATE].stream) if STATE in take.features else None
    rate_hz = max((steady_rate_hz(take, signal) or 0 for signal in (camera, state) if signal), default=0) or 1000
    return round(Fraction(round(lag_ms * rate_hz / 1000) * NS_PER_S) / rate_hz)


def _camera_of(timeline: Timeline, signal: Signal) -> str | None:
    """Name the camera that a stream stays with: depth, sound, and whatever was aligned by measuring it do."""
    take = timeline.take
    if signal.stream.picture:
        return signal.name
    maps: list[DepthMap | SegmentationMap] = [*take.depths.values(), *take.segmentations.values()]
    depth = next((recipe for recipe in maps if recipe.stream == signal.name), None)
    measured = {take.signals[link.stream].clock for link in timeline.compared(Purpose.OFFSET) if link.is_known}
    is_mapped = signal.name in take.mapped_streams and signal.kind in ("state", "command")
    if not (depth or signal.kind in ("depth", "segmentation", "audio") or (signal.clock in measured and not is_mapped)):
        return None
    beside = [camera for camera in take.cameras.values() if camera.source == signal.source]
    camera = take.named(depth.camera) if depth else beside[0] if len(beside) == 1 else take.camera
    return camera.name if camera else None


def _moved(stream: AlignedStream, shift_ns: int) -> AlignedStream:
    if not shift_ns:
        return stream
    arrivals_ns = None if stream.arrivals_ns is None else stream.arrivals_ns + shift_ns
    method = f"{stream.method}, moved by `{STATED_LAG}`"
    return replace(stream, times_ns=stream.times_ns + shift_ns, arrivals_ns=arrivals_ns, method=method)
