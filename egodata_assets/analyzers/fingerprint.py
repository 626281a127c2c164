"""Keeps a tiny grey copy of each frame, by which freezes and near-copies are found."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from egodata_assets.analyzers.base import Analyzer, Camera, Frame, Row
from egodata_assets.analyzers.frames import Pixels, small_copy

THUMBNAIL, THUMBNAIL_SIDE = "thumbnail", 16
_LIGHTEST_BAR, _BAR_RIPPLE = 72, 6  # in levels: a brightened copy's bars are grey
_THINNEST_BAR, _BAR_MISMATCH_PX, _SMEAR_PX, _BAR_SAMPLES = 0.01, 2, 8, 64


class Fingerprint(Analyzer):
    """A thumbnail of each frame. It is not redacted, so it never leaves the lake."""

    name, version, pixel_format = "fingerprint", 1, "luma"
    columns = {THUMBNAIL: pa.binary()}

    @classmethod
    def applies_to(cls, camera: Camera) -> bool:
        """Return whether any gate looks at the camera."""
        return camera.is_judged

    def process(self, frame: Frame) -> Iterator[Row]:
        """Yield one row."""
        if frame.starts_file:
            self._thumbnails = Thumbnails()
        yield {THUMBNAIL: self._thumbnails.of(frame.pixels, frame.views.small)}


class Thumbnails:
    """Each frame in grey, as stored. Where the video has black bars, a second one of what is between them follows.

    Bars only ever narrow, since a dark scene can pass for more of them. Most videos are cleared by their first frame.
    """

    def __init__(self) -> None:
        self._shape: tuple[int, ...] = ()
        self._bars: list[tuple[int, int]] = []  # above and below, then left and right

    def of(self, luma: Pixels, small: Pixels) -> bytes:
        """Return the next frame's thumbnail, or its two."""
        if luma.shape != self._shape:
            self._shape, self._bars = luma.shape, [(side, side) for side in luma.shape]
        self._bars = [_narrowed(bars, lines) for bars, lines in zip(self._bars, (luma, luma.T), strict=True)]
        (top, bottom), (left, right) = self._bars
        inside = luma[top : len(luma) - bottom, left : luma.shape[1] - right]
        has_bars = inside.shape != luma.shape and min(inside.shape) >= THUMBNAIL_SIDE
        return _thumbnail(small) + (_thumbnail(small_copy(inside)) if has_bars else b"")


def _narrowed(bars: tuple[int, int], lines: Pixels) -> tuple[int, int]:
    """How many lines at each end are of one dark level. Bars come in pairs."""
    if not any(bars):
        return bars
    sampled = lines[:, :: max(lines.shape[1] // _BAR_SAMPLES, 1)].astype(np.float32)
    level = sampled[0].mean()
    apart = np.abs(sampled - level).mean(axis=1)
    if apart.max() <= _BAR_RIPPLE:  # as in a fade, which says nothing
        return bars
    first, last = min(bars[0], _edge(apart)), min(bars[1], _edge(apart[::-1]))
    if level > _LIGHTEST_BAR or min(first, last) < _THINNEST_BAR * len(lines):
        return 0, 0
    return (first, last) if abs(first - last) <= _BAR_MISMATCH_PX else (min(first, last),) * 2


def _edge(apart: NDArray[np.float32]) -> int:
    """The first line that is more picture than bar. An encoder smears the edge across one of its blocks."""
    first = int((apart > _BAR_RIPPLE).argmax())
    block = apart[first : first + _SMEAR_PX]
    return first + int((block > block.max() / 2).argmax())


def _thumbnail(small: Pixels) -> bytes:
    import cv2

    return cv2.resize(small, (THUMBNAIL_SIDE,) * 2, interpolation=cv2.INTER_AREA).tobytes()
