"""Estimates labels from signals: attempts between idle stretches, hand visibility and gripper events."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from egodata_assets.capture.streams.take import ACTION, STATE
from egodata_assets.capture.timeline.activity import Activity, picture_change
from egodata_assets.capture.timeline.clocks import AlignedStream, Timeline
from egodata_assets.core.arrays import Flags, runs_of
from egodata_assets.core.geometry import lenses
from egodata_assets.core.geometry.rotations import Numbers
from egodata_assets.core.records.base import Origin
from egodata_assets.core.records.calibration import ExportedCamera
from egodata_assets.core.records.labels import ATTEMPT, Label, Layer, Method, Visibility
from egodata_assets.core.records.time import Interval
from egodata_assets.core.records.timeline import View

VERSION = 3
_NOT_A_POSITION = re.compile("(?<!tra)(?<!le)vel|effort|force|current")  # but not `travel` or `level`
_SHORTEST_ATTEMPT_S = 0.5
_MIN_TRAVEL = {"m": 0.005, "mm": 5, "rad": 0.05, "deg": 3}
_NEAR_AN_END = 0.25  # of a gripper's travel


class CannotAssistError(Exception):
    """A kind of label cannot be estimated for this take. The message says why."""


def estimate(layer: Layer, kind: str, text: str, span_ns: Iterable[int], method: Method, **details: Any) -> Label:
    """Return a label whose origin is `estimate`."""
    start_ns, end_ns = map(int, span_ns)
    values = {"start_ns": start_ns, "end_ns": end_ns, "origin": Origin.ESTIMATE, "method": method}
    return Label(layer=layer, kind=kind, text=text, **values, **details).named()


def estimate_bounds(
    timeline: Timeline, view: View, steps: pl.DataFrame, faults: Sequence[Interval], *, is_one_episode: bool = False
) -> list[Label]:
    """Propose attempts between idle stretches, or raise `CannotAssistError`. A dataset's episode is only trimmed.

    A gap in the actions, a cutscene or a fault ends an attempt even if it is shorter than `idle_s`.
    """
    grid, idle_s, is_game = view.grid, timeline.take.program.labels.idle_s, bool(timeline.take.manifest.engine)
    # A game's picture may move while nobody plays, so its controls alone divide it.
    streams = [view.features[key].stream for key in (STATE, ACTION) if key in view.features]
    change = picture_change(timeline, steps) if ACTION not in view.features else None
    activity = Activity(view, steps, change, is_game)
    if not activity.is_measured:
        raise CannotAssistError("it has no video, state or action in which to detect motion")
    source = streams[0] if streams else timeline.camera and timeline.camera.signal.name
    method = Method(name="idle stretches", settings={"stream": source, "idle_s": idle_s})
    if is_one_episode:
        kept = activity.kept_steps(range(grid.steps))
        spans = [(kept.start, kept.stop)] if kept and len(kept) < grid.steps else []
        return [estimate(Layer.EPISODE, ATTEMPT, "", map(grid.time_ns, span), method) for span in spans]
    paused = np.zeros(grid.steps, bool)
    for fault in faults:
        paused[max(grid.first_step_from(fault.start_ns) - 1, 0) : grid.first_step_from(fault.end_ns) + 1] = True
    if ACTION in view.features:
        for first, end in runs_of(~steps[f"valid.{ACTION}"].to_numpy()):
            paused[first:end] |= end - first > timeline.take.program.thresholds.gap_s * grid.rate_hz
    still = activity.still_steps()
    active = ~paused if still.all() else ~still
    for first, end in runs_of(~active):
        active[first:end] = end - first < idle_s * grid.rate_hz
    return [
        estimate(Layer.EPISODE, ATTEMPT, "", map(grid.time_ns, (first, end)), method)
        for first, end in runs_of(active & ~paused).tolist()
        if _SHORTEST_ATTEMPT_S * grid.rate_hz <= end - first < grid.steps
    ]


def estimate_hand_visibility(timeline: Timeline, view: View) -> list[Label]:
    """Label when each hand is visible, out of view or lost, or raise `CannotAssistError`.

    A tracker cannot tell why it lost a hand, so no label is ever `occluded`.
    """
    camera = next(iter(view.cameras.values()), None)
    tracked = [
        (stream, side, column)
        for stream in timeline.streams.values()
        for side in ("left", "right")
        for column in (f"{side}_confidence", f"{side}_tracking_confidence")
        if stream.signal.kind == "hands" and column in stream.signal.numeric_columns and len(stream.rows)
    ]
    if not tracked:
        raise CannotAssistError("no hand tracking is on its master clock")
    labels = []
    for stream, side, column in tracked:
        confidence = stream.column(column)
        edges_ns = np.append(stream.times_ns, stream.end_ns)
        is_tracked = (confidence > 0) & (np.diff(edges_ns) <= 2.5 * stream.timing.period_ns)
        in_picture = _in_picture(stream, side, camera)
        seen = is_tracked if in_picture is None else is_tracked & in_picture
        settings = {"stream": stream.signal.name, "seen_by": "the device" if in_picture is None else "the main camera"}
        method = Method(name="device tracking", model=timeline.take.device.get("format"), settings=dict(settings))
        states = {Visibility.VISIBLE: seen, Visibility.OUT_OF_VIEW: is_tracked & ~seen}
        for visibility, flags in (states | {Visibility.TRACKING_LOST: ~is_tracked}).items():
            for first, end in runs_of(flags):
                mean_confidence = (
                    None if visibility is Visibility.TRACKING_LOST else min(round(confidence[first:end].mean(), 3), 1)
                )
                text = f"{side} hand {visibility.replace('_', ' ')}"
                details = {"hand": side, "visibility": visibility, "confidence": mean_confidence}
                labels.append(estimate(Layer.EVENT, "hand_visibility", text, edges_ns[[first, end]], method, **details))
    return labels


def _in_picture(stream: AlignedStream, side: str, camera: ExportedCamera | None) -> Flags | None:
    """Flag the samples in which any landmark projects into the exported image. Return None without a calibration."""
    signal = stream.signal
    columns = [name for name, unit in signal.stream.units.items() if unit == "m" and side in name.split("_")]
    matrix = camera and camera.T_camera_from.get(signal.stream.frame or "")
    if not (camera and camera.lens and matrix and columns) or len(columns) % 3:
        return None
    points = np.column_stack([stream.column(name) for name in columns]).reshape(len(stream.rows), -1, 3)
    pixels = lenses.project(camera.lens, points @ np.array(matrix)[:3, :3].T + np.array(matrix)[:3, 3])
    corner, size = np.split(np.array(camera.content_box), 2)
    return np.asarray(((pixels >= corner) & (pixels < corner + size)).all(axis=2).any(axis=1))


def estimate_gripper_events(timeline: Timeline, view: View) -> list[Label]:
    """Label each opening and closing of a measured gripper, or raise `CannotAssistError`. Commands are not used."""
    action = view.features.get(ACTION)
    commanded = set(timeline.take.features[ACTION].fields) if action else set()
    grippers = [
        (stream, column)
        for stream in timeline.streams.values()
        if stream.signal.kind != "action" and not stream.signal.tick_hz and len(stream.rows) > 1
        for column in stream.signal.numeric_columns
        if stream.signal.kind == "gripper" or "gripper" in column.lower()
        if not (action and action.stream == stream.signal.name and (column in commanded or not commanded))
        if not _NOT_A_POSITION.search(column.lower())
    ]
    if not grippers:
        raise CannotAssistError("no measured column has `gripper` in its name")
    labels = []
    for stream, column in grippers:
        direction = "open_high" if "width" in column.lower() else action and action.meaning and action.meaning.gripper
        words = {"open_high": ("closes", "opens"), "closed_high": ("opens", "closes")}.get(
            direction or "", ("reading falls", "reading rises")
        )
        method = Method(name="gripper travel", settings={"stream": stream.signal.name, "column": column})
        hand = next((side for side in ("left", "right") if side in column.lower()), None)
        values = stream.column(column)
        known = np.isfinite(values)
        for first, last, rises in _crossings(values[known], stream.signal.stream.units.get(column)):
            span = stream.times_ns[known][[first, last]]
            labels.append(estimate(Layer.EVENT, "gripper", f"gripper {words[rises]}", span, method, hand=hand))
    return labels


def _crossings(values: Numbers, unit: str | None) -> Iterator[tuple[int, int, bool]]:
    """Yield (last sample near one end of the travel, first sample near the other, whether it rises)."""
    if len(values) < 2:
        return
    low, high = np.percentile(values, [1, 99])
    min_travel = _MIN_TRAVEL.get(unit or "", 0.05 * max(abs(low), abs(high)))
    if high - low <= max(min_travel, 10 * np.median(np.abs(np.diff(values)))):
        return
    shares = (values - low) / (high - low)
    at_an_end = np.flatnonzero((shares < _NEAR_AN_END) | (shares > 1 - _NEAR_AN_END))
    is_high = shares[at_an_end] > 0.5
    for index in np.flatnonzero(np.diff(is_high)):
        yield int(at_an_end[index]), int(at_an_end[index + 1]), bool(is_high[index + 1])
