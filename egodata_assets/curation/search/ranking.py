"""Scores the index against a query, and merges neighbouring frames into moments."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
import polars as pl
from numpy.typing import NDArray

from egodata_assets.curation.search import words
from egodata_assets.curation.search.index import Shard

# What a text with every word of the query adds. SigLIP gives a picture that fits a text about 0.1 more than others.
TASK_WEIGHT, LABEL_WEIGHT = 0.1, 0.15
# How far below a moment's best frame its neighbours may be. Pictures are spread wider among themselves.
TEXT_MARGIN, PICTURE_MARGIN = 0.02, 0.05


@dataclass(frozen=True)
class Query:
    """What to look for: a direction among the pictures, and words among the tasks and labels."""

    vector: NDArray[np.float32] | None
    stems: Sequence[str] = ()
    margin: float = TEXT_MARGIN


@dataclass(frozen=True)
class Moment:
    """A stretch of an episode that fits a query. Times are on the capture's master clock."""

    episode: str
    capture: str
    start_ns: int
    end_ns: int
    score: float
    camera: str | None = None  # of its best frame
    at_ns: int | None = None  # the time of that frame
    text: str | None = None  # the task or label that shares words with the query


def query_like(examples: Sequence[tuple[Shard, int]]) -> Query:
    """Return the query for what is like these rows: the mean picture of their first camera, and their first task."""
    parts, tasks = [], []
    for shard, row in examples:
        own = np.arange(shard.offsets[row], shard.offsets[row + 1])
        own = own[shard.frames["camera"][own] == 0]
        weights = (shard.frames["end_ns"][own] - shard.frames["start_ns"][own]) * shard.frames["scale"][own]
        parts += [weights @ shard.codes[own]] if len(own) else []
        tasks += [text["stems"].split() for text in shard.rows["texts"][row].as_py() if text["is_task"]]
    total = np.sum(parts, axis=0)
    vector = (total / np.linalg.norm(total)).astype(np.float32) if parts else None
    return Query(vector, tasks[0] if tasks else (), PICTURE_MARGIN)


def best_moments(
    shards: Sequence[Shard], among: pl.DataFrame, query: Query, top: int, per_capture: int
) -> list[Moment]:
    """Return the `top` moments, best first, of the episodes that `among` gives by `id`, `shard` and `row`.

    A capture has more than `per_capture` of them only if the other captures cannot fill the list.
    """
    if among.is_empty():
        return []
    scored = {number: _ScoredShard(shards[number], query) for number in among["shard"].unique()}
    episodes = pl.concat(
        rows.with_columns(bound=scored[number].bounds[rows["row"].to_numpy()])
        for (number,), rows in among.select("id", "shard", "row").group_by("shard")
    )
    episodes = episodes.filter(pl.col("bound").is_finite()).with_columns(best=pl.col("bound").max().over("id"))
    episodes = episodes.sort("best", "id", "bound", "row", descending=[True, False, True, False])
    lengths = episodes["id"].rle().struct.field("len").to_numpy()
    most = per_capture if len(lengths) >= top else top
    ranked: list[tuple[int, Moment]] = []
    leading: list[float] = []  # a heap of the best scores that are within their capture's share
    for end, length in zip(np.cumsum(lengths).tolist(), lengths.tolist(), strict=True):
        own = episodes.slice(end - length, length)
        if len(leading) == top and own["best"][0] <= leading[0]:
            break
        for place, moment in enumerate(_best_of_capture(scored[own["shard"][0]], own, most)):
            ranked.append((place // per_capture, moment))
            if place < per_capture:
                (heapq.heappush if len(leading) < top else heapq.heappushpop)(leading, moment.score)
    ranked.sort(key=lambda item: (item[0], *_best_first(item[1])))
    return sorted((moment for _, moment in ranked[:top]), key=_best_first)


def _best_first(moment: Moment) -> tuple[float, str, int]:
    return -moment.score, moment.capture, moment.start_ns


def _best_of_capture(scored: "_ScoredShard", episodes: pl.DataFrame, most: int) -> list[Moment]:
    best: list[Moment] = []
    for row, bound in episodes.select("row", "bound").iter_rows():
        if len(best) == most and bound <= best[-1].score:
            break
        best = sorted([*best, *islice(scored.moments(row), most)], key=_best_first)[:most]
    return best


class _ScoredShard:
    """The score of every vector and text of one file."""

    def __init__(self, shard: Shard, query: Query) -> None:
        self._shard, self._query, texts = shard, query, shard.rows["texts"]
        self._text_offsets = np.asarray(texts.offsets)
        weights = np.where(texts.values.field("is_task").to_numpy(zero_copy_only=False), TASK_WEIGHT, LABEL_WEIGHT)
        # Squared, so that one common word counts for little.
        self._bonuses = weights * words.shares_found(query.stems, pl.Series(texts.values.field("stems"))) ** 2
        self._cosines = np.zeros(0, np.float32) if query.vector is None else shard.similarities(query.vector)
        self._offsets = shard.offsets * (query.vector is not None)

    @cached_property
    def bounds(self) -> NDArray[np.float64]:
        """Return for each episode a score that none of its moments exceeds, or -inf if it has no moment."""
        cosine, bonus = _maxima(self._cosines, self._offsets), _maxima(self._bonuses, self._text_offsets).clip(0)
        return np.where(np.isfinite(cosine), cosine + bonus, np.where(bonus > 0, bonus, -np.inf))

    def moments(self, row: int) -> Iterator[Moment]:
        """Yield an episode's moments, best first. They do not overlap."""
        rows, own = self._shard.rows, slice(self._offsets[row], self._offsets[row + 1])
        starts, ends, cameras = (self._shard.frames[name][own] for name in ("start_ns", "end_ns", "camera"))
        cosines = self._cosines[own].astype(np.float64)
        scores, tasks, labels = cosines.copy(), np.full(len(cosines), None), []
        first = self._text_offsets[row]
        for number in first + np.flatnonzero(self._bonuses[first : self._text_offsets[row + 1]]):
            text, bonus = rows["texts"].values[number].as_py(), float(self._bonuses[number])
            within = np.flatnonzero((starts < text["end_ns"]) & (ends > text["start_ns"]))
            if text["is_task"] and len(within):
                raised = within[cosines[within] + bonus > scores[within]]
                scores[raised], tasks[raised] = cosines[raised] + bonus, text["text"]
            else:
                frame = int(within[cosines[within].argmax()]) if len(within) else None
                labels.append((bonus + (0 if frame is None else cosines[frame]), frame, text))
        labels.sort(key=lambda label: -label[0])
        frames = ((scores[frame], int(frame), None) for frame in np.argsort(-scores, kind="stable"))
        is_taken, spans = np.zeros(len(scores), bool), list[tuple[int, int]]()
        for score, frame, label in heapq.merge(labels, frames, key=lambda candidate: -candidate[0]):
            if label:
                start_ns, end_ns = label["start_ns"], label["end_ns"]
                is_new = not any(start_ns < until and end_ns > since for since, until in spans)
            elif frame is None or is_taken[frame]:
                continue
            else:
                low, high = _run_around(frame, (cameras == cameras[frame]) & (scores >= score - self._query.margin))
                start_ns, end_ns = int(starts[low]), int(ends[high])
                # A run that adjoins a better one is its slope, and no moment of its own.
                is_new = not (is_taken & (starts <= end_ns) & (ends >= start_ns)).any()
            is_taken |= (starts < end_ns) & (ends > start_ns)
            if is_new:
                spans.append((start_ns, end_ns))
                at_ns = None if frame is None else int(self._shard.frames["at_ns"][own][frame])
                yield Moment(
                    episode=rows["episode"][row].as_py(),
                    capture=rows["id"][row].as_py(),
                    start_ns=start_ns,
                    end_ns=end_ns,
                    score=float(score),
                    camera=None if frame is None else rows["cameras"][row][int(cameras[frame])].as_py(),
                    at_ns=None if at_ns is None else min(max(at_ns, start_ns), end_ns),
                    text=label["text"] if label else tasks.item(frame or 0),
                )


def _run_around(position: int, flags: NDArray[np.bool_]) -> tuple[int, int]:
    """Return the first and the last position of the run of true flags that has this position."""
    gaps = np.flatnonzero(~flags)
    after = np.searchsorted(gaps, position)
    return (gaps[after - 1] + 1 if after else 0), (gaps[after] if after < len(gaps) else len(flags)) - 1


def _maxima(values: NDArray[np.floating], offsets: NDArray[np.int32]) -> NDArray[np.float64]:
    """Return the largest value between each two offsets, or -inf where there is none."""
    maxima, has_any = np.full(len(offsets) - 1, -np.inf), np.diff(offsets) > 0
    if has_any.any():
        maxima[has_any] = np.maximum.reduceat(values, offsets[:-1][has_any])
    return maxima
