"""Whether the pictures that a consumer returned are the right ones, of the right camera."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from egodata_assets.core.media.depth import from_png
from egodata_assets.core.media.h264 import read_frames
from egodata_assets.release.canonical import CanonicalEpisode
from egodata_assets.release.exports.base import Loaded
from egodata_assets.release.footage import Footage
from egodata_assets.release.proofs.loader_checks import LoadedSplit

# Mean difference in levels of 255. Copied frames differ only by the decoder's rounding; a lead frame is encoded twice.
PIXEL_TOLERANCE = 8.0
_CLOSER_BY = 0.05
_CLOSER_BY_SHARE = 0.5  # a second encoder may rightly leave out a change that is smaller than its own error


def wrong_pictures(
    trial: LoadedSplit, loaded: Loaded, canonical: CanonicalEpisode, steps: Sequence[int], is_transcoded: bool
) -> Iterator[str]:
    for key in (*canonical.cameras, *canonical.depths):
        if len(loaded.pictures.get(key, ())) != len(steps):
            yield f"{canonical.episode.id} lacks pictures of {key}"
            return
    for place, step in enumerate(steps):
        around = {key: _around(each, step) for key, each in canonical.cameras.items()}
        for key, own in around.items():
            rivals = {"the frame before it": own.get(-1), "the frame after it": own.get(1)}
            rivals |= {other: frames[0] for other, frames in around.items() if other != key}
            if fault := _fault(trial, loaded.pictures[key][place], own[0], rivals, is_transcoded):
                yield f"{canonical.episode.id} frame {step} of {key} {fault}"
        for key, each in canonical.depths.items():
            if not np.array_equal(np.squeeze(loaded.pictures[key][place]), from_png(*each.pngs(range(step, step + 1)))):
                yield f"{canonical.episode.id} frame {step} of {key} has other distances"


def _around(footage: Footage, step: int) -> dict[int, NDArray[Any]]:
    number, clip = footage.frames[step], footage.clip
    numbers = range(max(number - 1, 0), min(number + 2, clip.frames))
    frames = read_frames(footage.video, clip.rate_hz, numbers)
    return {n - number: frame.to_ndarray(format="rgb24") for n, frame in zip(numbers, frames, strict=True)}


def _fault(
    trial: LoadedSplit,
    found: NDArray[Any],
    right: NDArray[Any],
    rivals: dict[str, NDArray[Any] | None],
    is_transcoded: bool,
) -> str | None:
    if found.shape != right.shape:
        return f"has the shape {found.shape}"
    wide = found.astype(np.int16)
    error = float(np.abs(wide - right).mean())
    trial.worst_pixel_error = max(trial.worst_pixel_error, error)
    least = error - _CLOSER_BY - is_transcoded * _CLOSER_BY_SHARE * error
    for name, rival in rivals.items() if least > 0 else ():
        if rival is not None and rival.shape == found.shape and np.abs(wide - rival).mean() < least:
            return f"shows {name}"
    return f"is {error:.1f} levels off" if error > PIXEL_TOLERANCE else None
