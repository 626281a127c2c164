"""The forms of one decoded frame. Each is made once, however many analyzers want it."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from threading import Lock

import numpy as np
from av import VideoFrame
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from egodata_assets.core.media.fit import FrameResizer

type Pixels = NDArray[np.uint8]
type Size = tuple[int, int]

SMALL_SIDE = 240
_PLANAR_8_BIT = ("yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p", "yuvj444p", "nv12", "gray")


class FrameConverter:
    """Scales one camera's frames to one size, and converts their colours. Hold its lock while you use it."""

    def __init__(self, resizer: FrameResizer) -> None:
        self.lock, self.resizer = Lock(), resizer
        self.reformatters: defaultdict[str, VideoReformatter] = defaultdict(VideoReformatter)  # by pixel format


class FrameViews:
    """A decoded frame, and its conversions. Analyzers in several threads share it."""

    def __init__(self, video: VideoFrame, full_range: bool, converter_for: Callable[[Size], FrameConverter]) -> None:
        self.video, self._converter_for = video, converter_for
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

    def resized(self, size: Size) -> VideoFrame:
        """Return the picture turned and scaled, in the form that clips hold."""
        converter = self._converter_for(size)
        with converter.lock:
            if size not in self._resized:
                self._resized[size] = converter.resizer.fit(self.video)
        return self._resized[size]

    def upright(self, size: Size, pixel_format: str) -> Pixels:
        """Return the picture turned and scaled, as `rgb24`, `gray`, or `y` for limited-range luma."""
        if (size, pixel_format) not in self._arrays:
            frame, converter = self.resized(size), self._converter_for(size)
            if pixel_format == "y":
                pixels = _first_plane(frame).copy()
            else:
                with converter.lock:
                    converted = converter.reformatters[pixel_format].reformat(frame, format=pixel_format)
                pixels = np.asarray(converted.to_ndarray(), np.uint8)
            pixels.flags.writeable = False
            self._arrays[size, pixel_format] = pixels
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
