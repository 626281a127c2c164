"""Detects speech with Silero's voice activity detector, and transcribes it with Whisper."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from egodata_assets.core.models.devices import onnx_session, torch_device
from egodata_assets.core.models.registry import LocalModel, NoModelError

RATE_HZ = 16_000
_CHUNK_SAMPLES, _CONTEXT_SAMPLES = 512, 64
_START_PROBABILITY, _CONTINUE_PROBABILITY = 0.5, 0.2
_PAD_S, _SHORTEST_PAUSE_S = 0.25, 1


def speech_in(
    sound: NDArray[np.int16], local_model: LocalModel, gains: Sequence[float] = (1,)
) -> Iterator[tuple[float, float, float]]:
    """Yield the start, end and confidence of each stretch of speech, padded so that no word is clipped.

    The sound is heard at each of `gains`, and speech at any of them counts.
    """
    session = onnx_session(local_model.path)
    padded = np.pad(sound, (_CONTEXT_SAMPLES, -len(sound) % _CHUNK_SAMPLES))
    state, scales = np.zeros((2, len(gains), 128), np.float32), np.array(gains, np.float32)[:, None] / 32768
    probabilities = []
    for first in range(0, len(padded) - _CONTEXT_SAMPLES, _CHUNK_SAMPLES):
        chunk = (padded[None, first : first + _CONTEXT_SAMPLES + _CHUNK_SAMPLES] * scales).clip(-1, 1)
        probability, state = session.run(None, {"input": chunk, "state": state, "sr": np.array(RATE_HZ)})
        probabilities.append(float(probability.max()))
    voiced = np.flatnonzero(np.array(probabilities) > _CONTINUE_PROBABILITY)
    for run in np.split(voiced, np.flatnonzero(np.diff(voiced) * _CHUNK_SAMPLES > _SHORTEST_PAUSE_S * RATE_HZ) + 1):
        if (confidence := max((probabilities[n] for n in run), default=0)) > _START_PROBABILITY:
            yield (
                run[0] * _CHUNK_SAMPLES / RATE_HZ - _PAD_S,
                (run[-1] + 1) * _CHUNK_SAMPLES / RATE_HZ + _PAD_S,
                confidence,
            )


def transcriber(local_model: LocalModel, language: str | None) -> Callable[[NDArray[np.int16]], tuple[str, float]]:
    """Return a function that transcribes up to 30 s of sound, giving the text and its mean token probability."""
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    folder = local_model.path.parent
    try:
        processor = transformers.WhisperProcessor.from_pretrained(folder, local_files_only=True)
        model = transformers.WhisperForConditionalGeneration.from_pretrained(folder, local_files_only=True)
    except Exception as error:  # transformers raises many exception types
        raise NoModelError(f"{folder} is not a Whisper model ({type(error).__name__}). Correct it") from None
    model = model.to(torch_device())
    options = {"language": language, "task": "transcribe"} if model.generation_config.is_multilingual else {}

    def transcribe(sound: NDArray[np.int16]) -> tuple[str, float]:
        features = processor(
            sound.astype(np.float32) / 32768, sampling_rate=RATE_HZ, return_tensors="pt"
        ).input_features.to(model.device)
        try:
            with torch.inference_mode():
                output = model.generate(features, return_dict_in_generate=True, output_scores=True, **options)
        except ValueError as error:
            raise NoModelError(f"Whisper refused: {str(error)[:60]}. Check the program's `labels.language`") from None
        probabilities = [float(scores[0].softmax(-1).max()) for scores in output.scores]
        text = processor.batch_decode(output.sequences, skip_special_tokens=True)[0].strip()
        return text, float(np.mean(probabilities))

    return transcribe
