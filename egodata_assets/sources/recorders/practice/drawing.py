"""What the practice recordings share: smooth paths, textured surfaces and a video writer."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from egodata_assets.core.media.h264 import encoder
from egodata_assets.core.records.timeline import Encoding

type Colour = tuple[int, int, int]
type Image = NDArray[Any]


def path_through(waypoints: Sequence[Sequence[float]], durations_s: Sequence[float], rate_hz: int) -> NDArray[Any]:
    """Return a row for each frame of a path that comes to rest at every waypoint."""
    points, times = np.array(waypoints, float), np.cumsum([0, *durations_s])
    leg, share = np.divmod(np.interp(np.arange(0, times[-1], 1 / rate_hz), times, np.arange(len(times))), 1)
    start, eased = leg.astype(int), share**2 * (3 - 2 * share)
    return np.asarray(points[start] + eased[:, None] * (points[np.minimum(start + 1, len(points) - 1)] - points[start]))


def surface(width: int, height: int, colour: Colour, random: np.random.Generator) -> Image:
    """Return a picture of one colour with a grain like wood's."""
    grain = cv2.resize(random.normal(0, 6, (height // 4, width // 40)), (width, height), interpolation=cv2.INTER_CUBIC)
    return np.asarray(np.clip(grain[..., None] + colour, 0, 255), np.uint8)


def stroke(image: Image, points: Sequence[Any], colour: Colour, width_px: int) -> None:
    """Draw a line with round ends through points that need not be whole pixels."""
    sixteenths = np.round(np.array(points) * 16).astype(np.int32)
    cv2.polylines(image, [sixteenths], False, colour, width_px, cv2.LINE_AA, shift=4)


def write_video(path: Path, frames: Iterable[Image], width: int, height: int, rate_hz: int) -> None:
    """Encode RGB frames as H.264."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with encoder(path, width, height, Fraction(rate_hz), Encoding(crf=20, gop=30, preset="superfast")) as write:
        for frame in frames:
            write(VideoFrame.from_ndarray(np.ascontiguousarray(frame), format="rgb24").reformat(format="yuv420p"))
