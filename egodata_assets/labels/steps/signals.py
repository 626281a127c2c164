"""Reads a capture's joints, hands and picture change at each frame of its export grid. No video is decoded."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from egodata_assets.analyzers.hands import columns
from egodata_assets.capture.hands import features as hand_features
from egodata_assets.capture.retargeting.hands import hand_points
from egodata_assets.capture.streams.take import ACTION, STATE
from egodata_assets.capture.timeline import view as views
from egodata_assets.capture.timeline.clocks import AlignedStream
from egodata_assets.capture.timeline.geometry.conversions import Vector
from egodata_assets.core.arrays import Integers, Levels
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.records.hands import JOINTS, PIXELS, Hands, hand_key
from egodata_assets.core.records.labels import Hand
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.timeline import View
from egodata_assets.labels.steps.motion import Motion
from egodata_assets.pipeline.run import CaptureRun

type HandTrack = tuple[Hand, Levels, Levels]  # as `Motion.add_hand` takes it

_SIDES: tuple[Hand, Hand] = ("left", "right")
_PALM_M = 0.09  # from an adult's wrist to the knuckles
_PALM = [number for number, point in enumerate(columns.POINTS) if point == "wrist" or point.endswith("_mcp")]
_TIPS = [columns.POINTS.index(f"{finger}_tip") for finger in ("index", "middle", "ring", "pinky")]
_KNUCKLE = columns.POINTS.index("middle_mcp")


@dataclass(frozen=True)
class Signals:
    """What moves in one capture, whose `state` is up to date."""

    run: CaptureRun
    state: CaptureState

    @cached_property
    def view(self) -> View:
        """Return the capture's grid and features."""
        return self.run.lake.pinned(self.state.records["view"], View).result

    def motion(self, frames: slice) -> Motion:
        """Return the motion within some frames of the grid."""
        motion = Motion(float(self.view.grid.rate_hz))
        if self._joints:
            names, values, gripper = self._joints
            motion.add_joints(names, values[frames], gripper)
        for side, wrist, opening in self._hands:
            motion.add_hand(side, wrist[frames], opening[frames])
        motion.add_picture(self._change[frames])
        return motion

    @cached_property
    def _table(self) -> pl.DataFrame:
        record = self.run.lake.pinned(self.state.records["view"], View)
        return pl.read_parquet(self.run.lake.payload(record, views.TABLE), glob=False)

    @cached_property
    def _joints(self) -> tuple[list[str], Levels, str | None] | None:
        """Return a robot's measured state, or else its commands if those are positions. A game has neither."""
        features, action = self.view.features, self.view.features.get(ACTION)
        keys = [key for key in features if key.startswith(STATE) or "gripper" in key.removeprefix(ACTION).lower()]
        keys = [key for key in keys if key.startswith("observation.")]
        if not keys and action and action.meaning and action.meaning.reference == "absolute":
            keys = [ACTION]
        if not keys or self.state.manifest.engine:
            return None
        names = [  # with its key and its groups, which may be all that says that it is a gripper's
            " ".join([key, *(group for group, members in features[key].groups.items() if name in members), name])
            for key in keys
            for name in features[key].names
        ]
        meanings = filter(None, (features[key].meaning for key in (*keys, ACTION) if key in features))
        gripper = next((meaning.gripper for meaning in meanings if meaning.gripper), None)
        return names, np.hstack([_masked(self._table, key) for key in keys]), gripper

    @cached_property
    def _hands(self) -> list[HandTrack]:
        """Return the hands that the program exports, or else a device's, or else the analyzer's."""
        tracks = list(self._exported_hands()) or list(self._device_hands())
        # The analyzer's rows still have the hands that a person hid, or that a better source says are none.
        return tracks if tracks or hand_features.HANDS in self.state.records else list(self._estimated_hands())

    def _exported_hands(self) -> Iterator[HandTrack]:
        if location := self.state.records.get(hand_features.HANDS):
            path = self.run.lake.payload(self.run.lake.pinned(location, Hands), hand_features.STEPS)
            table = pl.read_parquet(path, glob=False)
            for side in _SIDES:
                yield from _track(side, *(_masked(table, hand_key(side, part)) for part in (PIXELS, JOINTS)))

    def _estimated_hands(self) -> Iterator[HandTrack]:
        camera = self.run.take.camera
        for stream in self.run.timeline.streams.values():
            if camera and (stream.signal.camera, stream.signal.stream.label) == (camera.name, "hands"):
                vector = Vector.of(stream, self._positions(stream))
                for side in _SIDES:
                    parts = (columns.pixel_columns(side), columns.joint_columns(side))
                    yield from _track(side, *map(vector.columns, parts))

    def _device_hands(self) -> Iterator[HandTrack]:
        streams = (stream for stream in self.run.timeline.recorded.values() if stream.signal.kind == "hands")
        for stream in sorted(streams, key=lambda stream: -len(stream.rows))[:1]:
            vector = Vector.of(stream, self._positions(stream))
            for side in _SIDES:
                with suppress(BadDataError):  # it has no such hand, and then the picture is used, as the steps say
                    transfer = self.run.program.transfer.model_copy(update={"hand": side})
                    points = hand_points(vector, stream.signal.name, transfer)[0]
                    reach = points.get("index", np.nan) - points["wrist"]
                    if not np.isnan(points["wrist"]).all():
                        yield side, points["wrist"] / _PALM_M, np.linalg.norm(reach, axis=1) / _PALM_M

    @cached_property
    def _change(self) -> Levels:
        camera = self.run.timeline.camera
        if not camera or "change" not in camera.signal.numeric_columns:
            return np.full(self.view.grid.steps, np.nan)
        positions = self._positions(camera)
        return np.where(positions >= 0, camera.column("change")[positions], np.nan)

    def _positions(self, stream: AlignedStream) -> Integers:
        """Return the sample that is new at each frame, or -1."""
        grid = self.view.grid
        period_ns = 10**9 / float(grid.rate_hz)
        times_ns = grid.start_ns + ((np.arange(grid.steps) + 0.5) * period_ns).astype(np.int64)
        positions = np.searchsorted(stream.times_ns, times_ns) - 1
        return np.where(np.diff(positions, prepend=-1) > 0, positions, -1)


def _masked(table: pl.DataFrame, key: str) -> Levels:
    values = table[key].to_numpy().astype(float).reshape(len(table), -1)
    return np.where(table[f"valid.{key}"].to_numpy()[:, None], values, np.nan)


def _track(side: Hand, pixels: Levels, joints: Levels) -> Iterator[HandTrack]:
    """Yield a hand's track from its 21 points, if it is ever seen. The palm's centre is steadier than the wrist."""
    pixels, joints = (values.reshape(len(values), len(columns.POINTS), -1) for values in (pixels, joints))
    palms_px = np.linalg.norm(pixels[:, _KNUCKLE] - pixels[:, 0], axis=1)
    if (palms_px > 0).any():
        tips_m = np.linalg.norm(joints[:, _TIPS] - joints[:, :1], axis=2).mean(axis=1)
        palms_m = np.linalg.norm(joints[:, _KNUCKLE] - joints[:, 0], axis=1)
        opening = tips_m / np.where(palms_m > 0, palms_m, np.nan)
        yield side, pixels[:, _PALM].mean(axis=1) / np.percentile(palms_px[palms_px > 0], 75), opening
