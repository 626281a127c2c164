"""Counts accepted episodes by condition, against the program's targets. Near-duplicates count once."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any

import polars as pl

from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Program
from egodata_assets.core.programs.planning import Target
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.manifest import person_key
from egodata_assets.curation.duplicate_index import copies_among

_DEFAULT_KEYS = ("task", "objects", "background", "lighting", "contributor", "stage", "failure_mode", "recovery")
_LIST_COLUMNS = {"objects": "objects", "stage": "stages", "failure_mode": "failure_modes", "recovery": "recoveries"}

type Conditions = Mapping[str, tuple[str, ...]]


class ConditionCount(Record):
    """The count of one condition, with its target and the shortfall."""

    key: str
    value: str | None  # None for a target on the number of different values
    count: int  # episodes, or different values if `value` is None
    target: int | None
    missing: int | None


class Coverage(Record):
    """The condition counts of a program's accepted episodes."""

    episodes: int
    copies: int  # accepted episodes left uncounted, because their capture is a near-duplicate
    not_compared: int  # captures too blank or short to tell from a copy
    conditions: tuple[ConditionCount, ...]
    unstated: dict[str, int]  # episodes that have no value, by key


def conditions_of(keys: Mapping[str, str], episode: Mapping[str, Any]) -> Conditions:
    """Return an episode's conditions: the manifest's `keys`, overridden by its entry in `episode_rows`."""
    conditions = {key: tuple(episode[column]) for key, column in _LIST_COLUMNS.items()}
    conditions |= {key: (episode[key],) for key in ("task", "outcome") if episode[key]}
    return {key: (value,) for key, value in keys.items()} | {
        key: values for key, values in conditions.items() if values
    }


def episode_conditions(rows: pl.DataFrame) -> dict[tuple[str, str], Conditions]:
    """Return the conditions of each episode in some catalog rows, by its capture and its id."""
    return {
        (capture, episode["id"]): conditions_of(manifest_keys, episode)
        for capture, keys, episodes in rows.select("id", "keys", "episode_rows").iter_rows()
        for manifest_keys in [json.loads(keys)]
        for episode in episodes
    }


def copies_in(lake: Lake, accepted: pl.DataFrame) -> tuple[list[str], int]:
    """Return the near-duplicate captures that coverage leaves out, and how many could not be compared."""
    fingerprints = dict(accepted.select("id", "prints").drop_nulls().iter_rows())
    search = copies_among(lake, fingerprints)
    episode_counts = dict(accepted.select("id", pl.col("episode_rows").list.len()).iter_rows())
    parts = {frozenset(pair) for pair in search.montages}  # a montage does not make its sources copies of each other
    pairs = [copy.captures for copy in search.copies if frozenset(copy.captures) not in parts]
    for same_footage in accepted.drop_nulls("footage").group_by("footage").agg("id")["id"]:
        pairs += [(same_footage[0], other) for other in same_footage[1:]]
    copies = {*_redundant_copies(pairs, episode_counts)}
    for montage, source in sorted(search.montages):
        if not copies & {montage, source}:
            copies.add(montage if episode_counts[montage] <= episode_counts[source] else source)
    return sorted(copies), len(search.unsearchable)


def coverage_of(lake: Lake, program: Program, accepted: pl.DataFrame) -> Coverage:
    """Count the conditions in `accepted`, the catalog rows that `Funnel.accepted` returns."""
    copies, not_compared = copies_in(lake, accepted)
    episodes = episode_conditions(accepted.filter(~pl.col("id").is_in(copies))).values()
    conditions, unstated = list[ConditionCount](), {}
    for key in dict.fromkeys([*program.coverage, *_DEFAULT_KEYS]):
        values = [values_of(episode, key) for episode in episodes]
        if any(values) or key in program.coverage:
            conditions += _count_values(key, values, program.coverage.get(key))
            unstated[key] = sum(not value for value in values)
    return Coverage(
        episodes=len(episodes),
        copies=int(accepted.filter(pl.col("id").is_in(copies))["episode_rows"].list.len().sum()),
        not_compared=not_compared,
        conditions=tuple(conditions),
        unstated=unstated,
    )


def normalize_value(value: str) -> str:
    """Return the spelling by which values are compared: `Dim` becomes `dim`, and `mug + dim` becomes `mug+dim`."""
    return "+".join(map(person_key, value.split("+")))


def values_of(conditions: Conditions, key: str) -> set[str]:
    """Return an episode's values for a key. For a combined key such as `a+b`, return every combination."""
    return {"+".join(combination) for combination in product(*(conditions.get(part, ()) for part in key.split("+")))}


def _count_values(key: str, episodes: list[set[str]], target: Target | None) -> Iterable[ConditionCount]:
    wanted = {normalize_value(value): count for value, count in (target.episodes if target else {}).items()}
    seen = sorted({value for values in episodes for value in values}, reverse=True)
    spellings = {normalize_value(value): value for value in (*seen, *(target.episodes if target else ()))}
    counts = Counter(value for values in episodes for value in set(map(normalize_value, values)))
    if target and (different := target.different):
        yield ConditionCount(
            key=key, value=None, count=len(counts), target=different, missing=max(different - len(counts), 0)
        )
    for value in dict.fromkeys([*wanted, *sorted(counts, key=lambda count: (-counts[count], count))]):
        missing = max(wanted[value] - counts[value], 0) if value in wanted else None
        yield ConditionCount(
            key=key, value=spellings[value], count=counts[value], target=wanted.get(value), missing=missing
        )


def _redundant_copies(pairs: Iterable[tuple[str, str]], episode_counts: Mapping[str, int]) -> list[str]:
    """Return the captures to leave out: in each group of copies, all but the one with the most episodes."""
    from scipy.cluster.hierarchy import DisjointSet

    groups = DisjointSet(episode_counts)
    for pair in pairs:
        groups.merge(*pair)
    return [
        copy
        for group in groups.subsets()
        for copy in sorted(group, key=lambda capture: (-episode_counts[capture], capture))[1:]
    ]
