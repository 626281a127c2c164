"""Decodes a take's sound onto the master clock: mono, 16-bit, from the start of the grid."""

import hashlib

import av
import numpy as np
import polars as pl
from numpy.typing import NDArray

from egodata_assets.analyzers.detectors.speech import RATE_HZ
from egodata_assets.capture.streams.take import Signal
from egodata_assets.capture.timeline.clocks import AlignedStream, Timeline
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.streams import ARIA_CLOCK
from egodata_assets.core.records.time import NS_PER_S, Grid
from egodata_assets.sources.readers.audio import BEGAN_BEFORE

_MAX_DRIFT_SAMPLES = RATE_HZ // 100  # blocks are joined end to end until they drift this far from their timestamps


def microphones(timeline: Timeline) -> list[AlignedStream]:
    """Return the audio streams that can be decoded, those in the lead stream's file first."""
    audio = [stream for stream in timeline.streams.values() if stream.signal.kind == "audio"]
    readable = (stream for stream in audio if stream.signal.file.reader.sounds)
    return sorted(readable, key=lambda stream: not timeline.lead or stream.signal.file is not timeline.lead.signal.file)


def speech_gains(microphone: AlignedStream) -> tuple[float, ...]:
    """Return the gains at which to look for speech. Aria records so quietly that a bystander needs 30 dB more."""
    return (1, 32) if microphone.signal.stream.clock == ARIA_CLOCK else (1,)


def sample_at(grid: Grid, time_ns: int) -> int:
    """Return the index of the audio sample at a time on the master clock."""
    return (time_ns - grid.start_ns) * RATE_HZ // NS_PER_S


def inputs_of(microphone: AlignedStream) -> dict[str, str]:
    """Return the step inputs that identify a microphone's audio and its alignment."""
    alignment = hashlib.sha256(microphone.rows.tobytes() + microphone.times_ns.tobytes()).hexdigest()
    return {"reading": microphone.signal.file.record.key, "placed": alignment}


def began_before_ns(signal: Signal) -> NDArray[np.int64]:
    """Return how long before its time each block of a microphone began."""
    if BEGAN_BEFORE not in pl.read_parquet_schema(signal.table):
        return np.zeros(signal.stream.samples, np.int64)
    return signal.series(BEGAN_BEFORE).to_numpy()


def samples_of(lake: Lake, microphone: AlignedStream, grid: Grid) -> NDArray[np.int16]:
    """Decode a microphone's audio over the whole grid, with silence where it has none."""
    sound = np.zeros(sample_at(grid, grid.time_ns(grid.steps)), np.int16)
    signal, row, end = microphone.signal, 0, None
    starts_ns = microphone.times_ns - began_before_ns(signal)[microphone.rows]
    times_ns = dict(zip(microphone.rows.tolist(), starts_ns.tolist(), strict=True))
    for blocks in signal.file.sounds(lake, signal.stream.label):
        resampler = av.AudioResampler("s16", "mono", RATE_HZ)
        for block in blocks:
            block.pts = None
            samples = np.concatenate(
                [np.zeros(0, np.int16), *(frame.to_ndarray()[0] for frame in resampler.resample(block))]
            )
            if row in times_ns:
                first = sample_at(grid, times_ns[row])
                first = end if end is not None and abs(end - first) <= _MAX_DRIFT_SAMPLES else first
                end = first + len(samples)
                target = sound[max(first, 0) : max(end, 0)]
                target[:] = samples[max(-first, 0) :][: len(target)]
            row += 1
    return sound
