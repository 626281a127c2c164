"""Keeps the review queue in memory for a process that lasts."""

from dataclasses import dataclass
from threading import Lock

import polars as pl

from egodata_assets.core.errors import BadDataError
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Programs
from egodata_assets.core.programs.spec import ReviewPolicy
from egodata_assets.pipeline.run import user_programs
from egodata_assets.pipeline.where import Matches
from egodata_assets.review.queue import PICKED, policy_of, queue_table, sample_of
from egodata_assets.review.requests import RequestLog

type Policies = dict[str, ReviewPolicy | str]  # or why the program's file cannot be read


@dataclass(frozen=True)
class _Drawn:
    table: pl.DataFrame
    policies: Policies
    sample: pl.DataFrame


class LiveQueue:
    """The queue and the sample, worked out again only when the catalog, a review policy or a request has changed."""

    def __init__(self) -> None:
        self.requests, self._lock = RequestLog(), Lock()
        self._drawn: _Drawn | None = None
        self._listed: tuple[tuple[object, ...], pl.DataFrame] | None = None

    def items(self, lake: Lake, table: pl.DataFrame, chosen: Matches | None = None) -> pl.DataFrame:
        """Return what waits for a reviewer, as `queue_table` does, apart from programs whose file cannot be read."""
        drawn, requests = self._draw(table), self.requests.waiting(lake)
        inputs = table, drawn.sample, requests, chosen
        with self._lock:
            if not self._listed or any(new is not old for new, old in zip(inputs, self._listed[0], strict=True)):
                self._listed = inputs, queue_table(_readable(table, drawn.policies), drawn.sample, requests, chosen)
            return self._listed[1]

    def faults(self, table: pl.DataFrame) -> list[str]:
        """Return the error of each program whose items are left out."""
        return sorted(fault for fault in self._draw(table).policies.values() if isinstance(fault, str))

    def items_of(self, lake: Lake, table: pl.DataFrame, capture: str) -> pl.DataFrame:
        """Return all that there is to see of one capture, whether it waits or not."""
        sample = self._draw(table).sample.filter(capture=capture)
        return queue_table(table, sample, self.requests.waiting(lake), {capture: None}, whole=True)

    def population(self, lake: Lake, table: pl.DataFrame, capture: str, episode: str) -> str:
        """Return how an episode came to be reviewed."""
        return next(iter(self.items_of(lake, table, capture).filter(episode=episode)["population"]), PICKED)

    def _draw(self, table: pl.DataFrame) -> _Drawn:
        with self._lock:
            last, programs = self._drawn, user_programs()
            is_same_table = last is not None and last.table is table
            names = list(last.policies) if last and is_same_table else table["program"].unique().to_list()
            policies = {name: _policy(programs, name) for name in names}
            is_same = last and last.policies == policies and (is_same_table or _draw_alike(last.table, table, policies))
            sample = last.sample if last and is_same else sample_of(_readable(table, policies), programs)
            self._drawn = _Drawn(table, policies, sample)
            return self._drawn


def _policy(programs: Programs, name: str) -> ReviewPolicy | str:
    try:
        return policy_of(programs, name)
    except BadDataError as error:
        return str(error)


def _readable(table: pl.DataFrame, policies: Policies) -> pl.DataFrame:
    broken = [name for name, policy in policies.items() if isinstance(policy, str)]
    return table.filter(~pl.col("program").is_in(broken)) if broken else table


def _draw_alike(one: pl.DataFrame, other: pl.DataFrame, policies: Policies) -> bool:
    """Return whether two catalogs agree in all that the sample depends on, as they do after most decisions."""
    columns = ("id", "program", "eligible", "rights", "keys", "episodes")
    if not one.select(columns).equals(other.select(columns)):
        return False
    first, second = (table["episode_rows"].explode(empty_as_null=False).struct.unnest() for table in (one, other))
    strata = (key for policy in policies.values() if isinstance(policy, ReviewPolicy) for key in policy.strata)
    return all(first[name].equals(second[name]) for name in {"id", *strata}.intersection(first.columns))
