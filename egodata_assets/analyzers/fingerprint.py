"""Keeps a tiny grey copy of each frame, by which freezes and near-copies are found."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from egodata_assets.analyzers.base import Analyzer, Camera, Frame, Row
from egodata_assets.analyzers.frames import Pixels, small_copy

THUMBNAIL, THUMBNAIL_SIDE = "thumbnail", 16
FINE_SIDE, DETAIL_SIDE = 32, 96
_FINE_HZ, _DETAIL_HZ, _ROUNDING_S = 10, 0.5, 0.001
_MAX_BAR_LEVEL, _BAR_RIPPLE = 72, 6  # in levels: a brightened copy's bars are grey
_MIN_BAR_SHARE, _BAR_MISMATCH_PX, _SMEAR_PX, _BAR_SAMPLES = 0.01, 2, 8, 64


class Fingerprint(Analyzer):
    """A thumbnail of each frame, and larger ones of some. They are not redacted, so they never leave the lake."""

    name, version, pixel_format = "fingerprint", 2, "luma"
    usable_versions = (1,)  # which has no larger thumbnails
    runs_in_thread = True
    columns = {THUMBNAIL: pa.binary()}

    @classmethod
    def applies_to(cls, camera: Camera) -> bool:
        """Return whether any gate looks at the camera."""
        return camera.is_judged

    def process(self, frame: Frame) -> Iterator[Row]:
        """Yield the frame's thumbnail."""
        if frame.starts_file:
            self._thumbnails = Thumbnails()
        yield {THUMBNAIL: self._thumbnails.of(frame.pixels, frame.views.small, frame.time_s)}


class Thumbnails:
    """A maker of grey thumbnails. For a video with black bars, it appends a second thumbnail without them.

    The estimated bars only ever narrow, since a dark scene can look like wider ones. In most videos the first frame
    rules them out.
    """

    def __init__(self) -> None:
        self._shape: tuple[int, ...] = ()
        self._bars: list[tuple[int, int]] = []  # above and below, then left and right
        self._periods: dict[int, int] = {}  # for each larger side, the last period that has a thumbnail

    def of(self, luma: Pixels, small: Pixels, time_s: float = 0) -> bytes:
        """Return the next frame's thumbnail, then one without bars if it has any, then the larger ones that are due."""
        if luma.shape != self._shape:
            self._shape, self._bars = luma.shape, [(side, side) for side in luma.shape]
        self._bars = [_narrow_bars(bars, lines) for bars, lines in zip(self._bars, (luma, luma.T), strict=True)]
        (top, bottom), (left, right) = self._bars
        inside = luma[top : len(luma) - bottom, left : luma.shape[1] - right]
        has_bars = inside.shape != luma.shape and min(inside.shape) >= THUMBNAIL_SIDE
        unbarred = small_copy(inside) if has_bars else small
        parts = [_thumbnail(small), _thumbnail(unbarred) if has_bars else b""]
        for side, rate_hz in ((FINE_SIDE, _FINE_HZ), (DETAIL_SIDE, _DETAIL_HZ)):
            if self._periods.get(side) != (period := int((time_s + _ROUNDING_S) * rate_hz)):
                self._periods[side] = period
                parts.append(_thumbnail(unbarred, side))
        return b"".join(parts)


def parts_of(thumbnails: bytes) -> tuple[bytes, bytes, bytes, bytes]:
    """Split what `Thumbnails.of` returned into its four sizes. One that the frame lacks is empty."""
    first, second = THUMBNAIL_SIDE**2, len(thumbnails) % FINE_SIDE**2
    third = second + FINE_SIDE**2
    return thumbnails[:first], thumbnails[first:second], thumbnails[second:third], thumbnails[third:]


def _narrow_bars(bars: tuple[int, int], lines: Pixels) -> tuple[int, int]:
    """Return how many lines at each end are uniformly dark, up to `bars`. A bar at one end only does not count."""
    if not any(bars):
        return bars
    sampled = lines[:, :: max(lines.shape[1] // _BAR_SAMPLES, 1)].astype(np.float32)
    level = sampled[0].mean()
    deviation = np.abs(sampled - level).mean(axis=1)
    if deviation.max() <= _BAR_RIPPLE:  # a uniform frame, as in a fade, shows no edges
        return bars
    first, last = min(bars[0], _bar_edge(deviation)), min(bars[1], _bar_edge(deviation[::-1]))
    if level > _MAX_BAR_LEVEL or min(first, last) < _MIN_BAR_SHARE * len(lines):
        return 0, 0
    return (first, last) if abs(first - last) <= _BAR_MISMATCH_PX else (min(first, last),) * 2


def _bar_edge(deviation: NDArray[np.float32]) -> int:
    """Return the first line that is more picture than bar. Encoders smear the edge across a block."""
    first = int((deviation > _BAR_RIPPLE).argmax())
    block = deviation[first : first + _SMEAR_PX]
    return first + int((block > block.max() / 2).argmax())


def _thumbnail(small: Pixels, side: int = THUMBNAIL_SIDE) -> bytes:
    import cv2

    return cv2.resize(small, (side, side), interpolation=cv2.INTER_AREA).tobytes()
