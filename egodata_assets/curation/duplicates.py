"""Finds captures that are copies of each other. An index proposes pairs, and only those are compared."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import batched, chain
from typing import Any, Literal, Protocol

import numpy as np
import polars as pl
from numpy.typing import NDArray

from egodata_assets.capture.fingerprints import Fingerprints
from egodata_assets.core.records.release import Copy
from egodata_assets.curation import altered_copies, keypoints, plain_copies
from egodata_assets.curation.altered_copies import MAX_CAMERAS
from egodata_assets.curation.neighbours import Neighbours, Piece, Reach, VectorIndex
from egodata_assets.curation.plain_copies import (
    ANCHOR_COLUMNS,
    CLEAR_MOTION,
    Motion,
    anchors,
    candidate_matches,
    matching_overlap_s,
    motion_of,
)
from egodata_assets.curation.shots import Shot, cuts_of, shots_of

VERSION = 3  # raising it makes a large lake search again
KEYPOINT_COLUMNS = 1 + keypoints.COLUMNS
_CACHED, _QUERIES_AT_ONCE = 32, 200_000
_LOOKED_UP_S, _MAX_FAILURES = 20, 6  # each such part of a shot is compared until that many proposals have failed
_MIN_SHOT_S, _INSET_S = 0.5, np.array([0.1, -0.1])  # an offset is known only to a frame or two
_MIN_SHARE_OF_RUNS, _MIN_RUNS = 0.5, 2
_SAME_PICTURES, _SAME_STILL, _OTHER_CAMERA = "the same pictures", "the same still picture", ", in another camera"
_COLUMNS = {"anchors": ANCHOR_COLUMNS, "keypoints": KEYPOINT_COLUMNS}

type Column = Literal["anchors", "keypoints", "runs"]


class StoredEntries(Protocol):
    """Index entries that are not in memory."""

    names: pl.Series

    def pieces(self, column: Column) -> Iterator[tuple[bytes, NDArray[np.int64]]]:
        """Yield one part of the entries in the order of `names`, some at a time, with each entry's size in bytes."""

    def fetch(self, names: Iterable[str]) -> None:
        """Get the fingerprints of these ready to be loaded, all at once."""


@dataclass(frozen=True)
class DuplicateSearch:
    """The result of a search for duplicates."""

    copies: list[Copy]
    unsearchable: list[str]  # captures with too little motion or detail, and too few actions, to be compared
    trials: int  # alignments that were compared
    # Each is a capture and its copy, where the first also has other shots. It may hold parts of unrelated captures.
    montages: frozenset[tuple[str, str]] = frozenset()


@dataclass(frozen=True)
class IndexEntry:
    """One capture's entry in the index."""

    anchors: NDArray[np.floating]  # rows of a framing, a time and a vector
    keypoints: NDArray[np.float32]  # rows of a camera and a keypoint
    runs: NDArray[np.uint64]
    is_unsearchable: bool


def find_copies(
    captures: Sequence[str], load: Callable[[str], Fingerprints], *, finds_altered: bool = True
) -> DuplicateSearch:
    """Return the copies among these captures. Only the index is kept in memory: a few vectors per second.

    Crops, changes of speed, montages and stills are most of the cost, and `finds_altered=False` leaves them out.
    """
    entries = {capture: index_entry(load(capture), finds_altered=finds_altered) for capture in captures}
    return find_new_copies(len(captures), entries, load)


def index_entry(fingerprints: Fingerprints, *, finds_altered: bool = True) -> IndexEntry:
    """Return a capture's index entry, from its fingerprints."""
    motions = [motion_of(framing) for _, framing in _framings(fingerprints)]
    cameras = _cameras(fingerprints) if finds_altered else []
    shots = [(number, shot) for number, camera in enumerate(cameras) for shot in shots_of(camera)]
    patches = [np.insert(keypoints.to_index(shot.fine), 0, number, axis=1) for number, shot in shots]
    is_searchable = (
        any(motion.strengths.max(initial=0) >= CLEAR_MOTION for motion in motions)
        or len(fingerprints.runs) >= _MIN_RUNS
        or any(len(rows) and altered_copies.can_match(shot) for rows, (_, shot) in zip(patches, shots, strict=True))
    )
    return IndexEntry(
        np.vstack([anchors(motion, framing_index) for framing_index, motion in enumerate(motions)]),
        np.vstack([np.zeros((0, KEYPOINT_COLUMNS), np.float32), *patches]),
        fingerprints.runs,
        not is_searchable,
    )


def find_new_copies(
    new_count: int,
    known: Mapping[str, IndexEntry],
    load: Callable[[str], Fingerprints],
    stored: StoredEntries | None = None,
) -> DuplicateSearch:
    """Return the copies of the last `new_count` captures in `known`, searching among all of them and the `stored`."""
    unsearchable = [name for name in known if known[name].is_unsearchable]
    if not new_count or (len(known) == 1 and not stored):
        return DuplicateSearch([], unsearchable, 0)
    search = _Search(known, load, stored)
    new = range(len(search.names) - new_count, len(search.names))
    search.whole_pictures(new)
    search.altered_shots(new)
    search.same_actions(new)
    names = search.names
    copies = [Copy(captures=(names[a], names[b]), evidence=what) for (a, b), what in sorted(search.evidence.items())]
    return DuplicateSearch(copies, unsearchable, search.trials, search.montages())


def is_video_match(copy: Copy) -> bool:
    """Return whether a copy was found by what moves in its video."""
    return _SAME_PICTURES in copy.evidence


def is_still_match(copy: Copy) -> bool:
    """Return whether a copy was found by a still picture, which two takes of an untouched scene share as well."""
    return _SAME_STILL in copy.evidence


class _Search:
    """The comparisons of pictures in one search. A capture is known by its number in `names`."""

    def __init__(
        self, known: Mapping[str, IndexEntry], load: Callable[[str], Fingerprints], stored: StoredEntries | None
    ) -> None:
        self.names = [*(stored.names.to_list() if stored else ()), *known]
        self._stored, self._entries, self.trials = (
            stored,
            dict(enumerate(known.values(), len(self.names) - len(known))),
            0,
        )
        self.evidence: dict[tuple[int, int], str] = {}
        # For a capture, its copy and its camera: the numbers of the shots that they share.
        self._shared: dict[tuple[int, int, int], set[int]] = defaultdict(set)
        self._load = lru_cache(maxsize=_CACHED)(lambda number: load(self.names[number]))
        self._shots = lru_cache(maxsize=_CACHED)(lambda number: [*map(shots_of, _cameras(self._load(number)))])
        self._framings = lru_cache(maxsize=_CACHED)(lambda number: _framings(self._load(number)))
        self._long_shots: dict[tuple[int, int], set[int]] = {}

    def whole_pictures(self, numbers: range) -> None:
        """Look for copies with the same framing and speed. Every frame counts, so a few are enough."""

        def lookups() -> Iterator[tuple[tuple[int, int, Motion], NDArray[np.floating]]]:
            for number in numbers:
                for framing, (_, ours) in enumerate(self._framings(number)):
                    yield (number, framing, motion := motion_of(ours)), plain_copies.to_look_up(motion)

        proposed = (
            (number, framing, [*candidate_matches(near, number, motion)])
            for (number, framing, motion), near in self._look_up("anchors", plain_copies.REACH, lookups())
        )
        for number, framing, matches in self._fetched(proposed, lambda found: (match[0] for match in found[2])):
            for other, their_framing, offset_s, is_mirrored in matches:
                if _pair(number, other) in self.evidence:
                    continue
                self.trials += 1
                (camera, ours), (their_camera, theirs) = (
                    self._framings(number)[framing],
                    self._framings(other)[their_framing],
                )
                is_letterboxed = any(side.pictures is side.unbarred for side in (ours, theirs))
                if seconds := matching_overlap_s(ours, theirs, offset_s, is_mirrored, is_letterboxed):
                    notes = [", mirrored"] * is_mirrored + [", but for black bars"] * is_letterboxed
                    notes += [_OTHER_CAMERA] * bool(camera or their_camera)
                    self.evidence[_pair(number, other)] = f"{seconds:.1f} s of {_SAME_PICTURES}" + "".join(notes)
                    self._share(number, other, camera, *(theirs.times_s[[0, -1]] - offset_s + _INSET_S))
                    self._share(other, number, their_camera, *(ours.times_s[[0, -1]] + offset_s + _INSET_S))

    def altered_shots(self, numbers: range) -> None:
        """Look for copies of each shot that are cropped, at another speed, in a montage or still."""

        def lookups() -> Iterator[tuple[tuple[int, int, Shot, keypoints.Floats], NDArray[np.floating]]]:
            for number in (
                numbers if any(len(entry.keypoints) for entry in self._entries.values()) or self._stored else ()
            ):
                for camera, shots in enumerate(self._shots(number)):
                    for shot in filter(altered_copies.can_match, shots):
                        for start_s in np.arange(shot.fine.times_s[0], shot.fine.times_s[-1] - 0.3, _LOOKED_UP_S):
                            if len((part := shot.fine.between(start_s, start_s + _LOOKED_UP_S)).times_s):
                                queries = keypoints.to_look_up(part)
                                yield (number, camera, shot, queries), queries[:, keypoints.VECTOR :]

        proposed = (
            (number, camera, shot, [*altered_copies.proposals(queries, near, number)])
            for (number, camera, shot, queries), near in self._look_up("keypoints", altered_copies.REACH, lookups())
        )
        for number, camera, shot, proposals in self._fetched(
            proposed, lambda found: (proposal.camera // MAX_CAMERAS for proposal in found[3][:_MAX_FAILURES])
        ):
            failures = 0
            for proposal in proposals:
                failures += not self._compare(number, camera, shot, proposal)
                if failures == _MAX_FAILURES:
                    break

    def same_actions(self, numbers: range) -> None:
        """Look for captures that share runs of actions. Of the stored ones, only those with such a run are kept."""
        runs = {number: entry.runs for number, entry in self._entries.items()}
        if not len(new := np.concatenate([runs[number] for number in numbers])):
            return
        for values, owners in self._stored_pieces("runs", np.uint64, 1):
            sharing = np.unique(owners[np.isin(values[:, 0], new)])
            spans = zip(
                sharing.tolist(), owners.searchsorted(sharing), owners.searchsorted(sharing, "right"), strict=True
            )
            runs |= {number: values[first:end, 0].copy() for number, first, end in spans}
        ordered = sorted(runs)
        for first, second, share in _pairs_with_same_actions(
            [*map(runs.__getitem__, ordered)], len(runs) - len(numbers)
        ):
            self.evidence.setdefault((ordered[first], ordered[second]), f"{share:.0%} of the same actions")

    def _fetched[T](self, proposed: Iterator[T], others_of: Callable[[T], Iterable[int]]) -> Iterator[T]:
        """Yield what was proposed, once the fingerprints of the captures that it names have been fetched together."""
        for batch in batched(proposed, _CACHED if self._stored else 1):
            if self._stored:
                self._stored.fetch(self.names[number] for found in batch for number in others_of(found))
            yield from batch

    def _look_up[T](
        self, column: Column, reach: Reach, lookups: Iterator[tuple[T, NDArray[np.floating]]]
    ) -> Iterator[tuple[T, Neighbours]]:
        """Yield the neighbours of each group of vectors. Many are looked up together, as that reads the whole index."""

        def pieces() -> Iterator[Piece]:
            yield from self._stored_pieces(column, np.float32, _COLUMNS[column])
            rows = [getattr(entry, column) for entry in self._entries.values()]
            yield np.vstack(rows), np.repeat(list(self._entries), [*map(len, rows)])

        index, waiting, queries = VectorIndex(pieces, reach), list[tuple[T, NDArray[np.floating]]](), 0
        for lookup in chain(lookups, [None]):
            if lookup:
                waiting.append(lookup)
                queries += len(lookup[1])
            if not lookup or queries >= _QUERIES_AT_ONCE:
                yield from zip((what for what, _ in waiting), index.nearest([own for _, own in waiting]), strict=True)
                waiting, queries = [], 0

    def _stored_pieces(
        self, column: Column, kind: type[np.number], width: int
    ) -> Iterator[tuple[Any, NDArray[np.int64]]]:
        first = 0
        for data, sizes in self._stored.pieces(column) if self._stored else ():
            rows = np.frombuffer(data, kind).reshape(-1, width)
            yield rows, np.repeat(first + np.arange(len(sizes)), sizes // (width * rows.itemsize))
            first += len(sizes)

    def montages(self) -> frozenset[tuple[str, str]]:
        """Return each capture that has a shot which its copy lacks, with that copy."""
        has_more: dict[tuple[str, str], bool] = {}
        for (number, other, camera), shared in self._shared.items():
            pair = self.names[number], self.names[other]
            has_more[pair] = has_more.get(pair, True) and bool(self._long_shots[number, camera] - shared)
        return frozenset(pair for pair in has_more if has_more[pair])

    def _compare(self, number: int, camera: int, ours: Shot, proposal: altered_copies.Proposal) -> bool:
        """Return whether a shot is in the proposed camera, and note it if so."""
        other, their_camera = divmod(proposal.camera, MAX_CAMERAS)
        if ours.number in self._shared.get((number, other, camera), ()):
            return True
        for guess in proposal.alignments:
            shots = self._shots(other)[their_camera]
            theirs = next(shot for shot in shots if shot.fine.times_s[-1] > guess.their_time_s - 0.01)
            self.trials += 1
            if not (is_still := ours.is_still and theirs.is_still):
                match = altered_copies.match_moving(ours, theirs, guess)
            elif self._may_match_still((number, camera), (other, their_camera)):
                match = altered_copies.match_still(ours, theirs, guess)
            else:
                continue
            if match:
                what = _SAME_STILL if is_still else f"{match.seconds:.1f} s of {_SAME_PICTURES}"
                what += match.changes + _OTHER_CAMERA * bool(camera or their_camera)
                if _SAME_PICTURES not in self.evidence.get(_pair(number, other), ""):
                    self.evidence[_pair(number, other)] = what
                self._share(number, other, camera, *ours.fine.times_s[[0, -1]])
                self._share(other, number, their_camera, *theirs.fine.times_s[[0, -1]])
                return True
        return False

    def _may_match_still(self, *cameras: tuple[int, int]) -> bool:
        """Return whether a still shot can say anything of two captures. An idle camera of a busy take does not."""
        if all(len(self._load(number).runs) >= _MIN_RUNS for number, _ in cameras):
            return False
        is_still = [all(shot.is_still for shots in self._shots(number) for shot in shots) for number, _ in cameras]
        has_cuts = [len(self._shots(number)[camera]) > 1 for number, camera in cameras]
        return any(is_still) and all(map(max, is_still, has_cuts))

    def _share(self, number: int, other: int, camera: int, start_s: float, end_s: float) -> None:
        """Note that a capture shares the shots between two times with another."""
        fingerprints = _cameras(self._load(number))[camera]
        cuts_s = cuts_of(fingerprints)
        lengths_s = np.diff([fingerprints.times_s[0], *cuts_s, fingerprints.times_s[-1]])
        self._long_shots[number, camera] = set(np.flatnonzero(lengths_s > _MIN_SHOT_S).tolist())
        first, last = np.searchsorted(cuts_s, sorted((start_s, end_s)), "right")
        self._shared[number, other, camera].update(range(first, last + 1))


def _pair(one: int, other: int) -> tuple[int, int]:
    return min(one, other), max(one, other)


def _cameras(fingerprints: Fingerprints) -> list[Fingerprints]:
    return fingerprints.cameras[:MAX_CAMERAS]


def _framings(fingerprints: Fingerprints) -> list[tuple[int, Fingerprints]]:
    """Return each framing with its camera's number. A side camera that sees next to nothing move is left out."""
    return [
        (number, framing)
        for number, camera in enumerate(_cameras(fingerprints))
        if not number or motion_of(camera).strengths.max(initial=0) >= CLEAR_MOTION
        for framing in camera.framings
    ]


def _pairs_with_same_actions(runs: Sequence[NDArray[np.uint64]], first_new: int) -> Iterator[tuple[int, int, float]]:
    """Yield the pairs of captures that share enough runs of actions, with the share.

    A run pairs a capture only with the previous one that has it, so a common run costs no more than a rare one.
    """
    owners = np.repeat(np.arange(len(runs)), [len(capture_runs) for capture_runs in runs])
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
        if shared >= _MIN_RUNS and share >= _MIN_SHARE_OF_RUNS:
            yield first, second, share
