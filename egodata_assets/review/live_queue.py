"""Keeps the review queue in memory for a process that lasts."""

from threading import Lock

import polars as pl

from egodata_assets.core.lake import Lake
from egodata_assets.pipeline.run import user_programs
from egodata_assets.pipeline.where import Matches
from egodata_assets.review.queue import PICKED, policy_of, queue_table, sample_of
from egodata_assets.review.requests import RequestLog


class LiveQueue:
    """The queue and the sample, worked out again only when the catalog, a review policy or a request has changed."""

    def __init__(self) -> None:
        self.requests, self._lock = RequestLog(), Lock()
        self._sampled: tuple[pl.DataFrame, list[str], list[object], pl.DataFrame] | None = None
        self._listed: tuple[tuple[object, ...], pl.DataFrame] | None = None

    def items(self, lake: Lake, table: pl.DataFrame, chosen: Matches | None = None) -> pl.DataFrame:
        """Return what waits for a reviewer, as `queue_table` does."""
        inputs = sample, requests, _ = self._sample(table), self.requests.waiting(lake), chosen
        with self._lock:
            if not self._listed or any(new is not old for new, old in zip(inputs, self._listed[0], strict=True)):
                self._listed = inputs, queue_table(table, sample, requests, chosen)
            return self._listed[1]

    def items_of(self, lake: Lake, table: pl.DataFrame, capture: str) -> pl.DataFrame:
        """Return all that there is to see of one capture, whether it waits or not."""
        sample = self._sample(table).filter(capture=capture)
        return queue_table(table, sample, self.requests.waiting(lake), {capture: None}, whole=True)

    def population(self, lake: Lake, table: pl.DataFrame, capture: str, episode: str) -> str:
        """Return how an episode came to be reviewed."""
        return next(iter(self.items_of(lake, table, capture).filter(episode=episode)["population"]), PICKED)

    def _sample(self, table: pl.DataFrame) -> pl.DataFrame:
        with self._lock:
            last = self._sampled if self._sampled and self._sampled[0] is table else None
            programs, names = user_programs(), last[1] if last else table["program"].unique().to_list()
            policies: list[object] = [policy_of(programs, name) for name in names]
            if not last or last[2] != policies:
                last = self._sampled = table, names, policies, sample_of(table, programs)
            return last[3]
