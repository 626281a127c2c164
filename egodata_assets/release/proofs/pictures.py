"""Checks that a loader returned the right frames of the right camera."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from egodata_assets.core.media.depth import from_png
from egodata_assets.core.media.h264 import frames_at, read_frames
from egodata_assets.core.media.splice import copied_frames
from egodata_assets.release.canonical import CanonicalEpisode
from egodata_assets.release.exports.base import Loaded, Reopened
from egodata_assets.release.footage import Footage
from egodata_assets.release.proofs.loader_checks import LoadedSplit

# Mean difference in levels of 255. Copied frames differ only by the decoder's rounding, but an episode's frames
# before its first keyframe are encoded again.
PIXEL_TOLERANCE = 8.0
_CLOSER_BY = 0.05
_CLOSER_BY_SHARE = 0.5  # re-encoding may drop a change that is smaller than its own error


def wrong_pictures(
    report: LoadedSplit, loaded: Loaded, canonical: CanonicalEpisode, steps: Sequence[int], opened: Reopened
) -> Iterator[str]:
    """Yield a fault for each picture that is missing, too different from its clip, or closer to another frame."""
    for key in (*canonical.cameras, *canonical.maps):
        if len(loaded.pictures.get(key, ())) != len(steps):
            yield f"{canonical.episode.id} lacks pictures of {key}"
            return
    as_in_clip = {key: _frames_as_in_clip(footage, opened) for key, footage in canonical.cameras.items()}
    differing = {
        n for key, footage in canonical.cameras.items() for n in _differing(footage, steps, loaded.pictures[key])
    }
    for position, step in enumerate(steps):
        # No other frame can be closer than an equal one, so most steps need no neighbours.
        around = {
            key: _neighbouring_frames(footage, step) for key, footage in canonical.cameras.items() if step in differing
        }
        for key, neighbours in around.items():
            rivals = {"the frame before it": neighbours.get(-1), "the frame after it": neighbours.get(1)}
            rivals |= {other: frames[0] for other, frames in around.items() if other != key}
            is_transcoded = canonical.cameras[key].frames[step] not in as_in_clip[key]
            for fault in _frame_mismatch(report, loaded.pictures[key][position], neighbours[0], rivals, is_transcoded):
                yield f"{canonical.episode.id} frame {step} of {key} {fault}"
        for key, maps in canonical.maps.items():
            if not np.array_equal(
                np.squeeze(loaded.pictures[key][position]), from_png(*maps.pngs(range(step, step + 1)))
            ):
                what = "depth values" if key in canonical.depths else "ids"
                yield f"{canonical.episode.id} frame {step} of {key} has the wrong {what}"


def _differing(footage: Footage, steps: Sequence[int], pictures: Sequence[NDArray[Any]]) -> Iterator[int]:
    """Yield the steps whose picture is not exactly the clip's frame."""
    frames = frames_at(footage.video, footage.clip.rate_hz, [footage.frames[step] for step in steps])
    for step, picture, frame in zip(steps, pictures, frames, strict=True):
        if not np.array_equal(picture, frame.to_ndarray(format="rgb24")):
            yield step


def _frames_as_in_clip(footage: Footage, opened: Reopened) -> range:
    """Return the frames that get no allowance for a second encoding."""
    if opened.is_transcoded or opened.codec != footage.clip.codec:
        return range(0)
    if not footage.clip.copied:
        return footage.frames
    return copied_frames(footage.video, footage.clip, footage.frames, opened.codec)


def _neighbouring_frames(footage: Footage, step: int) -> dict[int, NDArray[Any]]:
    """Return a step's frame and its neighbours in the clip, by offset."""
    number, clip = footage.frames[step], footage.clip
    numbers = range(max(number - 1, 0), min(number + 2, clip.frames))
    frames = read_frames(footage.video, clip.rate_hz, numbers)
    return {n - number: frame.to_ndarray(format="rgb24") for n, frame in zip(numbers, frames, strict=True)}


def _frame_mismatch(
    report: LoadedSplit,
    actual: NDArray[Any],
    expected: NDArray[Any],
    rivals: dict[str, NDArray[Any] | None],
    is_transcoded: bool,
) -> Iterator[str]:
    """Yield how a frame differs from the expected one, if it does, and track the split's worst error."""
    if actual.shape != expected.shape:
        yield f"has the shape {actual.shape}"
        return
    signed = actual.astype(np.int16)
    error = float(np.abs(signed - expected).mean())
    report.worst_pixel_error = max(report.worst_pixel_error, error)
    rival_limit = error - _CLOSER_BY - is_transcoded * _CLOSER_BY_SHARE * error
    for name, rival in rivals.items() if rival_limit > 0 else ():
        if rival is not None and rival.shape == actual.shape and np.abs(signed - rival).mean() < rival_limit:
            yield f"shows {name}"
            return
    if error > PIXEL_TOLERANCE:
        yield f"is {error:.1f} levels off"
