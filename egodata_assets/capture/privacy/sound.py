"""A take's sound on the master clock: where somebody speaks, and a copy in which they do not."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from egodata_assets.capture.timelines.clocks import Placed, Timeline
from egodata_assets.core.detectors.models import NoModelError, find_model
from egodata_assets.core.detectors.speech import RATE_HZ, speech_in
from egodata_assets.core.lake import Derived, Lake, Step
from egodata_assets.core.media.containers import open_audio
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.privacy import SPEECH, Detections
from egodata_assets.core.records.time import NS_PER_S, Grid, Interval, to_ns

VERSION = 1
SAMPLES = "sound.npy"  # mono, 16 bits, from the grid's start
_SLIP = RATE_HZ // 100  # how far the samples may run from their blocks' times before they are put back


class Sound(Record):
    samples: int
    muted: tuple[Interval, ...]


def microphones(timeline: Timeline) -> list[Placed]:
    """Those whose samples can be read, the main camera's first."""
    found = [each for each in timeline.placed.values() if each.signal.kind == "audio"]
    readable = (each for each in found if each.signal.file.reader.name in ("video", "audio"))
    return sorted(readable, key=lambda each: not timeline.lead or each.signal.file is not timeline.lead.signal.file)


def find_speech(
    lake: Lake, capture: str, microphone: Placed, grid: Grid, earlier: str | None
) -> Derived[Detections] | str:
    """Or why not. `earlier` is the last run's record, which outlives its model."""
    inputs = _inputs(microphone)
    try:
        found = find_model(SPEECH)
    except NoModelError as error:
        last = lake.derived(earlier, Detections) if earlier else None
        return last if last and last.key == Step(last.method, VERSION, last.inputs | inputs, grid).key else str(error)

    def listen(_: Path) -> Detections:
        sound = _samples(lake, microphone, grid)
        intervals = (
            (Interval(start_ns=grid.start_ns + to_ns(start_s), end_ns=grid.start_ns + to_ns(end_s)), round(chance, 3))
            for start_s, end_s, chance in speech_in(sound, found)
        )
        return Detections(kind=SPEECH, model=found.model, looked_at=len(sound), intervals=tuple(intervals))

    step = Step("find_speech", VERSION, inputs | {"model": found.model.sha256}, grid)
    return lake.derive(capture, step, Detections, listen)


def build_sound(lake: Lake, capture: str, microphone: Placed, grid: Grid, muted: Sequence[Interval]) -> Derived[Sound]:
    def write(into: Path) -> Sound:
        sound = _samples(lake, microphone, grid)
        for each in muted:
            sound[max(sample_at(grid, each.start_ns), 0) : max(sample_at(grid, each.end_ns) + 1, 0)] = 0
        np.save(into / SAMPLES, sound)
        return Sound(samples=len(sound), muted=tuple(muted))

    return lake.derive(capture, Step("sound", VERSION, _inputs(microphone), [grid, muted]), Sound, write)


def sample_at(grid: Grid, time_ns: int) -> int:
    return (time_ns - grid.start_ns) * RATE_HZ // NS_PER_S


def _inputs(microphone: Placed) -> dict[str, str]:
    placed = hashlib.sha256(microphone.rows.tobytes() + microphone.times_ns.tobytes()).hexdigest()
    return {"reading": microphone.signal.file.record.key, "placed": placed}


def _samples(lake: Lake, microphone: Placed, grid: Grid) -> NDArray[np.int16]:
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
