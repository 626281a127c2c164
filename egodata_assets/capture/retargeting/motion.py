"""Computes the pose of a hand or a handheld gripper at each step, in the robot's base frame."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

import numpy as np

from egodata_assets.capture.retargeting.hands import SeenHand, hand_points, refuse_two_hands
from egodata_assets.capture.retargeting.still_camera import refuse_a_moving_camera
from egodata_assets.capture.streams.poses import rotations_in
from egodata_assets.capture.timeline.clocks import AlignedStream
from egodata_assets.capture.timeline.geometry.camera_rig import CameraRig, frames_of, is_static_link
from egodata_assets.capture.timeline.geometry.conversions import Vector
from egodata_assets.capture.timeline.resample import latest_at_or_before
from egodata_assets.capture.timeline.steps import Schedule
from egodata_assets.core.arrays import Flags, Integers, runs_of
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.geometry.rotations import Numbers, slerp
from egodata_assets.core.geometry.transforms import FrameGraph, FrameLink, Transform

BASE, TCP = "base", "tcp"
_SAME_MOMENT_NS, _LONGEST_BLEND_NS, _PERIODS_TO_LOSS = 2 * 10**6, 11 * 10**7, 1.5
_MIN_GAP_M = 0.01  # between fingertips, for the line through them to mean anything


@dataclass(frozen=True)
class Motion:
    """A grasp's pose and width at each step. A row is NaN unless the step has a new, tracked sample."""

    source: Literal["hand", "handheld gripper"]
    stream: AlignedStream
    positions: Integers  # of each step's sample in its stream
    is_lost: Flags
    grasp: Numbers
    approach: Numbers  # along the fingers
    across: Numbers  # from finger to finger; NaN where that is not known
    width_m: Numbers | None  # None if the source has none at all
    confidence: Numbers
    landmarks: dict[str, Numbers] = field(default_factory=dict)
    has_hindsight: bool = False
    is_placed_by_guess: bool = False
    is_depth_from_size: Flags | bool = False

    def smoothed(self, steps_each_way: int) -> "Motion":
        """Return the motion smoothed by a triangular window, which narrows so that it never reaches across a gap."""

        def smooth(rows: Numbers) -> Numbers:
            result = rows.copy()
            for first, end in runs_of(~self.is_lost):
                steps = first + np.flatnonzero(np.isfinite(rows[first:end].reshape(end - first, -1)).all(axis=1))
                for step in steps:
                    reach = min(steps_each_way, step - steps[0], steps[-1] - step)
                    near = steps[slice(*np.searchsorted(steps, [step - reach, step + reach + 1]))]
                    result[step] = np.average(rows[near], axis=0, weights=reach + 1 - np.abs(near - step))
            return result

        vectors = {name: smooth(getattr(self, name)) for name in ("grasp", "approach", "across")}
        width_m = None if self.width_m is None else smooth(self.width_m)
        return replace(self, **vectors, width_m=width_m, has_hindsight=True)  # type: ignore[arg-type]


class Tracker:
    """Extracts a `Motion` from a hand-tracking or gripper-pose stream, or from a hand in a camera's picture."""

    def __init__(
        self, schedule: Schedule, camera_rig: CameraRig, stream: AlignedStream, seen: SeenHand | None = None
    ) -> None:
        """With `seen`, the stream is the camera that the hand was seen by."""
        self._schedule, self._camera_rig, self._stream = schedule, camera_rig, stream
        self._transfer, picks = camera_rig.take.program.transfer, schedule.picks(stream)
        self._positions, self._is_new = picks.positions, picks.valid
        self._seen, self._has_hindsight = seen, seen.has_hindsight if seen else stream.signal.has_hindsight

    def motion(self, home: Numbers) -> Motion:
        """Return the motion in the robot's base frame. `home` is where the robot's tool starts."""
        signal, transfer = self._stream.signal, self._transfer
        pose = frames_of(self._camera_rig.take, signal) if signal.kind != "hands" and not transfer.points else None
        frames, into = self._frames(), transfer.place_in or BASE
        if self._seen:
            pose, confidence, into_base = None, self._seen.confidence, self._from_camera(frames, into)
            landmarks = {name: into_base.apply(points) for name, points in self._seen.points.items()}
            grasp, approach, across, width_m = _gripper_of(landmarks, transfer.fingers_m)
        elif pose:
            tool = frames.between(into, TCP)
            landmarks, confidence, width_m = {}, np.full(len(self._positions), np.nan), self._width_m()
            grasp, approach = tool.translation, tool.rotation[..., 2]
            across = tool.rotation[..., 0]
            if grasp.ndim < 2:
                raise BadDataError(
                    f"Nothing that moves lies between `{into}` and `{TCP}`. Check {signal.name}'s `frame`."
                )
        else:
            refuse_two_hands(signal)
            points, confidence = hand_points(Vector.of(self._stream, self._positions), signal.name, transfer)
            if not signal.stream.frame:
                raise BadDataError(
                    f"Nothing says in which frame the points of {signal.name} are. Give the stream a `frame`."
                )
            landmarks = dict(
                zip(points, map(frames.between(into, signal.stream.frame).apply, points.values()), strict=True)
            )
            grasp, approach, across, width_m = _gripper_of(landmarks, transfer.fingers_m)
        is_lost = self._is_stale(self._stream, self._positions) | ~np.isfinite(grasp + approach).all(axis=1)
        is_lost |= np.linalg.norm(approach, axis=1) < _MIN_GAP_M
        if width_m is not None:
            is_lost |= ~np.isfinite(width_m)
        kept = np.where(self._is_new & ~is_lost, 1.0, np.nan)
        placement = (
            _placement(grasp * kept[:, None], approach, home) if transfer.place_in else Transform(BASE, BASE, np.eye(4))
        )
        start = next(iter(placement.apply(grasp[kept == 1])), np.zeros(3))

        def moved(points: Numbers) -> Numbers:
            return (start + (placement.apply(points) - start) * transfer.scale) * kept[:, None]

        return Motion(
            "handheld gripper" if pose else "hand",
            self._stream,
            self._positions,
            is_lost,
            moved(grasp),
            approach @ placement.rotation.T * kept[:, None],
            across @ placement.rotation.T * kept[:, None],
            None if width_m is None else width_m * kept,
            confidence * kept,
            {name: moved(grasp) + (points_m - grasp) @ placement.rotation.T for name, points_m in landmarks.items()},
            self._has_hindsight,
            bool(transfer.place_in),
            self._seen.is_depth_from_size if self._seen else False,
        )

    def _from_camera(self, frames: FrameGraph, into: str) -> Transform:
        """Return the camera's pose. If no pose stream is in that chain, the camera must stand still."""
        frame = self._camera_rig.frame_of(self._stream.signal)
        is_joined = into in (frame, *frames.joined_to(frame))
        has_pose_stream = set(frames.joined_to(frame)) != set(self._camera_rig.frames().joined_to(frame))
        if frames.between(into, frame).matrix.ndim == 2 if is_joined else not has_pose_stream:
            refuse_a_moving_camera(self._stream, self._camera_rig.take.program.thresholds.slip_share)
        return frames.between(into, frame)

    def _is_stale(self, stream: AlignedStream, positions: Integers) -> Flags:
        ages_ns = self._schedule.moments_ns - stream.known_ns[positions]
        return (positions < 0) | (ages_ns > _PERIODS_TO_LOSS * stream.timing.period_ns)

    def _width_m(self) -> Numbers | None:
        named = self._transfer.width
        grippers = (stream for stream in self._schedule.timeline.streams.values() if stream.signal.kind == "gripper")
        if not (aligned_stream := self._schedule.timeline.streams.get(named) if named else next(grippers, None)):
            if named:
                raise BadDataError(
                    f"The program takes the gripper's width from `{named}`, which is not on the master clock."
                )
            return None
        positions = self._schedule.picks(aligned_stream).positions
        vector = Vector.of(aligned_stream, positions)
        if len(vector.names) != 1:
            raise BadDataError(
                f"{aligned_stream.signal.name} has {len(vector.names)} columns, and a gripper's width is one."
            )
        return np.where(
            self._is_stale(aligned_stream, positions),
            np.nan,
            vector.metres(vector.names, aligned_stream.signal.name)[:, 0],
        )

    def _frames(self) -> FrameGraph:
        """Return the frame graph, preferring the source's own pose stream and then the fastest ones."""
        take, streams = self._camera_rig.take, self._schedule.timeline.streams.values()
        moving = [
            FrameLink(*frames, partial(self._pose, aligned_stream, frames))
            for aligned_stream in sorted(
                streams, key=lambda stream: (stream is not self._stream, stream.timing.period_ns)
            )
            if (frames := frames_of(take, aligned_stream.signal)) and not is_static_link(aligned_stream.signal)
            if aligned_stream.timing.instants
            and rotations_in(aligned_stream.signal, aligned_stream.signal.numeric_columns)
        ]
        return self._camera_rig.frames(moving)

    def _pose(self, stream: AlignedStream, frames: tuple[str, str]) -> Transform:
        """Interpolate a pose at the time of each step's hand sample, since the head keeps moving until the step."""
        signal, times_ns, wanted_ns = stream.signal, stream.times_ns, self._stream.times_ns[self._positions]
        before = latest_at_or_before(wanted_ns, times_ns, stream.resolution_ns)
        is_exact = (before >= 0) & (wanted_ns - times_ns[before] <= _SAME_MOMENT_NS)
        after = np.minimum(before + ~is_exact, len(times_ns) - 1)
        spans_ns = times_ns[after] - times_ns[before]
        is_between = (before >= 0) & (after > before) & (spans_ns <= _LONGEST_BLEND_NS)
        rotations = rotations_in(signal, signal.numeric_columns)
        first, second = (
            Vector.of(stream, positions).pose(frames, rotations, signal.name) for positions in (before, after)
        )
        shares = np.where(is_exact, 0, np.where(is_between, (wanted_ns - times_ns[before]) / spans_ns.clip(1), np.nan))
        self._has_hindsight |= signal.has_hindsight or bool(is_between.any())
        position = first.translation + shares[:, None] * (second.translation - first.translation)
        return Transform.of(*frames, slerp(first.rotation, second.rotation, shares), position)


def _gripper_of(points: dict[str, Numbers], fingers_m: float) -> tuple[Numbers, Numbers, Numbers, Numbers | None]:
    if "palm" in points:
        return points["palm"], points["palm"] - points["wrist"], np.full(points["palm"].shape, np.nan), None
    grasp, across = (points["thumb"] + points["index"]) / 2, points["index"] - points["thumb"]
    gap_m = np.linalg.norm(across, axis=1, keepdims=True)
    across = np.where(gap_m >= _MIN_GAP_M, across / gap_m.clip(_MIN_GAP_M), np.nan)
    return grasp, grasp - points["wrist"], across, (gap_m[:, 0] - fingers_m).clip(0)


def _placement(grasp: Numbers, approach: Numbers, home: Numbers) -> Transform:
    """Return the upright transform that puts the first grasp at the robot's home, pointing away from its base."""
    first = int(np.isfinite(grasp[:, 0]).argmax())
    turn = np.nan_to_num(np.arctan2(home[1], home[0]) - np.arctan2(approach[first, 1], approach[first, 0]))
    rotation = np.array([[np.cos(turn), -np.sin(turn), 0], [np.sin(turn), np.cos(turn), 0], [0, 0, 1]])
    return Transform.of(BASE, "", rotation, home - rotation @ np.nan_to_num(grasp[first]))
