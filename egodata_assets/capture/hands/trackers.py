"""Puts the hands of the estimator, an imported table or a device's tracking on the steps of the export."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from egodata_assets.analyzers.hands import columns
from egodata_assets.analyzers.hands.columns import POINTS, SIDES
from egodata_assets.capture.hands import depth
from egodata_assets.capture.hands.poses import HandCamera, HandPoses
from egodata_assets.capture.streams.take import Signal
from egodata_assets.capture.timeline.clocks import AlignedStream
from egodata_assets.capture.timeline.geometry.conversions import Vector
from egodata_assets.core.arrays import Integers
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.geometry.rotations import Numbers
from egodata_assets.core.geometry.transforms import Transform
from egodata_assets.core.records.hands import HandSource
from egodata_assets.core.records.time import NS_PER_S

_SAME_MOMENT_NS, _LONGEST_BLEND_NS = 2 * 10**6, 11 * 10**7
_SHORTEST_M, _LONGEST_M = 0.08, 0.3
_MIN_SHARE_IN_PICTURE = 0.5
_ARIA_FINGERS, _ARIA_JOINTS = ("index", "middle", "ring", "pinky"), ("proximal", "intermediate", "distal", "fingertip")
# Aria's names and MPS's numbers, in MediaPipe's order. Neither has the base of the thumb, so the wrist stands there.
_ARIA = ["wrist", "wrist", "thumb_intermediate", "thumb_distal", "thumb_fingertip"]
_ARIA += [f"{finger}_{joint}" for finger in _ARIA_FINGERS for joint in _ARIA_JOINTS]
_MPS = (5, 5, 6, 7, 0, 8, 9, 10, 1, 11, 12, 13, 2, 14, 15, 16, 3, 17, 18, 19, 4)
_LAYOUTS = (
    [f"{{side}}_{point}_{axis}" for point in POINTS for axis in "xyz"],
    [f"{{side}}_{point}_{axis}" for point in _ARIA for axis in "xyz"],
    [f"t{axis}_{{side}}_landmark_{number}_device" for number in _MPS for axis in "xyz"],
)


def from_estimator(signal: Signal, camera: HandCamera, method: str) -> HandPoses:
    """Return the estimator's hands in the frame that each step shows."""
    poses = HandPoses.empty(HandSource.ESTIMATOR, method, len(camera.frames))
    table = pl.read_parquet(signal.table, glob=False)
    rows = _rows_of(table["frame"].to_numpy(), camera.frames)
    poses.looked[:] = poses.used_later[:] = rows >= 0
    for number, side in enumerate(SIDES):
        pixels, joints = (
            table.select(names).to_numpy().reshape(len(table), len(POINTS), -1)
            for names in (columns.pixel_columns(side), columns.joint_columns(side))
        )
        poses.pixels[number], poses.joints[number] = _at(pixels, rows), _at(joints, rows)
        poses.confidence[number] = _at(table[columns.confidence_column(side)].to_numpy(), rows)
    return _unmirrored(poses, camera)


def from_table(signal: Signal, video: AlignedStream, camera: HandCamera) -> HandPoses:
    """Return an imported table's hands. Raise `BadDataError` if it cannot be about this video."""
    table, size = pl.read_parquet(signal.table, glob=False), np.array(camera.framing.picture.upright_size)
    model, table = next(iter(table["model"]), ""), table.filter(~pl.col("is_rivalled"))
    poses = HandPoses.empty(HandSource.TABLE, f"imported from {model or 'an unnamed estimator'}", len(camera.frames))
    poses.looked[:] = poses.used_later[:] = camera.frames >= 0
    shapes = {"pixels": (len(POINTS), 2), "joints": (len(POINTS), 3), "wrist": (3,), "size": (2,)}
    pixels, joints, wrists, sizes = (table[name].to_numpy().reshape(-1, *shape) for name, shape in shapes.items())
    pixels = (pixels + 0.5) * np.nan_to_num(size / sizes, nan=1)[:, None] - 0.5
    _check_table(signal.file.path, table, pixels, joints, video, size)
    for number, side in enumerate(SIDES):
        own = np.flatnonzero((table["side"] == side).to_numpy())
        if table["frame"].has_nulls():
            rows = _nearest_rows(table["time_s"].to_numpy(), own, video, camera.frames)
        else:
            rows = np.append(own, -1)[_rows_of(table["frame"].to_numpy()[own], camera.frames)]
        poses.pixels[number], poses.joints[number] = _at(pixels, rows), _at(joints - joints[:, :1], rows)
        poses.wrist[number], poses.confidence[number] = _at(wrists, rows), _at(table["confidence"].to_numpy(), rows)
    return _unmirrored(poses, camera)


def from_device(stream: AlignedStream, into_camera: Transform, camera: HandCamera) -> HandPoses:
    """Return a device's tracking at the moment of each step's frame. Raise `BadDataError` if it lacks some points."""
    signal, times_ns, wanted_ns = stream.signal, stream.times_ns, camera.times_ns
    layout = next((names for names in _LAYOUTS if any(_sides_in(names, signal))), None)
    if layout is None:
        raise BadDataError("it does not have the joints of every finger.")
    method = "tracked by the device" + ", with thumb_cmc midway from the wrist to thumb_mcp" * (layout != _LAYOUTS[0])
    poses = HandPoses.empty(HandSource.DEVICE, method, len(wanted_ns), signal.origin)
    before = np.searchsorted(times_ns, wanted_ns + _SAME_MOMENT_NS, side="right") - 1
    is_exact = (before >= 0) & (wanted_ns - times_ns[before] <= _SAME_MOMENT_NS)
    after = np.minimum(before + ~is_exact, len(times_ns) - 1)
    spans_ns = times_ns[after] - times_ns[before]
    is_between = (before >= 0) & (after > before) & (spans_ns <= _LONGEST_BLEND_NS)
    looked = (is_exact | is_between) & (camera.frames >= 0)
    shares = np.where(looked, is_between * (wanted_ns - times_ns[before]) / spans_ns.clip(1), np.nan)[:, None]
    first, second = (Vector.of(stream, positions) for positions in (before, after))
    blend = replace(first, numbers=first.numbers + shares * (second.numbers - first.numbers))
    for number, side in _sides_in(layout, signal):
        points = blend.metres([name.format(side=side) for name in layout], signal.name).reshape(-1, len(POINTS), 3)
        if layout != _LAYOUTS[0]:
            points[:, 1] = (points[:, 0] + points[:, 2]) / 2
        for name in {f"{side}_confidence", f"{side}_tracking_confidence"} & {*blend.names}:
            poses.confidence[number] = np.minimum(first.columns([name]), second.columns([name]))[:, 0]
        lengths_m = depth.hand_lengths_m(points)
        is_hand = (lengths_m >= _SHORTEST_M) & (lengths_m <= _LONGEST_M) & ~(poses.confidence[number] <= 0)
        points = np.where(is_hand[:, None, None], into_camera.apply(points) @ camera.turn.T, np.nan)
        poses.looked[number], poses.used_later[number] = looked, looked & (is_between | signal.has_hindsight)
        poses.pixels[number], poses.wrist[number] = camera.project(points), points[:, 0]
        poses.joints[number] = points - points[:, :1]
    return poses


def with_depth(poses: HandPoses, camera: HandCamera, reach: int) -> HandPoses:
    """Give a wrist to each hand that has none, from its size in the picture. Without a lens it stays unknown."""
    lacks_wrist = np.isnan(poses.wrist[..., :1, None])
    joints = np.where(lacks_wrist, depth.with_steady_size(poses.joints), poses.joints)
    wrists = poses.wrist.copy()
    for side in range(len(SIDES)) if camera.framing.lens else ():
        steps = np.flatnonzero(lacks_wrist[side, :, 0, 0] & np.isfinite(joints[side, :, 0, 0]))
        points = np.full(joints[side].shape, np.nan)
        points[steps] = depth.locate(joints[side, steps], camera.rays(poses.pixels[side, steps]))
        points = depth.with_steady_distance(points, reach)
        placed = np.isfinite(points[:, 0, 0])
        wrists[side, placed], joints[side, placed] = points[placed, 0], (points - points[:, :1])[placed]
    return replace(poses, joints=joints, wrist=wrists)


def _sides_in(layout: Sequence[str], signal: Signal) -> Iterator[tuple[int, str]]:
    for number, side in enumerate(SIDES):
        if {name.format(side=side) for name in layout} <= {*signal.numeric_columns}:
            yield number, side


def _unmirrored(poses: HandPoses, camera: HandCamera) -> HandPoses:
    """A model takes a left hand in a mirror for a right one, so swap the sides, and turn x back."""
    if not camera.is_mirrored:
        return poses
    joints, wrist = (values[::-1] * [-1, 1, 1] for values in (poses.joints, poses.wrist))
    return replace(poses, pixels=poses.pixels[::-1], joints=joints, wrist=wrist, confidence=poses.confidence[::-1])


def _rows_of(frames: Integers, wanted: Integers) -> Integers:
    """Return the row that has each wanted frame, or -1."""
    rows = np.full(max(frames.max(initial=0), wanted.max(initial=0)) + 2, -1)  # the last stands for frame -1
    rows[frames] = np.arange(len(frames))
    return rows[wanted]


def _nearest_rows(times_s: Numbers, own: Integers, video: AlignedStream, frames: Integers) -> Integers:
    """Return the row, among `own`, that is nearest to each frame and no more than about half an interval from it."""
    if not len(own):
        return np.full(len(frames), -1)
    stamps_ns = video.signal.column("time_ns")
    wanted_s = (stamps_ns[frames] - np.nanmin(stamps_ns)) / NS_PER_S
    own = own[np.argsort(times_s[own])]
    rows = own[np.searchsorted((times_s[own][1:] + times_s[own][:-1]) / 2, wanted_s)]
    is_near = np.abs(times_s[rows] - wanted_s) <= 0.55 * max(video.timing.period_ns / NS_PER_S, 1 / 30)
    return np.where(is_near & (frames >= 0), rows, -1)


def _at(values: Numbers, rows: Integers) -> Numbers:
    """Return these rows, with NaN for -1."""
    return np.concatenate([values, np.full((1, *values.shape[1:]), np.nan)])[rows]


def _check_table(
    path: str, table: pl.DataFrame, pixels: Numbers, joints: Numbers, video: AlignedStream, size: Integers
) -> None:
    frames, duration_s = video.signal.stream.samples, video.timing.duration_ns / NS_PER_S
    if (table["frame"] >= frames).any():
        raise BadDataError(
            f"{path} has frame {table['frame'].to_numpy().max()}, and the video's are 0 to {frames - 1}. Count from 0, "
            "or give `time_s` if the estimator ran at another rate."
        )
    if (table["time_s"] > duration_s + 0.1).any():
        raise BadDataError(
            f"{path} runs to {table['time_s'].to_numpy().max():g} s, and the video lasts {duration_s:.3f} s. "
            "Give seconds from the video's first frame."
        )
    if not len(table):
        return
    if np.abs(pixels).max() < 3:
        raise BadDataError(f"{path} has no pixel beyond 3. For shares of the picture, give `width` and `height` as 1.")
    if ((pixels > -0.5) & (pixels < size - 0.5)).all(axis=2).mean() < _MIN_SHARE_IN_PICTURE:
        raise BadDataError(
            f"{path} has most of its points outside the video's {size[0]}×{size[1]}. Give the `width` and `height` of "
            "the upright picture that the estimator saw."
        )
    lengths_m = depth.hand_lengths_m(joints)
    if np.isfinite(lengths_m).any() and not _SHORTEST_M <= (usual_m := np.nanmedian(lengths_m)) <= _LONGEST_M:
        raise BadDataError(
            f"{path} has hands that are {usual_m:.3g} m long. Give `joints` in metres, and in MediaPipe's order."
        )
