"""Finds shots that are copies of each other though cropped, at another speed, in a montage or still.

Keypoints propose where and when one shot lies in another. Once they are registered, a copy's moving parts agree
throughout the overlap, which those of another attempt do not. A still scene has only its fine detail to go by.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from egodata_assets.capture.fingerprints import Samples
from egodata_assets.curation.keypoints import ACROSS, DOWN, FLIP, SCALE_ACROSS, SCALE_DOWN, TIME, VECTOR, Floats
from egodata_assets.curation.neighbours import Neighbours, Reach
from egodata_assets.curation.registration import Alignment, Difference, best_timing, refine
from egodata_assets.curation.shots import Shot

_MAX_DISTANCE, _MAX_VOTERS, _MAX_PROPOSED, _SECOND_GUESSES = 0.4, 80, 24, 3
REACH = Reach(facts=1 + VECTOR, neighbours=8, max_distance=_MAX_DISTANCE, slack=2, leaf_size=32)
MAX_CAMERAS = 128
_COARSE_PX, _FINE_PX, _DETAIL_PX = 1.5, 0.8, 1.2
_MIN_OVERLAP_S, _MIN_FRAMES, _FITTED_FRAMES, _COMPARED_FRAMES = 0.85, 6, 16, 200
_MIN_MOTION, _NOISE, _MAX_LEVEL_ERROR = 0.25, 0.22, 16  # in levels of 255
_MAX_ERROR, _MAX_NOISY_ERROR, _INTERPOLATION_ERROR = 0.12, 0.35, 0.12  # as shares of the motion or the contrast
_MAX_DETAIL_ERROR, _MAX_STILL_ERROR = 12, 0.1


@dataclass(frozen=True)
class Proposal:
    """A camera that may have a copy of a shot, and the best guesses at their alignment."""

    camera: int
    alignments: list[Alignment]


@dataclass(frozen=True)
class ShotMatch:
    """How two shots are the same, and for how many seconds."""

    alignment: Alignment
    seconds: float
    difference: Difference

    @property
    def changes(self) -> str:
        """Return the words for how one was altered, each after a comma."""
        scale, speed = self.alignment.scale, max(self.alignment.speed, 1 / self.alignment.speed)
        is_cropped = np.abs(np.abs(scale) - 1).max() > 0.03 or np.abs(self.alignment.shift).max() > 0.03
        notes = {", cropped": is_cropped, f", {speed:.1f} times as fast": speed > 1.05, ", mirrored": scale[1] < 0}
        return "".join(note for note, applies in notes.items() if applies)


def proposals(queries: Floats, near: Neighbours, own_capture: int) -> Iterator[Proposal]:
    """Yield the cameras whose keypoints are most like a shot's `queries`, best first, given their neighbours.

    A row of the index has its camera before the keypoint.
    """
    distances = near.distances
    asked, rank = np.nonzero(np.isfinite(distances))
    # A patch that many videos have, such as one of a workstation's background, has next to no vote.
    weights = ((distances[asked, -1].clip(max=_MAX_DISTANCE) + 0.05) / (distances[asked, rank] + 0.05)) ** 2 - 0.95
    rows, captures, facts = near.rows[asked, rank], near.captures[asked, rank], near.facts[asked, rank]
    ours, theirs, cameras = queries[asked], facts[:, 1:], captures * MAX_CAMERAS + facts[:, 0].astype(np.int64)
    scales = 1 / ours[:, [SCALE_DOWN, SCALE_ACROSS]]
    scales[:, 1] *= ours[:, FLIP] * theirs[:, FLIP]
    shifts = theirs[:, [DOWN, ACROSS]] - scales * ours[:, [DOWN, ACROSS]]
    is_inside = (np.abs(shifts) < np.abs(np.abs(scales) - 1) / 2 + 0.12).all(axis=1)
    hits = np.flatnonzero(is_inside & (captures != own_capture))
    hits = hits[np.argsort(-weights[hits], kind="stable")]
    closest = hits[np.unique(rows[hits], return_index=True)[1]]
    named, owners = np.unique(cameras[closest], return_inverse=True)
    ranked = []
    for camera in named[np.argsort(-np.bincount(owners, weights[closest]), kind="stable")[:_MAX_PROPOSED]]:
        own = hits[cameras[hits] == camera][:_MAX_VOTERS]
        agree = (np.abs(shifts[own, None] - shifts[own]).max(axis=2) < 0.06) & (
            np.abs(scales[own, None] / scales[own] - 1).max(axis=2) < 0.22
        )
        # Each of their keypoints votes once, by its closest hit that agrees.
        by_row = np.argsort(rows[own], kind="stable")
        starts = np.unique(rows[own][by_row], return_index=True)[1]
        votes = np.maximum.reduceat((agree * weights[own])[:, by_row], starts, axis=1).sum(axis=1)
        merit = votes * weights[own] ** 0.5
        first = merit.argmax()
        is_apart = ~agree[first] | (np.abs(theirs[own, TIME] - theirs[own[first], TIME]) > 0.5)
        seeds = own[[first, (merit * is_apart).argmax()]][: 1 + is_apart.any()]
        alignments = [
            Alignment(scales[hit], shifts[hit], float(ours[hit, TIME]), float(theirs[hit, TIME])) for hit in seeds
        ]
        ranked.append((-votes.max(), int(camera), alignments))
    for place, (_, camera, alignments) in enumerate(sorted(ranked)):
        yield Proposal(camera, alignments[: 2 if place < _SECOND_GUESSES else 1])


def can_match(shot: Shot) -> bool:
    """Return whether a shot is long enough to be compared."""
    return len(shot.fine.times_s) >= _MIN_FRAMES


def match_moving(ours: Shot, theirs: Shot, guess: Alignment) -> ShotMatch | None:
    """Return the match if both the picture and what moves in it agree, wherever the two shots overlap."""
    if not (can_match(ours) and can_match(theirs)):
        return None
    first, second = ours.fine, theirs.fine
    row = np.abs(first.times_s - guess.our_time_s).argmin()
    fit = refine(Samples(first.times_s[row : row + 1], first.pictures[row : row + 1]), second, guess, _COARSE_PX, 3)
    if not fit or fit[1].picture_error > 0.6:
        return None
    alignment = best_timing(first, second, fit[0], _COARSE_PX)
    if alignment.speed < 0.8:  # the slower one is the better one to interpolate
        first, second, alignment = second, first, alignment.inverse()
    match = _registered(first, second, alignment)
    if not match or match.difference.motion < _MIN_MOTION or match.difference.level_error > _MAX_LEVEL_ERROR:
        return None
    # Two attempts can move much alike, so the limit is tight unless the motion is faint or jerky.
    start_s, end_s = match.alignment.their_times_s(first.times_s[[0, -1]])
    limit = _MAX_ERROR + _INTERPOLATION_ERROR * _roughness(second.between(start_s - 0.1, end_s + 0.1))
    motion_limit = min(limit + _NOISE / match.difference.motion, _MAX_NOISY_ERROR)
    return match if match.difference.picture_error < limit and match.difference.motion_error < motion_limit else None


def match_still(ours: Shot, theirs: Shot, guess: Alignment) -> ShotMatch | None:
    """Return the match if two still shots agree in every detail."""
    if not all(can_match(shot) and len(shot.details.times_s) for shot in (ours, theirs)):
        return None
    fit = refine(_first(ours.fine), _first(theirs.fine), guess, _COARSE_PX, 5)
    if not fit or fit[1].picture_error > 0.3:
        return None
    fit = refine(_first(ours.details), _first(theirs.details), fit[0], _DETAIL_PX, 4)
    if not fit or fit[1].level_error > _MAX_DETAIL_ERROR or fit[1].picture_error > _MAX_STILL_ERROR:
        return None
    seconds = min(float(np.ptp(shot.fine.times_s)) for shot in (ours, theirs))
    return ShotMatch(replace(fit[0], speed=1), seconds, fit[1])


def _registered(ours: Samples, theirs: Samples, alignment: Alignment) -> ShotMatch | None:
    """Align the seconds around one moment, and then ever more of the overlap. Give up as soon as it is poor."""
    reach_s = 3.0
    stages = [(reach_s, _COARSE_PX, 2, 0.6), (reach_s, _FINE_PX, 3, 0.45), (reach_s, _FINE_PX, 2, 0.4)]
    while reach_s < np.ptp(ours.times_s):
        stages.append((reach_s := 4 * reach_s, _FINE_PX, 2, 0.4))
    for reach_s, blur_px, steps, max_error in stages:
        near = ours.between(alignment.our_time_s - reach_s, alignment.our_time_s + reach_s)
        if not (overlap := _overlap(near, theirs, alignment, _FITTED_FRAMES)):
            return None
        fit = refine(overlap, theirs, alignment, blur_px, steps)
        if not fit or (fit[1].motion_error > max_error and fit[1].motion > _MIN_MOTION):
            return None
        alignment = fit[0]
    overlap = _overlap(ours, theirs, alignment, _COMPARED_FRAMES)
    if not overlap or not (fit := refine(overlap, theirs, alignment, _FINE_PX, 0)):
        return None
    seconds = float(np.ptp(overlap.times_s))
    return ShotMatch(alignment, seconds, fit[1]) if seconds * max(alignment.speed, 1) > _MIN_OVERLAP_S else None


def _overlap(ours: Samples, theirs: Samples, alignment: Alignment, most: int) -> Samples | None:
    """Return our frames that their shot has too, thinned out evenly."""
    times_s = alignment.their_times_s(ours.times_s)
    rows = np.flatnonzero((times_s > theirs.times_s[0] - 0.02) & (times_s < theirs.times_s[-1] + 0.02))
    if len(rows) < _MIN_FRAMES:
        return None
    rows = rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).round().astype(int)]
    return Samples(ours.times_s[rows], ours.pictures[rows])


def _roughness(samples: Samples) -> float:
    """Return how badly its neighbours predict a frame, as a share of the motion."""
    pictures = samples.pictures[:_COMPARED_FRAMES].astype(np.float32)
    if len(pictures) < 3:
        return 0
    return float(np.diff(pictures, 2, axis=0).std() / ((pictures - pictures.mean(axis=0)).std() + 1e-3))


def _first(samples: Samples) -> Samples:
    return Samples(samples.times_s[:1], samples.pictures[:1])
