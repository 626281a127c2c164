"""Finds each vector's nearest neighbours in an index that may be too large for memory, a section at a time.

A small section is a k-d tree. In twenty dimensions a large tree is visited almost whole, so a large section is divided
into cells by k-means, and a vector is compared with the rows of its nearest cells.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from egodata_assets.core import settings

MOST_ROWS_PER_SECTION, MOST_ROWS_PER_TREE = 1_000_000, 100_000
CELLS, _CELLS_SEARCHED, _ROWS_PER_CELL_SAMPLED, _ROUNDS = 512, 12, 32, 4
_COMPARISONS_AT_ONCE = 2**18

# Some rows of the index, each with facts and then a vector, and the number of each row's capture.
type Piece = tuple[NDArray[np.floating], NDArray[np.int64]]
type _Found = tuple[NDArray[np.float64], NDArray[np.int64]]
type _Section = tuple[Callable[[NDArray[np.floating]], _Found], Piece]  # a search, and the rows' facts and captures


@dataclass(frozen=True)
class Neighbours:
    """Each query's nearest rows, the nearest first. Where it has too few, the distance is infinite."""

    distances: NDArray[np.float64]
    rows: NDArray[np.int64]  # their numbers in the whole index
    captures: NDArray[np.int64]
    facts: NDArray[np.floating]  # what they hold before the vector


@dataclass(frozen=True)
class Reach:
    """How an index is searched."""

    facts: int  # columns before the vector
    neighbours: int
    max_distance: float
    slack: float  # in a tree, a neighbour may be this share further off than the true one
    leaf_size: int


class VectorIndex:
    """The rows that `pieces` yields. They are read again for each search, unless they fit into one section."""

    def __init__(self, pieces: Callable[[], Iterable[Piece]], reach: Reach) -> None:
        self._pieces, self._reach = pieces, reach
        self._only: list[_Section] = []

    def nearest(self, groups: Sequence[NDArray[np.floating]]) -> list[Neighbours]:
        """Return the neighbours of each group of vectors."""
        if not groups:
            return []
        queries, reach, first_row = np.vstack(groups), self._reach, 0
        shape = (len(queries), reach.neighbours)
        best = [np.full(shape, np.inf), np.zeros(shape, np.int64), np.zeros(shape, np.int64)]
        best.append(np.zeros((*shape, reach.facts), queries.dtype))
        for search, (facts, captures) in self._only or self._sections():
            distances, rows = search(queries)
            rows = rows.clip(max=len(facts) - 1)
            nearest = np.arange(len(rows))[:, None], distances.argsort(axis=1, kind="stable")[:, : reach.neighbours]
            distances, rows = distances[nearest], rows[nearest]
            found = (distances, rows + first_row, captures[rows], facts[rows])
            order = np.hstack([best[0], distances]).argsort(axis=1, kind="stable")[:, : reach.neighbours]
            best = [np.hstack(pair)[np.arange(len(order))[:, None], order] for pair in zip(best, found, strict=True)]
            first_row += len(facts)
        ends = np.cumsum([*map(len, groups)])[:-1]
        return [Neighbours(*own) for own in zip(*(np.split(array, ends) for array in best), strict=True)]

    def _sections(self) -> Iterator[_Section]:
        waiting, is_first = list[Piece](), True
        for piece in self._pieces():
            if waiting and sum(len(rows) for rows, _ in (*waiting, piece)) > MOST_ROWS_PER_SECTION:
                yield from self._section_of(waiting)
                is_first = False
            waiting.append(piece)
        last = [*self._section_of(waiting)]
        self._only = last if is_first else []
        yield from last

    def _section_of(self, pieces: list[Piece]) -> Iterator[_Section]:
        """Yield the section of these pieces, if they have any row, and empty the list to free their memory."""
        reach, captures = self._reach, np.concatenate([np.zeros(0, np.int64), *(own for _, own in pieces)])
        kind = np.float32 if len(captures) > MOST_ROWS_PER_TREE else np.float64
        facts, vectors = np.hsplit(np.vstack([rows for rows, _ in pieces], dtype=kind), [reach.facts])
        pieces.clear()
        if len(captures) > MOST_ROWS_PER_TREE:
            yield _Cells(vectors, reach).search, (facts.copy(), captures)
        elif len(captures):
            from scipy.spatial import KDTree

            limits = {"eps": reach.slack, "distance_upper_bound": reach.max_distance, "workers": settings.cores()}
            yield partial(KDTree(vectors, reach.leaf_size).query, k=reach.neighbours, **limits), (facts, captures)


class _Cells:
    """Vectors, sorted by the nearest of some centres."""

    def __init__(self, vectors: NDArray[np.floating], reach: Reach) -> None:
        sample = vectors[np.random.default_rng(0).permutation(len(vectors))[: CELLS * _ROWS_PER_CELL_SAMPLED]]
        self._centres, self._reach = sample[:CELLS].copy(), reach
        for _ in range(_ROUNDS):
            cells, sums = _nearest(sample, self._centres, 1)[1][:, 0], np.zeros_like(self._centres)
            np.add.at(sums, cells, sample)
            counts = np.bincount(cells, minlength=len(sums))[:, None]
            np.divide(sums, counts, out=self._centres, where=counts > 0)
        cells = _nearest(vectors, self._centres, 1)[1][:, 0].astype(np.int16)
        self._rows = cells.argsort(kind="stable")
        self._vectors, self._ends = vectors[self._rows], np.bincount(cells, minlength=len(self._centres)).cumsum()

    def search(self, queries: NDArray[np.floating]) -> _Found:
        """Return the distances and the numbers of each query's nearest rows."""
        queries, count = queries.astype(np.float32), self._reach.neighbours
        searched = _nearest(queries, self._centres, _CELLS_SEARCHED)[1]
        cells, order = searched.ravel(), searched.ravel().argsort(kind="stable")
        distances, rows = np.full((len(cells), count), np.inf), np.zeros((len(cells), count), np.int64)
        by_cell = np.split(order, np.bincount(cells, minlength=len(self._centres)).cumsum()[:-1])
        for asking, first, end in zip(by_cell, (0, *self._ends[:-1]), self._ends, strict=True):
            if len(asking) and end > first:
                near, own = _nearest(queries[asking // searched.shape[1]], self._vectors[first:end], count)
                distances[asking, : own.shape[1]], rows[asking, : own.shape[1]] = near, self._rows[first + own]
        distances[distances >= self._reach.max_distance] = np.inf
        return distances.reshape(len(queries), -1), rows.reshape(len(queries), -1)


def _nearest(queries: NDArray[np.floating], vectors: NDArray[np.floating], count: int) -> _Found:
    """Compare every query with every vector, and return the distances and the numbers of the nearest, in no order."""
    count, halves = min(count, len(vectors)), (vectors**2).sum(axis=1) / 2
    distances, numbers = np.empty((len(queries), count)), np.empty((len(queries), count), np.int64)
    for first in range(0, len(queries), step := max(1, _COMPARISONS_AT_ONCE // len(vectors))):
        some = queries[first : first + step]
        apart = some @ -vectors.T  # half the squared distance, less what is the same for all of a query's
        apart += halves
        for rank in range(count):  # for so few, this is quicker than a partition
            numbers[first : first + step, rank] = nearest = apart.argmin(axis=1)
            distances[first : first + step, rank] = apart[np.arange(len(some)), nearest]
            apart[np.arange(len(some)), nearest] = np.inf
    return np.sqrt((2 * distances + np.einsum("ij,ij->i", queries, queries)[:, None]).clip(min=0)), numbers
