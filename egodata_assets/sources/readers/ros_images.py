"""Raw images, compressed images and compressed video, as ROS and Foxglove send them."""

import base64
from typing import Any

import av
import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from egodata_assets.core.records.streams import FaultKind, Picture
from egodata_assets.sources.readers import video
from egodata_assets.sources.readers.base import ReadError
from egodata_assets.sources.readers.stills import image_frame, plain_picture

TYPES = ("Image", "RawImage", "CompressedImage", "CompressedVideo")
_RAW = {  # FFmpeg's name, and bytes for each pixel
    "rgb8": ("rgb24", 3),
    "bgr8": ("bgr24", 3),
    "rgba8": ("rgba", 4),
    "bgra8": ("bgra", 4),
    "mono8": ("gray", 1),
    "8uc1": ("gray", 1),
    "yuv422": ("uyvy422", 2),
    "uyvy": ("uyvy422", 2),
    "yuyv": ("yuyv422", 2),
    "yuv422_yuy2": ("yuyv422", 2),
    **{f"bayer_{order}8": (f"bayer_{order}8", 1) for order in ("rggb", "bggr", "gbrg", "grbg")},
}
_CODECS = {"h264": "h264", "h265": "hevc", "hevc": "hevc", "vp9": "vp9", "av1": "libdav1d"}


def kind_of(message: dict[str, Any]) -> str:
    """`video` for what a camera sees. What is neither that nor depth stays in the original, and gets its times."""
    encoding = str(message.get("encoding", message.get("format", ""))).lower()
    if any(sign in encoding for sign in ("16uc1", "32fc1", "mono16", "depth")):
        return "depth"
    return "video" if "encoding" not in message or encoding in _RAW else "image"


class Pictures:
    """One topic's decoder. Video may give a frame later than its message, so each comes with what was passed in."""

    def __init__(self, topic: str) -> None:
        self.picture: Picture | None = None
        self._topic = topic
        self._codec: av.VideoCodecContext | None = None
        self._waiting: dict[int, Any] = {}
        self._count = 0

    def decode(self, message: dict[str, Any], stamps: Any) -> list[tuple[VideoFrame, Any]]:
        self._count += 1
        data = bytes_of(message)
        if codec := _CODECS.get(str(message.get("format")).lower()):
            if self._codec is None:
                self._codec = av.VideoCodecContext.create(codec, "r")  # type: ignore[assignment]
            packet = av.Packet(data)
            packet.pts = self._count
            self._waiting[self._count] = stamps
            return self._from_codec(packet)
        about = f"message {self._count:,} of {self._topic}"
        frame = _raw_frame(message, data, about) if "encoding" in message else image_frame(data, about)
        is_yuv = "yuv" in frame.format.name or "yuyv" in frame.format.name or "uyvy" in frame.format.name
        untagged = {"matrix": None, "full_range": False} if is_yuv else {}
        self.picture = self.picture or plain_picture(frame, "image").model_copy(update=untagged)
        return [(frame, stamps)]

    def flush(self) -> list[tuple[VideoFrame, Any]]:
        return self._from_codec(None) if self._codec else []

    def _from_codec(self, packet: av.Packet | None) -> list[tuple[VideoFrame, Any]]:
        assert self._codec
        damaged = ReadError(f"{self._topic} does not decode near message {self._count:,}.", kind=FaultKind.DAMAGED)
        try:
            frames = self._codec.decode(packet)
        except av.FFmpegError:
            if self.picture:
                raise damaged from None
            return []  # recording began between keyframes
        if any(frame.is_corrupt or frame.pts not in self._waiting for frame in frames):
            raise damaged
        self.picture = self.picture or (video.picture_of(self._codec, frames[0]) if frames else None)
        return [(frame, self._waiting.pop(frame.pts)) for frame in frames]


def bytes_of(message: dict[str, Any]) -> bytes:
    data = message["data"]
    return base64.b64decode(data) if isinstance(data, str) else bytes(data)


def raw_rows(message: dict[str, Any], data: bytes, pixel_bytes: int, about: str) -> NDArray[np.uint8]:
    """Each row's bytes, without its padding."""
    width, height, step = (int(message[key]) for key in ("width", "height", "step"))
    if not width or not height or step < width * pixel_bytes or len(data) < step * height:
        raise ReadError(f"{about} has {len(data):,} bytes for {width}×{height} pixels.", kind=FaultKind.DAMAGED)
    return np.frombuffer(data, np.uint8, step * height).reshape(height, step)[:, : width * pixel_bytes]


def _raw_frame(message: dict[str, Any], data: bytes, about: str) -> VideoFrame:
    pixel_format, pixel_bytes = _RAW[message["encoding"].lower()]
    pixels = raw_rows(message, data, pixel_bytes, about)
    frame = VideoFrame(pixels.shape[1] // pixel_bytes, len(pixels), pixel_format)
    rows = np.zeros((len(pixels), frame.planes[0].line_size), np.uint8)
    rows[:, : pixels.shape[1]] = pixels
    frame.planes[0].update(rows.tobytes())
    return frame.reformat(format="rgb24") if pixel_format.startswith("bayer") else frame
