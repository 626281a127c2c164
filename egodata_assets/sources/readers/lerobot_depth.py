"""Decodes LeRobot's depth features, stored as single-channel images or as quantised 12-bit video."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from egodata_assets.sources.readers.base import ReadError
from egodata_assets.sources.readers.depth_maps import METRES_PER_UNIT
from egodata_assets.sources.readers.rows import leaves

_PIXEL_FORMAT, _CODES = "gray12le", 4096


def is_depth(feature: dict[str, Any]) -> bool:
    """Return whether a feature is marked `is_depth_map`."""
    return any(value is True and name.endswith("is_depth_map") for name, value in leaves(feature))


def metres_per_unit(feature: dict[str, Any]) -> float | None:
    """Return the metres per depth unit, or None if unknown. Video defaults to metres, the unit of its range."""
    unit = str((feature.get("info") or {}).get("depth_unit"))
    return METRES_PER_UNIT.get(unit, 1.0 if feature["dtype"] == "video" else None)


def decode_depth_video(frames: Iterable[VideoFrame], key: str, feature: dict[str, Any]) -> Iterator[NDArray[Any]]:
    """Convert 12-bit video frames to depth maps."""
    depths = _depth_of_each_code(key, feature)
    for frame in frames:
        if frame.format.name != _PIXEL_FORMAT:
            raise ReadError(f"{key} is {frame.format.name} video, and not 12-bit depth. Export it again.")
        yield depths[np.asarray(frame.to_ndarray(), np.uint16)]


def _depth_of_each_code(key: str, feature: dict[str, Any]) -> NDArray[Any]:
    """Return the lookup table from each 12-bit code to its depth, in metres or millimetres."""
    try:
        info = feature["info"]
        near_m, far_m, shift_m = (float(info[f"video.{name}"]) for name in ("depth_min", "depth_max", "shift"))
        is_log = bool(info["video.use_log"])
    except (KeyError, TypeError, ValueError):
        raise ReadError(f"{key} does not state how its depth was quantised. Export it again.") from None
    if not (0 <= near_m < far_m < np.inf and (not is_log or 0 < near_m + shift_m < np.inf)):
        raise ReadError(f"{key} states a range of {near_m:g} to {far_m:g} m, shifted by {shift_m:g}. Correct it.")
    depths_m = (
        np.geomspace(near_m + shift_m, far_m + shift_m, _CODES) - shift_m
        if is_log
        else np.linspace(near_m, far_m, _CODES)
    )
    if metres_per_unit(feature) == 1:
        return depths_m.astype(np.float32)
    depths_mm = np.rint(depths_m * 1000)
    return depths_mm.astype(np.uint16 if depths_mm[-1] < 2**16 else np.float32)
