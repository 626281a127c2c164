"""Sound, from a file or a video's track. Each block gets its time and level, and the samples stay in the original."""

import math
from pathlib import Path
from typing import Any

import av
import numpy as np
import pyarrow as pa

from egodata_assets.core.media.containers import open_audio
from egodata_assets.core.records.streams import OWN_LABEL, FaultKind, Reading, Stream
from egodata_assets.core.records.time import NS_PER_S
from egodata_assets.sources.readers.base import Reader, ReadError, table_writer

SUFFIXES = (".wav", ".flac", ".mp3", ".m4a", ".ogg", ".opus")
TABLE = "audio.parquet"
_SCHEMA = pa.schema([("time_ns", pa.int64()), *((name, pa.float64()) for name in ("block_samples", "rms", "peak"))])


def read(path: Path, into: Path) -> Reading:
    stream = read_track(path, into, OWN_LABEL)
    return Reading(streams=(stream,), declared_samples=stream.samples, decoded_samples=stream.samples)


def read_track(path: Path, into: Path, label: str) -> Stream:
    blocks, sample_rate_hz = 0, None
    try:
        with open_audio(path) as container, table_writer(into / TABLE, _SCHEMA) as append:
            for block in container.decode(audio=0) if container.streams.audio else ():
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
                append((time_ns, block.samples, float(np.sqrt(np.mean(levels**2))), float(np.abs(levels).max())))
                blocks, sample_rate_hz = blocks + 1, block.sample_rate
    except av.FFmpegError as error:
        kind = FaultKind.DAMAGED if blocks else FaultKind.NOT_A_RECORDING
        raise ReadError(f"its sound does not decode past block {blocks:,}: {error.strerror}.", kind=kind) from None
    if not blocks:
        raise ReadError("it has no sound.", kind=FaultKind.NOT_A_RECORDING)
    units = {"rms": "full scale", "peak": "full scale", "block_samples": f"samples at {sample_rate_hz} Hz"}
    return Stream(label=label, kind="audio", clock="presentation", samples=blocks, table=TABLE, units=units)


READER = Reader("audio", 1, (), read)
