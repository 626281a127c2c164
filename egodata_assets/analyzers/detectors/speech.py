"""When somebody speaks, by Silero's voice activity detector."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from egodata_assets.core.models.registry import LocalModel, NoModelError

RATE_HZ = 16_000
_CHUNK, _CONTEXT = 512, 64
_STARTS_AT, _GOES_ON_AT = 0.5, 0.2
_PAD_S, _SHORTEST_PAUSE_S = 0.25, 1


def speech_in(sound: NDArray[np.int16], found: LocalModel) -> Iterator[tuple[float, float, float]]:
    """The start, the end and the confidence of each stretch. They are padded, so that no word's edge is left."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(str(found.path), options, ["CPUExecutionProvider"])
    padded, state = np.pad(sound, (_CONTEXT, -len(sound) % _CHUNK)), np.zeros((2, 1, 128), np.float32)
    chances = []
    for first in range(0, len(padded) - _CONTEXT, _CHUNK):
        chunk = padded[None, first : first + _CONTEXT + _CHUNK].astype(np.float32) / 32768
        chance, state = session.run(None, {"input": chunk, "state": state, "sr": np.array(RATE_HZ)})
        chances.append(float(chance[0, 0]))
    voiced = np.flatnonzero(np.array(chances) > _GOES_ON_AT)
    for run in np.split(voiced, np.flatnonzero(np.diff(voiced) * _CHUNK > _SHORTEST_PAUSE_S * RATE_HZ) + 1):
        if (confidence := max((chances[n] for n in run), default=0)) > _STARTS_AT:
            yield run[0] * _CHUNK / RATE_HZ - _PAD_S, (run[-1] + 1) * _CHUNK / RATE_HZ + _PAD_S, confidence


def transcriber(found: LocalModel, language: str | None) -> Callable[[NDArray[np.int16]], tuple[str, float]]:
    """Whisper, for up to 30 s of speech. It gives the words, and the mean chance of their tokens."""
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        processor = transformers.WhisperProcessor.from_pretrained(found.path.parent, local_files_only=True)
        model = transformers.WhisperForConditionalGeneration.from_pretrained(found.path.parent, local_files_only=True)
    except Exception as error:  # it has many of its own
        raise NoModelError(f"{found.path.parent} is not a Whisper model ({type(error).__name__}). Correct it") from None
    options = {"language": language, "task": "transcribe"} if model.generation_config.is_multilingual else {}

    def transcribe(sound: NDArray[np.int16]) -> tuple[str, float]:
        heard = processor(sound.astype(np.float32) / 32768, sampling_rate=RATE_HZ, return_tensors="pt").input_features
        try:
            with torch.inference_mode():
                said = model.generate(heard, return_dict_in_generate=True, output_scores=True, **options)
        except ValueError as error:
            raise NoModelError(f"Whisper refused: {str(error)[:60]}. Check the program's `labels.language`") from None
        chances = [float(scores[0].softmax(-1).max()) for scores in said.scores]
        return processor.batch_decode(said.sequences, skip_special_tokens=True)[0].strip(), float(np.mean(chances))

    return transcribe
