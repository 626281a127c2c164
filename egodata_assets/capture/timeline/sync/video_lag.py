"""Measures a take's exported cameras against its joints, and against its main camera. No video is decoded for it."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from egodata_assets.analyzers.fingerprint import THUMBNAIL, THUMBNAIL_SIDE
from egodata_assets.capture.pictures.frame_changes import Frames
from egodata_assets.capture.streams.take import STATE
from egodata_assets.capture.timeline.clocks import AlignedStream, Timeline
from egodata_assets.capture.timeline.features import columns_for
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.records.lags import VideoLag
from egodata_assets.core.records.time import NS_PER_S, to_s
from egodata_assets.sync.lag import Lag, LagFit, LagWindow, Speeds, measure_lag

# An ordinary camera is two or three frames late at 30 fps, and a slow one by about a frame.
_USUAL_LIMIT_S, _USUAL_LIMIT_FRAMES = 0.15, 1.5
# These lead the positions by a quarter of a cycle, or do not show in the picture.
_NOT_A_POSITION = re.compile(r"(?i)(?<![a-z])q?vel|speed|effort|torque|force|current|accel|temp|status|flag|contact")


@dataclass(frozen=True)
class MeasuredLag:
    """A camera's lag over a whole take, and the windows of the take that show one on their own."""

    whole: VideoLag
    windows: tuple[LagWindow, ...]

    @classmethod
    def of(cls, compared: VideoLag, fit: LagFit) -> Self:
        """Fill in a record of what was compared with what the fit found."""
        found = {
            "lag_s": fit.lag.seconds if fit.lag else None,
            "sigma_s": fit.lag.sigma_s if fit.lag else None,
            "why_not": fit.why_not and str(fit.why_not),
            "step_s": round(fit.step_s, 6),
            "packed_scores": VideoLag.pack(fit.scores),
        }
        return cls(compared.model_copy(update=found), fit.windows)


def measure_video_lags(timeline: Timeline) -> list[MeasuredLag]:
    """Compare each exported camera with the measured state, if there is one, and each other camera with the main."""
    take, joints = timeline.take, _joint_speeds(timeline)
    exported = (timeline.streams.get(camera.name) for camera in take.exported_cameras.values())
    cameras = {c.signal.name: c for c in exported if c and THUMBNAIL in c.signal.measurements}
    if take.manifest.engine or not (joints or len(cameras) > 1):
        return []
    pictures = {name: _picture_speeds(camera) for name, camera in cameras.items()}
    fits = {name: measure_lag(speeds, joints[1]) for name, speeds in pictures.items()} if joints else {}
    lags = [_measured(timeline, cameras[name], joints[0], fit) for name, fit in fits.items()] if joints else []
    return [*lags, *_between_cameras(timeline, pictures, fits)]


def _between_cameras(timeline: Timeline, pictures: dict[str, Speeds], fits: dict[str, LagFit]) -> Iterator[MeasuredLag]:
    if not timeline.camera or (main := timeline.camera.signal.name) not in pictures:
        return
    for name in (name for name in pictures if name != main):
        fit = measure_lag(pictures[name], pictures[main])
        # Two views may have little in common, while each follows the joints.
        if fits and (ours := fits[name].lag) and (theirs := fits[main].lag):
            apart = Lag(round(ours.seconds - theirs.seconds, 4), round(math.hypot(ours.sigma_s, theirs.sigma_s), 4))
            fit = replace(fit, lag=apart, why_not=None)
        yield _measured(timeline, timeline.streams[name], main, fit)


def usual_limit_s(period_s: float) -> float:
    """Return the limit for a program with no `max_video_lag_ms`, given the time between frames."""
    return round(max(_USUAL_LIMIT_S, _USUAL_LIMIT_FRAMES * period_s), 3)


def _measured(timeline: Timeline, camera: AlignedStream, reference: str, fit: LagFit) -> MeasuredLag:
    limit_ms, name = timeline.take.program.thresholds.max_video_lag_ms, camera.signal.name
    compared = VideoLag(
        camera=name,
        reference=reference,
        is_of_cameras=reference in timeline.take.cameras,
        limit_s=usual_limit_s(to_s(camera.timing.period_ns)) if limit_ms is None else limit_ms / 1000,
        removed_s=round(to_s(timeline.removed_lags_ns.get(name, 0)), 4),
    )
    return MeasuredLag.of(compared, fit)


def _picture_speeds(camera: AlignedStream) -> Speeds:
    pictures = Frames.of(camera.signal).cells[camera.rows].reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE)
    return Speeds.of_pictures(camera.times_ns / NS_PER_S, pictures)


def _joint_speeds(timeline: Timeline) -> tuple[str, Speeds] | None:
    """Return the state's stream and its speeds. Commands will not do, since the robot's own latency is in them."""
    mapping = timeline.take.features.get(STATE)
    if not mapping or not (state := timeline.streams.get(mapping.stream)):
        return None
    if state.ticks is not None or state.signal.stream.picture:
        return None
    try:
        names = [name for name in columns_for(state.signal, mapping, STATE) if not _NOT_A_POSITION.search(name)]
    except BadDataError:  # reported by the `exportable` gate
        return None
    if not names:
        return None
    return mapping.stream, Speeds.of_joints(state.times_ns / NS_PER_S, np.column_stack([*map(state.column, names)]))
