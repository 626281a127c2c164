"""Finds videos with the same pictures in the same framing and at the same speed, from each frame's thumbnail.

Two attempts at one workstation share their background and differ in what moves, so the index is of motion.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from egodata_assets.capture.fingerprints import Fingerprints
from egodata_assets.core.geometry.rotations import Numbers
from egodata_assets.curation.neighbours import Neighbours, Reach

_MOTION_LAG_S, _ANCHOR_EVERY_S = 0.4, 1.0  # motion is a frame minus the one this much earlier
_FREQUENCIES = [(down, across) for down in range(5) for across in range(5) if 0 < down + across < 6]
_MIRRORED = np.array([(-1) ** across for _, across in _FREQUENCIES])
_MIN_MOTION, CLEAR_MOTION = 0.5, 1.5  # in levels of 255, as a root mean square
REACH = Reach(facts=2, neighbours=4, max_distance=0.5, slack=1, leaf_size=10)
_MAX_CANDIDATES = 12
_MIN_FRAMES, _MIN_OVERLAP, _MAX_COMPARED_FRAMES = 6, 0.25, 300
_MAX_MOTION_ERROR, _MAX_LEVEL_ERROR = 0.3, 12
_MAX_LEVEL_ERROR_LETTERBOXED = 24  # the bars' edges are known only to a pixel, which shifts the picture
_LEVELS, _QUANTILES = np.arange(256), np.linspace(0, 1, 17)
ANCHOR_COLUMNS = 2 + len(_FREQUENCIES)


@dataclass(frozen=True)
class Motion:
    """How the picture changes, at each frame where it does."""

    times_s: Numbers
    vectors: Numbers  # of length 1
    strengths: Numbers


def anchors(motion: Motion, framing: int) -> Numbers:
    """Return the index rows of one framing: the strongest motion in each second."""
    by_strength = np.lexsort((-motion.strengths, motion.times_s // _ANCHOR_EVERY_S))
    chosen = by_strength[np.unique((motion.times_s // _ANCHOR_EVERY_S)[by_strength], return_index=True)[1]]
    return np.column_stack([np.full(len(chosen), framing), motion.times_s[chosen], motion.vectors[chosen]])


def motion_of(fingerprints: Fingerprints) -> Motion:
    """Return the low frequencies of each change in a video's thumbnails."""
    from scipy.fft import dctn

    times_s, pictures = fingerprints.times_s, fingerprints.pictures.astype(np.float32)
    earlier = _nearest(times_s, times_s - _MOTION_LAG_S)
    changes = pictures - pictures[earlier]
    changes -= changes.mean(axis=(1, 2), keepdims=True)
    strengths = np.sqrt((changes**2).mean(axis=(1, 2)))
    kept = (strengths > _MIN_MOTION) & (times_s - times_s[:1] >= 0.9 * _MOTION_LAG_S)
    vectors = dctn(changes[kept], axes=(1, 2), norm="ortho")[:, *np.array(_FREQUENCIES).T] if kept.any() else None
    vectors = np.zeros((0, len(_FREQUENCIES))) if vectors is None else vectors
    return Motion(times_s[kept], vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9), strengths[kept])


def _nearest(times_s: Numbers, wanted_s: Numbers) -> np.ndarray[tuple[int], np.dtype[np.intp]]:
    return np.searchsorted((times_s[1:] + times_s[:-1]) / 2 + 1e-6, wanted_s)


def to_look_up(motion: Motion) -> Numbers:
    """Return the vectors with which a framing is looked up: as they are, and then mirrored."""
    return np.vstack([motion.vectors, motion.vectors * _MIRRORED])


def candidate_matches(near: Neighbours, own: int, motion: Motion) -> Iterator[tuple[int, int, float, bool]]:
    """Yield candidate matches, best first: the other capture, its framing and time offset, and if it is mirrored."""
    queries, ranks = np.nonzero(np.isfinite(near.distances) & (near.captures != own))
    (framings, times_s), frames = near.facts[queries, ranks].T, len(motion.times_s)
    hits = pl.DataFrame(
        {
            "other": near.captures[queries, ranks],
            "framing": framings.astype(int),
            "offset_s": times_s - np.tile(motion.times_s, 2)[queries],
            "distance": near.distances[queries, ranks],
            "mirrored": queries >= frames,
        }
    )
    best = (
        hits.sort("distance", "other", "framing", "offset_s", "mirrored")
        .group_by("other", "framing", "mirrored", (pl.col("offset_s") * 5).round().alias("near"), maintain_order=True)
        .agg(pl.col("offset_s").first(), weight=(1 / (pl.col("distance") + 0.02) ** 2).sum())
        .sort("weight", descending=True, maintain_order=True)
        .filter(pl.int_range(pl.len()).over("other", "framing") < 3)
    )
    return best.head(_MAX_CANDIDATES).select("other", "framing", "offset_s", "mirrored").iter_rows()


def matching_overlap_s(
    ours: Fingerprints, theirs: Fingerprints, offset_s: float, is_mirrored: bool, is_letterboxed: bool
) -> float:
    """Return the seconds of overlap if the two match throughout it, or else 0. The lower frame rate sets the times."""
    max_level_error = _MAX_LEVEL_ERROR_LETTERBOXED if is_letterboxed else _MAX_LEVEL_ERROR
    periods_s = [float(np.median(np.diff(side.times_s))) for side in (ours, theirs)]
    if periods_s[0] < periods_s[1]:
        ours, theirs, offset_s = theirs, ours, -offset_s
    shortest_s, period_s = min(np.ptp(side.times_s) for side in (ours, theirs)), min(periods_s)
    for shift in (0, -1, 1, -2, 2):
        wanted_s = ours.times_s + offset_s + shift * period_s
        inside = np.flatnonzero(
            (wanted_s > theirs.times_s[0] - period_s / 2) & (wanted_s < theirs.times_s[-1] + period_s / 2)
        )
        if len(inside) < _MIN_FRAMES or np.ptp(wanted_s[inside]) < _MIN_OVERLAP * shortest_s:
            continue
        compared = inside[:: -(-len(inside) // _MAX_COMPARED_FRAMES)]
        other = theirs.pictures[_nearest(theirs.times_s, wanted_s[compared])][..., :: -1 if is_mirrored else 1]
        if _frames_match(ours.pictures[compared], other, max_level_error):
            return float(np.ptp(wanted_s[inside])) + max(periods_s)
    return 0


def _frames_match(ours: NDArray[np.uint8], theirs: NDArray[np.uint8], max_level_error: float) -> bool:
    """Return whether two frame sequences agree in both background and motion, once their brightness is matched."""
    (our_spread, our_levels), (their_spread, their_levels) = _level_statistics(ours), _level_statistics(theirs)
    if our_spread > their_spread:  # clipping cannot be undone, so map onto the narrower range
        ours, theirs, our_levels, their_levels = theirs, ours, their_levels, our_levels
    difference = np.interp(_LEVELS, their_levels, our_levels).take(theirs) - ours
    if np.abs(still := difference.mean(axis=0)).max() >= max_level_error:
        return False
    moving = (ours - ours.mean(axis=0)).std()
    return bool(moving > _MIN_MOTION / 2 and (difference - still).std() < _MAX_MOTION_ERROR * moving)


def _level_statistics(pictures: NDArray[np.uint8]) -> tuple[float, Numbers]:
    """Return the variance and 17 percentiles of the grey levels, from a histogram, which is much faster than a sort."""
    counts = np.bincount(pictures.ravel(), minlength=len(_LEVELS))
    ranks, below = _QUANTILES * (pictures.size - 1), counts.cumsum()
    low, high = (below.searchsorted(rounded, "right") for rounded in (np.floor(ranks), np.ceil(ranks)))
    variance = counts @ _LEVELS**2 / pictures.size - (counts @ _LEVELS / pictures.size) ** 2
    return variance, ranks % 1 * (high - low) + low
