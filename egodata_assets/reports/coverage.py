"""How many accepted episodes show each condition, against the program's targets. Near-duplicates count once."""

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

_ALWAYS = ("task", "objects", "background", "lighting", "contributor", "stage", "failure_mode", "recovery")
_LISTS = {"objects": "objects", "stage": "stages", "failure_mode": "failure_modes", "recovery": "recoveries"}

type Conditions = Mapping[str, tuple[str, ...]]


class Covered(Record):
    key: str
    value: str | None  # None is for a target that counts different values
    count: int  # of episodes, or of those values
    target: int | None
    missing: int | None


class Coverage(Record):
    episodes: int  # that were counted
    copies: int  # accepted episodes that were not, as their capture is another's near-duplicate
    not_compared: int  # captures too still or short to tell from a copy
    conditions: tuple[Covered, ...]
    unstated: dict[str, int]  # episodes that have no value, by key


def conditions_of(keys: Mapping[str, str], episode: Mapping[str, Any]) -> Conditions:
    """Of one of the catalog's `episode_rows`, over its capture's plain keys."""
    own = {key: tuple(episode[column]) for key, column in _LISTS.items()}
    own |= {key: (episode[key],) for key in ("task", "outcome") if episode[key]}
    return {key: (value,) for key, value in keys.items()} | {key: values for key, values in own.items() if values}


def coverage_of(lake: Lake, program: Program, accepted: pl.DataFrame) -> Coverage:
    """`accepted` has the catalog's rows, each with only its accepted `episode_rows`."""
    prints = dict(accepted.select("id", "prints").drop_nulls().iter_rows())
    search = copies_among(lake, prints)
    sizes = dict(accepted.select("id", pl.col("episode_rows").list.len()).iter_rows())
    pairs = [each.captures for each in search.copies]
    for same in accepted.drop_nulls("footage").group_by("footage").agg("id")["id"]:
        pairs += [(same[0], other) for other in same[1:]]
    copies = _all_but_the_fullest(pairs, sizes)
    episodes = [
        conditions_of(stated, episode)
        for keys, rows in accepted.filter(~pl.col("id").is_in(copies)).select("keys", "episode_rows").iter_rows()
        for stated in [json.loads(keys)]
        for episode in rows
    ]
    conditions, unstated = list[Covered](), {}
    for key in dict.fromkeys([*program.coverage, *_ALWAYS]):
        values = [values_of(each, key) for each in episodes]
        if any(values) or key in program.coverage:
            conditions += _counted(key, values, program.coverage.get(key))
            unstated[key] = sum(not each for each in values)
    return Coverage(
        episodes=len(episodes),
        copies=sum(sizes[each] for each in copies),
        not_compared=len(search.blind),
        conditions=tuple(conditions),
        unstated=unstated,
    )


def same_value(written: str) -> str:
    """`Dim` is `dim`, and `mug + dim` is `mug+dim`."""
    return "+".join(map(person_key, written.split("+")))


def values_of(conditions: Conditions, key: str) -> set[str]:
    """For the key `a+b`, each pair of their values."""
    return {"+".join(each) for each in product(*(conditions.get(part, ()) for part in key.split("+")))}


def _counted(key: str, episodes: list[set[str]], target: Target | None) -> Iterable[Covered]:
    wanted = {same_value(value): count for value, count in (target.episodes if target else {}).items()}
    seen = sorted({value for values in episodes for value in values}, reverse=True)
    spelt = {same_value(value): value for value in (*seen, *(target.episodes if target else ()))}
    counts = Counter(value for values in episodes for value in set(map(same_value, values)))
    if target and (different := target.different):
        yield Covered(key=key, value=None, count=len(counts), target=different, missing=max(different - len(counts), 0))
    for value in dict.fromkeys([*wanted, *sorted(counts, key=lambda each: (-counts[each], each))]):
        missing = max(wanted[value] - counts[value], 0) if value in wanted else None
        yield Covered(key=key, value=spelt[value], count=counts[value], target=wanted.get(value), missing=missing)


def _all_but_the_fullest(pairs: Iterable[tuple[str, str]], sizes: Mapping[str, int]) -> list[str]:
    """Of each group of copies, the one with the most episodes stands for all."""
    from scipy.cluster.hierarchy import DisjointSet

    groups = DisjointSet(sizes)
    for pair in pairs:
        groups.merge(*pair)
    return [each for group in groups.subsets() for each in sorted(group, key=lambda c: (-sizes[c], c))[1:]]
