"""What a capture is compared by, to find its copies: tiny pictures of its main camera, and runs of its actions."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from egodata_assets.capture.signals.take import ACTION
from egodata_assets.capture.timelines import view as views
from egodata_assets.capture.timelines.clocks import Timeline
from egodata_assets.core.geometry.rotations import Numbers
from egodata_assets.core.lake import Derived, Lake, Step
from egodata_assets.core.media.probe import THUMBNAIL, THUMBNAIL_SIDE
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.timeline import View

VERSION = 1
PRINTS, _FILE = "prints", "prints.npz"
# Changes of action in a run. A few buttons repeat a short run by chance, and real numbers do not.
_RUN_OF_NUMBERS, _RUN_OF_BUTTONS, _MOST_VALUES_OF_A_BUTTON = 8, 40, 8


class Printed(Record):
    frames: int
    runs: int


@dataclass(frozen=True)
class Prints:
    times_s: Numbers
    pictures: NDArray[np.uint8]  # upright
    runs: NDArray[np.uint64]  # a hash of each

    @classmethod
    def of(cls, lake: Lake, location: str) -> "Prints":
        with np.load(lake.payload(lake.pinned(location, Printed), _FILE)) as stored:
            return cls(stored["times_s"], stored["pictures"], stored["runs"])


def build_prints(lake: Lake, capture: str, timeline: Timeline, view: Derived[View]) -> Derived[Printed]:
    """From what was measured while decoding, so it opens no video."""

    def write(into: Path) -> Printed:
        times_s, pictures, runs = np.zeros(0), np.zeros((0, THUMBNAIL_SIDE, THUMBNAIL_SIDE), np.uint8), _runs_of(None)
        if (camera := timeline.camera) and (picture := camera.signal.stream.picture):
            column = camera.signal.series(THUMBNAIL).gather(camera.rows)
            times_s = camera.times_ns[column.is_not_null().to_numpy()] / 1e9
            pictures = np.frombuffer(b"".join(column.drop_nulls()), np.uint8).reshape(-1, *pictures.shape[1:])
            pictures = np.rot90(pictures[..., :: -1 if picture.mirrored else 1], -picture.turn_cw_deg // 90, (1, 2))
        if ACTION in view.result.features:
            steps = pl.read_parquet(lake.payload(view, views.TABLE), columns=[ACTION, f"valid.{ACTION}"], glob=False)
            runs = _runs_of(steps.filter(f"valid.{ACTION}")[ACTION].to_numpy())
        np.savez(into / _FILE, times_s=times_s, pictures=pictures, runs=runs)
        return Printed(frames=len(pictures), runs=len(runs))

    return lake.derive(capture, Step(PRINTS, VERSION, {"view": view.key}), Printed, write)


def _runs_of(actions: NDArray[np.float32] | None) -> NDArray[np.uint64]:
    """Only changes count, so that a rest is no likeness. The order of the columns does not matter."""
    if actions is None or not len(actions):
        return np.zeros(0, np.uint64)
    values = np.ascontiguousarray(actions + np.float32(0), np.float32).view(np.uint32).astype(np.uint64) >> 8
    mixed = (values + 1) * np.uint64(0x9E3779B97F4A7C15)
    rows = (mixed ^ (mixed >> 29)).sum(axis=1)
    rows = rows[np.append(True, (values[1:] != values[:-1]).any(axis=1))]
    are_buttons = max(len(np.unique(column)) for column in values.T) <= _MOST_VALUES_OF_A_BUTTON
    length = _RUN_OF_BUTTONS if are_buttons else _RUN_OF_NUMBERS
    if len(rows) < length:
        return np.zeros(0, np.uint64)
    weights = np.cumprod(np.full(length, 0x100000001B3, np.uint64))
    return np.unique(np.lib.stride_tricks.sliding_window_view(rows, length) @ weights)
