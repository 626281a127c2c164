"""Detects a camera that has moved on its mount, relative to its IMU or to a static scene."""

from dataclasses import dataclass

import numpy as np

from egodata_assets.capture.timeline.clocks import AlignedStream
from egodata_assets.core.geometry.rotations import Numbers
from egodata_assets.core.records.sync import Window

_MIN_SECOND_AXIS = 0.03  # relative to the first axis; rotation about one axis cannot reveal a slip about it
_MIN_WINDOWS = 2  # on each side
_STILL_SHIFT = 0.001  # image widths per frame


@dataclass(frozen=True)
class Slip:
    """How far a camera moved on its mount (in degrees or image widths), and from when."""

    size: float
    from_ns: int


def axes_of(windows: list[Window]) -> Numbers | None:
    """Return the rotation from the gyro's axes to the camera's, or None if the motion does not determine it."""
    return _rotation(np.sum([window.turn for window in windows], axis=0), _handedness(windows)) if windows else None


def degrees_between(first: Numbers, second: Numbers) -> float:
    """Return the angle between two rotation matrices."""
    return float(np.degrees(np.arccos(np.clip((np.trace(first @ second.T) - 1) / 2, -1, 1))))


def slip_against_gyro(windows: list[Window]) -> Slip | None:
    """Return the largest change in the camera-to-gyro rotation across any one time, less its uncertainty."""
    handedness = _handedness(windows) if windows else 1
    estimates = [
        (window, axes) for window in windows if (axes := _rotation(np.array(window.turn), handedness)) is not None
    ]
    if len(estimates) < 2 * _MIN_WINDOWS:
        return None
    totals = np.cumsum([axes for _, axes in estimates], axis=0)
    splits = np.arange(_MIN_WINDOWS, len(estimates) - _MIN_WINDOWS + 1)
    before, after = totals[splits - 1], totals[-1] - totals[splits - 1]
    split = int(
        splits[
            np.argmax((before**2).sum(axis=(1, 2)) / splits + (after**2).sum(axis=(1, 2)) / (len(estimates) - splits))
        ]
    )
    sides = [_rotation(total, handedness) for total in (totals[split - 1], totals[-1] - totals[split - 1])]
    if sides[0] is None or sides[1] is None:
        return None
    scatter = np.median([degrees_between(axes, np.asarray(sides[n >= split])) for n, (_, axes) in enumerate(estimates)])
    uncertainty = 3 * float(scatter) / min(split, len(estimates) - split) ** 0.5
    return Slip(max(degrees_between(sides[0], sides[1]) - uncertainty, 0), estimates[split - 1][0].span.start_ns)


def slip_against_scene(camera: AlignedStream, limit: float) -> Slip | None:
    """Return how far the image has moved by the end, in widths. Creep below the flow's noise is not seen."""
    shifts = np.column_stack([camera.column(name) for name in ("shift_x", "shift_y", "roll")])
    if np.isfinite(shifts).all(axis=1).mean() < 0.5:
        return None
    shifts = np.nan_to_num(shifts * [1, 1, 0.5])
    moved = np.linalg.norm(np.cumsum(np.where(np.abs(shifts) > _STILL_SHIFT, shifts, 0), axis=0), axis=1)
    last_in_place = np.flatnonzero(moved <= limit / 2)
    return Slip(float(moved[-1]), int(camera.times_ns[last_in_place[-1] if len(last_in_place) else 0]))


def _handedness(windows: list[Window]) -> float:
    """Return -1 if the gyro's axes are left-handed or the image is mirrored, and otherwise 1."""
    return float(np.sign(np.linalg.det(np.sum([window.turn for window in windows], axis=0)))) or 1


def _rotation(products: Numbers, handedness: float) -> Numbers | None:
    left, strengths, right = np.linalg.svd(products)
    if not strengths[1] > _MIN_SECOND_AXIS * strengths[0]:
        return None
    return np.asarray(left @ np.diag([1, 1, handedness * np.linalg.det(left @ right)]) @ right)
