"""Measures how the whole picture moves from one frame to the next, by sparse optical flow on a small copy."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from egodata_assets.analyzers.base import Analyzer, Camera, Frame, Row
from egodata_assets.analyzers.frames import Pixels

# Right and down in widths, and clockwise in radians. Then as shares: zoom, and the shear and stretch that a rolling
# shutter adds.
COLUMNS = ("shift_x", "shift_y", "roll", "zoom", "shear", "stretch")

_POINTS_ACROSS, _FEWEST_POINTS = 10, 12
_LEAST_SIDE = 32
_TRACKING_NOISE_PX = 0.05
_WORST_FIT_PX = 1.0  # or a quarter of the motion; beyond it the points do not agree on one, as at a cut


class Motion(Analyzer):
    """The picture's shift, roll and zoom since the frame before. They are null where too little can be followed."""

    name, version, pixel_format = "motion", 1, "luma"
    columns = dict.fromkeys(COLUMNS, pa.float32())
    _last: Pixels

    @classmethod
    def applies_to(cls, camera: Camera) -> bool:
        """Return whether a gate has anything to compare the camera's motion with."""
        return camera.is_judged and camera.has_companions

    def process(self, frame: Frame) -> Iterator[Row]:
        """Yield one row."""
        moved = None if frame.starts_file else motion_between(self._last, frame.views.small)
        self._last = frame.views.small
        yield dict(zip(COLUMNS, moved or (), strict=False))


def motion_between(before: Pixels, after: Pixels) -> list[float] | None:
    """Return the motion at the picture's centre, or None if too little can be followed."""
    import cv2

    if before.shape != after.shape or min(before.shape) < _LEAST_SIDE:
        return None
    height, width = before.shape
    points = _grid(width, height)
    no_guess: Any = None
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        before, after, points, no_guess, winSize=(16, 16), maxLevel=3, criteria=(3, 10, 0.02)
    )
    kept = found.ravel() > 0
    if kept.sum() < _FEWEST_POINTS:
        return None
    flow = (moved[kept] - points[kept]).astype(np.float64)
    midway = (points[kept] + flow / 2 - [(width - 1) / 2, (height - 1) / 2]) / width
    terms, errors_px = _fitted(midway, flow)
    if _typical(errors_px) > max(_WORST_FIT_PX, np.median(np.hypot(*flow.T)) / 4):
        return None
    return [float(term) / width for term in terms[: len(COLUMNS)]]


def _typical(errors: NDArray[Any]) -> float:
    """Of the best third, since near things and aliased floors can be most of a picture."""
    return float(np.partition(errors, len(errors) // 3)[len(errors) // 3])


@cache
def _grid(width: int, height: int) -> NDArray[np.float32]:
    spacing = max(width, height) / _POINTS_ACROSS
    across, down = (np.linspace(0, side, max(round(side / spacing), 4) + 2)[1:-1] for side in (width, height))
    return np.stack(np.meshgrid(across, down), axis=-1).reshape(-1, 2).astype(np.float32)


def _fitted(places: NDArray[Any], flow: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The flow of a turning camera, which is faster towards the edges. Hands and other movers lose their weight."""
    x, y = places.T
    one, zero = np.ones_like(x), np.zeros_like(x)
    design = np.array([[one, zero, -y, x, y, -x, x * x, x * y], [zero, one, x, y, x, y, x * y, y * y]]).transpose(
        2, 0, 1
    )
    rows, errors = design.reshape(-1, 8), np.hypot(*(flow - np.median(flow, axis=0)).T)
    for _ in range(4):
        scale = 1.4 * _typical(errors) + _TRACKING_NOISE_PX
        weighted = rows.T * np.repeat((1 + (errors / (2 * scale)) ** 2) ** -2, 2)
        terms = np.linalg.solve(weighted @ rows + 1e-6 * np.eye(8), weighted @ flow.ravel())
        errors = np.hypot(*(flow - design @ terms).T)
    return terms, errors
