"""Writes constant-rate H.264, or AV1, with short closed GOPs and no B-frames, and reads it back by frame number."""

import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from fractions import Fraction
from itertools import count
from pathlib import Path

import av
from av import Packet, VideoFrame
from av.container import InputContainer, OutputContainer
from av.video.frame import PictureType

from egodata_assets.core.media.containers import codec_threads, open_video
from egodata_assets.core.media.fit import BT601, LIMITED_RANGE
from egodata_assets.core.records.timeline import Codec, Encoding

_BT709 = 1


def create_mp4(path: Path, rate_hz: Fraction) -> OutputContainer:
    """Open an MP4 file for writing, with exact frame times and reproducible bytes."""
    # Every frame gets a whole number of ticks, and no edit list rounds the last one away.
    timescale = rate_hz.numerator * max(1, 15360 // rate_hz.numerator)
    options = {"video_track_timescale": str(timescale), "use_editlist": "0", "fflags": "+bitexact"}
    return av.open(f"file:{path}", "w", format="mp4", container_options=options)


@contextmanager
def encoder(
    path: Path, width: int, height: int, rate_hz: Fraction, encoding: Encoding, codec: Codec = "h264"
) -> Iterator[Callable[[VideoFrame], None]]:
    """Yield a function that appends a yuv420p frame. Files made with equal arguments can be spliced by packet."""
    options = {
        "crf": str(encoding.crf),
        "preset": encoding.preset,
        "x264-params": f"keyint={encoding.gop}:scenecut=0:bframes=0:stitchable=1",
    }
    if codec == "av1":  # libaom, since SVT-AV1 takes real-time priority where it may, and starves the machine
        options = {
            "crf": str(encoding.crf),
            "g": str(encoding.gop),
            "usage": "realtime",
            "cpu-used": "8",
            "lag-in-frames": "0",
        }
    with create_mp4(path, rate_hz) as container:
        stream = container.add_stream("libaom-av1" if codec == "av1" else "libx264", rate=rate_hz, options=options)
        assert isinstance(stream, av.VideoStream)
        stream.width, stream.height, stream.pix_fmt = width, height, "yuv420p"
        stream.colorspace, stream.color_range = BT601, LIMITED_RANGE
        stream.color_primaries = stream.color_trc = _BT709
        stream.thread_type, stream.thread_count = "FRAME", codec_threads()
        numbers = count()

        def mux(packets: list[Packet]) -> None:
            for packet in packets:
                packet.duration = 1
                container.mux(packet)

        def write(frame: VideoFrame) -> None:
            frame.pts, frame.time_base, frame.pict_type = next(numbers), 1 / rate_hz, PictureType.NONE
            mux(stream.encode(frame))

        yield write
        mux(stream.encode())


def packets_from(container: InputContainer, rate_hz: Fraction, frame: int) -> Iterator[tuple[int, Packet]]:
    """Yield packets with their frame numbers, starting at the last keyframe at or before `frame`."""
    stream = container.streams.video[0]
    assert stream.time_base
    ticks_per_frame = 1 / (rate_hz * stream.time_base)
    container.seek(int(frame * ticks_per_frame), stream=stream)
    ticks = float(ticks_per_frame)  # Fraction arithmetic is slower than demuxing
    for packet in container.demux(stream):
        if packet.pts is not None:
            yield round(packet.pts / ticks), packet


def read_frame(file: io.RawIOBase, rate_hz: Fraction, frame: int) -> VideoFrame:
    """Decode one frame of a file that `encoder` wrote, reading only its index and the packets that it needs."""
    with closing(av.open(file, "r", format="mp4", buffer_size=2**18)) as container:
        container.streams.video[0].thread_count = 1
        return _decode_one(container, rate_hz, frame)


def frames_at(path: Path, rate_hz: Fraction, numbers: Iterable[int]) -> Iterator[VideoFrame]:
    """Decode single frames from a file that `encoder` wrote. Its index, which may be long, is read only once."""
    with open_video(path) as container:
        container.streams.video[0].thread_count = 1
        for number in numbers:
            yield _decode_one(container, rate_hz, number)


def _decode_one(container: InputContainer, rate_hz: Fraction, frame: int) -> VideoFrame:
    stream = container.streams.video[0]
    decoded = ((number, stream.decode(packet)) for number, packet in packets_from(container, rate_hz, frame))
    return next(frames[0] for number, frames in decoded if number == frame)


def read_frames(path: Path, rate_hz: Fraction, frames: range) -> Iterator[VideoFrame]:
    """Decode a range of frames from a file that `encoder` wrote."""
    with open_video(path) as container:
        stream = container.streams.video[0]
        stream.thread_count = 1  # so that each packet gives its own frame at once
        for number, packet in packets_from(container, rate_hz, frames.start):
            if number >= frames.stop:
                return
            (frame,) = stream.decode(packet)
            if number in frames:
                yield frame
