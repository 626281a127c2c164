"""Keeps a camera's scaled frames in a scratch file while it is analyzed, so that its clip needs no second decode."""

import os
import shutil
import weakref
from contextlib import suppress
from pathlib import Path

import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from egodata_assets.core.geometry.framing import Framing, letterbox
from egodata_assets.core.media.fit import BT601, LIMITED_RANGE, black_planes
from egodata_assets.core.records.base import digest_of

MAX_BYTES = 8 * 10**9  # 13 minutes of 640×360 at 30 fps
_MAX_SHARE_OF_FREE_SPACE = 0.25


def scaled_frames_name(frames_digest: str, framing: Framing) -> str | None:
    """Return the name of the file for these frames in this framing, or None if they are not to be kept.

    Only frames that are plainly scaled down are kept. Others cost little more to decode than to store.
    """
    upright, (width, height) = framing.picture.upright_size, framing.content_box[2:]
    is_plain = not (framing.crop or framing.rectify_fov_deg) and letterbox(upright, width, height)[2:] == (
        width,
        height,
    )
    is_smaller = width * height < framing.picture.width * framing.picture.height
    return f"{digest_of(frames_digest, framing.picture, width, height)}.yuv" if is_plain and is_smaller else None


class ScaledFrameWriter:
    """Writes every frame of a camera, or removes the file and writes no more."""

    def __init__(self, path: Path, framing: Framing) -> None:
        self.size = framing.content_box[2:]
        self.is_active = True
        self._path, self._stored_size = path, (framing.picture.width, framing.picture.height)

    def accepts(self, decoded: VideoFrame) -> bool:
        """Return whether to go on. A frame of another size would be letterboxed differently, so it ends the file."""
        if (decoded.width, decoded.height) != self._stored_size:
            self.abandon()
        return self.is_active

    def append(self, scaled: VideoFrame) -> None:
        """Add a yuv420p frame of `size`, if there is room."""
        with self._path.open("ab") as file:
            file.write(np.ascontiguousarray(scaled.to_ndarray()).data)
            size_bytes = file.tell()
        if size_bytes > min(MAX_BYTES, _MAX_SHARE_OF_FREE_SPACE * shutil.disk_usage(self._path).free):
            self.abandon()

    def abandon(self) -> None:
        """Remove the file. The clip is then made from a second decode."""
        self.is_active = False
        with suppress(OSError):
            self._path.unlink()


class ScaledFrames:
    """An open file of scaled frames. It outlasts its folder, and the kernel frees it however this process ends."""

    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_RDONLY)
        self.close = weakref.finalize(self, os.close, self._descriptor)

    def count(self, framing: Framing) -> int:
        """Return how many frames it holds."""
        width, height = framing.content_box[2:]
        return os.fstat(self._descriptor).st_size // (width * height * 3 // 2)

    def frame(self, index: int, framing: Framing) -> VideoFrame:
        """Return a frame between its black bars, as `FrameResizer.fit` gives it."""
        left, top, width, height = framing.content_box
        size_bytes = width * height * 3 // 2
        stored = np.frombuffer(os.pread(self._descriptor, size_bytes, index * size_bytes), np.uint8)
        planes = black_planes(framing.width, framing.height)
        (luma, chroma), inside = _split(planes, framing.width, framing.height), _split(stored, width, height)
        luma[top : top + height, left : left + width] = inside[0]
        chroma[:, top // 2 : (top + height) // 2, left // 2 : (left + width) // 2] = inside[1]
        frame = VideoFrame.from_ndarray(planes, format="yuv420p")
        frame.colorspace, frame.color_range = BT601, LIMITED_RANGE
        return frame


def _split(planes: NDArray[np.uint8], width: int, height: int) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    flat, size = planes.reshape(-1), width * height
    return flat[:size].reshape(height, width), flat[size:].reshape(2, height // 2, width // 2)
