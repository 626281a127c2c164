"""Builds an example's text, class and event values from labels. A missing label is no proof that nothing happened."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from egodata_assets.batches.folder import Episode
from egodata_assets.batches.parts import Step, Value
from egodata_assets.batches.recipe import Complete, Ontology
from egodata_assets.capture.episodes.cutting import NO_TASK
from egodata_assets.core.errors import UsageError, some_of
from egodata_assets.core.records.labels import FAILURE_ONSET
from egodata_assets.core.records.manifest import Outcome
from egodata_assets.core.records.time import Grid, Rate

type Row = Mapping[str, Any]


def by_episode(rows: Iterable[Row]) -> dict[str, list[Row]]:
    """Group label rows by their episode's id."""
    grouped: dict[str, list[Row]] = {}
    for row in rows:
        grouped.setdefault(row["episode"], []).append(row)
    return grouped


def classes_for(ontology: Ontology, field: str, terms: Iterable[str], notes: list[str]) -> dict[str, int]:
    """Return the ontology's classes for a field. A term with no exact match raises, or is noted as masked."""
    classes = dict(getattr(ontology, field))
    if unmapped := some_of(repr(term) for term in sorted(set(terms) - set(classes))):
        if ontology.unmapped == "refuse" or not classes:
            other = ", or set `unmapped` to mask" if classes else ""
            raise UsageError(f"`ontology.{field}` has no class for {unmapped}. Give each a class{other}.")
        notes.append(f"`ontology.{field}` has no class for {unmapped}, so their targets and classes are masked.")
    return classes


def _class_of(name: str, text: str, classes: Mapping[str, int], source: Mapping[str, Any]) -> Value:
    return Value(name, torch.tensor(classes.get(text, 0)), torch.tensor(bool(text) and text in classes), source)


def _source(rows: Sequence[Row]) -> dict[str, str]:
    """Return the labels' ids and origins as joined text, since lists of different lengths do not collate."""
    return {"labels": ",".join(row["id"] for row in rows), "origin": ",".join(row["origin"] for row in rows)}


def _is_absence_known(complete: Complete, is_labelled: bool, step: Step, horizon: int) -> bool:
    """Return whether no label within the horizon means no event.

    An episode may have been cut from a longer attempt, so nothing is known past its end.
    """
    labels_are_complete = complete == "everywhere" or (complete == "where_labelled" and is_labelled)
    return labels_are_complete and step.frame + horizon < step.episode.frames


@dataclass(frozen=True)
class Instruction:
    """The part of an example that holds the task's text."""

    classes: Mapping[str, int]

    def values(self, step: Step) -> Iterator[Value]:
        """Yield the instruction, and its class if the ontology has tasks."""
        text = "" if step.item["task"] == NO_TASK else step.item["task"]
        yield Value("instruction", text, torch.tensor(bool(text)), {})
        if self.classes:
            yield _class_of("instruction.class", text, self.classes, {})


@dataclass(frozen=True)
class Subtask:
    """The part of an example that holds the current subtask."""

    rows: Mapping[str, Sequence[Row]]
    classes: Mapping[str, int]

    def values(self, step: Step) -> Iterator[Value]:
        """Yield the subtask, and its class if the ontology has subtasks. If several overlap, the last to start wins."""
        rows = (
            row for row in self.rows.get(step.episode.id, ()) if row["first_frame"] <= step.frame < row["end_frame"]
        )
        current = sorted(rows, key=lambda row: (row["start_ns"], -row["end_ns"]))[-1:]
        text = current[0]["text"] if current else ""
        yield Value("subtask", text, torch.tensor(bool(text)), _source(current))
        if self.classes:
            yield _class_of("subtask.class", text, self.classes, _source(current))


@dataclass(frozen=True)
class StateChanges:
    """The part of an example that says which state changes happen to which objects within the horizon."""

    rows: Mapping[str, Sequence[Row]]
    objects: Mapping[str, int]  # if empty, a single row stands for any object
    changes: Mapping[str, int]
    horizon: int
    complete: Complete
    labelled_captures: frozenset[str]  # other captures' labels may have been withheld for lack of rights

    def values(self, step: Step) -> Iterator[Value]:
        """Yield a matrix of object classes by change classes, with 1 where a change is labelled."""
        episode_rows = self.rows.get(step.episode.id, ())
        upcoming = [
            row
            for row in episode_rows
            if row["first_frame"] <= step.frame + self.horizon and row["end_frame"] > step.frame + 1
        ]
        shape = (max(self.objects.values(), default=0) + 1, max(self.changes.values()) + 1)
        happens, uncertain = torch.zeros(shape, dtype=torch.bool), torch.zeros(shape, dtype=torch.bool)
        for row in upcoming:
            change_class = self.changes.get(row["text"])
            for object_class in [self.objects.get(name) for name in row["objects"] or [""]] if self.objects else [0]:
                # An unmapped object or change could be any class, so its whole column or row is uncertain.
                cells = tuple(slice(None) if index is None else index for index in (object_class, change_class))
                (uncertain if None in (object_class, change_class) else happens)[cells] = True
        is_complete = _is_absence_known(self.complete, bool(episode_rows), step, self.horizon)
        valid = happens | (~uncertain & (is_complete and step.episode.capture in self.labelled_captures))
        yield Value("state_changes", happens.float(), valid, _source(upcoming))


class Success:
    """The part of an example that says whether the episode succeeded."""

    def values(self, step: Step) -> Iterator[Value]:
        """Yield 1 for a success and 0 for a failure. Unknown and interrupted outcomes are masked."""
        outcome = step.episode.outcome
        is_known = outcome in (Outcome.SUCCESS, Outcome.FAILURE)
        succeeded = torch.tensor(float(outcome is Outcome.SUCCESS))
        yield Value("success", succeeded, torch.tensor(is_known), {"outcome": str(outcome)})


@dataclass(frozen=True)
class Upcoming:
    """The part of an example that says whether an event of one kind happens within the horizon."""

    name: str
    kind: str
    rate_hz: Rate
    horizon: int
    complete: Complete

    def values(self, step: Step) -> Iterator[Value]:
        """Yield 1 if the event is coming. Otherwise yield 0, masked unless the labels are known to be complete."""
        frames = self._frames(step.episode)
        happens = any(0 < frame - step.frame <= self.horizon for frame in frames)
        # A failed episode has an onset somewhere, even if the user says that the labels are complete.
        onset_is_unmarked = self.kind == FAILURE_ONSET and step.episode.outcome is Outcome.FAILURE and not frames
        is_absent = not onset_is_unmarked and _is_absence_known(self.complete, bool(frames), step, self.horizon)
        yield Value(self.name, torch.tensor(float(happens)), torch.tensor(happens or is_absent), {})

    def _frames(self, episode: Episode) -> list[int]:
        """Return each event's frame: the first at or after its time, or else the episode's last."""
        grid = Grid(rate_hz=self.rate_hz, start_ns=episode.start_ns, steps=episode.frames - 1)
        return [grid.first_step_from(moment.at_ns) for moment in episode.moments if moment.kind == self.kind]
