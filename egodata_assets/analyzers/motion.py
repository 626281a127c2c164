"""Measures how the whole picture moves from one frame to the next, by sparse optical flow on a small copy."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from egodata_assets.analyzers.base import FRAME, Analyzer, Camera, Frame, Row
from egodata_assets.analyzers.frames import Pixels

# Shifts are rightward and downward, in picture widths. Roll is clockwise, in radians. Zoom, shear and stretch are
# ratios, and the last two come from a rolling shutter.
COLUMNS = ("shift_x", "shift_y", "roll", "zoom", "shear", "stretch")

_POINTS_ACROSS, _MIN_POINTS = 10, 12
_MIN_SIDE_PX = 32
_TRACKING_NOISE_PX = 0.05
_MAX_FIT_ERROR_PX = 1.0  # or a quarter of the motion; beyond it no single motion fits, as at a cut
_FRAMES_PER_FIT = 64  # one frame's fit would be nearly all NumPy's overhead

type Numbers = NDArray[np.float64]
type Tracks = tuple[NDArray[np.float32], NDArray[np.uint8]]  # where each point of the grid went, and if it was found


class Motion(Analyzer):
    """The picture's shift, roll and zoom since the frame before. They are null where too few points are tracked."""

    name, version, pixel_format = "motion", 1, "luma"
    runs_in_thread = True
    columns = dict.fromkeys(COLUMNS, pa.float32())
    _last: Pixels

    @classmethod
    def applies_to(cls, camera: Camera) -> bool:
        """Return whether a gate has anything to compare the camera's motion with."""
        return camera.is_judged and camera.has_companions

    def start(self) -> None:
        """Begin with no frame waiting."""
        self._waiting: dict[int, Tracks | None] = {}  # by frame; those with tracks have the size of `_last`

    def process(self, frame: Frame) -> Iterator[Row]:
        """Track the frame's points, and yield the rows of the frames that wait once there are enough."""
        small = frame.views.small
        follows = not frame.starts_file and small.shape == self._last.shape
        if not follows or len(self._waiting) == _FRAMES_PER_FIT:
            yield from self.finish()
        self._waiting[frame.index] = _track(self._last, small) if follows else None
        self._last = small

    def finish(self) -> Iterator[Row]:
        """Yield each waiting frame's motion, or an empty row if it cannot be measured."""
        waiting, self._waiting = self._waiting, {}
        tracked = {index: tracks for index, tracks in waiting.items() if tracks}
        motions = _motions([*tracked.values()], *self._last.shape) if tracked else []
        by_frame = dict(zip(tracked, motions, strict=True))
        for index in waiting:
            yield {FRAME: index, **dict(zip(COLUMNS, by_frame.get(index, ()), strict=False))}


def _track(before: Pixels, after: Pixels) -> Tracks | None:
    """Follow the grid's points from one picture to the next. Return None if too few are found."""
    import cv2

    if min(before.shape) < _MIN_SIDE_PX:
        return None
    no_guess: Any = None
    moved, status, _ = cv2.calcOpticalFlowPyrLK(
        before, after, _grid(*before.shape[::-1]), no_guess, winSize=(16, 16), maxLevel=3, criteria=(3, 10, 0.02)
    )
    tracks = np.asarray(moved, np.float32), np.asarray(status, np.uint8)
    return tracks if np.count_nonzero(status) >= _MIN_POINTS else None


def _motions(tracks: Sequence[Tracks], height: int, width: int) -> list[list[float]]:
    """Return each frame's motion at the picture's centre, or no values if no single motion fits it."""
    points = _grid(width, height)
    is_found = np.array([status.ravel() for _, status in tracks]) > 0
    flow = np.where(is_found[..., None], np.array([moved for moved, _ in tracks]) - points, 0).astype(np.float64)
    midway = (points + flow / 2 - [(width - 1) / 2, (height - 1) / 2]) / width
    terms, errors_px = _fit_flow(midway, flow, is_found)
    limits_px = np.maximum(_MAX_FIT_ERROR_PX, _median(_lengths(flow), is_found) / 4)
    are_misfits = (_typical_error(errors_px, is_found) > limits_px).ravel()
    motions = (terms[:, : len(COLUMNS)] / width).tolist()
    return [[] if is_misfit else motion for motion, is_misfit in zip(motions, are_misfits, strict=True)]


def _lengths(vectors: Numbers) -> Numbers:
    return np.asarray(np.hypot(vectors[..., 0], vectors[..., 1]))


def _ranked(values: Numbers, is_found: NDArray[np.bool], ranks: NDArray[Any]) -> Numbers:
    """Return, as a column, the value with this rank among each frame's found points."""
    return np.take_along_axis(np.sort(np.where(is_found, values, np.inf)), ranks[:, None], axis=1)


def _median(values: Numbers, is_found: NDArray[np.bool]) -> Numbers:
    counts = is_found.sum(axis=1)
    return (_ranked(values, is_found, (counts - 1) // 2) + _ranked(values, is_found, counts // 2)) / 2


def _typical_error(errors: Numbers, is_found: NDArray[np.bool]) -> Numbers:
    """Return the 33rd percentile, since near objects and aliased floors can make most points outliers."""
    return _ranked(errors, is_found, is_found.sum(axis=1) // 3)


@cache
def _grid(width: int, height: int) -> NDArray[np.float32]:
    spacing = max(width, height) / _POINTS_ACROSS
    across, down = (np.linspace(0, side, max(round(side / spacing), 4) + 2)[1:-1] for side in (width, height))
    return np.stack(np.meshgrid(across, down), axis=-1).reshape(-1, 2).astype(np.float32)


def _fit_flow(positions: Numbers, flow: Numbers, is_found: NDArray[np.bool]) -> tuple[Numbers, Numbers]:
    """Fit a rotating camera's flow field to each frame, and return its terms and each point's error.

    Iterative reweighting suppresses hands and other moving objects.
    """
    x, y = positions[..., 0], positions[..., 1]
    one, zero = np.ones_like(x), np.zeros_like(x)
    across, down = [one, zero, -y, x, y, -x, x * x, x * y], [zero, one, x, y, x, y, x * y, y * y]
    design = np.concatenate([np.stack(across, axis=1), np.stack(down, axis=1)], axis=2)  # frames, terms, equations
    measured = np.concatenate([flow[..., 0], flow[..., 1]], axis=1)
    errors = np.hypot(*(flow[..., axis] - _median(flow[..., axis], is_found) for axis in (0, 1)))
    for _ in range(4):
        scale = 1.4 * _typical_error(errors, is_found) + _TRACKING_NOISE_PX
        weights = is_found / (1 + (errors / (2 * scale)) ** 2) ** 2
        weighted = design * np.tile(weights, 2)[:, None]
        terms = np.linalg.solve(weighted @ design.mT + 1e-6 * np.eye(8), weighted @ measured[..., None])
        errors = np.hypot(*np.split(measured - (terms.mT @ design)[:, 0], 2, axis=1))
    return terms[..., 0], errors
