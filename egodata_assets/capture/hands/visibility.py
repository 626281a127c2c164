"""Counts the steps of an episode that show a hand, and works out where the hands went on the others."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from egodata_assets.analyzers.hands.columns import POINTS, SIDES
from egodata_assets.capture.hands.features import CROPPED, HIDDEN, IN_VIEW, LOOKED, STEPS
from egodata_assets.capture.streams.take import Take
from egodata_assets.core.arrays import runs_of
from egodata_assets.core.lake import Derived, Lake
from egodata_assets.core.records.hands import PIXELS, Hands, HandsInView, hand_key
from egodata_assets.core.records.state import Episode
from egodata_assets.core.records.time import Interval
from egodata_assets.core.records.timeline import View

CROP, LOST, NEVER = "crop", "lost", "never"  # with the edges, the ways in which hands can be missing
_EDGES = ("left", "top", "right", "bottom")
_NEAR_AN_EDGE = 0.05  # of the picture


@dataclass(frozen=True)
class TakeHands:
    """A take's hands and its episodes. `record` is None if the program asks for no hands."""

    lake: Lake
    take: Take
    view: View
    record: Derived[Hands] | None
    episodes: Sequence[Episode]

    @cached_property
    def _table(self) -> pl.DataFrame:
        assert self.record
        return pl.read_parquet(self.lake.payload(self.record, STEPS), glob=False)

    def column(self, name: str) -> NDArray[Any]:
        """Return one column of the hands' table, with a row for each step."""
        return self._table[name].to_numpy()

    @property
    def unsearched_steps(self) -> int:
        """Return how many steps of the episodes no source has an answer for, leaving out those that are hidden."""
        is_unsearched = ~self.column(LOOKED) & ~self.column(HIDDEN)
        return sum(int(is_unsearched[_steps(episode)].sum()) for episode in self.episodes)

    @cached_property
    def counts(self) -> list[HandsInView]:
        """Return the counts of each episode, but for those in which nothing looked for hands."""
        if not self.record:
            return []
        counts, looked, in_view = [], self.column(LOOKED), self.column(IN_VIEW)
        for episode in self.episodes:
            if len(seen := in_view[_steps(episode)][looked[_steps(episode)]]):
                counts.append(
                    HandsInView(
                        episode=episode.id,
                        source=" and ".join(self.record.result.methods),
                        steps=len(seen),
                        either=int(seen.any(axis=1).sum()),
                        left=int(seen[:, 0].sum()),
                        right=int(seen[:, 1].sum()),
                    )
                )
        return counts

    def gaps(self, episode: Episode) -> list[Interval]:
        """Return the stretches of an episode in which no hand is in view."""
        grid = self.view.grid
        return [
            Interval(start_ns=start_ns, end_ns=max(min(grid.time_ns(end), episode.bounds.end_ns), start_ns + 1))
            for first, end in self._runs(episode)
            for start_ns in [grid.time_ns(first)]
        ]

    def cause(self, episodes: Sequence[Episode]) -> str:
        """Return what accounts for most of these episodes' steps without a hand: an edge, `CROP`, `LOST` or `NEVER`."""
        causes, cropped = Counter[str](), self.column(CROPPED).any(axis=1)
        seen = np.flatnonzero(self.column(IN_VIEW).any(axis=1))
        for first, end in (run for episode in episodes for run in self._runs(episode)):
            causes[CROP] += (in_crop := int(cropped[first:end].sum()))
            after = int(np.searchsorted(seen, first))
            ways = [way for step in seen[max(after - 1, 0) : after + 1] for way in self._ways_out(step)] or [NEVER]
            for way in ways:
                causes[way] += (end - first - in_crop) // len(ways)
        return max(causes, key=lambda way: (causes[way], way != CROP), default=NEVER)

    def _runs(self, episode: Episode) -> list[list[int]]:
        is_missing = self.column(LOOKED) & ~self.column(IN_VIEW).any(axis=1)
        runs: list[list[int]] = (runs_of(is_missing[_steps(episode)]) + episode.first_step).tolist()
        return runs

    def _ways_out(self, step: int) -> list[str]:
        """Return the edge that each hand of this step is at, or `LOST` for one that is at none."""
        assert self.record
        box, ways = np.array(self.view.cameras[self.record.result.camera].content_box), []
        for side, is_in_view in zip(SIDES, self._table[IN_VIEW][int(step)], strict=True):
            pixels = self._table[hand_key(side, PIXELS)][int(step)].to_numpy().reshape(len(POINTS), 2)
            if is_in_view and pixels.any():
                shares = (pixels - box[:2]) / box[2:]
                edge = int(np.hstack([shares.mean(axis=0), 1 - shares.mean(axis=0)]).argmin())
                margin = np.hstack([shares.min(axis=0), 1 - shares.max(axis=0)])[edge]
                ways.append(_EDGES[edge] if margin < _NEAR_AN_EDGE else LOST)
        return ways


def _steps(episode: Episode) -> slice:
    return slice(episode.first_step, episode.first_step + max(episode.steps, 0))
