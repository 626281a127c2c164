"""Extracts the signals that two streams can have in common: image motion, rotation and sound."""

import re
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np
import polars as pl

from egodata_assets.capture.pictures.frame_changes import Frames
from egodata_assets.capture.pictures.still_runs import repeated_frames, stills_in
from egodata_assets.capture.streams.poses import rotations_in
from egodata_assets.capture.streams.take import Signal, Take
from egodata_assets.capture.timeline.sound import began_before_ns
from egodata_assets.core.arrays import Integers
from egodata_assets.core.geometry.rotations import to_matrices, turns_between
from egodata_assets.core.records.sync import Matrix
from egodata_assets.core.records.time import NS_PER_S
from egodata_assets.sources.readers.audio import ENVELOPE
from egodata_assets.sync.matching import Match, Method
from egodata_assets.sync.traces import Numbers, Trace

_RADIANS = {"rad/s": 1.0, "deg/s": np.pi / 180, "dps": np.pi / 180}
_GYRO_COLUMN = re.compile(r"g_?[xyz]|(gyro(scope)?|gyr|angular_velocity|omega|w)[._]?[xyz012]")
_ROLL_WEIGHT = 0.5  # a radian of roll moves the picture's points by about half of its width
_MIN_SAMPLES = 20


class Modality(StrEnum):
    """The kind of signal that a stream offers for synchronisation."""

    TURN = "turn"
    SOUND = "sound"
    PICTURE = "picture"


_PICTURE = Method("picture motion against gyro", 0.02, 0.85, 0.5, 0.5, same_at_all_speeds=True)
METHODS = {  # the most exact first
    (Modality.TURN, Modality.TURN): Method("gyro against gyro", 0.02, 0.85, 0.8, 0.5),
    (Modality.SOUND, Modality.SOUND): Method("audio against audio", 0.004, 0.5, 0.2, 0.1, enough_evidence=3.3),
    (Modality.PICTURE, Modality.TURN): _PICTURE,
    (Modality.TURN, Modality.PICTURE): _PICTURE,
}


@dataclass(frozen=True)
class Readout:
    """A rolling shutter's readout time, from a frame's first row to its last."""

    seconds: float = 0  # 0 also if none could be measured
    sigma_s: float = 0


@dataclass(frozen=True)
class SyncSignal:
    """A stream, and the modality by which it can be synchronised."""

    signal: Signal
    sense: Modality

    @property
    def why_unfit(self) -> str | None:
        """Return the reason that the stream cannot be used for synchronisation, or None if it can."""
        stated, device = self.signal.stated, self.signal.file.reading.device
        if self.sense is Modality.PICTURE and (device.get("stabilisation") == "on" or (stated and stated.stabilised)):
            return f"{self.signal.name} is stabilised, so its picture does not follow the camera"
        return None

    def trace(self, rows: Integers, times_s: Numbers) -> Trace | None:
        """Return the signal at `rows`, which are in time order, or None if there are too few."""
        if not (later := is_later(times_s)).all():
            rows, times_s = rows[later], times_s[later]
        if len(rows) < (1 if self.sense is Modality.SOUND else _MIN_SAMPLES):
            return None
        if self.sense is Modality.PICTURE:
            return Trace.of_amounts(times_s, between_frames(self._motion[:, :3], rows) * [1, 1, _ROLL_WEIGHT])
        if self.sense is Modality.SOUND:
            return _loudness(self.signal, rows, times_s)
        if units := gyro_in_radians(self.signal):
            return Trace.of_rates(times_s, [self.signal.column(name)[rows] * unit for name, unit in units.items()])
        rotation = rotations_in(self.signal, self.signal.numeric_columns)[0]
        poses = to_matrices(_table(self.signal, rotation.fields)[rows], rotation.convention, rotation.unit)
        return Trace.of_amounts(times_s, turns_between(poses[:-1], poses[1:]))

    @property
    def is_in_radians(self) -> bool:
        """Return whether every gyro column, if there are any, has a unit that converts to rad/s."""
        return all(self.signal.stream.units.get(name) in _RADIANS for name in _gyro_columns(self.signal))

    @cached_property
    def _motion(self) -> Numbers:
        """Return the image motion of each frame, with NaN where a frame is repeated or follows a dropped one."""
        motion = _table(self.signal, ("shift_x", "shift_y", "roll", "shear", "stretch"))
        frames = Frames.of(self.signal)
        repeated = repeated_frames(frames, stills_in(frames))
        motion[repeated | np.append(False, repeated[:-1])] = np.nan
        changes = np.linalg.norm(np.diff(motion[:, :3], axis=0), axis=1)
        if np.isfinite(changes).any():
            around = np.lib.stride_tricks.sliding_window_view(np.pad(motion[:, :3], ((2, 2), (0, 0)), "edge"), 5, 0)
            jumps = np.linalg.norm(motion[:, :3] - np.median(np.nan_to_num(around), axis=2), axis=1)
            # Compare with nearby changes, since a take may be still for most of its length.
            near = np.lib.stride_tricks.sliding_window_view(np.pad(np.nan_to_num(changes), (15, 15), "reflect"), 30)
            motion[jumps > 6 * np.maximum(np.quantile(near, 0.75, axis=1), np.nanquantile(changes, 0.75))] = np.nan
        return motion

    @cached_property
    def readout(self) -> Readout:
        """Estimate the readout time from how the optical flow shears and stretches as the camera accelerates."""
        picture, period_s = self.signal.stream.picture, self.signal.timing.period_ns / NS_PER_S
        if not picture or not period_s:
            return Readout()
        unknown = Readout(0, period_s / 3**0.5)  # anything from none to a whole period
        if len(self._motion) < 2 * _MIN_SAMPLES:
            return unknown
        shifts, distortions = self._motion[:, :2], 2 * self._motion[1:-1, 3:]
        accelerations = (shifts[2:] - shifts[:-2]) / (2 * period_s)
        usable = np.isfinite(np.hstack([accelerations, distortions])).all(axis=1)
        sizes = np.hypot(*accelerations.T)
        # A dropped frame is not an acceleration.
        usable &= sizes <= np.quantile(sizes[usable], 0.93) if usable.any() else False
        (across, down), shifts, distortions = accelerations[usable].T, shifts[1:-1][usable], distortions[usable]
        if len(distortions) < _MIN_SAMPLES:
            return unknown
        # Parallax shears in step with the shift itself, so that has terms of its own.
        design = np.block([[np.c_[across, down], shifts, 0 * shifts], [np.c_[down, -across], 0 * shifts, shifts]])
        inverse = np.linalg.pinv(design.T @ design)
        terms = inverse @ design.T @ distortions.T.ravel()
        sigmas = np.sqrt(np.mean((distortions.T.ravel() - design @ terms) ** 2) * np.abs(np.diag(inverse)))
        estimates_s, sigmas_s = np.abs([terms[:2], sigmas[:2]]) * [picture.height / picture.width, 1]
        if (is_significant := (estimates_s > 6 * sigmas_s) & (estimates_s < 1.2 * period_s)).any():
            axis = np.argmax(estimates_s * is_significant)
            return Readout(float(estimates_s[axis]), float(sigmas_s[axis]))
        return Readout(0, min(float(np.hypot(estimates_s, sigmas_s).max()), unknown.sigma_s))


def sync_signals(take: Take) -> list[SyncSignal]:
    """Return the streams that can be used for sync. Unexported cameras count only on a clock with no other camera."""
    used = {signal.name for signal in (take.camera, take.master, *take.exported_cameras.values()) if signal}
    camera_clocks = {take.signals[name].clock for name in used if name in take.cameras}
    signals = []
    for signal in take.signals.values():
        if signal.tick_hz or signal.timing.instants < 2:
            continue
        if signal.stream.picture:
            if "shift_x" in signal.numeric_columns and (signal.name in used or signal.clock not in camera_clocks):
                signals.append(SyncSignal(signal, Modality.PICTURE))
                camera_clocks.add(signal.clock)
        elif signal.kind == "audio" and ENVELOPE in pl.read_parquet_schema(signal.table):
            signals.append(SyncSignal(signal, Modality.SOUND))
        elif _gyro_columns(signal) or (signal.kind == "pose" and _is_one_body(signal)):
            signals.append(SyncSignal(signal, Modality.TURN))
    return signals


def rotation_products(match: Match) -> Matrix | None:
    """Return the summed outer product of the camera's rotation and the gyro's, from which their alignment follows.

    The focal length is chosen so that the two rotations are equally large.
    """
    (right, down, roll), spread = match.mix[:-1].T, match.spread
    roll = roll / _ROLL_WEIGHT
    panned, rest = right @ spread @ right + down @ spread @ down, np.trace(spread) - roll @ spread @ roll
    if not (panned > 0 and rest > 0):
        return None
    focal = np.sqrt(panned / rest)
    return tuple(map(tuple, (np.array([down / focal, -right / focal, -roll]) @ spread).tolist()))


def is_later(times_s: Numbers) -> np.ndarray[tuple[int], np.dtype[np.bool_]]:
    """Flag the times that are later than all before them."""
    return np.append(True, times_s[1:] > np.maximum.accumulate(times_s)[:-1])[: len(times_s)]


def between_frames(values: Numbers, rows: Integers) -> Numbers:
    """Return per-frame values for each pair of successive `rows`, or NaN where they are not adjacent in the file."""
    return np.where((np.diff(rows) == 1)[:, None], values[rows[1:]], np.nan)


def _table(signal: Signal, columns: tuple[str, ...]) -> Numbers:
    return np.column_stack([signal.column(name) for name in columns])


def _is_one_body(signal: Signal) -> bool:
    """Return whether a pose stream measures a rotation itself. A TF link is computed from other topics."""
    return not signal.stream.label.startswith("/tf") and bool(rotations_in(signal, signal.numeric_columns))


def gyro_in_radians(signal: Signal) -> dict[str, float]:
    """Return a stream's three gyro columns, if it has them, each with its factor to rad/s."""
    return {name: _RADIANS.get(signal.stream.units.get(name, ""), 1) for name in _gyro_columns(signal)}


def _gyro_columns(signal: Signal) -> tuple[str, ...]:
    columns, units = signal.numeric_columns, signal.stream.units
    choices = (
        [name for name in columns if units.get(name) in _RADIANS] if signal.kind not in ("state", "action") else [],
        [name for name in columns if _GYRO_COLUMN.fullmatch(name)] if signal.kind in ("imu", "gyro", "table") else [],
        columns if signal.kind == "gyro" else [],
    )
    return next((tuple(names) for names in choices if len(names) == 3), ())


def _loudness(signal: Signal, rows: Integers, times_s: Numbers) -> Trace | None:
    """Return the log of the audio power, so that a microphone's gain drops out and quiet sounds count."""
    blocks = signal.series(ENVELOPE).gather(rows)
    counts, power = blocks.list.len().to_numpy().astype(np.int64), blocks.explode(empty_as_null=True).to_numpy()
    within = np.arange(len(power)) - np.repeat(np.cumsum(counts) - counts, counts)
    parts_s = signal.column("duration_ns")[rows] / counts / NS_PER_S
    edges_s = np.repeat(times_s - began_before_ns(signal)[rows] / NS_PER_S, counts) + within * np.repeat(
        parts_s, counts
    )
    edges_s, power = edges_s[is_later(edges_s)], power[is_later(edges_s)]
    if len(power) < _MIN_SAMPLES:
        return None
    floor = max(float(np.quantile(power, 0.1)), float(power.mean()) / 1000, 1e-12)
    return Trace.of_amounts(edges_s, (np.log(power[:-1] + floor) * np.diff(edges_s))[:, None])
