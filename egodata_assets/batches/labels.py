"""Words, classes and events from a release's labels. That an event has no label does not show its absence."""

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
    grouped: dict[str, list[Row]] = {}
    for row in rows:
        grouped.setdefault(row["episode"], []).append(row)
    return grouped


def classes_for(ontology: Ontology, field: str, terms: Iterable[str], notes: list[str]) -> dict[str, int]:
    """Terms match exactly, or not at all."""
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
    """As text, since lists of different lengths do not collate."""
    return {"labels": ",".join(row["id"] for row in rows), "origin": ",".join(row["origin"] for row in rows)}


def _shows_absence(complete: Complete, is_labelled: bool, step: Step, horizon: int) -> bool:
    """An episode may have been cut from a longer attempt, so nothing is known past its end."""
    is_vouched_for = complete == "everywhere" or (complete == "where_labelled" and is_labelled)
    return is_vouched_for and step.frame + horizon < step.episode.frames


@dataclass(frozen=True)
class Instruction:
    classes: Mapping[str, int]

    def values(self, step: Step) -> Iterator[Value]:
        text = "" if step.item["task"] == NO_TASK else step.item["task"]
        yield Value("instruction", text, torch.tensor(bool(text)), {})
        if self.classes:
            yield _class_of("instruction.class", text, self.classes, {})


@dataclass(frozen=True)
class Subtask:
    rows: Mapping[str, Sequence[Row]]
    classes: Mapping[str, int]

    def values(self, step: Step) -> Iterator[Value]:
        """Where subtasks overlap, the one that began last holds."""
        rows = (
            row for row in self.rows.get(step.episode.id, ()) if row["first_frame"] <= step.frame < row["end_frame"]
        )
        held = sorted(rows, key=lambda row: (row["start_ns"], -row["end_ns"]))[-1:]
        text = held[0]["text"] if held else ""
        yield Value("subtask", text, torch.tensor(bool(text)), _source(held))
        if self.classes:
            yield _class_of("subtask.class", text, self.classes, _source(held))


@dataclass(frozen=True)
class StateChanges:
    """For each class of object and of change, whether one falls within the horizon."""

    rows: Mapping[str, Sequence[Row]]
    objects: Mapping[str, int]  # with none, one row stands for any object
    changes: Mapping[str, int]
    horizon: int
    complete: Complete
    labelled_captures: frozenset[str]  # the labels of any other may have been withheld for want of a right

    def values(self, step: Step) -> Iterator[Value]:
        own = self.rows.get(step.episode.id, ())
        ahead = [r for r in own if r["first_frame"] <= step.frame + self.horizon and r["end_frame"] > step.frame + 1]
        shape = (max(self.objects.values(), default=0) + 1, max(self.changes.values()) + 1)
        happens, in_doubt = torch.zeros(shape, dtype=torch.bool), torch.zeros(shape, dtype=torch.bool)
        for row in ahead:
            change = self.changes.get(row["text"])
            for thing in [self.objects.get(name) for name in row["objects"] or [""]] if self.objects else [0]:
                # What has no class could be any of them.
                cells = tuple(slice(None) if each is None else each for each in (thing, change))
                (in_doubt if None in (thing, change) else happens)[cells] = True
        is_complete = _shows_absence(self.complete, bool(own), step, self.horizon)
        valid = happens | (~in_doubt & (is_complete and step.episode.capture in self.labelled_captures))
        yield Value("state_changes", happens.float(), valid, _source(ahead))


class Success:
    def values(self, step: Step) -> Iterator[Value]:
        """An interrupted attempt might have ended either way."""
        outcome = step.episode.outcome
        is_known = outcome in (Outcome.SUCCESS, Outcome.FAILURE)
        succeeded = torch.tensor(float(outcome is Outcome.SUCCESS))
        yield Value("success", succeeded, torch.tensor(is_known), {"outcome": str(outcome)})


@dataclass(frozen=True)
class Upcoming:
    """Whether a moment of this kind falls within the horizon."""

    name: str
    kind: str
    rate_hz: Rate
    horizon: int
    complete: Complete

    def values(self, step: Step) -> Iterator[Value]:
        frames = self._frames(step.episode)
        happens = any(0 < frame - step.frame <= self.horizon for frame in frames)
        # A failure set in somewhere, whatever was vouched for.
        is_unplaced = self.kind == FAILURE_ONSET and step.episode.outcome is Outcome.FAILURE and not frames
        is_absent = not is_unplaced and _shows_absence(self.complete, bool(frames), step, self.horizon)
        yield Value(self.name, torch.tensor(float(happens)), torch.tensor(happens or is_absent), {})

    def _frames(self, episode: Episode) -> list[int]:
        """A moment has the first frame at or after it, or else the last."""
        grid = Grid(rate_hz=self.rate_hz, start_ns=episode.start_ns, steps=episode.frames - 1)
        return [grid.first_step_from(moment.at_ns) for moment in episode.moments if moment.kind == self.kind]
