"""Counts a camera's distinct images. A recorder that runs faster than its camera writes each one repeatedly."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from egodata_assets.capture.pictures.frame_changes import Frames
from egodata_assets.core.arrays import Flags

_CLEAR_MOTION = 10  # levels of 255 in one cell. An encoder smooths slighter motion over the repeats.
_REPEAT_SHARE = 0.5  # of the motion on both sides, which is the most that an encoder leaves in a repeat
_MAX_REPEATS = 14  # in a row


@dataclass(frozen=True)
class NewPictures:
    """How many frames could be judged, and how many of those were new images."""

    frames: int  # those in which the scene moves enough to tell
    new: int


def count_new_pictures(frames: Frames, frozen: Flags) -> NewPictures:
    """Count the frames and new images between clear changes that have only repeats between them."""
    clear = frames.follows & (frames.peak >= _CLEAR_MOTION)
    repeated = np.zeros(len(frames), bool)
    for length in range(1, min(_MAX_REPEATS, len(frames) - 2) + 1):
        sides = np.minimum(frames.motion[: -length - 1], frames.motion[length + 1 :])
        between = sliding_window_view(frames.motion[1:-1], length).max(axis=1)
        starts = np.flatnonzero(clear[: -length - 1] & clear[length + 1 :] & (between < _REPEAT_SHARE * sides)) + 1
        repeated[starts[:, None] + np.arange(length)] = True
    new = np.flatnonzero(~repeated | frozen)
    counted = clear[new[:-1]] & clear[new[1:]]
    return NewPictures(int(np.diff(new)[counted].sum()), int(counted.sum()))
