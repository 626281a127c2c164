"""Sound, from a file or a video's track. Each block gets its time and levels. The samples stay in the original."""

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
ENVELOPE = "envelope"  # for each block, the power in each of its even parts of about a millisecond
_SCHEMA = pa.schema(
    [
        ("time_ns", pa.int64()),
        *((name, pa.float64()) for name in ("block_samples", "rms", "peak")),
        ("duration_ns", pa.int64()),
        (ENVELOPE, pa.list_(pa.float32())),
    ]
)


def read(path: Path, into: Path) -> Reading:
    try:
        stream = read_track(path, into, OWN_LABEL)
    except ReadError:
        if missing_bytes(path):
            raise ReadError("it is truncated, and its sound does not decode.", kind=FaultKind.DAMAGED) from None
        raise
    with open_audio(path) as container:  # a Broadcast WAV says how many samples after midnight it began
        since_midnight, rate_hz = container.metadata.get("time_reference", ""), container.streams.audio[0].rate
        is_stated = re.fullmatch("[0-9]{1,12}", since_midnight)
        used = {tag_name("time_reference"): "the timecode"} if is_stated else {}
        tags = unread_tags(container, used)
        declared = container.streams.audio[0].duration if container.format.name == "flac" else None
    clocks = {TIMECODE: ((0, int(since_midnight) * NS_PER_S // rate_hz),)} if is_stated else {}
    decoded = round(pl.read_parquet(into / TABLE, columns=["block_samples"], glob=False).sum().item())
    fault = None
    if missing_bytes(path) or decoded < (declared or 0):
        cause = f"it is truncated: its end is missing, after the {decoded / rate_hz:,.2f} s that decode."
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
    with open_audio(path) as container:
        yield from declared_by(container)


def read_track(path: Path, into: Path, label: str, index: int | None = None) -> Stream:
    """Read the track with that index, or else the first sound track."""
    blocks, sample_rate_hz, sources = 0, None, tuple[str, ...]()
    try:
        with open_audio(path) as container, table_writer(into / TABLE, _SCHEMA) as append:
            track = next((track for track in container.streams.audio if index in (None, track.index)), None)
            if track and track.codec_context is None:
                raise ReadError("its sound codec has no decoder here.", kind=FaultKind.NO_READER)
            sources = (track_name(track),) if track else ()
            for block in container.decode(track) if track else ():
                raw: Any = block.to_ndarray()
                limits = np.iinfo(raw.dtype) if raw.dtype.kind in "iu" else None
                centre, full = (
                    ((limits.min + limits.max + 1) / 2, (limits.max - limits.min + 1) / 2) if limits else (0, 1)
                )
                levels = (raw.astype(np.float32) - centre) / full
                time_ns = (
                    None
                    if block.pts is None or not block.time_base
                    else math.floor(block.pts * block.time_base * NS_PER_S)
                )
                loudness = float(np.sqrt(np.mean(levels**2))), float(np.abs(levels).max())
                channels = levels if block.format.is_planar else levels.reshape(block.samples, -1).T
                duration_ns = block.samples * NS_PER_S // block.sample_rate
                append((time_ns, block.samples, *loudness, duration_ns, _envelope(channels, duration_ns)))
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


def _envelope(channels: NDArray[Any], duration_ns: int) -> NDArray[np.float32]:
    """Each part's power is about its own mean, which leaves out hum and rumble."""
    samples = channels.shape[1]
    parts = max(min(round(duration_ns / 10**6), samples // 2), 1)
    edges = np.arange(parts + 1) * samples // parts
    means, squares = (np.add.reduceat(each, edges[:-1], axis=1) / np.diff(edges) for each in (channels, channels**2))
    return np.asarray((squares - means**2).mean(axis=0).clip(0), np.float32)


READER = Reader("audio", 4, (), read, declares=declares)
