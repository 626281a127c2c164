"""Reads MP4, MOV and Matroska files. Reading one decodes every frame of its main video track."""

import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Literal

import av
import pyarrow as pa
import pyarrow.parquet as pq
from av import VideoFrame, VideoStream
from av.container import InputContainer
from av.stream import Disposition as TrackFlags

from egodata_assets.core import progress
from egodata_assets.core.media.containers import codec_threads, container_kind, missing_bytes, open_video
from egodata_assets.core.media.fit import FULL_RANGE, LIMITED_RANGE, MATRICES
from egodata_assets.core.records.streams import OWN_LABEL, Fault, FaultKind, Picture, Reading, Stream
from egodata_assets.core.records.time import NS_PER_S
from egodata_assets.sources.readers import audio, video_tracks
from egodata_assets.sources.readers.base import MAX_PIXELS, Reader, ReadError, table_writer
from egodata_assets.sources.readers.frames import DecodedFrame, hand_out
from egodata_assets.sources.readers.tracks import track_name

TABLE = "frames.parquet"
_ROUNDING_S = 0.001
_SCHEMA = pa.schema([("time_ns", pa.int64()), ("pts", pa.int64())])
_HDR_TRANSFERS: dict[int, Literal["hlg", "pq"]] = {16: "pq", 18: "hlg"}


@dataclass
class _DecodeStats:
    """What the decoder has seen so far, and the damage that stopped it, if any."""

    packets: int = 0
    # An edit list discards some packets, and a cut without re-encoding leaves some before its first keyframe.
    shown_packets: int = 0
    frames: int = 0
    ends: dict[int, int] = field(default_factory=dict)  # by track, the latest end of its packets, in its time base
    damage: str | None = None


def read(path: Path, into: Path) -> Reading:
    """Read a video file. A file that is damaged or is not a video gives a reading with a fault."""
    try:
        opened = open_video(path)
    except av.FFmpegError:
        return Reading(fault=_open_fault(path))
    with opened as container:
        track = main_track(container)
        if track is None:
            no_video = Fault(kind=FaultKind.NOT_A_RECORDING, cause="it has no video track.")
            return Reading(fault=_truncation_fault(path) or no_video)
        if track.codec_context is None:
            return Reading(fault=Fault(kind=FaultKind.NO_READER, cause="no decoder is available for its video codec."))
        if track.width * track.height > MAX_PIXELS:
            cause = f"its frames are {track.width}×{track.height}, and the limit is {MAX_PIXELS // 10**6} megapixels."
            return Reading(fault=Fault(kind=FaultKind.NOT_A_RECORDING, cause=cause))
        assert track.time_base
        stats, picture, first_ns = _DecodeStats(), None, None
        is_alone = not container.streams.data
        with table_writer(into / TABLE, _SCHEMA) as append, progress.task("Decoding", track.frames or None) as advance:
            for frame in _decode(container, track, stats):
                picture = picture or picture_of(track.codec_context, frame, track.sample_aspect_ratio)
                time_ns = math.floor(frame.pts * track.time_base * NS_PER_S)
                first_ns = time_ns if first_ns is None else first_ns
                append((time_ns, frame.pts))
                hand_out(DecodedFrame(OWN_LABEL, time_ns, frame, picture, is_alone))
                advance(1)
        stream = _stream(track, stats.frames, picture)
        fault = _truncation_fault(path, stats.frames) or _decode_fault(container, track, stats)
        declared = max(track.frames, stats.packets) - (stats.packets - stats.shown_packets)
        reading = Reading(
            streams=(stream,) if picture else (), fault=fault, declared_samples=declared, decoded_samples=stats.frames
        )
        return video_tracks.add_other_tracks(reading, path, into, container, track, first_ns)


def read_without_decoding(earlier: Reading, table: Path, path: Path, into: Path) -> Reading:
    """Read all but the frames of a file whose every frame an earlier version decoded. `table` is that one's."""
    times = pq.read_table(table, columns=_SCHEMA.names)
    pq.write_table(times, into / TABLE, compression="zstd")
    with open_video(path) as container:
        track = main_track(container)
        assert track
        reading = Reading(
            streams=(_stream(track, len(times), earlier.streams[0].picture),),
            declared_samples=earlier.declared_samples,
            decoded_samples=earlier.decoded_samples,
        )
        return video_tracks.add_other_tracks(reading, path, into, container, track, times["time_ns"][0].as_py())


def _stream(track: VideoStream, samples: int, picture: Picture | None) -> Stream:
    assert track.time_base
    return Stream(
        label=OWN_LABEL,
        kind="video",
        clock="presentation",
        samples=samples,
        table=TABLE,
        # A coarse time base counts whole frames exactly. A fine one, such as Matroska's 1 ms, rounds.
        resolution_ns=math.ceil(track.time_base * NS_PER_S) if track.time_base <= Fraction(1, 500) else 0,
        declared_rate_hz=video_tracks.rate_or_none(track.guessed_rate),
        sources=(track_name(track),),
        picture=picture,
    )


def frames(path: Path, label: str) -> Iterator[VideoFrame]:
    """Yield the main track's frames, up to the first damaged one."""
    with open_video(path) as container:
        track = main_track(container)
        assert track
        yield from _decode(container, track, _DecodeStats())


def frames_from(container: InputContainer, name: str, from_s: float | None) -> Iterator[tuple[VideoFrame, Picture]]:
    """Yield the frames from `from_s` on, each with its format, from a file that may hold many episodes."""
    track, stats, picture = main_track(container), _DecodeStats(), None
    if track is None or track.codec_context is None or not track.time_base:
        raise ReadError(f"{name} has no video that can be decoded.", kind=FaultKind.DAMAGED)
    if from_s:
        container.seek(int((from_s + _ROUNDING_S) / track.time_base), stream=track)
    for frame in _decode(container, track, stats):
        if frame.time >= (from_s or 0) - _ROUNDING_S:
            picture = picture or picture_of(track.codec_context, frame, track.sample_aspect_ratio)
            yield frame, picture
    if stats.damage:
        raise ReadError(f"decoding {name} stops near frame {stats.frames:,}: {stats.damage}.", kind=FaultKind.DAMAGED)


def _decode(container: InputContainer, track: VideoStream, stats: _DecodeStats) -> Iterator[VideoFrame]:
    """Yield frames up to the first damaged one. FFmpeg conceals damage, and only flags the frame."""
    track.thread_type, track.thread_count = "AUTO", codec_threads()
    track.codec_context.options = {"err_detect": "crccheck"}
    first_keyframe_pts = None
    try:
        for packet in container.demux():
            index = packet.stream.index
            if packet.pts is not None:
                stats.ends[index] = max(stats.ends.get(index, 0), packet.pts + (packet.duration or 0))
            if index != track.index:
                continue
            stats.packets += packet.size > 0
            if first_keyframe_pts is None and packet.is_keyframe:
                first_keyframe_pts = packet.pts or 0
            if packet.size and first_keyframe_pts is None:
                continue
            precedes_keyframe = packet.pts is not None and packet.pts < (first_keyframe_pts or 0)
            stats.shown_packets += packet.size > 0 and not packet.is_discard and not precedes_keyframe
            for frame in track.decode(packet):
                if frame.is_corrupt or frame.pts is None:
                    stats.damage = "it is corrupt" if frame.is_corrupt else "it has no timestamp"
                    return
                stats.frames += 1
                yield frame
    except av.FFmpegError as error:
        stats.damage = str(error.strerror).lower()


def main_track(container: InputContainer) -> VideoStream | None:
    """Return the largest video track that is not a cover picture, or None."""
    tracks = [track for track in container.streams.video if not track.disposition & TrackFlags.attached_pic]
    return max(tracks, key=lambda track: track.width * track.height if track.codec_context else 0, default=None)


def picture_of(codec: av.VideoCodecContext, frame: VideoFrame, pixel_aspect: Fraction | None = None) -> Picture:
    """Describe a decoded frame's size, orientation and colour format."""
    mirrored, turn = False, 0
    if matrix := frame.side_data.get("DISPLAYMATRIX"):
        a, b, _, c, d = struct.unpack("=5i", bytes(matrix)[:20])  # type: ignore[call-overload]
        mirrored = a * d - b * c < 0
        turn = round(math.degrees(math.atan2(-b, -a) if mirrored else math.atan2(b, a)) / 90) % 4 * 90
    hdr = _HDR_TRANSFERS.get(codec.color_trc)
    is_usually_full = frame.format.is_rgb or frame.format.name.startswith(("yuvj", "gray"))
    return Picture(
        width=frame.width,
        height=frame.height,
        codec=codec.codec.canonical_name,
        pixel_format=frame.format.name,
        pixel_aspect=video_tracks.rate_or_none(pixel_aspect) or Fraction(1),
        mirrored=mirrored,
        turn_cw_deg=turn,
        matrix="rgb" if frame.format.is_rgb else MATRICES.get(frame.colorspace, "bt2020nc" if hdr else None),
        full_range=frame.color_range == FULL_RANGE or (is_usually_full and frame.color_range != LIMITED_RANGE),
        hdr=hdr,
    )


def _open_fault(path: Path) -> Fault:
    with path.open("rb") as file:
        if file.read(2) == b"PK":
            cause = "it is a zip in which no recording can be read. `egodata inspect` on the zip says why."
            return Fault(kind=FaultKind.NOT_A_RECORDING, cause=cause)
    if container_kind(path) is None:
        cause = "it is not a video that can be read." if path.stat().st_size else "the file is empty."
        return Fault(kind=FaultKind.NOT_A_RECORDING, cause=cause)
    cause = "it begins as a video, but its index is missing or broken, as when a file is truncated."
    return _truncation_fault(path) or Fault(kind=FaultKind.DAMAGED, cause=cause)


def _truncation_fault(path: Path, decoded: int = 0) -> Fault | None:
    missing = missing_bytes(path)
    cause = f"it is truncated: at least {missing:,} bytes are missing from its end, and {decoded:,} frames decode."
    return Fault(kind=FaultKind.DAMAGED, cause=cause) if missing else None


def _decode_fault(container: InputContainer, track: VideoStream, stats: _DecodeStats) -> Fault | None:
    declared_s = Fraction(container.duration or 0, av.time_base)
    end_s = max((end * (container.streams[index].time_base or 0) for index, end in stats.ends.items()), default=0)
    if stats.damage:
        cause = f"decoding stops near frame {stats.frames:,}: {stats.damage}."
    elif stats.frames < stats.shown_packets or not stats.frames:
        cause = f"only {stats.frames:,} of its {stats.shown_packets:,} frames decode."
    elif end_s < declared_s - Fraction(1, 2) and not 0 < track.frames <= stats.packets:
        cause = f"it is truncated: it declares {float(declared_s):.2f} s and ends at {float(end_s):.2f} s."
    else:
        return None
    return Fault(kind=FaultKind.DAMAGED, cause=cause)


READER = Reader(
    "video",
    5,
    (".mp4", ".mov", ".m4v", ".mkv", ".webm"),
    read,
    frames,
    declares=video_tracks.declares,
    frames_version=4,
    sounds=audio.sounds,
)
