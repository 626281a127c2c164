"""Transcribes spoken narration. Whisper invents words on silence, so it is given only detected speech."""

import math
from itertools import pairwise
from pathlib import Path

import numpy as np

from egodata_assets.analyzers.detectors.speech import RATE_HZ, speech_in, transcriber
from egodata_assets.capture.annotations.assist import CannotAssistError, estimate
from egodata_assets.capture.timeline.clocks import Timeline
from egodata_assets.capture.timeline.sound import inputs_of, microphones, samples_of, speech_gains
from egodata_assets.core.lake import Derived, Lake, Step
from egodata_assets.core.models.builtin import NARRATION
from egodata_assets.core.models.registry import NoModelError, find_model
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.labels import Label, Layer, Method
from egodata_assets.core.records.privacy import SPEECH
from egodata_assets.core.records.time import NS_PER_S, Grid

VERSION = 1
METHOD = "voice activity, then Whisper"
_MAX_CHUNK_SAMPLES = 28 * RATE_HZ


class Narration(Record):
    """The labels transcribed from a take's speech."""

    labels: tuple[Label, ...]


def narrate(lake: Lake, capture: str, timeline: Timeline, grid: Grid, earlier: str | None) -> Derived[Narration]:
    """Transcribe the first microphone, or raise `CannotAssistError`.

    `earlier` is the last run's record, which is reused if the model is no longer available.
    """
    program = timeline.take.program
    if program.privacy.speech:
        raise CannotAssistError(f"the program's privacy policy is to {program.privacy.speech} speech")
    if not (audio := microphones(timeline)):
        raise CannotAssistError("it has no sound on the master clock")
    inputs, settings = inputs_of(audio[0]), {"grid": grid, "language": program.labels.language}

    def write(_: Path) -> Narration:
        sound, labels = samples_of(lake, audio[0], grid), []
        stretches = [
            (max(round(start_s * RATE_HZ), 0), min(round(end_s * RATE_HZ), len(sound)))
            for start_s, end_s, _ in speech_in(sound, voice, speech_gains(audio[0]))
        ]
        used = {"stream": audio[0].signal.name, "language": program.labels.language, "sha256": whisper.model.sha256}
        method = Method(name=METHOD, model=whisper.model.name, settings={"voice_activity": voice.model.name, **used})
        transcribe = transcriber(whisper, program.labels.language) if stretches else None
        for first, end in stretches:
            edges = np.linspace(first, end, math.ceil((end - first) / _MAX_CHUNK_SAMPLES) + 1).astype(int).tolist()
            for start, stop in pairwise(edges):
                assert transcribe
                text, probability = transcribe(sound[start:stop])
                span = [grid.start_ns + sample * NS_PER_S // RATE_HZ for sample in (start, stop)]
                if text:
                    labels.append(
                        estimate(Layer.SUBTASK, "narration", text, span, method, confidence=round(probability, 3))
                    )
        return Narration(labels=tuple(labels))

    try:
        voice, whisper = find_model(SPEECH), find_model(NARRATION)
        models = {"voice": voice.model.sha256, "model": whisper.model.sha256}
        return lake.derive(capture, Step("narration", VERSION, inputs | models, settings), Narration, write)
    except NoModelError as error:
        if record := lake.outliving(earlier, Step("narration", VERSION, inputs, settings), Narration):
            return record
        raise CannotAssistError(str(error)) from error
