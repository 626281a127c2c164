"""Measures how the whole picture moves from one frame to the next, by sparse optical flow on a small copy."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from egodata_assets.analyzers.base import Analyzer, Camera, Frame, Row
from egodata_assets.analyzers.frames import Pixels

# Shifts are rightward and downward, in picture widths. Roll is clockwise, in radians. Zoom, shear and stretch are
# ratios, and the last two come from a rolling shutter.
COLUMNS = ("shift_x", "shift_y", "roll", "zoom", "shear", "stretch")

_POINTS_ACROSS, _MIN_POINTS = 10, 12
_MIN_SIDE_PX = 32
_TRACKING_NOISE_PX = 0.05
_MAX_FIT_ERROR_PX = 1.0  # or a quarter of the motion; beyond it no single motion fits, as at a cut


class Motion(Analyzer):
    """The picture's shift, roll and zoom since the frame before. They are null where too few points are tracked."""

    name, version, pixel_format = "motion", 1, "luma"
    columns = dict.fromkeys(COLUMNS, pa.float32())
    _last: Pixels

    @classmethod
    def applies_to(cls, camera: Camera) -> bool:
        """Return whether a gate has anything to compare the camera's motion with."""
        return camera.is_judged and camera.has_companions

    def process(self, frame: Frame) -> Iterator[Row]:
        """Yield the frame's motion, or an empty row if it cannot be measured."""
        moved = None if frame.starts_file else motion_between(self._last, frame.views.small)
        self._last = frame.views.small
        yield dict(zip(COLUMNS, moved or (), strict=False))


def motion_between(before: Pixels, after: Pixels) -> list[float] | None:
    """Return the motion at the picture's centre, or None if too few points are tracked."""
    import cv2

    if before.shape != after.shape or min(before.shape) < _MIN_SIDE_PX:
        return None
    height, width = before.shape
    points = _grid(width, height)
    no_guess: Any = None
    moved, status, _ = cv2.calcOpticalFlowPyrLK(
        before, after, points, no_guess, winSize=(16, 16), maxLevel=3, criteria=(3, 10, 0.02)
    )
    tracked = status.ravel() > 0
    if tracked.sum() < _MIN_POINTS:
        return None
    flow = (moved[tracked] - points[tracked]).astype(np.float64)
    midway = (points[tracked] + flow / 2 - [(width - 1) / 2, (height - 1) / 2]) / width
    terms, errors_px = _fit_flow(midway, flow)
    if _typical_error(errors_px) > max(_MAX_FIT_ERROR_PX, np.median(np.hypot(*flow.T)) / 4):
        return None
    return [float(term) / width for term in terms[: len(COLUMNS)]]


def _typical_error(errors: NDArray[Any]) -> float:
    """Return the 33rd percentile, since near objects and aliased floors can make most points outliers."""
    return float(np.partition(errors, len(errors) // 3)[len(errors) // 3])


@cache
def _grid(width: int, height: int) -> NDArray[np.float32]:
    spacing = max(width, height) / _POINTS_ACROSS
    across, down = (np.linspace(0, side, max(round(side / spacing), 4) + 2)[1:-1] for side in (width, height))
    return np.stack(np.meshgrid(across, down), axis=-1).reshape(-1, 2).astype(np.float32)


def _fit_flow(positions: NDArray[Any], flow: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Fit a rotating camera's flow field, and return its terms and each point's error.

    Iterative reweighting suppresses hands and other moving objects.
    """
    x, y = positions.T
    one, zero = np.ones_like(x), np.zeros_like(x)
    design = np.array([[one, zero, -y, x, y, -x, x * x, x * y], [zero, one, x, y, x, y, x * y, y * y]]).transpose(
        2, 0, 1
    )
    rows, errors = design.reshape(-1, 8), np.hypot(*(flow - np.median(flow, axis=0)).T)
    for _ in range(4):
        scale = 1.4 * _typical_error(errors) + _TRACKING_NOISE_PX
        weighted = rows.T * np.repeat((1 + (errors / (2 * scale)) ** 2) ** -2, 2)
        terms = np.linalg.solve(weighted @ rows + 1e-6 * np.eye(8), weighted @ flow.ravel())
        errors = np.hypot(*(flow - design @ terms).T)
    return terms, errors
