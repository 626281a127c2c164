"""Spoken narration. Whisper invents words on silence, so it hears only what the voice detector found."""

import math
from itertools import pairwise
from pathlib import Path

import numpy as np

from egodata_assets.analyzers.detectors.speech import RATE_HZ, speech_in, transcriber
from egodata_assets.capture.annotations.assist import estimate
from egodata_assets.capture.timeline.clocks import Timeline
from egodata_assets.capture.timeline.sound import inputs_of, microphones, samples_of
from egodata_assets.core.lake import Derived, Lake, Step
from egodata_assets.core.models.registry import NARRATION, NoModelError, find_model
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.labels import Label, Layer, Method
from egodata_assets.core.records.privacy import SPEECH
from egodata_assets.core.records.time import NS_PER_S, Grid

VERSION = 1
METHOD = "voice activity, then Whisper"
_LONGEST = 28 * RATE_HZ


class Narration(Record):
    labels: tuple[Label, ...]


def narrate(lake: Lake, capture: str, timeline: Timeline, grid: Grid, earlier: str | None) -> Derived[Narration] | str:
    """Or why not. `earlier` is the last run's record, which outlives its model."""
    program = timeline.take.program
    if program.privacy.speech:
        return f"the program's privacy policy is to {program.privacy.speech} speech"
    if not (heard := microphones(timeline)):
        return "it has no sound on the master clock"
    inputs, settings = inputs_of(heard[0]), {"grid": grid, "language": program.labels.language}

    def listen(_: Path) -> Narration:
        sound, labels = samples_of(lake, heard[0], grid), []
        stretches = [
            (max(round(start_s * RATE_HZ), 0), min(round(end_s * RATE_HZ), len(sound)))
            for start_s, end_s, _ in speech_in(sound, voice)
        ]
        used = {"stream": heard[0].signal.name, "language": program.labels.language, "sha256": whisper.model.sha256}
        method = Method(name=METHOD, model=whisper.model.name, settings={"voice_activity": voice.model.name, **used})
        transcribe = transcriber(whisper, program.labels.language) if stretches else None
        for first, end in stretches:
            edges = np.linspace(first, end, math.ceil((end - first) / _LONGEST) + 1).astype(int).tolist()
            for start, stop in pairwise(edges):
                assert transcribe
                text, chance = transcribe(sound[start:stop])
                span = [grid.start_ns + sample * NS_PER_S // RATE_HZ for sample in (start, stop)]
                if text:
                    labels.append(estimate(Layer.SUBTASK, "narration", text, span, method, confidence=round(chance, 3)))
        return Narration(labels=tuple(labels))

    try:
        voice, whisper = find_model(SPEECH), find_model(NARRATION)
        models = {"voice": voice.model.sha256, "model": whisper.model.sha256}
        return lake.derive(capture, Step("narration", VERSION, inputs | models, settings), Narration, listen)
    except NoModelError as error:
        return lake.outliving(earlier, Step("narration", VERSION, inputs, settings), Narration) or str(error)
