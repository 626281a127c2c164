"""A few numbers about each frame, cheap enough to take while decoding."""

from typing import Any

import numpy as np
import pyarrow as pa
from av import VideoFrame
from numpy.typing import NDArray

from egodata_assets.core.media import motion

VERSION = 5
THUMBNAIL, THUMBNAIL_SIDE = "thumbnail", 16
# Levels run from 0 for black to 255 for white, whatever the file's range.
COLUMNS = (
    ("width", pa.int32()),
    ("height", pa.int32()),
    ("brightest", pa.float32()),  # the level that one pixel in a thousand exceeds
    ("clipped", pa.float32()),  # the share of pixels at white
    ("sharpness", pa.float32()),  # the strength of the sharpest edges, as a share of the picture's contrast
    ("change", pa.float32()),  # the mean difference in levels from the frame before; null if there is none like it
    ("flash", pa.float32()),  # the greatest rise in level of any sixty-fourth of the picture
    *((name, pa.float32()) for name in motion.COLUMNS),  # since the frame before; null if it is not known
    (THUMBNAIL, pa.binary()),  # see Thumbnails; it is not redacted, so it never leaves the lake
)
_SAMPLES_ACROSS, _CELLS_ACROSS = 160, 8
_PLANAR_8_BIT = ("yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p", "yuvj444p", "nv12", "gray")
_LIGHTEST_BAR, _BAR_RIPPLE = 72, 6  # in levels: a brightened copy's bars are grey
_THINNEST_BAR, _BAR_MISMATCH_PX, _SMEAR_PX, _BAR_SAMPLES = 0.01, 2, 8, 64


class Thumbnails:
    """Each frame in grey, as stored. Where the video has black bars, a second one of what is between them follows.

    Bars only ever narrow, since a dark scene can pass for more of them. Most videos are cleared by their first frame.
    """

    def __init__(self) -> None:
        self._shape: tuple[int, ...] = ()
        self._bars: list[tuple[int, int]] = []  # above and below, then left and right

    def of(self, luma: motion.Pixels, small: motion.Pixels) -> bytes:
        if luma.shape != self._shape:
            self._shape, self._bars = luma.shape, [(side, side) for side in luma.shape]
        self._bars = [_narrowed(bars, lines) for bars, lines in zip(self._bars, (luma, luma.T), strict=True)]
        (top, bottom), (left, right) = self._bars
        inside = luma[top : len(luma) - bottom, left : luma.shape[1] - right]
        has_bars = inside.shape != luma.shape and min(inside.shape) >= THUMBNAIL_SIDE
        return _thumbnail(small) + (_thumbnail(motion.small_copy(inside)) if has_bars else b"")


def _narrowed(bars: tuple[int, int], lines: motion.Pixels) -> tuple[int, int]:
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


def _thumbnail(small: motion.Pixels) -> bytes:
    import cv2

    return cv2.resize(small, (THUMBNAIL_SIDE,) * 2, interpolation=cv2.INTER_AREA).tobytes()


class Probe:
    def __init__(self) -> None:
        self._last: NDArray[np.float32] | None = None
        self._last_small: motion.Pixels | None = None
        self._thumbnails = Thumbnails()

    def measure(self, frame: VideoFrame, full_range: bool) -> tuple[float | bytes | None, ...]:
        stride = max(1, max(frame.width, frame.height) // _SAMPLES_ACROSS)
        luma: NDArray[Any]
        if frame.format.name in _PLANAR_8_BIT:
            plane = frame.planes[0]
            luma = np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)[: frame.height, : frame.width]
        else:
            luma, full_range = frame.to_ndarray(format="gray"), True
        samples = luma[::stride, ::stride].astype(np.int16)
        black, gain = (0, 1.0) if full_range else (16, 255 / 219)
        levels = (samples - black) * np.float32(gain)
        darkest, brightest = ((each - black) * gain for each in _ends(samples))
        edge = _ends(np.abs(np.diff(samples, axis=1)))[1] * gain if samples.shape[1] > 1 else 0
        last, self._last = self._last, levels
        rise = levels - last if last is not None and last.shape == levels.shape else None
        before, self._last_small = self._last_small, motion.small_copy(np.asarray(luma, np.uint8))
        moved = None if before is None else motion.motion_between(before, self._last_small)
        return (
            frame.width,
            frame.height,
            brightest,
            float((levels > 250).mean()),
            edge / max(brightest - darkest, 1),
            *((None, None) if rise is None else (float(np.abs(rise).mean()), _greatest_of_any_cell(rise))),
            *(moved if moved else (None,) * len(motion.COLUMNS)),
            self._thumbnails.of(np.asarray(luma, np.uint8), self._last_small),
        )


def _greatest_of_any_cell(values: NDArray[np.float32]) -> float:
    height, width = (max(side // _CELLS_ACROSS, 1) for side in values.shape)
    rows, columns = len(values) // height, values.shape[1] // width
    cells = values[: rows * height, : columns * width].reshape(rows, height, columns, width)
    return float(cells.sum(axis=1).sum(axis=2).max()) / (height * width)


def _ends(values: NDArray[np.int16]) -> tuple[int, int]:
    """The lowest and the highest, but for one in a thousand."""
    spare = values.size // 1000
    low, high = np.bincount(values.ravel()).cumsum().searchsorted([spare + 1, values.size - spare])
    return int(low), int(high)
