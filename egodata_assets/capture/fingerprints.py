"""Builds the fingerprints that reveal copies of a capture: each camera's thumbnails, and hashed runs of actions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from egodata_assets.analyzers.fingerprint import DETAIL_SIDE, FINE_SIDE, THUMBNAIL, THUMBNAIL_SIDE, parts_of
from egodata_assets.capture.streams.take import ACTION
from egodata_assets.capture.timeline import view as views
from egodata_assets.capture.timeline.clocks import Timeline
from egodata_assets.core.geometry.rotations import Numbers
from egodata_assets.core.lake import Derived, Lake, Step
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.streams import Picture
from egodata_assets.core.records.timeline import FINGERPRINTS as FINGERPRINTS
from egodata_assets.core.records.timeline import View

VERSION = 3
_FILE = "prints.npz"
# A run's length is in changes of action. Buttons need longer runs, since they repeat short ones by chance.
_CONTINUOUS_RUN, _BUTTON_RUN, _MAX_BUTTON_VALUES = 8, 40, 8


class FingerprintCounts(Record):
    """The stored record of a capture's fingerprints."""

    frames: int
    runs: int


@dataclass(frozen=True)
class Samples:
    """Some of a camera's frames, upright and without black bars, with their times."""

    times_s: Numbers
    pictures: NDArray[np.uint8]

    def between(self, start_s: float, end_s: float) -> "Samples":
        """Return those from `start_s` until before `end_s`."""
        rows = slice(*np.searchsorted(self.times_s, (start_s, end_s)))
        return Samples(self.times_s[rows], self.pictures[rows])


@dataclass(frozen=True)
class Fingerprints:
    """The thumbnails of a capture's main camera with their times, the hashes of its actions, and its other cameras."""

    times_s: Numbers
    pictures: NDArray[np.uint8]  # upright
    runs: NDArray[np.uint64]  # a hash of each run of actions
    unbarred: NDArray[np.uint8] | None = None  # the pictures without their black bars, if the video has any
    fine: Samples | None = None  # larger thumbnails, ten a second. The analyzer's first version made none.
    details: Samples | None = None  # the largest, one in 2 s
    others: tuple["Fingerprints", ...] = ()

    @classmethod
    def of(cls, lake: Lake, location: str) -> "Fingerprints":
        """Load the fingerprints stored at a location."""
        return cls.in_file(cls.fetch(lake, location))

    @staticmethod
    def fetch(lake: Lake, location: str) -> Path:
        """Return a local path to the file of the fingerprints at a location."""
        return lake.payload(lake.pinned(location, FingerprintCounts), _FILE)

    @classmethod
    def in_file(cls, path: Path) -> "Fingerprints":
        """Load the fingerprints in such a file."""
        with np.load(path) as stored:
            prefixes = [name.removesuffix("pictures") for name in stored if name.endswith("pictures")]
            main, *others = (cls._from_arrays(stored, prefix) for prefix in prefixes)
            return replace(main, runs=stored["runs"], others=tuple(others))

    @classmethod
    def from_thumbnails(cls, times_s: Numbers, thumbnails: Sequence[bytes]) -> "Fingerprints":
        """Return one camera's fingerprints, from what the analyzer kept of each frame."""
        return cls._from_arrays(_unpack(times_s, thumbnails, None), "")

    @classmethod
    def _from_arrays(cls, arrays: Mapping[str, Any], prefix: str) -> "Fingerprints":
        fine, details = (
            Samples(arrays[f"{name}_times_s"], arrays[name]) if name in arrays else None
            for name in (f"{prefix}fine", f"{prefix}details")
        )
        times_s, pictures = arrays[f"{prefix}times_s"], arrays[f"{prefix}pictures"]
        return cls(times_s, pictures, _action_hashes(None), arrays.get(f"{prefix}unbarred"), fine, details)

    @property
    def cameras(self) -> list["Fingerprints"]:
        """Return each camera's fingerprints, the main one first."""
        return [self, *self.others]

    @property
    def framings(self) -> list["Fingerprints"]:
        """Return this camera with and without bars, since apparent bars may be the scene's own dark edges."""
        return [self] if self.unbarred is None else [self, replace(self, pictures=self.unbarred)]


def build_fingerprints(lake: Lake, capture: str, timeline: Timeline, view: Derived[View]) -> Derived[FingerprintCounts]:
    """Return a capture's stored fingerprints, building them from its measurements without opening any video."""

    def write(into: Path) -> FingerprintCounts:
        arrays, runs = _unpack(np.zeros(0), [], None), _action_hashes(None)
        for number, camera in enumerate(timeline.streams.values()):
            if THUMBNAIL in camera.signal.measurements:
                column = camera.signal.series(THUMBNAIL).gather(camera.rows)
                times_s = camera.times_ns[column.is_not_null().to_numpy()] / 1e9
                own = _unpack(times_s, column.drop_nulls().to_list(), camera.signal.stream.picture)
                arrays |= {("" if camera is timeline.camera else f"{number}.") + name: own[name] for name in own}
        if ACTION in view.result.features:
            steps = pl.read_parquet(lake.payload(view, views.TABLE), columns=[ACTION, f"valid.{ACTION}"], glob=False)
            runs = _action_hashes(steps.filter(f"valid.{ACTION}")[ACTION].to_numpy())
        np.savez(into / _FILE, runs=runs, allow_pickle=False, **arrays)
        return FingerprintCounts(frames=len(arrays["times_s"]), runs=len(runs))

    return lake.derive(capture, Step(FINGERPRINTS, VERSION, {"view": view.key}), FingerprintCounts, write)


def _unpack(times_s: Numbers, thumbnails: Sequence[bytes], picture: Picture | None) -> dict[str, NDArray[Any]]:
    """Decode thumbnails into upright arrays. There is an `unbarred` if at least a quarter of them have bars."""

    def upright(parts: Iterable[bytes], side: int) -> NDArray[np.uint8]:
        stored = np.frombuffer(b"".join(parts), np.uint8).reshape(-1, side, side)
        if not picture:
            return stored
        return np.rot90(stored[..., :: -1 if picture.mirrored else 1], -picture.turn_cw_deg // 90, (1, 2))

    frames = [parts_of(thumbnail) for thumbnail in thumbnails]
    arrays: dict[str, NDArray[Any]] = {"times_s": times_s}
    arrays["pictures"] = upright((parts[0] for parts in frames), THUMBNAIL_SIDE)
    if 4 * sum(bool(parts[1]) for parts in frames) >= len(frames) > 0:
        arrays["unbarred"] = upright((parts[1] or parts[0] for parts in frames), THUMBNAIL_SIDE)
    for name, part, side in (("fine", 2, FINE_SIDE), ("details", 3, DETAIL_SIDE)):
        if rows := [row for row, parts in enumerate(frames) if parts[part]]:
            arrays |= {name: upright((frames[row][part] for row in rows), side), f"{name}_times_s": times_s[rows]}
    return arrays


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
