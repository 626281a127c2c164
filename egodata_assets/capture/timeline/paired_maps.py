"""Pairs a stream of maps with the frames of the camera that they were made for."""

import numpy as np

from egodata_assets.capture.timeline.clocks import AlignedStream
from egodata_assets.core.arrays import Integers


def maps_of_frames(maps: AlignedStream, camera: AlignedStream, frames: Integers) -> Integers:
    """Return the position in `maps` for each of the camera's rows in `frames`, or -1 where that frame has no map.

    A map belongs to the frame that is nearest in time, however late it arrived. It never stands for a later frame.
    """
    position_of = np.full(camera.signal.stream.samples + 1, -1)
    if np.array_equal(maps.times_ns, camera.times_ns):
        position_of[camera.rows] = np.arange(len(camera.rows))
        return position_of[frames]
    half_period_ns = np.median(np.diff(camera.times_ns)) / 2 if len(camera.rows) > 1 else 0
    nearest = np.searchsorted(maps.times_ns[:-1] + np.diff(maps.times_ns) // 2, camera.times_ns)
    is_near = np.abs(maps.times_ns[nearest] - camera.times_ns) < half_period_ns
    position_of[camera.rows[is_near]] = nearest[is_near]
    return position_of[frames]
