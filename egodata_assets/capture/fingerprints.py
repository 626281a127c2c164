"""Builds the fingerprints that reveal copies of a capture: main-camera thumbnails and hashed runs of actions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from egodata_assets.analyzers.fingerprint import THUMBNAIL, THUMBNAIL_SIDE
from egodata_assets.capture.streams.take import ACTION
from egodata_assets.capture.timeline import view as views
from egodata_assets.capture.timeline.clocks import Timeline
from egodata_assets.core.geometry.rotations import Numbers
from egodata_assets.core.lake import Derived, Lake, Step
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.timeline import View

VERSION = 2
FINGERPRINTS, _FILE = "prints", "prints.npz"
# A run's length is in changes of action. Buttons need longer runs, since they repeat short ones by chance.
_CONTINUOUS_RUN, _BUTTON_RUN, _MAX_BUTTON_VALUES = 8, 40, 8


class FingerprintCounts(Record):
    """The stored record of a capture's fingerprints."""

    frames: int
    runs: int


@dataclass(frozen=True)
class Fingerprints:
    """A capture's thumbnails with their times, and the hashes of its actions."""

    times_s: Numbers
    pictures: NDArray[np.uint8]  # upright
    runs: NDArray[np.uint64]  # a hash of each run of actions
    unbarred: NDArray[np.uint8] | None = None  # the pictures without their black bars, if the video has any

    @classmethod
    def of(cls, lake: Lake, location: str) -> "Fingerprints":
        """Load the fingerprints stored at a location."""
        with np.load(lake.payload(lake.pinned(location, FingerprintCounts), _FILE)) as stored:
            return cls(stored["times_s"], stored["pictures"], stored["runs"], stored.get("unbarred"))

    @property
    def framings(self) -> list["Fingerprints"]:
        """Return the fingerprints with and without bars, since apparent bars may be the scene's own dark edges."""
        return [self] if self.unbarred is None else [self, replace(self, pictures=self.unbarred)]


def unpack(thumbnails: Sequence[bytes]) -> dict[str, NDArray[np.uint8]]:
    """Decode thumbnails into `pictures`, and also `unbarred` if at least a quarter of them have bars."""
    size = THUMBNAIL_SIDE**2
    parts = {"pictures": slice(size)}
    if 4 * sum(len(thumbnail) > size for thumbnail in thumbnails) >= len(thumbnails) > 0:
        parts["unbarred"] = slice(-size, None)
    return {
        name: np.frombuffer(b"".join(thumbnail[part] for thumbnail in thumbnails), np.uint8).reshape(
            -1, *(THUMBNAIL_SIDE,) * 2
        )
        for name, part in parts.items()
    }


def build_fingerprints(lake: Lake, capture: str, timeline: Timeline, view: Derived[View]) -> Derived[FingerprintCounts]:
    """Return a capture's stored fingerprints, building them from its measurements without opening any video."""

    def write(into: Path) -> FingerprintCounts:
        times_s, pictures, runs = np.zeros(0), unpack([]), _action_hashes(None)
        if (camera := timeline.camera) and (picture := camera.signal.stream.picture):
            column = camera.signal.series(THUMBNAIL).gather(camera.rows)
            times_s = camera.times_ns[column.is_not_null().to_numpy()] / 1e9
            pictures = {
                name: np.rot90(thumbnails[..., :: -1 if picture.mirrored else 1], -picture.turn_cw_deg // 90, (1, 2))
                for name, thumbnails in unpack(column.drop_nulls().to_list()).items()
            }
        if ACTION in view.result.features:
            steps = pl.read_parquet(lake.payload(view, views.TABLE), columns=[ACTION, f"valid.{ACTION}"], glob=False)
            runs = _action_hashes(steps.filter(f"valid.{ACTION}")[ACTION].to_numpy())
        np.savez(into / _FILE, times_s=times_s, runs=runs, allow_pickle=False, **pictures)
        return FingerprintCounts(frames=len(times_s), runs=len(runs))

    return lake.derive(capture, Step(FINGERPRINTS, VERSION, {"view": view.key}), FingerprintCounts, write)


def _action_hashes(actions: NDArray[np.float32] | None) -> NDArray[np.uint64]:
    """Hash every run of actions, ignoring column order. Repeated rows are dropped, so that idling matches nothing."""
    if actions is None or not len(actions):
        return np.zeros(0, np.uint64)
    values = np.ascontiguousarray(actions + np.float32(0), np.float32).view(np.uint32).astype(np.uint64) >> 8
    mixed = (values + 1) * np.uint64(0x9E3779B97F4A7C15)
    rows = (mixed ^ (mixed >> 29)).sum(axis=1)
    rows = rows[np.append(True, (values[1:] != values[:-1]).any(axis=1))]
    are_buttons = max(len(np.unique(column)) for column in values.T) <= _MAX_BUTTON_VALUES
    length = _BUTTON_RUN if are_buttons else _CONTINUOUS_RUN
    if len(rows) < length:
        return np.zeros(0, np.uint64)
    weights = np.cumprod(np.full(length, 0x100000001B3, np.uint64))
    return np.unique(np.lib.stride_tricks.sliding_window_view(rows, length) @ weights)
