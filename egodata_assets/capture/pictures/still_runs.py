"""Finds the runs in which a picture stands still, and judges by their two ends whether the camera froze.

An encoder gives a scene at rest the same pixels as a frozen camera. But a scene slows down before it rests and then
sets off from where it was, while a frozen picture stops dead and then jumps to where the scene has got to.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum, StrEnum

import numpy as np

from egodata_assets.analyzers.fingerprint import THUMBNAIL_SIDE
from egodata_assets.capture.pictures.frame_changes import CELLS, Frames
from egodata_assets.core.arrays import Flags, Levels, runs_of

MIN_FRAMES = 4
# In levels of 255, for the mean change of the pixels.
_NO_NOISE, _SENSOR_NOISE, _LITTLE_NOISE, _STEADY, _KEYFRAME_PULSE, _MOVING = 0.03, 0.06, 0.15, 1.0, 1.0, 1.5
# In levels of 255, for one cell. A keyframe moves a cell by up to `_PULSE_GAIN` times the change of its pixels.
_ROUNDING, _PULSE_GAIN, _SLIGHT, _CLEAR = 2, 1.5, 5, 12
_EDGE_FRAMES = 6
_BLEND_FRAMES = 4  # an encoder spreads one step, or a keyframe's pulse, over its B-frames
_REFINING_FRAMES = 14  # for which it may go on improving a repeated picture
_BORDER = np.pad(np.zeros((THUMBNAIL_SIDE - 4,) * 2, bool), 2, constant_values=True).ravel()


class StillVerdict(StrEnum):
    """Whether a still image is a frozen camera or a scene at rest."""

    FROZEN = "frozen"
    AT_REST = "at rest"
    UNKNOWN = "unknown"


class Edge(IntEnum):
    """How motion meets one end of a still run."""

    NONE = 0  # nothing moves there, or the take ends
    GRADUAL = 1
    ABRUPT = 2
    DEAD = 3  # much of the picture goes from full speed to none


@dataclass(frozen=True)
class Still:
    """A run of frames in which the image does not change."""

    first: int  # the first frame that repeats the one before
    end: int
    verdict: StillVerdict
    jumps: bool  # the scene is somewhere else when the picture moves again
    is_blank: bool  # it shows nothing that could be seen to move
    moving: tuple[str, ...] = ()  # the streams that measured motion meanwhile

    @property
    def rows(self) -> slice:
        """Return the run's frames, as a slice in file order."""
        return slice(self.first, self.end)


def stills_in(frames: Frames) -> list[Still]:
    """Return each still run in order, judged from the images alone."""
    stills = [_judge(frames, first, end) for first, end in sorted(_still_runs(frames))]
    if sum(_looks_synthetic(frames, still.first) for still in stills) > 2:  # a screen stops dead and jumps all the time
        return [replace(s, verdict=StillVerdict.UNKNOWN) if s.verdict is StillVerdict.FROZEN else s for s in stills]
    return stills


def repeated_frames(frames: Frames, stills: list[Still]) -> Flags:
    """Flag the frames of each freeze, and short runs of repeats in the middle of fast motion."""
    change = np.nan_to_num(frames.change, nan=_KEYFRAME_PULSE)
    repeated = np.zeros(len(frames), bool)
    for first, end in runs_of(change < _KEYFRAME_PULSE):
        if _moves_fast(change[max(first - _EDGE_FRAMES, 0) : first][::-1]):
            jumps_on = end == len(change) or change[end] >= _MOVING
            repeated[first:end] = jumps_on and np.median(change[first:end]) < _LITTLE_NOISE
    for still in stills:
        repeated[still.rows] = still.verdict is StillVerdict.FROZEN
    return repeated


def _still_runs(frames: Frames) -> Iterator[tuple[int, int]]:
    """Yield the runs that keep one image, apart from keyframe noise and the encoder's refinement of a repeat."""
    calm = frames.follows & (frames.peak <= _ROUNDING) & (frames.change <= _ROUNDING)
    allowed = _encoder_noise(frames, calm)
    for start, end in runs_of(allowed > 0).tolist():
        while end - start >= MIN_FRAMES:  # backwards, since a freeze ends more sharply than it begins
            if not calm[end - 1]:
                end -= 1
                continue
            first, tolerance = end - 1, allowed[end - 1]
            while first > start:
                tolerance = max(tolerance, allowed[first - 1])
                if frames.between(first - 2, end - 1).max() > tolerance:
                    break
                first -= 1
            # One calm frame alone may be a slow camera's repeat, in motion that is as slight as a keyframe's pulse.
            pairs = np.flatnonzero(calm[first : end - 1] & calm[first + 1 : end])
            first = first + int(pairs[0]) if len(pairs) else end - 1
            if calm[first:end].sum() >= max(MIN_FRAMES, (end - first) / 2):
                yield first, end
            end = first


def _encoder_noise(frames: Frames, calm: Flags) -> Levels:
    """Return how far the encoder alone may have moved a cell at each frame, or 0 where the image really moved."""
    change = np.nan_to_num(frames.change)
    pulse = np.convolve(change, np.ones(_BLEND_FRAMES))[: len(frames)]
    in_one, in_all = (np.minimum(_ROUNDING + _PULSE_GAIN * levels, _CLEAR) for levels in (change, pulse + 1))
    # One frame that stands out among calm ones is a keyframe, which can move a cell of a small picture far.
    is_alone = ~calm & (np.convolve(calm, np.ones(5))[2:-2] == 4)
    is_keyframe = is_alone & (frames.peak <= np.clip(4 * change, _CLEAR, 2 * _CLEAR))
    is_noise = frames.follows & (is_keyframe | (frames.peak <= np.ceil(in_one - _LITTLE_NOISE)))
    return np.where(is_noise, np.maximum(in_all, frames.peak + _ROUNDING), 0)


def _judge(frames: Frames, first: int, end: int) -> Still:
    stop = _edge(frames, range(first - 1, -1, -1))
    if stop is Edge.DEAD and _slows_down(frames.change, first):
        stop = Edge.ABRUPT
    settled = _where_noise_ends(frames, first, end)
    noise = float(np.quantile(frames.change[settled:end], 0.6))  # every second frame may be a keyframe, or a repeat
    is_noiseless = noise <= _NO_NOISE
    if settled - first > (_REFINING_FRAMES if stop >= Edge.ABRUPT else _BLEND_FRAMES) and stop is not Edge.DEAD:
        first, stop = settled, Edge.NONE
    start = _edge(frames, range(end, len(frames)))
    is_last = end == len(frames) or not frames.follows[end]
    jump = None if is_last else _jump_after(frames, end, 1.5 if start >= Edge.ABRUPT else 2)
    jumps, end = jump is not None and (is_noiseless or frames.peak[jump] >= 2 * _CLEAR), jump or end
    if not jumps:
        is_frozen = stop is Edge.DEAD and noise < _LITTLE_NOISE and (is_last or start >= Edge.ABRUPT)
    elif stop:
        is_frozen = noise < max(_SENSOR_NOISE, frames.change[max(first - _EDGE_FRAMES, 1) : first].max() / 8)
    else:
        is_frozen = is_noiseless and bool(_edge(frames, range(end + 1, len(frames))))
    is_unknown = noise < _LITTLE_NOISE if jumps else is_noiseless and (is_last or start >= Edge.ABRUPT)
    verdict = StillVerdict.FROZEN if is_frozen else StillVerdict.UNKNOWN if is_unknown else StillVerdict.AT_REST
    return Still(first, end, verdict, bool(jumps), _is_blank(frames, (first + end) // 2))


def _slows_down(change: Levels, first: int) -> bool:
    """Return whether the motion was fading before a run, or goes on fading in it."""
    usual, last = np.nanmedian(change[max(first - 2 * _EDGE_FRAMES, 0) : first]), change[first - 2 : first].max()
    is_fading = np.median(change[first : first + 3]) > last / (3 if last >= _MOVING else 15)
    return bool(is_fading or change[first - 1] < 0.45 * usual)


def _where_noise_ends(frames: Frames, first: int, end: int) -> int:
    """Return the frame at which sensor noise stops, as when a camera freezes on a still scene, or else `first`."""
    noisy = np.cumsum(np.where(frames.change[first:end] > _SENSOR_NOISE, 1, -1))
    last = int(noisy.argmax())
    return first + last if last < end - first - MIN_FRAMES and noisy[last] > 0 else first


def _edge(frames: Frames, outwards: range) -> Edge:
    """Classify the motion next to a run. `outwards` lists the frames, nearest first."""
    near = np.array(outwards[:_EDGE_FRAMES], np.int64)
    near = near[np.logical_and.accumulate(frames.follows[near])]
    if not len(near):
        return Edge.NONE
    change, motion = frames.change[near], frames.motion[near]
    is_steady = len(near) == _EDGE_FRAMES and change.min() >= _STEADY and change[0] >= 0.75 * np.median(change)
    is_fast = is_steady or _moves_fast(change)
    if not is_fast and frames.between(int(near.min()) - 1, int(near.max())).max() < _CLEAR - _SLIGHT:
        return Edge.NONE
    nearest = int(near[motion[:2].argmax()])  # an encoder may spread one step over two frames
    cells = frames.between(nearest - 1, nearest)
    crosses_border = cells[_BORDER].max() > 4 * (cells[~_BORDER].max() + 1) and not _looks_synthetic(frames, nearest)
    if crosses_border or motion[:2].max() < motion.max() / 3:
        return Edge.GRADUAL
    if is_fast and motion[:2].max() >= motion.max() / 2:
        return Edge.DEAD
    return Edge.ABRUPT if cells.max() >= _SLIGHT else Edge.GRADUAL


def _moves_fast(change_outwards: Levels) -> bool:
    fast = change_outwards >= _MOVING
    return bool(fast[:1].any() and fast.sum() >= _EDGE_FRAMES // 2)


def _jump_after(frames: Frames, end: int, ratio: float) -> int | None:
    """Return the frame after a run that changes `ratio` times more than its neighbours, and not just in lighting."""
    step = end + int(frames.motion[end : end + _BLEND_FRAMES].argmax())
    around = np.append(frames.motion[end:step], frames.motion[step + 1 : step + _EDGE_FRAMES])
    if frames.peak[step] < _CLEAR or frames.motion[step] < ratio * around.max(initial=0):
        return None
    before, after = (frames.cells[frame] - frames.cells[frame].mean() for frame in (step - 1, step))
    relit = before * max(before @ after, 0) / max(before @ before, 1)
    has_moved = np.sqrt(np.mean((after - relit) ** 2)) > frames.motion[step] / 3
    return step if has_moved and frames.follows[end : step + 1].all() else None


def _is_blank(frames: Frames, frame: int) -> bool:
    darkest, lightest = int(frames.cells[frame].min()), int(frames.cells[frame].max())
    # Cells are in the file's own range, which may be the limited one.
    return lightest - darkest <= _CLEAR and frames.brightest[frame] <= max(lightest, (lightest - 16) / 0.86) + _CLEAR


def _looks_synthetic(frames: Frames, frame: int) -> bool:
    """Return whether much of the image has exactly one level, which suggests a screen and not a lens."""
    return bool(np.bincount(frames.cells[frame]).max() > CELLS // 4)
