"""Replaces the people that a capture is known to name in its tables, labels and tasks."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from egodata_assets.capture.annotations.builder import Annotations
from egodata_assets.core.lake import Derived, Lake
from egodata_assets.core.records.state import CaptureState, Episode
from egodata_assets.core.records.timeline import View
from egodata_assets.release.pseudonyms import PERSON_KEY_HINT, NameReplacer, Pseudonyms, find_people

_ROW = "row"  # the column in which a game's log keeps each row as JSON
_JSON_TEXT = r'"(?:[^"\\]|\\.)*"'


def scan_tables(lake: Lake, view: Derived[View], payloads: Mapping[str, str]) -> dict[str, pl.LazyFrame]:
    """Open the Parquet files of a view lazily, by name."""
    return {name: pl.scan_parquet(lake.payload(view, file), glob=False) for name, file in payloads.items()}


@dataclass(frozen=True)
class TextScrubber:
    """The pseudonymizer of one capture's text.

    A person who is named in any row or label is replaced everywhere in the capture's exports.
    """

    lake: Lake
    state: CaptureState | str  # or its key, so that it is read only if there is text
    view: Derived[View] | None  # None if it has no table
    annotations: Annotations
    known_pseudonyms: Pseudonyms | None = None

    @cached_property
    def tables(self) -> dict[str, pl.LazyFrame]:
        """Return the tables that go into every release, as they were recorded."""
        return scan_tables(self.lake, self.view, self.view.result.tables) if self.view else {}

    @cached_property
    def replacer(self) -> NameReplacer:
        """Return the replacer for the capture's identifiers, the people in its data, and its annotators."""
        labels = [entry.label for entry in self.annotations.labels]
        annotators = {label.annotator for label in labels if label.annotator}
        annotators |= {review.by for review in self.annotations.reviews}
        identifiers = self._state.manifest.identifiers(self._state.device)
        return NameReplacer(self._pseudonyms, identifiers, self._people, annotators)

    def text(self, text: str) -> str:
        """Return the text with pseudonyms in place of names and contact details."""
        return self.replacer.text(text)

    def scrub_episode(self, episode: Episode) -> Episode:
        """Return the episode with pseudonyms in its tasks, objects, terminal state and reasons."""

        def optional(text: str | None) -> str | None:
            return text and self.text(text)

        changes = {
            "task": optional(episode.task),
            "later_tasks": {step: self.text(task) for step, task in episode.later_tasks.items()},
            "objects": tuple(map(self.text, episode.objects)),
            "terminal_state": optional(episode.terminal_state),
            "moments": tuple(
                moment.model_copy(update={"reason": optional(moment.reason)}) for moment in episode.moments
            ),
        }
        return episode.model_copy(update=changes)

    def scrub_commands(self, view: View) -> View:
        """Return the view with pseudonyms in commands of several words, such as `say hi Bob`.

        A command of one word is the game's own term, even if someone has that name.
        """
        features = {
            key: feature.model_copy(update={"commands": commands})
            for key, feature in view.features.items()
            if (commands := tuple(self.text(command) if " " in command else command for command in feature.commands))
            != feature.commands
        }
        return view.model_copy(update={"features": view.features | features}) if features else view

    def scrub_table(self, table: pl.LazyFrame) -> pl.LazyFrame:
        """Return the table with pseudonyms in its text, JSON and account columns."""
        columns = []
        for name, kind in table.collect_schema().items():
            if self._is_json(name, kind):
                if self._has_anything_to_replace(table):
                    columns.append(pl.col(name).map_elements(self.replacer.json, pl.String))
            elif _contains_text(kind):
                columns.append(self._scrubbed_column(name, kind))
        return self.scrub_accounts(table.with_columns(columns))

    def scrub_accounts(self, table: pl.LazyFrame) -> pl.LazyFrame:
        """Return the table with pseudonyms in place of integer account numbers."""
        for name, kind in table.collect_schema().items():
            if kind.is_integer() and (accounts := set(_people_in_column(table, name))):
                pseudonyms = {account: self._pseudonyms.name("person", account) for account in accounts}
                table = table.with_columns(pl.col(name).cast(pl.String).replace(pseudonyms))
        return table

    @cached_property
    def _pseudonyms(self) -> Pseudonyms:
        return self.known_pseudonyms or Pseudonyms.of(self.lake)

    @cached_property
    def _state(self) -> CaptureState:
        return self.lake.require(self.state, CaptureState) if isinstance(self.state, str) else self.state

    @cached_property
    def _people(self) -> set[str]:
        attributes = [entry.label.attributes for entry in self.annotations.labels]
        people = {*find_people(attributes), *find_people(self._state.manifest.extra)}
        for table in self.tables.values():
            for name, kind in table.collect_schema().items():
                if self._is_json(name, kind):
                    rows = table.select(_ROW).filter(pl.col(_ROW).str.contains(PERSON_KEY_HINT)).collect()[_ROW]
                    people.update(person for row in rows for person in find_people(json.loads(row)))
                elif kind.is_integer() or _contains_text(kind):
                    people.update(_people_in_column(table, name, is_nested=kind.is_nested()))
        return people

    def _is_json(self, name: str, kind: pl.DataType) -> bool:
        return name == _ROW and kind == pl.String and self._state.manifest.engine is not None

    def _has_anything_to_replace(self, log: pl.LazyFrame) -> bool:
        """Return whether a log may contain a name. This avoids parsing each row of a log that is mostly numbers."""
        if self._people:
            return True
        quoted = pl.col(_ROW).str.extract_all(_JSON_TEXT).explode(empty_as_null=False).drop_nulls().unique()
        return any(self.text(text) != text for text in map(json.loads, log.select(quoted).collect()[_ROW]))

    def _scrubbed_column(self, name: str, kind: pl.DataType) -> pl.Expr:
        dtype = kind if kind.is_nested() else pl.String()

        def replace(column: pl.Series) -> pl.Series:
            return pl.Series([self._scrub_cell(cell, name) for cell in column.to_list()], dtype=dtype)

        return pl.col(name).map_batches(replace, dtype, is_elementwise=True)

    def _scrub_cell(self, cell: Any, key: str) -> Any:
        """Return a cell with pseudonyms in it. A nested cell keeps its fields and their types."""
        if isinstance(cell, dict):
            return {inner: self._scrub_cell(item, inner) for inner, item in cell.items()}
        if isinstance(cell, list):
            return [self._scrub_cell(item, key) for item in cell]
        return self.replacer.value(cell, key) if isinstance(cell, str) else cell


def _contains_text(kind: Any) -> bool:
    if isinstance(kind, pl.Struct):
        return any(_contains_text(field.dtype) for field in kind.fields)
    if isinstance(kind, pl.List | pl.Array):
        return _contains_text(kind.inner)
    return isinstance(kind, pl.String | pl.Categorical | pl.Enum)


def _people_in_column(table: pl.LazyFrame, name: str, *, is_nested: bool = False) -> Iterator[str]:
    if is_nested or any(find_people("Any Name", name)):
        column = table.select(pl.col(name) if is_nested else pl.col(name).unique()).collect()[name]
        yield from find_people(column.to_list(), name)
