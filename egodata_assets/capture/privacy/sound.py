"""Detects speech in a take, and writes a copy of its sound with stretches muted."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from egodata_assets.analyzers.detectors.speech import speech_in
from egodata_assets.capture.timeline.clocks import AlignedStream
from egodata_assets.capture.timeline.sound import inputs_of, sample_at, samples_of, speech_gains
from egodata_assets.core.lake import Derived, Lake, Step
from egodata_assets.core.models.registry import NoModelError, find_model
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.privacy import SPEECH, Detections
from egodata_assets.core.records.time import Grid, Interval, to_ns

VERSION = 1
SAMPLES = "sound.npy"  # mono, 16 bits, from the grid's start


class Sound(Record):
    """A take's exported sound: its length in samples, and what was muted."""

    samples: int
    muted: tuple[Interval, ...]


def find_speech(
    lake: Lake, capture: str, microphone: AlignedStream, grid: Grid, earlier: str | None
) -> Derived[Detections]:
    """Detect speech, or return why that is not possible. Without a model, the `earlier` record is reused."""
    inputs = inputs_of(microphone)
    try:
        detector = find_model(SPEECH)
    except NoModelError:
        if last := lake.outliving(earlier, Step("find_speech", VERSION, inputs, grid), Detections):
            return last
        raise

    def write(_: Path) -> Detections:
        sound = samples_of(lake, microphone, grid)
        intervals = (
            (
                Interval(start_ns=grid.start_ns + to_ns(start_s), end_ns=grid.start_ns + to_ns(end_s)),
                round(probability, 3),
            )
            for start_s, end_s, probability in speech_in(sound, detector, speech_gains(microphone))
        )
        return Detections(kind=SPEECH, model=detector.model, looked_at=len(sound), intervals=tuple(intervals))

    step = Step("find_speech", VERSION, inputs | {"model": detector.model.sha256}, grid)
    return lake.derive(capture, step, Detections, write)


def build_sound(
    lake: Lake, capture: str, microphone: AlignedStream, grid: Grid, muted: Sequence[Interval]
) -> Derived[Sound]:
    """Write a microphone's sound over the grid, with the `muted` intervals silenced."""

    def write(into: Path) -> Sound:
        sound = samples_of(lake, microphone, grid)
        for interval in muted:
            sound[max(sample_at(grid, interval.start_ns), 0) : max(sample_at(grid, interval.end_ns) + 1, 0)] = 0
        np.save(into / SAMPLES, sound)
        return Sound(samples=len(sound), muted=tuple(muted))

    return lake.derive(capture, Step("sound", VERSION, inputs_of(microphone), [grid, muted]), Sound, write)
