"""Counts accepted episodes by condition, against the program's targets. Near-duplicates count once."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from itertools import product
from typing import Any

import polars as pl

from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Program
from egodata_assets.core.programs.planning import Target
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.manifest import person_key
from egodata_assets.curation.duplicate_index import copies_among
from egodata_assets.reports.columns import manifest_values
from egodata_assets.reports.funnel import Accepted

_DEFAULT_KEYS = ("task", "objects", "background", "lighting", "contributor", "stage", "failure_mode", "recovery")
_LIST_COLUMNS = {"objects": "objects", "stage": "stages", "failure_mode": "failure_modes", "recovery": "recoveries"}
_TEXT_COLUMNS = ("task", "outcome")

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
    conditions = {key: tuple(episode.get(column, ())) for key, column in _LIST_COLUMNS.items()}
    conditions |= {key: (episode[key],) for key in _TEXT_COLUMNS if episode.get(key)}
    return {key: (value,) for key, value in keys.items()} | {
        key: values for key, values in conditions.items() if values
    }


def copies_in(lake: Lake, captures: pl.DataFrame) -> tuple[list[str], int]:
    """Return which of `Accepted.captures` coverage leaves out as near-duplicates, and how many were not compared."""
    printed = captures.select("id", "prints").drop_nulls()
    search = copies_among(lake, dict(zip(printed["id"].to_list(), printed["prints"].to_list(), strict=True)))
    parts = {frozenset(pair) for pair in search.montages}  # a montage does not make its sources copies of each other
    pairs = [copy.captures for copy in search.copies if frozenset(copy.captures) not in parts]
    shared = captures.select("id", "footage").drop_nulls().filter(pl.col("footage").is_duplicated())
    for same_footage in shared.group_by("footage").agg("id")["id"].to_list():
        pairs += [(same_footage[0], other) for other in same_footage[1:]]
    linked = [capture for pair in (*pairs, *search.montages) for capture in pair]
    episode_counts = dict(captures.filter(pl.col("id").is_in(linked)).select("id", "episodes").iter_rows())
    copies = {*_redundant_copies(pairs, episode_counts)}
    for montage, source in sorted(search.montages):
        if not copies & {montage, source}:
            copies.add(montage if episode_counts[montage] <= episode_counts[source] else source)
    return sorted(copies), len(search.unsearchable)


def coverage_of(lake: Lake, program: Program, accepted: Accepted) -> Coverage:
    """Count the conditions of a program's accepted episodes."""
    copies, not_compared = copies_in(lake, accepted.captures)
    keys = list(dict.fromkeys([*program.coverage, *_DEFAULT_KEYS]))
    stated, is_counted = (
        _stated(accepted, keys),
        (~accepted.captures["id"].is_in(copies)).gather(accepted.episodes["row"]),
    )
    conditions, unstated = list[ConditionCount](), {}
    for key in keys:
        groups = _alike(accepted.episodes, is_counted, stated, key, pl.len())
        if any(values for values, _ in groups) or key in program.coverage:
            conditions += _count_values(key, groups, program.coverage.get(key))
            unstated[key] = sum(count for values, count in groups if not values)
    return Coverage(
        episodes=int(is_counted.sum()),
        copies=int((~is_counted).sum()),
        not_compared=not_compared,
        conditions=tuple(conditions),
        unstated=unstated,
    )


def episodes_with(
    accepted: Accepted, among: pl.Series, key: str | None, fits: Callable[[set[str]], bool]
) -> pl.DataFrame:
    """Return the `capture` and `episode` of those whose values for a key fit. `among` is a flag for each capture."""
    episodes, is_among = accepted.episodes, among.gather(accepted.episodes["row"])
    if key:
        groups = _alike(episodes, is_among, _stated(accepted, [key]), key, pl.col("index"))
        rows = episodes.select("row", "id")[sorted(index for values, own in groups if fits(values) for index in own)]
    else:
        rows = episodes.select("row", "id").filter(is_among)
    return rows.select(capture=accepted.captures["id"].gather(rows["row"]), episode="id")


def _stated(accepted: Accepted, keys: Iterable[str]) -> dict[str, pl.Series]:
    """Return what each capture's manifest says of each of these keys that any states."""
    stated = manifest_values(accepted.captures["keys"], (part for key in keys for part in key.split("+")))
    return {column.name: column for column in stated if column.count()}


def _alike(
    episodes: pl.DataFrame, among: pl.Series, manifests: Mapping[str, pl.Series], key: str, summary: pl.Expr
) -> list[tuple[set[str], Any]]:
    """Group some episodes by all that a key's values come from, and return each group's values with a summary of it."""
    parts = list(dict.fromkeys(key.split("+")))
    stated = [part for part in parts if part in manifests]
    own = [column for part in parts if (column := _LIST_COLUMNS.get(part)) and episodes[column].list.len().sum()]
    own += [part for part in parts if part in _TEXT_COLUMNS]
    by = [manifests[part].gather(episodes["row"]).alias(f"stated.{part}") for part in stated]
    by += [episodes[column] for column in own]
    names = [column.name for column in by]
    rows = pl.DataFrame([*by, among.alias("among")]).with_row_index().filter("among")
    groups = rows.group_by(names or "among").agg(summary.alias("summary")).select("summary", *names)
    return [
        (values_of(conditions_of(keys, dict(zip(own, row[1 + len(stated) :], strict=True))), key), row[0])
        for row in groups.iter_rows()
        for keys in [{part: value for part, value in zip(stated, row[1:], strict=False) if value is not None}]
    ]


def normalize_value(value: str) -> str:
    """Return the spelling by which values are compared: `Dim` becomes `dim`, and `mug + dim` becomes `mug+dim`."""
    return "+".join(map(person_key, value.split("+")))


def values_of(conditions: Conditions, key: str) -> set[str]:
    """Return an episode's values for a key. For a combined key such as `a+b`, return every combination."""
    return {"+".join(combination) for combination in product(*(conditions.get(part, ()) for part in key.split("+")))}


def _count_values(key: str, groups: list[tuple[set[str], int]], target: Target | None) -> Iterable[ConditionCount]:
    wanted = {normalize_value(value): count for value, count in (target.episodes if target else {}).items()}
    seen = sorted({value for values, _ in groups for value in values}, reverse=True)
    spellings = {normalize_value(value): value for value in (*seen, *(target.episodes if target else ()))}
    counts = Counter[str]()
    for values, episodes in groups:
        for value in set(map(normalize_value, values)):
            counts[value] += episodes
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
    if not episode_counts:
        return []
    from scipy.cluster.hierarchy import DisjointSet

    groups = DisjointSet(episode_counts)
    for pair in pairs:
        groups.merge(*pair)
    return [
        copy
        for group in groups.subsets()
        for copy in sorted(group, key=lambda capture: (-episode_counts[capture], capture))[1:]
    ]
