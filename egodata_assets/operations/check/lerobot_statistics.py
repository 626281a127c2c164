"""Compares the statistics that a LeRobot dataset stores with its data."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from egodata_assets.core.arrays import Levels
from egodata_assets.sources.readers.base import ReadError
from egodata_assets.sources.readers.lerobot_meta import MALFORMED, Meta
from egodata_assets.sources.readers.lerobot_rows import BOOKKEEPING

_DATASET_FILE, _EPISODE_FILE = "meta/stats.json", "meta/episodes_stats.jsonl"
_TOLERANCE = 0.1  # of a standard deviation, and for an extreme, of the range
_ROUNDING = 0.01  # of a value's size: LeRobot sums squares in float32

type Stored = Mapping[str, Mapping[str, Any]]  # by feature, and then by the statistic's name


@dataclass(frozen=True)
class _Sums:
    count: int
    total: Levels
    squares: Levels
    least: Levels
    most: Levels

    @classmethod
    def of(cls, values: Levels) -> Self:
        return cls(len(values), values.sum(axis=0), (values**2).sum(axis=0), values.min(axis=0), values.max(axis=0))

    def __add__(self, other: "_Sums") -> "_Sums":
        least, most = np.minimum(self.least, other.least), np.maximum(self.most, other.most)
        return _Sums(self.count + other.count, self.total + other.total, self.squares + other.squares, least, most)

    def statistics(self) -> dict[str, Levels]:
        mean = self.total / self.count
        std = np.sqrt(np.maximum(self.squares / self.count - mean**2, 0))
        return {"mean": mean, "std": std, "min": self.least, "max": self.most}


class Statistics:
    """A dataset's stored statistics. Give it each episode's rows, and then ask about the whole."""

    def __init__(self, meta: Meta) -> None:
        self._keys = [key for key in meta.keys_of("float16", "float32", "float64") if key not in BOOKKEEPING]
        self._sums: dict[str, _Sums] = {}
        self._of_dataset: Stored = {}
        self._of_episodes: dict[int, Stored] = {}
        self._damage: list[str] = []
        try:
            self._of_dataset, self._of_episodes = meta.read_json(_DATASET_FILE), self._stored_for_episodes(meta)
        except (*MALFORMED, ReadError) as error:
            self._damage.append(f"The stored statistics cannot be read: {str(error).rstrip('.')}.")

    @property
    def are_absent(self) -> bool:
        """Return whether the dataset stores none."""
        return not (self._of_dataset or self._of_episodes or self._damage)

    def of_episode(self, index: int, rows: pl.DataFrame) -> Iterator[str]:
        """Yield a message for each feature whose statistics for this episode are wrong."""
        if self._of_episodes and index not in self._of_episodes:
            yield "It has no statistics, though other episodes do."
        for key in (key for key in self._keys if key in rows.columns and not self.are_absent):
            with suppress(*MALFORMED):  # rows of different widths are reported by the reader
                column = rows[key]
                while column.dtype.is_nested():
                    column = column.explode(empty_as_null=True)
                values = column.cast(pl.Float64).to_numpy().reshape(len(rows), -1)
                if not len(finite := values[(np.abs(values) < 1e38).all(axis=1)]):
                    continue
                sums = _Sums.of(finite)
                self._sums[key] = self._sums[key] + sums if key in self._sums else sums
                if stored := self._of_episodes.get(index, {}).get(key):
                    yield from _differences(key, stored, sums, len(rows))

    def of_dataset(self, is_whole: bool) -> Iterator[str]:
        """Yield a message for each feature that `stats.json` gets wrong. If files are missing, little can be said."""
        yield from self._damage
        for key, sums in self._sums.items() if self._of_dataset else ():
            if isinstance(stored := self._of_dataset.get(key), dict):
                yield from (f"In {_DATASET_FILE}, {m}" for m in _differences(key, stored, sums if is_whole else None))
            elif key in ("action", "observation.state"):
                yield f"{_DATASET_FILE} lacks {key}."

    def _stored_for_episodes(self, meta: Meta) -> dict[int, Stored]:
        if meta.major == 2:
            return {row["episode_index"]: row["stats"] for row in meta.read_jsonl(_EPISODE_FILE)}
        stored: dict[int, Stored] = {}
        for name in (name for name in meta.episode_files if name.endswith(".parquet")):
            columns = [
                c for c in meta.scan(name).collect_schema() if c.removeprefix("stats/").rpartition("/")[0] in self._keys
            ]
            for row in (
                meta.scan(name).select("episode_index", *columns).collect().iter_rows(named=True) if columns else ()
            ):
                features: dict[str, dict[str, Any]] = {}
                for column in columns:
                    key, _, statistic = column.removeprefix("stats/").rpartition("/")
                    features.setdefault(key, {})[statistic] = row[column]
                stored[row["episode_index"]] = features
        return stored


def _differences(key: str, stored: Mapping[str, Any], sums: _Sums | None, rows: int | None = None) -> Iterator[str]:
    """Yield the first thing that is wrong with one feature's statistics."""
    try:
        given = {name: np.asarray(value, np.float64).ravel() for name, value in stored.items() if value is not None}
    except (TypeError, ValueError):
        yield f"the statistics of {key} are not numbers."
        return
    if broken := [name for name, values in given.items() if not np.isfinite(values).all()]:
        yield f"the `{broken[0]}` of {key} is not finite."
        return
    for low, high in (("min", "max"), ("q01", "q99")):
        are_given = low in given and high in given and given[low].shape == given[high].shape
        if are_given and (given[low] > given[high] + _ROUNDING * np.abs(given[high]) + 1e-9).any():
            yield f"the `{low}` of {key} is above its `{high}`."
            return
    if sums is None:
        return
    actual = sums.statistics()
    size = _ROUNDING * np.maximum(np.abs(sums.least), np.abs(sums.most)) + 1e-6
    for name in (name for name in actual if name in given):
        if given[name].shape != actual[name].shape:
            yield f"the `{name}` of {key} has {len(given[name])} values, and the data has {len(actual[name])}."
            return
        scale = sums.most - sums.least if name in ("min", "max") else actual["std"]
        if (errors := np.abs(given[name] - actual[name]) / (_TOLERANCE * scale + size)).max() > 1:
            worst = int(errors.argmax())
            said, true = given[name][worst], actual[name][worst]
            yield f"the stored `{name}` of {key}[{worst}] is {said:.4g}, and the data's is {true:.4g}."
            return
    if rows is not None and len(given.get("count", ())) == 1 and given["count"][0] != rows:
        yield f"the statistics of {key} count {given['count'][0]:,.0f} rows, and it has {rows:,}."
