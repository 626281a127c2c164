"""Tells whether a camera that nothing tracks stands still, so that motion in its frame is motion in the room."""

import numpy as np

from egodata_assets.capture.timeline.clocks import AlignedStream
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.records.time import to_s

_MOTION = ("shift_x", "shift_y", "roll", "zoom")
_STILL_SHIFT = 0.0003  # picture widths a frame; the flow's noise, which would add up
_RESTLESS = 0.015  # picture widths a second
_ADVICE = "Fix the camera in place, or add its pose as a stream, with transforms from `camera` to `base`."


def refuse_a_moving_camera(camera: AlignedStream, limit: float) -> None:
    """Raise `BadDataError` if the camera turns by over `limit` picture widths, or if nothing says whether it does."""
    signal = camera.signal
    is_stated_fixed = bool(signal.stated and signal.stated.fixed)
    has_motion = {*_MOTION} <= {*signal.numeric_columns}
    shifts = np.column_stack([camera.column(name) for name in _MOTION]) if has_motion else np.full((1, 4), np.nan)
    if np.isfinite(shifts).all(axis=1).mean() < 0.5:
        if is_stated_fixed:
            return
        raise BadDataError(
            f"Nothing tracks {signal.name}, and its picture has too little detail to tell whether it stands still. "
            "If it does, give the take `camera_fixed: true`. Otherwise add its pose as a stream."
        )
    shifts = np.nan_to_num(shifts * [1, 1, 0.5, 0.5])  # a roll or a zoom, as it moves the picture's side
    moved = np.linalg.norm(np.cumsum(np.where(np.abs(shifts) > _STILL_SHIFT, shifts, 0), axis=0), axis=1)
    # Hands that fill the picture move it now and then. A camera that is worn moves it all the time.
    speed = np.median(np.linalg.norm(shifts, axis=1)) / to_s(max(camera.timing.period_ns, 1))
    if moved.max() > limit and (speed > _RESTLESS or not is_stated_fixed):
        raise BadDataError(
            f"The camera moves, and nothing tracks it, so its motion would pass for the hand's. From "
            f"{to_s(int(camera.times_ns[np.argmax(moved > limit)])):.1f} s, {signal.name} has shifted by over "
            f"{limit:.0%} of the picture's width, and at most by {moved.max():.0%}. {_ADVICE}"
            + " If it did stand still, give the take `camera_fixed: true`."
            * (not is_stated_fixed)
        )
