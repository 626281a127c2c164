"""The forms of one decoded frame. Each is made once, however many analyzers want it."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from egodata_assets.core.media.fit import FrameResizer

type Pixels = NDArray[np.uint8]
type Size = tuple[int, int]

SMALL_SIDE = 240
_PLANAR_8_BIT = ("yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p", "yuvj444p", "nv12", "gray")


class FrameViews:
    """A decoded frame, and its conversions."""

    def __init__(self, video: VideoFrame, full_range: bool, resizer_for: Callable[[Size], FrameResizer]) -> None:
        self.video, self._resizer_for = video, resizer_for
        self.luma_is_full_range = full_range or video.format.name not in _PLANAR_8_BIT
        self._resized: dict[Size, VideoFrame] = {}
        self._arrays: dict[tuple[Size, str], Pixels] = {}

    @cached_property
    def luma(self) -> Pixels:
        """Return the brightness as it is stored."""
        is_planar = self.video.format.name in _PLANAR_8_BIT
        pixels = _first_plane(self.video) if is_planar else np.asarray(self.video.to_ndarray(format="gray"), np.uint8)
        pixels.flags.writeable = False  # it may be the decoder's own picture, from which later frames are predicted
        return pixels

    @cached_property
    def small(self) -> Pixels:
        """Return `luma` with a longest side of about `SMALL_SIDE`."""
        return small_copy(self.luma)

    def upright(self, size: Size, pixel_format: str) -> Pixels:
        """Return the picture turned and scaled, as `rgb24`, `gray`, or `y` for limited-range luma."""
        if (size, pixel_format) not in self._arrays:
            if size not in self._resized:
                self._resized[size] = self._resizer_for(size).fit(self.video)
            frame = self._resized[size]
            pixels = _first_plane(frame).copy() if pixel_format == "y" else frame.to_ndarray(format=pixel_format)
            pixels.flags.writeable = False
            self._arrays[size, pixel_format] = np.asarray(pixels, np.uint8)
        return self._arrays[size, pixel_format]


def small_copy(luma: Pixels) -> Pixels:
    """Scale a grey picture down to a longest side of about `SMALL_SIDE`."""
    import cv2

    # Averaging every pixel of a large frame would cost more than the optical flow.
    stride = max(max(luma.shape) // (2 * SMALL_SIDE), 1)
    sparse = np.ascontiguousarray(luma[::stride, ::stride])
    scale = SMALL_SIDE / max(sparse.shape)
    if scale > 0.7:
        return sparse.copy()
    size = (max(round(sparse.shape[1] * scale), 1), max(round(sparse.shape[0] * scale), 1))
    return np.asarray(cv2.resize(cv2.blur(sparse, (2, 2)), size, interpolation=cv2.INTER_LINEAR), np.uint8)


def _first_plane(frame: VideoFrame) -> Pixels:
    plane = frame.planes[0]
    return np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)[: frame.height, : frame.width]
