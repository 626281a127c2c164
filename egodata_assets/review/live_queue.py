"""Keeps the review queue in memory for a process that lasts."""

from dataclasses import dataclass
from threading import Lock

import polars as pl

from egodata_assets.core.lake import Lake
from egodata_assets.core.programs.spec import ReviewPolicy
from egodata_assets.pipeline.run import user_programs
from egodata_assets.pipeline.where import Matches
from egodata_assets.review.queue import PICKED, policy_of, queue_table, sample_of
from egodata_assets.review.requests import RequestLog


@dataclass(frozen=True)
class _Drawn:
    table: pl.DataFrame
    policies: dict[str, ReviewPolicy]
    sample: pl.DataFrame


class LiveQueue:
    """The queue and the sample, worked out again only when the catalog, a review policy or a request has changed."""

    def __init__(self) -> None:
        self.requests, self._lock = RequestLog(), Lock()
        self._drawn: _Drawn | None = None
        self._listed: tuple[tuple[object, ...], pl.DataFrame] | None = None

    def items(self, lake: Lake, table: pl.DataFrame, chosen: Matches | None = None) -> pl.DataFrame:
        """Return what waits for a reviewer, as `queue_table` does."""
        sample, requests = self._sample(table), self.requests.waiting(lake)
        inputs = table, sample, requests, chosen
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
            last, programs = self._drawn, user_programs()
            is_same_table = last is not None and last.table is table
            names = list(last.policies) if last and is_same_table else table["program"].unique().to_list()
            policies = {name: policy_of(programs, name) for name in names}
            is_same = last and last.policies == policies and (is_same_table or _draw_alike(last.table, table, policies))
            self._drawn = _Drawn(table, policies, last.sample if last and is_same else sample_of(table, programs))
            return self._drawn.sample


def _draw_alike(one: pl.DataFrame, other: pl.DataFrame, policies: dict[str, ReviewPolicy]) -> bool:
    """Return whether two catalogs agree in all that the sample depends on, as they do after most decisions."""
    columns = ("id", "program", "eligible", "rights", "keys", "episodes")
    if not one.select(columns).equals(other.select(columns)):
        return False
    first, second = (table["episode_rows"].explode(empty_as_null=False).struct.unnest() for table in (one, other))
    fields = {"id", *(key for policy in policies.values() for key in policy.strata)}.intersection(first.columns)
    return all(first[name].equals(second[name]) for name in fields)
