"""Divides an episode into steps: where motion slows between two strokes, and where a grasp begins or ends."""

from bisect import bisect
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.signal import find_peaks

from egodata_assets.core.arrays import Levels, runs_of
from egodata_assets.core.records.labels import Hand

VERSION = 1
_BRISK_PERCENTILE = 90  # speeds are shares of this one
_FLOOR = 0.05  # added to every speed, so that tremor at rest makes no valleys
_STILL, _SLOW, _FASTEST_VALLEY = 0.08, 0.5, 0.3
_MIN_SLOWING = 1.8  # how many times faster the strokes on both sides of a boundary are
_PAUSE_CONFIDENCE = 0.7


@dataclass(frozen=True)
class Mover:
    """The speed of one thing at each frame, in any unit. It is NaN where it is not known."""

    source: str  # such as `joints`
    name: str  # such as `the left hand`, or nothing if only the picture is known to move
    speed: Levels
    shortest_step_s: float  # a noisy source cannot resolve short steps
    hand: Hand | None = None  # of a person, whose hand may be at work while it stays in place, as in pouring


@dataclass(frozen=True)
class Grasp:
    """One closing or opening of a gripper or a hand."""

    first: int
    end: int
    words: str  # such as `close the gripper`
    closes: bool | None  # None if the direction is not known
    hand: Hand | None
    confidence: float
    shortest_step_s: float


@dataclass(frozen=True)
class Span:
    """One step, as frames of its episode."""

    first: int
    end: int
    confidence: float  # that of its less distinct boundary
    source: str
    words: str  # what moved, if that is known
    hand: Hand | None = None


def divide(
    movers: Sequence[Mover], grasps: Sequence[Grasp], rate_hz: float, idle_s: float, min_step_s: float = 0
) -> list[Span]:
    """Return an episode's steps, in order. A rest of `idle_s` or more belongs to none, unless a hand shows.

    The movers are listed best source first. Each frame goes by the first source that has a speed there.
    """
    if not movers:
        return []
    speeds = _relative_speeds(movers)
    speed, leaders = np.nan_to_num(np.fmax.reduce(speeds)), np.nan_to_num(speeds, nan=-1).argmax(axis=0)
    shortest = np.array([max(mover.shortest_step_s, min_step_s) for mover in movers])[leaders] * rate_hz
    own_steps = [grasp for grasp in grasps if speed[grasp.first : grasp.end].mean() < _SLOW]
    grasp_at = np.full(len(speed), -1)
    for number, grasp in enumerate(own_steps):
        grasp_at[grasp.first : grasp.end] = number
    is_active = (speed > _STILL) | (grasp_at >= 0)
    shows_a_hand = np.array([mover.hand is not None for mover in movers])[leaders] & ~np.isnan(speeds).all(axis=0)
    if not (is_active | shows_a_hand).any():
        return []
    rests = runs_of(~is_active).tolist()
    for first, end in rests:
        is_active[first:end] = end - first < idle_s * rate_hz or shows_a_hand[first:end].mean() > 0.5
    pauses = [(first, end) for first, end in rests if end - first >= shortest[first]]
    candidates = [
        *(
            (at, grasp.confidence, max(grasp.shortest_step_s, min_step_s) * rate_hz)
            for grasp in own_steps
            for at in (grasp.first, grasp.end)
        ),
        *((at, confidence, shortest[at]) for at, confidence in _grasps_on_the_move(grasps, set(own_steps))),
        *((at, _PAUSE_CONFIDENCE, shortest[first]) for first, end in pauses for at in (first, end)),
        *(
            (at, confidence, shortest[at])
            for at, confidence in _valleys(speed)
            if grasp_at[at] < 0 and not _within(at, pauses)
        ),
    ]
    spans = []
    for start, stop in runs_of(is_active).tolist():
        cuts = _spaced(start, stop, candidates) if stop - start >= min(shortest[start], len(speed)) else {}
        for first, end in pairwise(sorted(cuts)):
            mover = movers[int(np.bincount(leaders[first:end], speed[first:end] + _FLOOR).argmax())]
            words, hand = _motion_words(mover, speed[first:end])
            if (grasping := grasp_at[first:end][grasp_at[first:end] >= 0]).size > (end - first) / 3:
                grasp = own_steps[np.bincount(grasping).argmax()]
                words, hand = grasp.words, grasp.hand
            spans.append(Span(first, end, round(min(cuts[first], cuts[end]), 2), mover.source, words, hand))
    return spans


def _within(frame: int, runs: Sequence[tuple[int, int]]) -> bool:
    after = bisect(runs, frame, key=lambda run: run[0])
    return after > 0 and frame < runs[after - 1][1]


def _grasps_on_the_move(grasps: Sequence[Grasp], own_steps: Collection[Grasp]) -> Iterator[tuple[int, float]]:
    """Yield where each grasp that is no step of its own ends one, and how surely. Opening an empty hand ends none."""
    has_closed = set[Hand | None]()
    for grasp in sorted(grasps, key=lambda grasp: grasp.first):
        if grasp not in own_steps and (grasp.closes is not False or grasp.hand in has_closed):
            frames = {True: grasp.end - 1, False: grasp.first, None: (grasp.first + grasp.end) // 2}
            yield frames[grasp.closes], grasp.confidence
        if grasp.closes:
            has_closed.add(grasp.hand)


def _relative_speeds(movers: Sequence[Mover]) -> Levels:
    """Scale each source by its own brisk speed, and blank it wherever a better source has a value."""
    speeds = np.array([mover.speed for mover in movers], float)
    is_covered = np.zeros(speeds.shape[1], bool)
    for source in dict.fromkeys(mover.source for mover in movers):
        rows = np.array([mover.source == source for mover in movers])
        fastest = np.fmax.reduce(speeds[rows])
        if (is_known := ~np.isnan(fastest)).any():
            # In a take that is mostly rest, a percentile of all frames would be that of the noise.
            moving = fastest[fastest >= _STILL * np.percentile(fastest[is_known], 99.5)]
            speeds[rows] /= np.percentile(moving, _BRISK_PERCENTILE) or 1
        speeds[np.ix_(rows, is_covered)] = np.nan
        is_covered |= is_known
    return speeds


def _valleys(speed: Levels) -> list[tuple[int, float]]:
    """Return each frame at which motion slows enough, with the share of the speed that it loses. Deepest first."""
    frames, found = find_peaks(
        -np.log(speed + _FLOOR), -np.log(_FASTEST_VALLEY + _FLOOR), prominence=np.log(_MIN_SLOWING)
    )
    valleys = zip(frames.tolist(), (1 - np.exp(-found["prominences"])).tolist(), strict=True)
    return sorted(valleys, key=lambda valley: -valley[1])


def _spaced(start: int, stop: int, candidates: Sequence[tuple[int, float, float]]) -> dict[int, float]:
    """Take each candidate in turn unless it is too near one already taken. Return the confidence at each frame."""
    cuts, taken = {start: 1.0, stop: 1.0}, [start, stop]
    for at, confidence, room in candidates:
        after = bisect(taken, at)
        if start < at < stop and min(at - taken[after - 1], taken[after] - at) >= max(room, 2):
            cuts[at] = confidence
            taken.insert(after, at)
    return cuts


def _motion_words(mover: Mover, speed: Levels) -> tuple[str, Hand | None]:
    if not mover.name:
        return "", None
    if speed.mean() > _STILL:
        return f"move {mover.name}", mover.hand
    return "keep the hands in place" if mover.hand else "hold still", None


def strokes(values: Levels, min_travel: float, rate_hz: float) -> Iterator[tuple[int, int, bool]]:
    """Yield (first frame, exclusive end, whether it rises) for each brisk change of at least `min_travel`."""
    velocity = np.nan_to_num(np.gradient(values)) * rate_hz
    for sign in (1, -1):
        for first, end in runs_of(sign * velocity > min_travel / 2).tolist():
            is_brisk = np.flatnonzero(sign * velocity[first:end] > 0.15 * (sign * velocity[first:end]).max())
            if sign * velocity[first:end].sum() / rate_hz >= min_travel:
                yield first + int(is_brisk[0]), first + int(is_brisk[-1]) + 1, sign > 0
