"""Decodes video that a bag stores packet by packet, in FFMPEGPacket, CompressedVideo or CompressedImage messages."""

import re
from typing import Any

import av
from av import VideoFrame

from egodata_assets.core.records.streams import Picture
from egodata_assets.sources.readers import video
from egodata_assets.sources.readers.ros_messages import Body

# A message names its codec or, in older FFMPEGPackets, its encoder, such as `libx264` or `hevc_nvenc`.
_DECODERS = {"264": "h264", "265|hevc": "hevc", "av1": "libdav1d", "vp9": "vp9", "vp8|libvpx": "vp8"}
_PACKET_DECODERS = _DECODERS | {"mjpeg": "mjpeg", "mpeg4": "mpeg4", "mpeg2": "mpeg2video"}
_MAX_HEADER_BYTES = 4096
_START_CODE = re.compile(b"\x00\x00\x01(.)", re.DOTALL)


def codec_of(body: Body) -> str | None:
    """Return FFmpeg's decoder name for a video message, or None for any other message."""
    is_packet = "pts" in body
    name = str(body.get("encoding", "") if is_packet else body.get("format", "")).lower()
    decoders = _PACKET_DECODERS if is_packet else _DECODERS
    return next((codec for pattern, codec in decoders.items() if re.search(pattern, name)), None)


class PacketDecoder:
    """A decoder for one topic's packets. At the start and after a lost packet, it waits for a keyframe."""

    def __init__(self, codec: str) -> None:
        self.picture: Picture | None = None
        self.source_encoding = ""  # of the images that the encoder was given, where the messages say
        self.is_reordered = False  # it has B-frames
        self.packets, self.frames, self.before_keyframe = 0, 0, 0
        self._codec: av.VideoCodecContext = av.VideoCodecContext.create(codec, "r")  # type: ignore[assignment]
        self._pending: dict[int, tuple[Any, Any]] = {}  # by packet: its stamps, and its publisher's `pts`
        self._headers = b""
        # Packets are numbered from 1. One that follows a loss is usable only if a keyframe lies between them.
        self._keyframe, self._losses = 0, [1]
        self._last_packet, self._last_pts, self._pts_counts_frames = 0, None, False

    def decode(self, body: Body, data: bytes, stamps: Any) -> list[tuple[VideoFrame, Any]]:
        """Decode one packet, and return the frames that are ready, each with its own message's stamps."""
        # Newer packets have `CODEC;PIXEL FORMAT;ENCODER'S INPUT;ORIGINAL ENCODING`.
        self.source_encoding = "".join(re.split("[;,]", str(body.get("encoding", "")))[2:3])
        if self._has_only_headers(data):
            self._headers = self._headers[-_MAX_HEADER_BYTES:] + data
            return []
        self.packets += 1
        if not data:  # FFmpeg would treat an empty packet as the end of the stream
            self.skip()
            return []
        packet, self._headers = av.Packet(self._headers + data), b""
        packet.pts = self.packets
        self._pending[self.packets] = (stamps, body.get("pts"))
        return self._frames_from(packet)

    def skip(self) -> None:
        """Note that a packet was lost before the next one."""
        self._losses.append(self.packets + 1)

    def flush(self) -> list[tuple[VideoFrame, Any]]:
        """Return the frames that the codec still holds."""
        return self._frames_from(None)

    def _has_only_headers(self, data: bytes) -> bool:
        """Return whether a packet holds only parameter sets, which hardware encoders may send separately."""
        if self._codec.name not in ("h264", "hevc") or len(data) > _MAX_HEADER_BYTES or not data.startswith(b"\0\0"):
            return False
        units = [first[0] for first in _START_CODE.findall(data)]
        return bool(units) and all(unit & 31 > 5 if self._codec.name == "h264" else unit >> 1 > 31 for unit in units)

    def _frames_from(self, packet: av.Packet | None) -> list[tuple[VideoFrame, Any]]:
        try:
            frames = self._codec.decode(packet)
        except av.FFmpegError:
            self._losses.append(self.packets)
            return []
        return [(frame, self._pending.pop(frame.pts)[0]) for frame in frames if self._accept_frame(frame) and frame.pts]

    def _accept_frame(self, frame: VideoFrame) -> bool:
        """Return whether a frame is intact and depends on no lost packet, and update the counters."""
        if frame.is_corrupt or frame.pts is None or frame.pts not in self._pending:
            self._losses.append(self._keyframe)
            return False
        # The FFmpeg transport numbers its frames, so a jump is a packet that never reached the recorder.
        pts = self._pending[frame.pts][1]
        if isinstance(pts, int) and self._last_pts is not None:
            self._losses += [self._keyframe] if self._pts_counts_frames and pts > self._last_pts + 1 else []
            self._pts_counts_frames |= pts == self._last_pts + 1
        self._last_pts = pts
        if frame.key_frame:
            self._keyframe, self._losses = frame.pts, [loss for loss in self._losses if loss > frame.pts]
        if any(loss <= frame.pts for loss in self._losses):
            return False
        if not self.picture:
            self.picture, self.before_keyframe = video.picture_of(self._codec, frame), frame.pts - 1
        self.is_reordered |= frame.pts < self._last_packet
        self.frames, self._last_packet = self.frames + 1, frame.pts
        return True
