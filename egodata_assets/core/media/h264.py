"""Writes constant-rate H.264, or AV1, with short closed GOPs and no B-frames, and reads any clip by frame number."""

import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from fractions import Fraction
from itertools import chain, count, islice
from pathlib import Path

import av
from av import Packet, VideoFrame
from av.container import InputContainer, OutputContainer
from av.video.frame import PictureType

from egodata_assets.core.media.containers import codec_threads, open_video
from egodata_assets.core.media.fit import BT601, LIMITED_RANGE
from egodata_assets.core.records.timeline import Codec, Encoding

_BT709 = 1
MOST_REORDERED = 16  # frames, in H.264


def create_mp4(path: Path, rate_hz: Fraction, *, has_delay: bool = False) -> OutputContainer:
    """Open an MP4 file for writing, with exact frame times and reproducible bytes."""
    # Every frame gets a whole number of ticks, and no edit list rounds the last one away.
    timescale = rate_hz.numerator * max(1, 15360 // rate_hz.numerator)
    options = {"video_track_timescale": str(timescale), "use_editlist": "0", "fflags": "+bitexact"}
    if has_delay:  # B-frames need an edit list for the first frame to be at 0, so it counts in the same ticks
        options |= {"use_editlist": "1", "movie_timescale": str(timescale)}
    return av.open(f"file:{path}", "w", format="mp4", container_options=options)


@contextmanager
def encoder(
    path: Path,
    width: int,
    height: int,
    rate_hz: Fraction,
    encoding: Encoding,
    codec: Codec = "h264",
    sps_id: int = 0,
    *,
    threads: int | None = None,
) -> Iterator[Callable[[VideoFrame], None]]:
    """Yield a function that appends a yuv420p frame. Files made with equal arguments can be spliced by packet."""
    options = {
        "crf": str(encoding.crf),
        "preset": encoding.preset,
        "x264-params": f"keyint={encoding.gop}:scenecut=0:bframes=0:stitchable=1:sps-id={sps_id}",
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
        stream.thread_type = "FRAME"
        stream.thread_count = threads or codec_threads() * 3 // 2  # each waits for the frame before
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
    """Yield packets in the order of decoding with their frame numbers, from a keyframe at or before `frame`."""
    stream = container.streams.video[0]
    assert stream.time_base
    ticks_per_frame = 1 / (rate_hz * stream.time_base)
    ticks = float(ticks_per_frame)  # Fraction arithmetic is slower than demuxing
    # Seeking goes by the time of decoding, so with B-frames it may find a keyframe that is shown after the frame.
    for target in (frame, max(frame - MOST_REORDERED, 0)):
        container.seek(int(target * ticks_per_frame), stream=stream)
        packets = ((round(packet.pts / ticks), packet) for packet in container.demux(stream) if packet.pts is not None)
        first = list(islice(packets, 1))
        if first and first[0][0] <= frame:
            break
    yield from chain(first, packets)


def read_frame(file: io.RawIOBase, rate_hz: Fraction, frame: int) -> VideoFrame:
    """Decode one frame of a constant-rate MP4 file, reading only its index and the packets that it needs."""
    with closing(av.open(file, "r", format="mp4", buffer_size=2**18)) as container:
        return next(_decoded(container, rate_hz, range(frame, frame + 1)))


def frames_at(path: Path, rate_hz: Fraction, numbers: Iterable[int]) -> Iterator[VideoFrame]:
    """Decode single frames from a constant-rate file. Its index, which may be long, is read only once."""
    with open_video(path) as container:
        for number in numbers:
            yield from _decoded(container, rate_hz, range(number, number + 1))


def read_frames(path: Path, rate_hz: Fraction, frames: range) -> Iterator[VideoFrame]:
    """Decode a range of frames from a constant-rate file."""
    with open_video(path) as container:
        yield from _decoded(container, rate_hz, frames)


def _decoded(container: InputContainer, rate_hz: Fraction, frames: range) -> Iterator[VideoFrame]:
    stream = container.streams.video[0]
    assert stream.time_base
    if not stream.codec_context.is_open:
        stream.thread_count = 1  # so that no more packets are decoded than the frames need
    ticks = float(1 / (rate_hz * stream.time_base))
    for packet in chain((packet for _, packet in packets_from(container, rate_hz, frames.start)), [None]):
        for frame in stream.decode(packet):
            assert frame.pts is not None
            if (number := round(frame.pts / ticks)) in frames:
                frame.time_base = stream.time_base  # which a frame lacks if it was held until the end
                yield frame
            if number >= frames.stop - 1:
                return
