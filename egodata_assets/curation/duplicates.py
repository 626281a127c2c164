"""Finds captures that are copies of each other. An index proposes pairs, and only those are compared.

Two attempts at one workstation have the same picture and differ in what moves, so motion is what is indexed.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from egodata_assets.capture.fingerprints import Fingerprints
from egodata_assets.core import settings
from egodata_assets.core.geometry.rotations import Numbers
from egodata_assets.core.records.release import Copy

VERSION = 1  # a new one has a large lake searched again
_OVER_S, _ANCHOR_EVERY_S = 0.4, 1.0  # motion is a picture less the one this much earlier
_FREQUENCIES = [(down, across) for down in range(5) for across in range(5) if 0 < down + across < 6]
COLUMNS, _FRAMINGS = 2 + len(_FREQUENCIES), 2
_MIRRORED = np.array([(-1) ** across for _, across in _FREQUENCIES])
_LEAST_MOTION, _PLAIN_MOTION = 0.5, 1.5  # in levels of 255, as a root mean square
_NEIGHBOURS, _FARTHEST, _MOST_TRIALS = 4, 0.5, 12
_LEAST_FRAMES, _LEAST_SHARE, _MOST_COMPARED = 6, 0.25, 300
_MOST_OTHER_MOTION, _MOST_OTHER_LEVELS = 0.3, 12
_MOST_OTHER_LEVELS_BETWEEN_BARS = 24  # their edges are known only to a pixel, which shifts the picture
_LEVELS, _SHARES = np.arange(256), np.linspace(0, 1, 17)
_LEAST_SHARE_OF_RUNS, _LEAST_RUNS = 0.5, 2
_SAME_PICTURES = "the same pictures"


@dataclass(frozen=True)
class Search:
    copies: list[Copy]
    blind: list[str]  # captures with too little motion, and too few actions, to be compared
    trials: int  # alignments that were compared


@dataclass(frozen=True)
class Indexed:
    """One capture's part of the index."""

    anchors: NDArray[np.floating]  # rows of a framing, a time and a vector
    runs: NDArray[np.uint64]
    is_blind: bool


@dataclass(frozen=True)
class _Motion:
    times_s: Numbers
    vectors: Numbers  # of length 1
    strengths: Numbers


def find_copies(captures: Sequence[str], load: Callable[[str], Fingerprints]) -> Search:
    """Only the index is held in memory, with about one vector for each second."""
    return find_copies_of(len(captures), {capture: indexed(load(capture)) for capture in captures}, load)


def indexed(prints: Fingerprints) -> Indexed:
    motions = [_motion_of(each) for each in prints.framings]
    is_blind = motions[0].strengths.max(initial=0) < _PLAIN_MOTION and len(prints.runs) < _LEAST_RUNS
    return Indexed(
        np.vstack([_anchors(motion, nth) for nth, motion in enumerate(motions)]), prints.runs, bool(is_blind)
    )


def find_copies_of(last: int, known: Mapping[str, Indexed], load: Callable[[str], Fingerprints]) -> Search:
    """Of the `last` so many of these captures, among them all."""
    if not last:
        return Search([], [name for name in known if known[name].is_blind], 0)
    from scipy.spatial import KDTree

    load, captures, first_new = lru_cache(maxsize=32)(load), list(known), len(known) - last
    index = np.vstack([np.zeros((0, COLUMNS)), *(each.anchors for each in known.values())])
    index[:, 0] += np.repeat(np.arange(len(known)) * _FRAMINGS, [len(each.anchors) for each in known.values()])
    tree, found, trials = KDTree(index[:, 2:]), dict[tuple[int, int], Copy](), 0
    for number in range(first_new, len(known)) if len(index) else ():
        for nth, ours in enumerate(load(captures[number]).framings):
            for proposed, offset_s, is_mirrored in _proposals(tree, index, number * _FRAMINGS + nth, _motion_of(ours)):
                other, their_nth = divmod(proposed, _FRAMINGS)
                if other == number or (pair := (min(number, other), max(number, other))) in found:
                    continue
                trials += 1
                theirs, is_unbarred = load(captures[other]).framings[their_nth], bool(nth or their_nth)
                most_levels = _MOST_OTHER_LEVELS_BETWEEN_BARS if is_unbarred else _MOST_OTHER_LEVELS
                if seconds := _shared_s(ours, theirs, offset_s, is_mirrored, most_levels):
                    what = f"{seconds:.1f} s of {_SAME_PICTURES}" + ", mirrored" * is_mirrored
                    what += ", but for black bars" * is_unbarred
                    found[pair] = Copy(captures=(captures[pair[0]], captures[pair[1]]), evidence=what)
    for first, second, share in _with_the_same_actions([each.runs for each in known.values()], first_new):
        what = f"{share:.0%} of the same actions"
        found.setdefault((first, second), Copy(captures=(captures[first], captures[second]), evidence=what))
    return Search([found[pair] for pair in sorted(found)], [name for name in known if known[name].is_blind], trials)


def is_by_pictures(copy: Copy) -> bool:
    return _SAME_PICTURES in copy.evidence


def _anchors(motion: _Motion, framing: int) -> Numbers:
    """Rows of the index: the liveliest motion in each second."""
    liveliest = np.lexsort((-motion.strengths, motion.times_s // _ANCHOR_EVERY_S))
    chosen = liveliest[np.unique((motion.times_s // _ANCHOR_EVERY_S)[liveliest], return_index=True)[1]]
    return np.column_stack([np.full(len(chosen), framing), motion.times_s[chosen], motion.vectors[chosen]])


def _motion_of(prints: Fingerprints) -> _Motion:
    from scipy.fft import dctn

    times_s, pictures = prints.times_s, prints.pictures.astype(np.float32)
    earlier = _nearest(times_s, times_s - _OVER_S)
    changes = pictures - pictures[earlier]
    changes -= changes.mean(axis=(1, 2), keepdims=True)
    strengths = np.sqrt((changes**2).mean(axis=(1, 2)))
    kept = (strengths > _LEAST_MOTION) & (times_s - times_s[:1] >= 0.9 * _OVER_S)
    vectors = dctn(changes[kept], axes=(1, 2), norm="ortho")[:, *np.array(_FREQUENCIES).T] if kept.any() else None
    vectors = np.zeros((0, len(_FREQUENCIES))) if vectors is None else vectors
    return _Motion(times_s[kept], vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9), strengths[kept])


def _nearest(times_s: Numbers, wanted_s: Numbers) -> np.ndarray[tuple[int], np.dtype[np.intp]]:
    return np.searchsorted((times_s[1:] + times_s[:-1]) / 2 + 1e-6, wanted_s)


def _proposals(tree: Any, index: Numbers, number: int, motion: _Motion) -> Iterator[tuple[int, float, bool]]:
    """Another capture, what to add to our times to get its own, and whether it is mirrored. The likeliest are first."""
    tables = []
    for is_mirrored in (False, True):
        vectors = motion.vectors * _MIRRORED if is_mirrored else motion.vectors
        distances, rows = tree.query(
            vectors, _NEIGHBOURS, eps=1, distance_upper_bound=_FARTHEST, workers=settings.cores()
        )
        asked, nth = np.nonzero(np.isfinite(distances))
        hits = index[rows[asked, nth]]
        columns = {"other": hits[:, 0].astype(int), "offset_s": hits[:, 1] - motion.times_s[asked]}
        tables.append(pl.DataFrame(columns | {"distance": distances[asked, nth]}).with_columns(mirrored=is_mirrored))
    best = (
        pl.concat(tables)
        .filter(pl.col("other") != number)
        .sort("distance", "other", "offset_s", "mirrored")
        .group_by("other", "mirrored", (pl.col("offset_s") * 5).round().alias("near"), maintain_order=True)
        .agg(pl.col("offset_s").first(), weight=(1 / (pl.col("distance") + 0.02) ** 2).sum())
        .sort("weight", descending=True, maintain_order=True)
        .filter(pl.int_range(pl.len()).over("other") < 3)
    )
    return best.head(_MOST_TRIALS).select("other", "offset_s", "mirrored").iter_rows()


def _shared_s(
    ours: Fingerprints, theirs: Fingerprints, offset_s: float, is_mirrored: bool, most_levels: float
) -> float:
    """How long the two overlap, if they are the same throughout that. The one with fewer frames a second leads."""
    periods_s = [float(np.median(np.diff(each.times_s))) for each in (ours, theirs)]
    if periods_s[0] < periods_s[1]:
        ours, theirs, offset_s = theirs, ours, -offset_s
    shortest_s, period_s = min(np.ptp(each.times_s) for each in (ours, theirs)), min(periods_s)
    for shift in (0, -1, 1, -2, 2):
        wanted_s = ours.times_s + offset_s + shift * period_s
        inside = np.flatnonzero(
            (wanted_s > theirs.times_s[0] - period_s / 2) & (wanted_s < theirs.times_s[-1] + period_s / 2)
        )
        if len(inside) < _LEAST_FRAMES or np.ptp(wanted_s[inside]) < _LEAST_SHARE * shortest_s:
            continue
        compared = inside[:: -(-len(inside) // _MOST_COMPARED)]
        other = theirs.pictures[_nearest(theirs.times_s, wanted_s[compared])][..., :: -1 if is_mirrored else 1]
        if are_the_same(ours.pictures[compared], other, most_levels):
            return float(np.ptp(wanted_s[inside])) + max(periods_s)
    return 0


def are_the_same(ours: NDArray[np.uint8], theirs: NDArray[np.uint8], most_levels: float) -> bool:
    """Once the levels of one are bent to the other's, both what stands still and what moves must agree."""
    (our_spread, our_levels), (their_spread, their_levels) = _levels_of(ours), _levels_of(theirs)
    if our_spread > their_spread:  # clipping cannot be undone, so it is done to the other too
        ours, theirs, our_levels, their_levels = theirs, ours, their_levels, our_levels
    apart = np.interp(_LEVELS, their_levels, our_levels).take(theirs) - ours
    if np.abs(still := apart.mean(axis=0)).max() >= most_levels:
        return False
    moving = (ours - ours.mean(axis=0)).std()
    return bool(moving > _LEAST_MOTION / 2 and (apart - still).std() < _MOST_OTHER_MOTION * moving)


def _levels_of(pictures: NDArray[np.uint8]) -> tuple[float, Numbers]:
    """Their variance and 17 percentiles, from a count of each level, which is many times faster than a sort."""
    counts = np.bincount(pictures.ravel(), minlength=len(_LEVELS))
    ranks, below = _SHARES * (pictures.size - 1), counts.cumsum()
    low, high = (below.searchsorted(each, "right") for each in (np.floor(ranks), np.ceil(ranks)))
    variance = counts @ _LEVELS**2 / pictures.size - (counts @ _LEVELS / pictures.size) ** 2
    return variance, ranks % 1 * (high - low) + low


def _with_the_same_actions(runs: Sequence[NDArray[np.uint64]], first_new: int) -> Iterator[tuple[int, int, float]]:
    """Each run proposes its capture and the last before it to have that run, so a common one costs no more."""
    owners = np.repeat(np.arange(len(runs)), [len(each) for each in runs])
    proposed = (
        pl.DataFrame({"run": np.concatenate(runs), "second": owners})
        .filter(pl.col("run").is_in(pl.Series(np.concatenate(runs[first_new:])).implode()))
        .select("second", first=pl.col("second").shift().over("run"))
        .filter(pl.col("second") >= first_new)
        .drop_nulls()
        .unique()
    )
    for second, first in proposed.iter_rows():
        shared = len(np.intersect1d(runs[first], runs[second], assume_unique=True))
        share = shared / min(len(runs[first]), len(runs[second]))
        if shared >= _LEAST_RUNS and share >= _LEAST_SHARE_OF_RUNS:
            yield first, second, share
