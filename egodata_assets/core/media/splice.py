"""Joins ranges of videos into one file by copying packets. Only the frames around a cut are encoded again."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import dropwhile, islice
from pathlib import Path

from av import Packet, VideoStream

from egodata_assets.core.media.bitstreams import Header, contents_of
from egodata_assets.core.media.containers import open_packets, open_video
from egodata_assets.core.media.h264 import create_mp4, encoder, packets_from, read_frames
from egodata_assets.core.records.timeline import Clip, Codec

type Piece = tuple[Path, range]

# Of the parameter sets of frames that are encoded to go between another encoder's. Encoders count theirs from 0.
_SPLICED_SPS_ID = 23
_THREADS, _MOST_FRAMES_FOR_ONE_THREAD = 4, 30


@dataclass(frozen=True)
class Splice:
    """The pieces that make up a range of frames, and the header under which they all decode."""

    header: Header
    pieces: Sequence[Piece]


@dataclass(frozen=True)
class Run:
    """Frames whose packets decode without any others, and hold nothing of any other frame."""

    frames: range
    header: Header
    gop: int  # the most frames from one keyframe to the next


def codec_header(path: Path) -> Header:
    """Return the header of a file that `encoder` or `Shard` wrote."""
    with open_packets(path) as container:
        stream = container.streams.video[0]
        first = next(container.demux(stream))
        delay = (
            round((first.pts - first.dts) / first.duration)
            if first.pts is not None and first.dts and first.duration
            else 0
        )
        return _header_of(stream, delay)


def _header_of(stream: VideoStream, delay: int = 0) -> Header:
    codec: Codec = "av1" if stream.codec_context.codec.canonical_name == "av1" else "h264"
    return Header(codec, bytes(stream.codec_context.extradata or b""), delay)


def find_run(path: Path, rate_hz: Fraction, frames: range) -> Run | None:
    """Return the longest run of these frames that begins at their first keyframe, or None if they have none."""
    with open_video(path) as container:
        header = _header_of(container.streams.video[0]).without_metadata()
        first = keyframe = end = last = held_back = gop = delay = 0
        seen: set[int] = set()
        for number, packet in packets_from(container, rate_hz, frames.start):
            contents, position = contents_of(header.codec, bytes(packet)), first + len(seen)
            if not seen:
                if number >= frames.stop and contents.is_entry:
                    break
                if number < frames.start or not contents.is_entry:
                    continue
                header, first = header.with_parameter_sets(contents.parameter_sets), number
                position = number
            elif contents.is_entry:
                if not number == position == last + 1:
                    break
                end, held_back = position, 0
            is_foreign = not first <= number < frames.stop or number in seen or packet.is_discard
            if is_foreign or header.with_parameter_sets(contents.parameter_sets) != header:
                break
            seen.add(number)
            keyframe = position if contents.is_entry else keyframe
            last, held_back = max(last, number), held_back + contents.held_back
            gop, delay = max(gop, position + 1 - keyframe), max(delay, position - number)
            if last == position and not held_back:
                end = position + 1
    return Run(range(first, end), replace(header, delay=delay), gop) if end > first else None


def copied_frames(path: Path, clip: Clip, frames: range, codec: Codec = "h264") -> range:
    """Return those of a clip's frames whose packets an export in this codec copies. It encodes the others again."""
    if codec != clip.codec:
        return frames[:0]
    if not clip.copied:
        return frames[-frames.start % clip.encoding.gop :]
    if len(frames) == clip.frames:
        return frames
    return run.frames if (run := find_run(path, clip.rate_hz, frames)) else frames[:0]


def pieces_of(path: Path, clip: Clip, frames: range, scratch: Path, codec: Codec = "h264") -> Splice:
    """Return a range of a clip in a codec, as pieces that start on keyframes."""
    if copied := copied_frames(path, clip, frames, codec):
        splice = with_ends(path, clip, frames, copied, codec_header(path), scratch)
        if splice:
            return splice
    whole = reencode(path, clip, frames, scratch / "whole.mp4", codec)
    return Splice(codec_header(whole[0]), [whole])


def with_ends(path: Path, clip: Clip, frames: range, copied: range, header: Header, scratch: Path) -> Splice | None:
    """Encode the frames before and after those that are copied. Return None if their packets cannot share a file."""
    sps_id = _SPLICED_SPS_ID if clip.copied else 0
    lead, tail = (
        [reencode(path, clip, end, scratch / f"{name}.mp4", header.codec, sps_id)] if end else []
        for name, end in (("lead", range(frames.start, copied.start)), ("tail", range(copied.stop, frames.stop)))
    )
    # Each keyframe of AV1 brings its own sequence header. H.264 conflicts if another version of x264 had a part in it.
    ends = [*lead, *tail] if header.codec == "h264" else []
    joined = header.joined(codec_header(ends[0][0])) if ends else header
    return Splice(joined, [*lead, (path, copied), *tail]) if joined else None


def reencode(path: Path, clip: Clip, frames: range, target: Path, codec: Codec = "h264", sps_id: int = 0) -> Piece:
    """Re-encode a range of a clip into a new file. Its bytes do not depend on the machine's cores."""
    threads = 1 if len(frames) <= _MOST_FRAMES_FOR_ONE_THREAD else _THREADS
    with encoder(target, clip.width, clip.height, clip.rate_hz, clip.encoding, codec, sps_id, threads=threads) as write:
        for frame in read_frames(path, clip.rate_hz, frames):
            write(frame)
    return target, range(len(frames))


def write_splice(path: Path, rate_hz: Fraction, splice: Splice, *, drop_metadata: bool = False) -> None:
    """Write the pieces as a file of their own."""
    with closing(Shard(path, rate_hz, splice.header)) as shard:
        for piece in splice.pieces:
            shard.append(*piece, drop_metadata=drop_metadata)


class Shard:
    """An MP4 file that is built by copying packets that decode under one header."""

    def __init__(self, path: Path, rate_hz: Fraction, header: Header) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.header = header
        self.frames = 0
        self.size_bytes = 0
        self._rate_hz, self._period_s = rate_hz, 1 / rate_hz
        self._container = create_mp4(path, rate_hz, has_delay=bool(header.delay))
        self._stream: VideoStream | None = None

    def takes(self, header: Header) -> bool:
        """Return whether packets with this header can be appended."""
        return self.header.joined(header) == self.header

    def append(self, path: Path, frames: range, *, drop_metadata: bool = False) -> None:
        """Copy a range of frames, which must be a run. With `drop_metadata`, only their pictures are copied."""
        # The first piece gives the stream its pixel format, and one with metadata is a source, in any container.
        with (open_video if self._stream is None or drop_metadata else open_packets)(path) as source:
            if self._stream is None:
                # Opaque, or PyAV opens an encoder that it never uses.
                self._stream = self._container.add_stream_from_template(source.streams.video[0], opaque=True)
                self._stream.codec_context.extradata = self.header.extradata
            shift, end = self.frames - frames.start, self.frames + len(frames)
            packets = dropwhile(lambda item: item[0] != frames.start, packets_from(source, self._rate_hz, frames.start))
            for number, packet in islice(packets, len(frames)):
                assert number in frames, "a piece holds no packet of another frame"
                assert packet.is_keyframe or number != frames.start, "a piece begins on a keyframe"
                if drop_metadata:
                    contents = contents_of(self.header.codec, bytes(packet))
                    packet = Packet(contents.pictures)
                    packet.is_keyframe = contents.is_entry
                packet.stream, packet.time_base, packet.duration = self._stream, self._period_s, 1
                packet.pts, packet.dts = number + shift, self.frames - self.header.delay
                self.frames += 1
                self.size_bytes += packet.size
                self._container.mux(packet)
            assert self.frames == end, "a piece has a packet for each frame"

    def close(self) -> None:
        """Finish the file."""
        self._container.close()
