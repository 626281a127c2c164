"""A take's sound on the master clock: mono, 16 bits, from the grid's start."""

import hashlib

import av
import numpy as np
from numpy.typing import NDArray

from egodata_assets.analyzers.detectors.speech import RATE_HZ
from egodata_assets.capture.timeline.clocks import AlignedStream, Timeline
from egodata_assets.core.lake import Lake
from egodata_assets.core.media.containers import open_audio
from egodata_assets.core.records.time import NS_PER_S, Grid

_SLIP = RATE_HZ // 100  # how far the samples may run from their blocks' times before they are put back


def microphones(timeline: Timeline) -> list[AlignedStream]:
    """Those whose samples can be read, the main camera's first."""
    found = [each for each in timeline.placed.values() if each.signal.kind == "audio"]
    readable = (each for each in found if each.signal.file.reader.name in ("video", "audio"))
    return sorted(readable, key=lambda each: not timeline.lead or each.signal.file is not timeline.lead.signal.file)


def sample_at(grid: Grid, time_ns: int) -> int:
    return (time_ns - grid.start_ns) * RATE_HZ // NS_PER_S


def inputs_of(microphone: AlignedStream) -> dict[str, str]:
    placed = hashlib.sha256(microphone.rows.tobytes() + microphone.times_ns.tobytes()).hexdigest()
    return {"reading": microphone.signal.file.record.key, "placed": placed}


def samples_of(lake: Lake, microphone: AlignedStream, grid: Grid) -> NDArray[np.int16]:
    sound = np.zeros(sample_at(grid, grid.time_ns(grid.steps)), np.int16)
    times_ns, row, end = dict(zip(microphone.rows.tolist(), microphone.times_ns.tolist(), strict=True)), 0, None
    for original in microphone.signal.file.originals.values():
        resampler = av.AudioResampler("s16", "mono", RATE_HZ)
        with open_audio(lake.original(original)) as container:
            for block in container.decode(audio=0) if container.streams.audio else ():
                block.pts = None
                heard = np.concatenate(
                    [np.zeros(0, np.int16), *(each.to_ndarray()[0] for each in resampler.resample(block))]
                )
                if row in times_ns:
                    first = sample_at(grid, times_ns[row])
                    first = end if end is not None and abs(end - first) <= _SLIP else first
                    end = first + len(heard)
                    target = sound[max(first, 0) : max(end, 0)]
                    target[:] = heard[max(-first, 0) :][: len(target)]
                row += 1
    return sound
