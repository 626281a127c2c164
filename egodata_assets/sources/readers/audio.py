"""Reads audio from a file or a video's track. Each block gets a time and levels; samples stay in the original."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from egodata_assets.core.media.containers import missing_bytes, open_audio
from egodata_assets.core.records.streams import OWN_LABEL, TIMECODE, Fault, FaultKind, Reading, Stream
from egodata_assets.core.records.time import NS_PER_S
from egodata_assets.sources.readers.base import Reader, ReadError, table_writer
from egodata_assets.sources.readers.tracks import declared_by, tag_name, track_name, unread_tags

SUFFIXES = (".wav", ".flac", ".mp3", ".m4a", ".ogg", ".opus")
TABLE = "audio.parquet"
ENVELOPE = "envelope"  # the column with each block's power in windows of about 1 ms
BEGAN_BEFORE = "began_before_ns"  # where a block's time is not that of its first sample, how much earlier that was
SHAPE_FIELDS = (pa.field("duration_ns", pa.int64()), pa.field(ENVELOPE, pa.list_(pa.float32())))
_SCHEMA = pa.schema(
    [("time_ns", pa.int64()), *((name, pa.float64()) for name in ("block_samples", "rms", "peak")), *SHAPE_FIELDS]
)


def read(path: Path, into: Path) -> Reading:
    """Read an audio file's first track, and its Broadcast WAV timecode if it has one."""
    try:
        stream = read_track(path, into, OWN_LABEL)
    except ReadError:
        if missing_bytes(path):
            raise ReadError("it is truncated, and its sound does not decode.", kind=FaultKind.DAMAGED) from None
        raise
    with open_audio(path) as container:  # a Broadcast WAV says how many samples after midnight it began
        since_midnight, rate_hz = container.metadata.get("time_reference", ""), container.streams.audio[0].rate
        has_timecode = re.fullmatch("[0-9]{1,12}", since_midnight)
        used = {tag_name("time_reference"): "the timecode"} if has_timecode else {}
        tags = unread_tags(container, used)
        declared_samples = container.streams.audio[0].duration if container.format.name == "flac" else None
    clocks = {TIMECODE: ((0, int(since_midnight) * NS_PER_S // rate_hz),)} if has_timecode else {}
    decoded_samples = round(pl.read_parquet(into / TABLE, columns=["block_samples"], glob=False).sum().item())
    fault = None
    if missing_bytes(path) or decoded_samples < (declared_samples or 0):
        cause = f"it is truncated: its end is missing, after the {decoded_samples / rate_hz:,.2f} s that decode."
        fault = Fault(kind=FaultKind.DAMAGED, cause=cause)
    return Reading(
        streams=(stream,),
        fault=fault,
        declared_samples=None if fault else stream.samples,
        decoded_samples=stream.samples,
        other_clocks=clocks,
        used=used,
        unread=tuple(tags),
    )


def declares(path: Path) -> Iterator[str]:
    """Yield the name of every track and tag in the file."""
    with open_audio(path) as container:
        yield from declared_by(container)


def read_track(path: Path, into: Path, label: str, index: int | None = None) -> Stream:
    """Write the table of the audio track with this index, or of the first one, and return its stream."""
    blocks, sample_rate_hz, sources = 0, None, tuple[str, ...]()
    try:
        with open_audio(path) as container, table_writer(into / TABLE, _SCHEMA) as append:
            track = next((track for track in container.streams.audio if index in (None, track.index)), None)
            if track and track.codec_context is None:
                raise ReadError("no decoder is available for its audio codec.", kind=FaultKind.NO_READER)
            sources = (track_name(track),) if track else ()
            for block in container.decode(track) if track else ():
                raw: Any = block.to_ndarray()
                limits = np.iinfo(raw.dtype) if raw.dtype.kind in "iu" else None
                centre, full_scale = (
                    ((limits.min + limits.max + 1) / 2, (limits.max - limits.min + 1) / 2) if limits else (0, 1)
                )
                levels = (raw.astype(np.float32) - centre) / full_scale
                time_ns = (
                    None
                    if block.pts is None or not block.time_base
                    else math.floor(block.pts * block.time_base * NS_PER_S)
                )
                channels = levels if block.format.is_planar else levels.reshape(block.samples, -1).T
                append((time_ns, block.samples, *levels_of(channels, block.sample_rate)))
                blocks, sample_rate_hz = blocks + 1, block.sample_rate
    except av.FFmpegError as error:
        kind = FaultKind.DAMAGED if blocks else FaultKind.NOT_A_RECORDING
        raise ReadError(f"its sound does not decode past block {blocks:,}: {error.strerror}.", kind=kind) from None
    if not blocks:
        raise ReadError("it has no sound.", kind=FaultKind.NOT_A_RECORDING)
    units = {"rms": "full scale", "peak": "full scale", "block_samples": f"samples at {sample_rate_hz} Hz"}
    return Stream(
        label=label, kind="audio", clock="presentation", samples=blocks, table=TABLE, units=units, sources=sources
    )


def sounds(path: Path, label: str, **_: str) -> Iterator[av.AudioFrame]:
    """Yield the blocks of the file's first sound track."""
    with open_audio(path) as container:
        yield from container.decode(audio=0) if container.streams.audio else ()


def levels_of(channels: NDArray[Any], rate_hz: int) -> tuple[float, float, int, NDArray[np.float32]]:
    """Return a block's RMS, peak, duration in nanoseconds and envelope, given a row of levels for each channel."""
    duration_ns = channels.shape[1] * NS_PER_S // rate_hz
    loudness = float(np.sqrt(np.mean(channels**2))), float(np.abs(channels).max())
    return *loudness, duration_ns, _envelope(channels, duration_ns)


def _envelope(channels: NDArray[Any], duration_ns: int) -> NDArray[np.float32]:
    """Return the variance in each window of about 1 ms. Removing each window's mean suppresses hum and rumble."""
    samples = channels.shape[1]
    windows = max(min(round(duration_ns / 10**6), samples // 2), 1)
    edges = np.arange(windows + 1) * samples // windows
    means, squares = (
        np.add.reduceat(signal, edges[:-1], axis=1) / np.diff(edges) for signal in (channels, channels**2)
    )
    return np.asarray((squares - means**2).mean(axis=0).clip(0), np.float32)


READER = Reader("audio", 4, (), read, declares=declares, sounds=sounds)
