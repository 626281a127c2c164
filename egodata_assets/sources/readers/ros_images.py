"""Decodes raw and compressed images from ROS and Foxglove. Colours follow cv_bridge and image_transport."""

import base64
import re
import struct
import zlib
from typing import Any

import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from egodata_assets.core.records.manifest import channel_orders
from egodata_assets.core.records.streams import ChannelOrder, FaultKind, Picture
from egodata_assets.sources.readers import ros_video
from egodata_assets.sources.readers.base import MAX_PIXELS, ReadError
from egodata_assets.sources.readers.channels import apply_channel_order, stated_order
from egodata_assets.sources.readers.ros_messages import Body, UndecodableError
from egodata_assets.sources.readers.stills import StillDecoder, plain_picture

FIELDS = ("width", "height", "step", "encoding", "format", "is_bigendian", "data", "pts", "flags")
DEPTH_TYPES = {"16uc1": "u2", "mono16": "u2", "32fc1": "f4", "64fc1": "f8", "8sc1": "i1", "16sc1": "i2", "32sc1": "i4"}
TYPES = ("Image", "RawImage", "CompressedImage", "CompressedVideo", "FFMPEGPacket")
_COLOUR = re.compile(r"(rgb|bgr)(a?)(8|16)")
_UNORDERED = re.compile(r"(8|16)uc([34])")  # OpenCV's types, which do not say what their channels are
_BAYER = re.compile(r"bayer_(rggb|bggr|gbrg|grbg)(8|16)")
_GREY = {"mono8": 8, "8uc1": 8, "mono16": 16}
_PACKED_YUV = {"yuv422": "uyvy422", "uyvy": "uyvy422", "yuyv": "yuyv422", "yuv422_yuy2": "yuyv422"}
_SEMI_PLANAR_YUV = ("nv12", "nv21", "nv24")
_DEPTH_TOPIC, _CAMERA_TOPIC = re.compile("depth|disparity|range|tof"), re.compile("image|cam")
_ZSTD_HEADER = struct.Struct("<IIBII")  # height, width, whether it is big-endian, step, and the encoding's length
_MAX_IMAGE_BYTES = 2**30


def is_image(type_name: str, body: Body) -> bool:
    """Return whether a message is a raw image, a compressed image or a video packet."""
    return type_name in TYPES and "data" in body and ("encoding" in body or "format" in body)


def encoding_of(body: Body) -> str:
    """Return a raw image's encoding, or a compressed image's original one, in lower case."""
    encoding = str(body.get("encoding", body.get("format", ""))).partition(";")[0].strip().lower()
    return f"{encoding}1" if re.fullmatch("[0-9]+[usf]c", encoding) else encoding


def kind_of(topic: str, body: Body) -> str:
    """Return `video` for a camera's image or `depth` for a depth map. Raise `UndecodableError` for any other."""
    body = decompress_zstd(body)
    encoding, transport = encoding_of(body), str(body.get("format", "")).lower()
    if "depth" in transport:
        return "depth"
    if encoding == "mono16":  # a grey camera, or depth from a driver that predates 16UC1
        is_camera = _CAMERA_TOPIC.search(topic.lower()) and not _DEPTH_TOPIC.search(topic.lower())
        return "video" if is_camera or "jpeg" in transport else "depth"
    if encoding in DEPTH_TYPES:
        return "depth"
    if "encoding" in body and not ros_video.codec_of(body):
        _supported_encoding(body)
    return "video"


def decompress_zstd(body: Body) -> Body:
    """Return the raw image inside a `zstd` transport message, which is really zlib. Other messages pass through."""
    if body.get("format") != "zstd":
        return body
    try:
        data = bytes_of(body)
        height, width, is_bigendian, step, length = _ZSTD_HEADER.unpack_from(data)
        start = _ZSTD_HEADER.size + length
        limit_bytes = min(3 * step * height + 1, _MAX_IMAGE_BYTES)
        pixels = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(data[start:], limit_bytes)
        encoding = data[_ZSTD_HEADER.size : start][:40].decode()
    except (struct.error, zlib.error, ValueError, TypeError):
        raise UndecodableError("the image does not decompress") from None
    sizes = {"height": height, "width": width, "step": step, "is_bigendian": is_bigendian}
    return sizes | {"encoding": encoding, "data": pixels}


class ImageDecoder:
    """A decoder for one camera topic.

    A video codec may return a frame later than its message, so each frame comes back with its own message's stamps.
    """

    def __init__(self, topic: str, channel_order: str = "") -> None:
        self._manifest_order = stated_order(topic, channel_order)
        self._is_named_in_manifest = topic in channel_orders(channel_order)
        self._stills = StillDecoder()
        self._picture: Picture | None = None
        self.video: ros_video.PacketDecoder | None = None
        self.channels: ChannelOrder | None = None  # set only if the messages leave the order ambiguous

    @property
    def picture(self) -> Picture | None:
        """Return the format of the first decoded frame, or None before there is one."""
        return self._picture or (self.video.picture if self.video else None)

    def decode(self, body: Body, stamps: Any) -> list[tuple[VideoFrame, Any]]:
        """Decode one message, and return the frames that are ready, each with its stamps."""
        try:
            body = decompress_zstd(body)
            if codec := ros_video.codec_of(body):
                self.video = self.video or ros_video.PacketDecoder(codec)
                return self._demosaic_video(self.video.decode(body, bytes_of(body), stamps))
            frame = self._decode_raw(body) if "encoding" in body else self._decode_compressed(body)
        except (ReadError, LookupError, TypeError, ValueError):
            self.skip()
            raise UndecodableError("the data is not a whole image") from None
        return [(frame, stamps)]

    def skip(self) -> None:
        """Note that a message was lost, since a video's later frames depend on it."""
        if self.video:
            self.video.skip()

    def flush(self) -> list[tuple[VideoFrame, Any]]:
        """Return the frames that the video codec still holds."""
        return self._demosaic_video(self.video.flush()) if self.video else []

    def _demosaic_video(self, frames: list[tuple[VideoFrame, Any]]) -> list[tuple[VideoFrame, Any]]:
        """Demosaic the frames if the FFmpeg transport sent a Bayer mosaic as the video's luma."""
        assert self.video
        if not (mosaic := _BAYER.fullmatch(self.video.source_encoding)):
            return frames
        return [
            (self._record_format(_frame_of(_demosaic(_luma(frame), mosaic[1]))), stamps) for frame, stamps in frames
        ]

    def _record_format(self, frame: VideoFrame) -> VideoFrame:
        """Set `picture` from the first frame, and return the frame unchanged."""
        if not self._picture:
            untagged = (
                {} if frame.format.is_rgb or "gray" in frame.format.name else {"matrix": None, "full_range": False}
            )
            self._picture = plain_picture(frame, "image").model_copy(update=untagged)
        return frame

    def _assume_order(self, order: Any, reason: str) -> ChannelOrder:
        channels = self._manifest_order or ChannelOrder(order=order, assumed_because=reason)
        self.channels = self.channels or channels
        return channels

    def _decode_raw(self, body: Body) -> VideoFrame:
        encoding, data = _supported_encoding(body), bytes_of(body)
        if encoding in _PACKED_YUV:
            return self._record_format(_packed_yuv(body, data, _PACKED_YUV[encoding]))
        if encoding in _SEMI_PLANAR_YUV:
            return self._record_format(_semi_planar_yuv(body, data, encoding))
        if encoding in _GREY:
            pixels = _samples(body, data, _GREY[encoding], 1)[..., 0]
        elif mosaic := _BAYER.fullmatch(encoding):
            pixels = _demosaic(_samples(body, data, int(mosaic[2]), 1)[..., 0], mosaic[1])
        else:
            if colour := _COLOUR.fullmatch(encoding):
                order, bits, count = colour[1], colour[3], 3 + len(colour[2])
            else:
                bits, _, channels = encoding.partition("uc")
                reason = f"{encoding.upper()} is an OpenCV type, and OpenCV's pictures have blue first"
                order, count = self._assume_order("bgr", reason).order, int(channels)
            pixels = _samples(body, data, int(bits), count)[..., :3]
            if bits == "8":
                return self._record_format(VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format=f"{order}24"))
            pixels = pixels if order == "rgb" else pixels[..., ::-1]
        return self._record_format(_frame_of(pixels))

    def _decode_compressed(self, body: Body) -> VideoFrame:
        """Decode a JPEG or PNG. Its format is `ORIGINAL; CODEC compressed STORED`, where STORED is OpenCV's input."""
        original, transport = encoding_of(body), str(body["format"]).lower().partition(";")[2]
        try:
            frame = self._stills.decode(bytes_of(body), "it")
        except ReadError:
            name = repr(str(body["format"])[:40])
            raise UndecodableError(f"the data, of format {name}, does not decode as a picture") from None
        if (mosaic := _BAYER.fullmatch(original)) and _is_grey(pixels := frame.to_ndarray()):
            return self._record_format(_frame_of(_demosaic(pixels if pixels.ndim == 2 else pixels[..., 0], mosaic[1])))
        self._picture = self._picture or self._stills.picture
        if "compressed bgr" in transport:
            return frame
        if _UNORDERED.fullmatch(original):
            return apply_channel_order(
                frame, self._assume_order("rgb", "OpenCV's pictures have blue first, as its encoder expects")
            )
        if _COLOUR.fullmatch(original) and "compressed rgb" in transport:
            reason = "its format says that OpenCV's encoder was given red first, which image_transport undoes"
            return apply_channel_order(frame, self._assume_order("bgr", reason))
        if original.startswith("rgb"):
            return apply_channel_order(
                frame, self._assume_order("rgb", "its format does not say what the encoder was given")
            )
        if self._is_named_in_manifest:  # its publisher may have passed RGB to OpenCV without saying so
            self.channels = self._manifest_order
            return apply_channel_order(frame, self._manifest_order)
        return frame


def bytes_of(body: Body) -> bytes:
    """Return a message's `data` as bytes. JSON messages carry it as base64 or as a list."""
    data = body["data"]
    if not isinstance(data, str | bytes | list):
        raise TypeError("not bytes")
    return base64.b64decode(data) if isinstance(data, str) else bytes(data)


def raw_rows(body: Body, data: bytes, pixel_bytes: int, description: str) -> NDArray[np.uint8]:
    """Return each row's bytes, without its padding."""
    width, height, step = (int(body[key]) for key in ("width", "height", "step"))
    if len(data) == width * height * pixel_bytes:  # some drivers leave `step` at zero, or count it in pixels
        step = width * pixel_bytes
    if not 0 < width * height <= MAX_PIXELS or step < width * pixel_bytes or len(data) < step * height:
        raise ReadError(f"{description} has {len(data):,} bytes for {width}×{height} pixels.", kind=FaultKind.DAMAGED)
    return np.frombuffer(data, np.uint8, step * height).reshape(height, step)[:, : width * pixel_bytes]


def _supported_encoding(body: Body) -> str:
    encoding = encoding_of(body)
    is_named = encoding in (*_GREY, *_PACKED_YUV, *_SEMI_PLANAR_YUV)
    if not is_named and not any(pattern.fullmatch(encoding) for pattern in (_COLOUR, _UNORDERED, _BAYER)):
        name = repr(str(body["encoding"])[:40])
        is_opencv = re.fullmatch("[0-9]+[usf]c[0-9]+", encoding)
        raise UndecodableError(
            f"{name} is neither colours nor depth" if is_opencv else f"the encoding {name} is not read"
        )
    return encoding


def _samples(body: Body, data: bytes, bits: int, channels: int) -> NDArray[Any]:
    kind = np.dtype(f"{'>' if body.get('is_bigendian') else '<'}u{bits // 8}")
    rows = np.ascontiguousarray(raw_rows(body, data, channels * kind.itemsize, "it"))
    return rows.view(kind).astype(kind.newbyteorder("="), copy=False).reshape(len(rows), -1, channels)


def _frame_of(pixels: NDArray[Any]) -> VideoFrame:
    names = ("gray", "gray16le") if pixels.ndim == 2 else ("rgb24", "rgb48le")
    return VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format=names[pixels.itemsize - 1])


def _is_grey(pixels: NDArray[Any]) -> bool:
    return pixels.ndim == 2 or bool((pixels == pixels[..., :1]).all())


def _luma(frame: VideoFrame) -> NDArray[np.uint8]:
    plane = frame.planes[0]
    return np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)[: frame.height, : frame.width]


def _demosaic(mosaic: NDArray[Any], pattern: str) -> NDArray[Any]:
    import cv2

    return cv2.cvtColor(np.ascontiguousarray(mosaic), getattr(cv2, f"COLOR_Bayer{pattern.upper()}2RGB"))


def _from_planes(planes: list[NDArray[np.uint8]], width: int, pixel_format: str) -> VideoFrame:
    frame = VideoFrame(width, len(planes[0]), pixel_format)
    for plane, values in zip(frame.planes, planes, strict=True):
        rows = np.zeros((plane.height, plane.line_size), np.uint8)
        rows[:, : values.shape[1]] = values
        plane.update(rows.tobytes())
    return frame


def _packed_yuv(body: Body, data: bytes, pixel_format: str) -> VideoFrame:
    return _from_planes([raw_rows(body, data, 2, "it")], int(body["width"]), pixel_format)


def _semi_planar_yuv(body: Body, data: bytes, encoding: str) -> VideoFrame:
    """Decode NV12, NV21 or NV24. Drivers differ on whether `step`, and for 4:2:0 `height`, include the chroma."""
    width, height, step = (int(body[key]) for key in ("width", "height", "step"))
    is_full = encoding == "nv24"
    if len(data) == width * height * (6 if is_full else 3) // 2:
        step = width
    elif len(data) == step * height and not is_full and not height % 3:
        height = height * 2 // 3
    luma = raw_rows({"width": width, "height": height, "step": step}, data[: step * height], 1, "it")
    chroma_sizes = (2 * width, height, 2 * step) if is_full else (width + width % 2, (height + 1) // 2, step)
    chroma = raw_rows(dict(zip(("width", "height", "step"), chroma_sizes, strict=True)), data[step * height :], 1, "it")
    first, second = chroma[:, ::2], chroma[:, 1::2]
    planes = [luma, second, first] if encoding == "nv21" else [luma, first, second]
    return _from_planes(planes, width, "yuv444p" if is_full else "yuv420p")
