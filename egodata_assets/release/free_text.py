"""Who one capture is known to name, and its tables, labels and tasks without them."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from egodata_assets.capture.annotations.builder import ANNOTATIONS, Annotations
from egodata_assets.core.lake import Derived, Lake
from egodata_assets.core.records.state import CaptureState, Episode
from egodata_assets.core.records.timeline import View
from egodata_assets.release.pseudonyms import MAY_NAME_A_PERSON, Pseudonyms, Replacer, people_in

_ROW = "row"  # the column in which a game's log keeps each row as JSON
_JSON_TEXT = r'"(?:[^"\\]|\\.)*"'


def scanned(lake: Lake, view: Derived[View], payloads: Mapping[str, str]) -> dict[str, pl.LazyFrame]:
    return {name: pl.scan_parquet(lake.payload(view, at), glob=False) for name, at in payloads.items()}


@dataclass(frozen=True)
class FreeText:
    """A person who is named in one row or label is replaced in all that is exported of the capture."""

    lake: Lake
    state: CaptureState | str  # or its key, so that it is read only if there is text
    view: Derived[View] | None  # None if it has no table
    annotations: Annotations
    known_pseudonyms: Pseudonyms | None = None

    @cached_property
    def tables(self) -> dict[str, pl.LazyFrame]:
        """Those that every release has, as they were recorded."""
        return scanned(self.lake, self.view, self.view.result.tables) if self.view else {}

    @cached_property
    def replacer(self) -> Replacer:
        labels = [standing.label for standing in self.annotations.labels]
        annotators = {label.annotator for label in labels if label.annotator}
        annotators |= {review.by for review in self.annotations.reviews}
        identifiers = self._state.manifest.identifiers(self._state.device)
        return Replacer(self._pseudonyms, identifiers, self._people, annotators)

    def text(self, text: str) -> str:
        return self.replacer.text(text)

    def in_episode(self, episode: Episode) -> Episode:
        def optional(text: str | None) -> str | None:
            return text and self.text(text)

        changes = {
            "task": optional(episode.task),
            "later_tasks": {step: self.text(task) for step, task in episode.later_tasks.items()},
            "objects": tuple(map(self.text, episode.objects)),
            "terminal_state": optional(episode.terminal_state),
            "moments": tuple(m.model_copy(update={"reason": optional(m.reason)}) for m in episode.moments),
        }
        return episode.model_copy(update=changes)

    def in_commands(self, view: View) -> View:
        """A command such as `say hi Bob` is free text. One word is the game's own term, whoever is called that."""
        features = {
            key: feature.model_copy(update={"commands": commands})
            for key, feature in view.features.items()
            if (commands := tuple(self.text(c) if " " in c else c for c in feature.commands)) != feature.commands
        }
        return view.model_copy(update={"features": view.features | features}) if features else view

    def in_table(self, table: pl.LazyFrame) -> pl.LazyFrame:
        columns = []
        for name, kind in table.collect_schema().items():
            if self._is_json(name, kind):
                if self._has_anything_to_replace(table):
                    columns.append(pl.col(name).map_elements(self.replacer.json, pl.String))
            elif _holds_text(kind):
                columns.append(self._replaced(name, kind))
        return self.in_numbers(table.with_columns(columns))

    def in_numbers(self, table: pl.LazyFrame) -> pl.LazyFrame:
        """A column of account numbers becomes one of pseudonyms."""
        for name, kind in table.collect_schema().items():
            if kind.is_integer() and (accounts := set(_people_under(table, name))):
                stand_ins = {account: self._pseudonyms.name("person", account) for account in accounts}
                table = table.with_columns(pl.col(name).cast(pl.String).replace(stand_ins))
        return table

    @cached_property
    def _pseudonyms(self) -> Pseudonyms:
        return self.known_pseudonyms or Pseudonyms.of(self.lake)

    @cached_property
    def _state(self) -> CaptureState:
        return self.lake.require(self.state, CaptureState) if isinstance(self.state, str) else self.state

    @cached_property
    def _people(self) -> set[str]:
        attributes = [standing.label.attributes for standing in self.annotations.labels]
        people = {*people_in(attributes), *people_in(self._state.manifest.extra)}
        for table in self.tables.values():
            for name, kind in table.collect_schema().items():
                if self._is_json(name, kind):
                    rows = table.select(_ROW).filter(pl.col(_ROW).str.contains(MAY_NAME_A_PERSON)).collect()[_ROW]
                    people.update(person for row in rows for person in people_in(json.loads(row)))
                elif kind.is_integer() or _holds_text(kind):
                    people.update(_people_under(table, name, is_nested=kind.is_nested()))
        return people

    def _is_json(self, name: str, kind: pl.DataType) -> bool:
        return name == _ROW and kind == pl.String and self._state.manifest.engine is not None

    def _has_anything_to_replace(self, log: pl.LazyFrame) -> bool:
        """Most logs have a few words and many numbers, and this spares parsing each of their rows."""
        if self._people:
            return True
        quoted = pl.col(_ROW).str.extract_all(_JSON_TEXT).explode(empty_as_null=False).drop_nulls().unique()
        return any(self.text(text) != text for text in map(json.loads, log.select(quoted).collect()[_ROW]))

    def _replaced(self, name: str, kind: pl.DataType) -> pl.Expr:
        plain = kind if kind.is_nested() else pl.String()

        def replace(column: pl.Series) -> pl.Series:
            return pl.Series([self._in_cell(cell, name) for cell in column.to_list()], dtype=plain)

        return pl.col(name).map_batches(replace, plain, is_elementwise=True)

    def _in_cell(self, cell: Any, key: str) -> Any:
        """A nested cell keeps its fields and its types."""
        if isinstance(cell, dict):
            return {inner: self._in_cell(each, inner) for inner, each in cell.items()}
        if isinstance(cell, list):
            return [self._in_cell(each, key) for each in cell]
        return self.replacer.value(cell, key) if isinstance(cell, str) else cell


def _holds_text(kind: Any) -> bool:
    if isinstance(kind, pl.Struct):
        return any(_holds_text(field.dtype) for field in kind.fields)
    if isinstance(kind, pl.List | pl.Array):
        return _holds_text(kind.inner)
    return isinstance(kind, pl.String | pl.Categorical | pl.Enum)


def _people_under(table: pl.LazyFrame, name: str, *, is_nested: bool = False) -> Iterator[str]:
    if is_nested or any(people_in("Any Name", name)):
        column = table.select(pl.col(name) if is_nested else pl.col(name).unique()).collect()[name]
        yield from people_in(column.to_list(), name)


def without_names(lake: Lake, state: CaptureState, view: View, pseudonyms: Pseudonyms) -> tuple[CaptureState, View]:
    """Return both with their tasks, objects, reasons and commands as a release has them."""
    location = state.records.get(ANNOTATIONS) if state.labelled.labels else None
    annotations = lake.pinned(location, Annotations).result if location else Annotations()
    record = lake.pinned(state.records["view"], View) if view.tables else None
    free_text = FreeText(lake, state, record, annotations, pseudonyms)
    episodes = tuple(map(free_text.in_episode, state.episodes))
    return state.model_copy(update={"episodes": episodes}), free_text.in_commands(view)
