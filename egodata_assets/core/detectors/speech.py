"""When somebody speaks, by Silero's voice activity detector."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from egodata_assets.core.detectors.models import Found

RATE_HZ = 16_000
_CHUNK, _CONTEXT = 512, 64
_STARTS_AT, _GOES_ON_AT = 0.5, 0.2
_PAD_S, _SHORTEST_PAUSE_S = 0.25, 1


def speech_in(sound: NDArray[np.int16], found: Found) -> Iterator[tuple[float, float, float]]:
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
