"""Finds frames that a camera repeated, from the changes that were measured while decoding."""

import numpy as np
from numpy.typing import NDArray

from egodata_assets.capture.signals.take import Signal
from egodata_assets.capture.signals.timing import Integers

type Flags = NDArray[np.bool_]

# Mean change from one frame to the next, in levels of 255. A repeat that was encoded again is not quite zero.
_MOVING, _STILL, _KEYFRAME_PULSE = 1.5, 0.15, 1.0
_FRAMES_BEFORE = 6


def runs_of(flags: Flags) -> Integers:
    """The first position and the end of each run of True."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return edges.reshape(-1, 2)


def repeated_frames(camera: Signal) -> Flags:
    """Frames that stand still in the midst of motion. A scene that comes to rest slows down first, and these do not.

    An engine's picture can stop dead by itself, as at a pause, so callers ask this of real cameras alone.
    """
    change = np.nan_to_num(camera.column("change"), nan=_KEYFRAME_PULSE)
    repeated = np.zeros(len(change), bool)
    for first, end in runs_of(change < _KEYFRAME_PULSE):
        before = change[max(first - _FRAMES_BEFORE, 0) : first]
        stopped_dead = len(before) and before[-1] >= _MOVING and (before >= _MOVING).sum() >= _FRAMES_BEFORE // 2
        jumps_on = end == len(change) or change[end] >= _MOVING
        repeated[first:end] = stopped_dead and jumps_on and np.median(change[first:end]) < _STILL
    return repeated
