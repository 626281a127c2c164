"""Signs that a camera has moved on its mount: against its IMU, or against a scene that it should be fixed in."""

from dataclasses import dataclass

import numpy as np

from egodata_assets.capture.timeline.clocks import AlignedStream
from egodata_assets.core.geometry.rotations import Numbers
from egodata_assets.core.records.sync import Window

_LEAST_SECOND_AXIS = 0.03  # of the first; turning about one axis says nothing of a slip about it
_FEWEST_WINDOWS = 2  # on each side
_STILL_SHIFT = 0.001  # of the width, in a frame


@dataclass(frozen=True)
class Slip:
    size: float
    from_ns: int


def axes_of(windows: list[Window]) -> Numbers | None:
    """The rotation from the gyro's axes into the camera's."""
    return _rotation(np.sum([window.turn for window in windows], axis=0), _handedness(windows)) if windows else None


def degrees_between(first: Numbers, second: Numbers) -> float:
    return float(np.degrees(np.arccos(np.clip((np.trace(first @ second.T) - 1) / 2, -1, 1))))


def slip_against_gyro(windows: list[Window]) -> Slip | None:
    """The greatest turn of the gyro's axes between the windows before a time and after it, less their scatter."""
    handedness = _handedness(windows) if windows else 1
    own = [(window, axes) for window in windows if (axes := _rotation(np.array(window.turn), handedness)) is not None]
    if len(own) < 2 * _FEWEST_WINDOWS:
        return None
    totals = np.cumsum([axes for _, axes in own], axis=0)
    splits = np.arange(_FEWEST_WINDOWS, len(own) - _FEWEST_WINDOWS + 1)
    before, after = totals[splits - 1], totals[-1] - totals[splits - 1]
    split = int(
        splits[np.argmax((before**2).sum(axis=(1, 2)) / splits + (after**2).sum(axis=(1, 2)) / (len(own) - splits))]
    )
    sides = [_rotation(each, handedness) for each in (totals[split - 1], totals[-1] - totals[split - 1])]
    if sides[0] is None or sides[1] is None:
        return None
    scatter = np.median([degrees_between(axes, np.asarray(sides[n >= split])) for n, (_, axes) in enumerate(own)])
    doubt = 3 * float(scatter) / min(split, len(own) - split) ** 0.5
    return Slip(max(degrees_between(sides[0], sides[1]) - doubt, 0), own[split - 1][0].span.start_ns)


def slip_against_scene(camera: AlignedStream, limit: float) -> Slip | None:
    """How far the picture has moved by its end, in widths. Creeping below the flow's own noise is not seen."""
    shifts = np.column_stack([camera.column(name) for name in ("shift_x", "shift_y", "roll")])
    if np.isfinite(shifts).all(axis=1).mean() < 0.5:
        return None
    shifts = np.nan_to_num(shifts * [1, 1, 0.5])
    moved = np.linalg.norm(np.cumsum(np.where(np.abs(shifts) > _STILL_SHIFT, shifts, 0), axis=0), axis=1)
    last_in_place = np.flatnonzero(moved <= limit / 2)
    return Slip(float(moved[-1]), int(camera.times_ns[last_in_place[-1] if len(last_in_place) else 0]))


def _handedness(windows: list[Window]) -> float:
    """A logger may have left-handed axes, and a picture may be mirrored."""
    return float(np.sign(np.linalg.det(np.sum([window.turn for window in windows], axis=0)))) or 1


def _rotation(products: Numbers, handedness: float) -> Numbers | None:
    left, strengths, right = np.linalg.svd(products)
    if not strengths[1] > _LEAST_SECOND_AXIS * strengths[0]:
        return None
    return np.asarray(left @ np.diag([1, 1, handedness * np.linalg.det(left @ right)]) @ right)
