"""Keeps a lake's cards, with their scores and splits, ready to be filtered."""

import json
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from threading import Lock
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from egodata_assets import catalog
from egodata_assets.core.errors import EgodataError, StorageError
from egodata_assets.core.lake import Entry, Lake
from egodata_assets.core.runtime import without_collecting_garbage
from egodata_assets.curation import score_table
from egodata_assets.curation.scoring.measures import MEASURES
from egodata_assets.operations.browse import cards as card_tables
from egodata_assets.operations.browse.facets import Facet, Mask, Numbers
from egodata_assets.operations.scores import SCORED_ON_SIGHT
from egodata_assets.pipeline.run import user_programs
from egodata_assets.pipeline.staleness import Backlog
from egodata_assets.pipeline.where import Matches
from egodata_assets.release import versions
from egodata_assets.release.versions import ReleaseName

KEY_PREFIX = "key."
CARD = ["capture", "episode"]
_LISTED_AGAIN_AFTER_S = 5.0  # the stored scores and the versions
_SPLITS = pl.Schema(dict.fromkeys((*CARD, "split"), pl.String()))


@dataclass(frozen=True)
class Scores:
    """The scores that there are, and the programs for which they are not those of the captures as they are now."""

    table: pl.DataFrame
    outdated: list[str]
    missing: list[str]


@dataclass(frozen=True)
class Index:
    """The cards at one moment, in their default order. What is derived from them is computed once, when needed."""

    cards: pl.DataFrame
    scores: Scores
    splits_from: list[str]  # each program's newest version
    faults: list[str]
    _derived: dict[object, Any] = field(default_factory=dict)

    def once[T](self, key: object, make: Callable[[], T]) -> T:
        """Return what `make` gave for this key, calling it the first time."""
        if key not in self._derived:
            self._derived[key] = make()
        return self._derived[key]  # type: ignore[no-any-return]

    def facet(self, name: str) -> Facet:
        """Return the facet of a column, or of the manifest key in `key.NAME`."""
        if name.startswith(KEY_PREFIX) and name.removeprefix(KEY_PREFIX) not in self._manifests[1]:
            return Facet.of(pl.repeat(None, len(self.cards), dtype=pl.String, eager=True))
        return self.once(("facet", name), lambda: Facet.of(self._texts(name)))

    def numbers(self, column: str) -> Numbers:
        """Return a column, with NaN for what was not measured."""
        return self.once(("numbers", column), lambda: self.cards[column].cast(pl.Float64).to_numpy())

    def order(self, column: str, *, descending: bool) -> NDArray[np.uint32]:
        """Return the cards' rows sorted by a column, with those that have no value last."""
        by = pl.arg_sort_by(column, descending=descending, nulls_last=True, maintain_order=True)
        return self.once(("order", column, descending), lambda: self.cards.select(by).to_series().to_numpy())

    def among(self, matches: Matches) -> Mask:
        """Return the cards of these captures and episodes."""
        whole = [capture for capture, episodes in matches.items() if episodes is None]
        single = [(capture, episode) for capture, episodes in matches.items() for episode in episodes or ()]
        has_no_episode = self.cards["episode"].is_null() & self.cards["capture"].is_in(list(matches))
        is_whole: Mask = (self.cards["capture"].is_in(whole) | has_no_episode).to_numpy()
        return is_whole | self.listed(single)

    def listed(self, cards: Collection[tuple[str, str | None]]) -> Mask:
        """Return the cards with these captures and episodes."""
        wanted = pl.DataFrame(list(cards), dict.fromkeys(CARD, pl.String), orient="row")
        mask = np.zeros(len(self.cards), bool)
        mask[self.cards.select(CARD).with_row_index().join(wanted, CARD, how="semi", nulls_equal=True)["index"]] = True
        return mask

    @property
    def keys(self) -> list[str]:
        """Return every key that a manifest has."""
        return sorted(self._manifests[1])

    @cached_property
    def texts(self) -> pl.Series:
        """Return each card's ids, task and manifest values as one text in lower case."""
        stated, _, numbers = self._manifests
        values = pl.Series(["\n".join(keys.values()) for keys in stated], dtype=pl.String).gather(numbers)
        joined = pl.concat_str("episode", "task", "source", values, separator="\n", ignore_nulls=True)
        return self.cards.select(joined.str.to_lowercase()).to_series()

    @cached_property
    @without_collecting_garbage()
    def _manifests(self) -> tuple[list[dict[str, str]], set[str], NDArray[np.uint32]]:
        """Return each capture's keys, the names of all keys, and the number of each card's capture."""
        numbers = self.cards["capture"].rle_id()
        stated = json.loads(f"[{','.join(self.cards['keys'].filter(numbers.is_first_distinct()))}]")
        return stated, set[str]().union(*stated), numbers.to_numpy()

    def _texts(self, name: str) -> pl.Series:
        if name == "task":
            return self.cards.select(pl.concat_list("task", pl.col("later_tasks").fill_null([]))).to_series()
        if not name.startswith(KEY_PREFIX):
            return self.cards[name]
        key, (stated, _, numbers) = name.removeprefix(KEY_PREFIX), self._manifests
        return pl.Series([keys.get(key) for keys in stated], dtype=pl.String).gather(numbers)


class Indexer:
    """Makes a new index whenever the catalog, the scores or the versions have changed."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._listed: tuple[list[Entry], list[ReleaseName]] = ([], [])
        self._listed_at: tuple[object, float] = (None, 0.0)
        self._forget()

    def _forget(self) -> None:
        self._table = catalog.SCHEMA.to_frame()
        self._cards = card_tables.cards_of(self._table)
        self._index: Index | None = None
        self._made_from: tuple[object, ...] = ()
        self._splits: dict[ReleaseName, pl.DataFrame] = {}
        self._scores: dict[str, tuple[str, pl.DataFrame]] = {}  # by program, with the key that it is stored under

    def current(self, lake: Lake, backlog: Backlog, occasion: object = None) -> Index:
        """Return the index of a catalog. Another `occasion` has it look for new scores and versions at once."""
        with self._lock:
            if self._listed_at[0] != occasion or time.monotonic() - self._listed_at[1] > _LISTED_AGAIN_AFTER_S:
                self._listed = lake.store.list(score_table.FOLDER), _newest_versions(lake)
                self._listed_at = occasion, time.monotonic()
            is_same_table, made_from = backlog.table is self._table, (backlog.stale.keys(), *self._listed)
            if not self._index or not is_same_table or made_from != self._made_from:
                if not is_same_table and not self._table["id"].is_in(backlog.table["id"].implode()).all():
                    self._forget()  # an erasure also scrubs names from the rows that stay
                cards = self._cards if is_same_table else card_tables.updated(self._cards, self._table, backlog.table)
                self._index = self._make(lake, backlog, cards)
                self._cards, self._table, self._made_from = cards, backlog.table, made_from
            return self._index

    def splits_in(self, lake: Lake, name: ReleaseName) -> pl.DataFrame:
        """Return the episodes of a version, each with its split."""
        if (known := self._splits.get(name)) is None:
            table = versions.load(lake, name).record.result.plan.episodes.table.select(
                "capture", episode="id", split="split"
            )
            whole = table.with_columns(pl.col("episode").str.replace(r"\.part\d+$", ""))
            self._splits[name] = known = whole.unique(CARD)
        return known

    def _make(self, lake: Lake, backlog: Backlog, cards: pl.DataFrame) -> Index:
        scores, faults = self._scores_of(lake, backlog), []
        splits = _SPLITS.to_frame().with_columns(program=pl.lit(""))
        for name in self._listed[1]:
            try:
                splits = splits.vstack(self.splits_in(lake, name).with_columns(program=pl.lit(name.program)))
            except EgodataError as error:  # one damaged version must not hide the lake
                faults.append(f"The splits of {name} are not shown. {error}")
        measured = scores.table.select(
            "episode", "score", "reasons", pl.col("measures").struct.field(*MEASURES), capture="id"
        )
        is_waiting = pl.col("capture").is_in(list(backlog.stale))
        arrived_together = pl.col("arrived_at").max().over(pl.coalesce("source", "capture"))
        cards = (
            cards.join(measured.drop_nulls("score"), CARD, how="left")
            .join(splits, [*CARD, "program"], how="left")
            .with_columns(is_waiting=is_waiting)
            .sort(
                arrived_together,
                "capture",
                "start_s",
                "episode",
                descending=[True, False, False, False],
                nulls_last=True,
            )
        )
        return Index(cards, scores, [str(name) for name in self._listed[1]], faults)

    def _scores_of(self, lake: Lake, backlog: Backlog) -> Scores:
        """Use a program's current scores, or compute them if that is quick, or else use its last ones and say so."""
        tables, outdated, missing = [], [], []
        for program in score_table.by_program(lake, user_programs(), backlog.table):
            if not program.is_measurable:
                continue
            stored = [
                entry for entry in self._listed[0] if entry.key.startswith(f"{score_table.FOLDER}/{program.name}/")
            ]
            is_current = program.episodes <= SCORED_ON_SIGHT or any(entry.key == program.key for entry in stored)
            key = program.key if is_current else stored and max(stored, key=lambda entry: entry.changed_s).key
            if key and self._scores.get(program.name, ("",))[0] != key:
                table = None
                with suppress(StorageError):  # scoring it on request names the damage
                    columns = score_table.SCHEMA, tuple(score_table.SCHEMA)
                    table = program.table(store=False) if is_current else catalog.read_table(lake, key, *columns)
                self._scores |= {} if table is None else {program.name: (key, table)}
                is_current &= table is not None
            if program.name not in self._scores:
                missing.append(program.name)
                continue
            in_program = pl.col("id").is_in(program.captures["id"].implode())
            tables.append(self._scores[program.name][1].filter(in_program))
            outdated += [program.name] * (not is_current)
        return Scores(pl.concat([score_table.SCHEMA.to_frame(), *tables]), outdated, missing)


def _newest_versions(lake: Lake) -> list[ReleaseName]:
    entries = ((name, lake.store.entry(name.record)) for name in versions.names(lake) if not name.is_pilot)
    built = sorted(((entry.changed_s, name) for name, entry in entries if entry), key=lambda pair: pair[0])
    return list({name.program: name for _, name in built}.values())
