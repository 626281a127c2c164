"""Joins ranges of clips into one file by copying packets."""

from fractions import Fraction
from pathlib import Path

from av import VideoStream

from egodata_assets.core.media.containers import open_video
from egodata_assets.core.media.h264 import create_mp4, encoder, packets_from, read_frames
from egodata_assets.core.records.timeline import Clip, Codec

type Piece = tuple[Path, range]


def codec_header(path: Path) -> bytes:
    """Return the video's codec header. Packets with different headers decode wrongly in one file, with no error."""
    with open_video(path) as container:
        return bytes(container.streams.video[0].codec_context.extradata or b"")


def pieces_of(path: Path, clip: Clip, frames: range, scratch: Path) -> list[Piece]:
    """Split a range into pieces that start on keyframes, re-encoding only the frames before the first keyframe."""
    keyframe = min(frames.start + -frames.start % clip.encoding.gop, frames.stop)
    if keyframe == frames.start:
        return [(path, frames)]
    lead = reencode(path, clip, range(frames.start, keyframe), scratch / "lead.mp4")
    if keyframe == frames.stop:
        return [lead]
    if codec_header(lead[0]) == codec_header(path):
        return [lead, (path, range(keyframe, frames.stop))]
    return [reencode(path, clip, frames, scratch / "whole.mp4")]  # another x264 version encoded the clip


def reencode(path: Path, clip: Clip, frames: range, target: Path, codec: Codec = "h264") -> Piece:
    """Re-encode a range of a clip into a new file."""
    with encoder(target, clip.width, clip.height, clip.rate_hz, clip.encoding, codec) as write:
        for frame in read_frames(path, clip.rate_hz, frames):
            write(frame)
    return target, range(len(frames))


class Shard:
    """An MP4 file that is built by copying packets from clips with the same codec header."""

    def __init__(self, path: Path, rate_hz: Fraction, header: bytes) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.header = header
        self.frames = 0
        self.size_bytes = 0
        self._rate_hz, self._period_s = rate_hz, 1 / rate_hz
        self._container = create_mp4(path, rate_hz)
        self._stream: VideoStream | None = None

    def append(self, path: Path, frames: range) -> None:
        """Copy a range of frames, which must start on a keyframe."""
        with open_video(path) as source:
            if self._stream is None:
                # Opaque, or PyAV opens an encoder that it never uses.
                self._stream = self._container.add_stream_from_template(source.streams.video[0], opaque=True)
            for number, packet in packets_from(source, self._rate_hz, frames.start):
                if number >= frames.stop:
                    break
                assert number >= frames.start, "a piece begins on a keyframe"
                packet.stream, packet.time_base, packet.duration = self._stream, self._period_s, 1
                packet.pts = packet.dts = self.frames
                self.frames += 1
                self.size_bytes += packet.size
                self._container.mux(packet)

    def close(self) -> None:
        """Finish the file."""
        self._container.close()
