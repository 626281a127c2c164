"""A release's labels on each episode's frames: as tables, and as the words that go with each step."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from egodata_assets.capture.annotations.builder import Annotations
from egodata_assets.capture.annotations.reviews import in_force
from egodata_assets.capture.annotations.shapes import in_export
from egodata_assets.capture.episodes.reviews import is_within
from egodata_assets.capture.timeline import view as views
from egodata_assets.core.errors import counted
from egodata_assets.core.lake import Derived, Lake
from egodata_assets.core.records.labels import (
    IN_SPACE,
    SPOKEN,
    Label,
    LabelWithStatus,
    Layer,
    ReviewStatus,
    Role,
    Shape,
)
from egodata_assets.core.records.release import PinnedCapture, Plan, ReleasedEpisode
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.time import Interval
from egodata_assets.core.records.timeline import View
from egodata_assets.release.free_text import FreeText
from egodata_assets.release.pseudonyms import Pseudonyms

FOLDER = "labels"
_TEXT, _WHOLE, _TEXTS = pl.String(), pl.Int64(), pl.List(pl.String)
_KEY = {"episode": _TEXT, "episode_index": _WHOLE}
_SPAN = dict.fromkeys(("first_frame", "end_frame", "start_ns", "end_ns"), _WHOLE)
_AS_WRITTEN = (
    "kind",
    "text",
    "hand",
    "visibility",
    "frame",
    "stream",
    "outcome",
    "terminal_state",
    "reason",
    "role",
    "origin",
    "supersedes",
)
_LABELS = {
    **_KEY,
    "id": _TEXT,
    **_SPAN,
    **dict.fromkeys((*_AS_WRITTEN, "status", "repeats", "annotator", "method", "model", "settings"), _TEXT),
    "attributes": _TEXT,
    "objects": _TEXTS,
    "hindsight": pl.Boolean(),
    "confidence": pl.Float64(),
    "guideline": _WHOLE,
}
_SHAPES = {
    **_KEY,
    "label": _TEXT,
    **_SPAN,
    "camera": _TEXT,
    "points": pl.List(pl.Float64),
    "unit": _TEXT,
    "visibility": _TEXT,
    "each_point": _TEXTS,
    "rotation_deg": pl.Float64(),
    "runs": pl.List(pl.Int64),
    "keyframe": pl.Boolean(),
    "moves_on": pl.Boolean(),
    "confidence": pl.Float64(),
    "attributes": _TEXT,
}
_FREE_TEXT = ("text", "objects", "terminal_state", "reason", "model", "value", "threshold", "population")
_JUDGED = ("check", "value", "threshold", "population", "role", "disposition")
_REVIEWS = {**_KEY, **dict.fromkeys((*_JUDGED, "reviewer"), _TEXT), "rule_version": _WHOLE}


@dataclass(frozen=True)
class Said:
    frame: int
    role: Role
    text: str | None  # None ends the subtask before it


@dataclass(frozen=True)
class Language:
    subtasks: list[Said] = field(default_factory=list)  # each holds until the next
    narrations: list[Said] = field(default_factory=list)


@dataclass(frozen=True)
class CaptureLabels:
    lake: Lake
    annotations: Annotations
    view: Derived[View]
    free_text: FreeText

    @classmethod
    def of(cls, lake: Lake, capture: PinnedCapture) -> "CaptureLabels":
        found = lake.pinned(capture.annotations, Annotations).result if capture.annotations else Annotations()
        view = lake.pinned(capture.view, View)
        return cls(lake, found, view, FreeText(lake, capture.state, view, found))

    def bounds_of(self, episode: ReleasedEpisode) -> Interval:
        grid = self.view.result.grid
        return Interval(start_ns=episode.start_ns, end_ns=grid.time_ns(episode.first_step + episode.frames))

    def within(self, episode: ReleasedEpisode) -> list[LabelWithStatus]:
        bounds, kept = self.bounds_of(episode), (ReviewStatus.UNREVIEWED, ReviewStatus.ACCEPTED)
        return [each for each in self.annotations.labels if each.status in kept and is_within(each.label, bounds)]

    @cached_property
    def _steps_of_frames(self) -> dict[int, int]:
        """A step may wait for a frame that is late. What was drawn on that frame belongs to it, and not to the next."""
        cameras = [f"time_ns.{key}" for key in self.view.result.cameras][:1]
        if not cameras:
            return {}
        times_ns = pl.read_parquet(self.lake.payload(self.view, views.TABLE), columns=cameras, glob=False).to_series()
        grid = self.view.result.grid
        return {at_ns: step for step, at_ns in enumerate(times_ns.to_list()) if at_ns > grid.time_ns(step)}

    def frames(self, span: Label | Shape, episode: ReleasedEpisode) -> range:
        """A moment has the first frame at or after it."""
        first, end = (
            self._steps_of_frames.get(at_ns, self.view.result.grid.first_step_from(at_ns)) - episode.first_step
            for at_ns in (span.start_ns, span.end_ns)
        )
        if span.start_ns == span.end_ns:
            first = min(max(first, 0), episode.frames - 1)
            return range(first, first + 1)
        return range(min(max(first, 0), episode.frames), min(max(end, 0), episode.frames))

    def language(self, episode: ReleasedEpisode) -> Language:
        """Return the words that go with its steps, with pseudonyms in place of people."""
        written = self.language_as_written(episode)
        subtasks, narrations = (
            [replace(said, text=said.text and self.free_text.text(said.text)) for said in group]
            for group in (written.subtasks, written.narrations)
        )
        return Language(subtasks, narrations)

    def language_as_written(self, episode: ReleasedEpisode) -> Language:
        """Where subtasks overlap, the one that began last holds."""
        labels = [each.label for each in self.within(episode) if each.is_usable and each.label.role is not Role.FILTER]
        subtasks, active = [each for each in labels if each.kind == "subtask"], np.full(episode.frames, -1)
        for index in sorted(range(len(subtasks)), key=lambda n: (subtasks[n].start_ns, -subtasks[n].end_ns)):
            frames = self.frames(subtasks[index], episode)
            active[frames.start : frames.stop] = index
        changes = [
            Said(frame, subtasks[n].role, subtasks[n].text) if n >= 0 else Said(frame, Role.TARGET, None)
            for frame in np.flatnonzero(np.diff(active, prepend=-1)).tolist()
            for n in [active[frame]]
        ]
        spoken: dict[tuple[int, Role], list[str]] = {}
        for label in (each for each in labels if each.kind in SPOKEN):
            first = min(self.frames(label, episode).start, episode.frames - 1)
            spoken.setdefault((first, label.role), []).append(label.text)
        return Language(changes, [Said(frame, role, "\n".join(texts)) for (frame, role), texts in spoken.items()])


def write_labels(lake: Lake, plan: Plan, into: Path) -> None:
    """As SPLIT/LAYER.parquet, with `shapes` and `reviews` beside them."""
    pseudonyms = Pseudonyms.of(lake)
    for split, episodes in plan.by_split().items():
        tables: dict[str, list[pl.DataFrame]] = {}
        for capture, own in groupby(episodes, key=lambda episode: plan.pinned[episode.capture]):
            if capture.annotations:
                rows = _Rows(CaptureLabels.of(lake, capture), lake.require(capture.state, CaptureState), pseudonyms)
                for episode in own:
                    for name, table in rows.tables(episode):
                        tables.setdefault(name, []).append(table)
        for name, parts in tables.items():
            pl.concat(parts).write_parquet(into / split / f"{name}.parquet", mkdir=True)
    if plan.guideline:
        into.mkdir(exist_ok=True)
        (into / "guideline.json").write_text(plan.guideline.model_dump_json(indent=1, exclude_defaults=True) + "\n")


@dataclass(frozen=True)
class _Rows:
    labels: CaptureLabels
    state: CaptureState
    pseudonyms: Pseudonyms

    def tables(self, episode: ReleasedEpisode) -> Iterator[tuple[str, pl.DataFrame]]:
        standings, bounds = self.labels.within(episode), self.labels.bounds_of(episode)
        shapes = [
            self._shape(each.label, shape) | self._span(shape, episode)
            for each in standings
            for shape in each.label.shapes
            if is_within(shape, bounds)
        ]
        layers: dict[str, list[dict[str, Any]]] = {}
        for each in standings:
            layers.setdefault(each.label.layer, []).append(self._label(each) | self._span(each.label, episode))
        named: list[tuple[str, Sequence[dict[str, Any]], Any]] = [(n, rows, _LABELS) for n, rows in layers.items()]
        for name, rows, schema in (*named, ("shapes", shapes, _SHAPES), ("reviews", self._reviews(episode), _REVIEWS)):
            if rows:
                key = {"episode": episode.id, "episode_index": episode.index}
                yield name, pl.DataFrame([key | row for row in rows], schema=schema)

    def _span(self, span: Label | Shape, episode: ReleasedEpisode) -> dict[str, int]:
        frames = self.labels.frames(span, episode)
        return {"first_frame": frames.start, "end_frame": frames.stop, "start_ns": span.start_ns, "end_ns": span.end_ns}

    def _as_json(self, values: object) -> str:
        return json.dumps(self.labels.free_text.replacer.value(values), ensure_ascii=False)

    def _without_names(self, row: dict[str, Any]) -> dict[str, Any]:
        text = self.labels.free_text.text
        return row | {
            key: list(map(text, value)) if isinstance(value, list) else text(value)
            for key, value in row.items()
            if key in _FREE_TEXT and isinstance(value, str | list)
        }

    def _label(self, standing: LabelWithStatus) -> dict[str, Any]:
        label = standing.label
        plain = {"id", *_AS_WRITTEN, "objects", "hindsight", "confidence", "guideline"}
        return self._without_names(label.model_dump(mode="json", include=plain) | {"model": label.method.model}) | {
            "status": str(standing.status),
            "repeats": standing.repeats,
            "annotator": label.annotator and self.pseudonyms.name("annotator", label.annotator),
            "method": label.method.name,
            "settings": self._as_json(label.method.settings),
            "attributes": self._as_json(label.attributes),
        }

    def _shape(self, label: Label, shape: Shape) -> dict[str, Any]:
        camera = None if label.kind in IN_SPACE else self.labels.annotations.cameras.get(label.stream or "")
        return shape.model_dump(mode="json", exclude={"start_ns", "end_ns"}) | {
            "label": label.id,
            "camera": camera and camera.key,
            "points": in_export(camera.framing, label.kind, shape.points) if camera else list(shape.points),
            "unit": "px" if camera else "m" if label.kind in IN_SPACE else "share",
            "attributes": self._as_json(shape.attributes),
        }

    def _reviews(self, episode: ReleasedEpisode) -> list[dict[str, Any]]:
        """Those in force."""
        whole = next(e for e in self.state.episodes if e.id in (episode.id, episode.part_of))
        reviews = [each for each in self.labels.annotations.reviews if each.of == "episode"]
        current = [each for each in in_force(reviews) if (each.check, each.seen) in whole.review.seen.items()]
        return [
            self._without_names(each.model_dump(mode="json", include={*_JUDGED, "rule_version"}))
            | {"reviewer": self.pseudonyms.name("annotator", each.by)}
            for each in current
        ]


@dataclass
class Overview:
    counts: dict[Layer, int] = field(default_factory=dict)
    has_language: bool = False
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        lake: Lake,
        states: Sequence[CaptureState],
        captures: Mapping[str, PinnedCapture],
        episodes: Sequence[ReleasedEpisode],
    ) -> "Overview":
        found, counts, labelled = cls(), Counter[Layer](), {each.id for each in states if each.labelled.labels}
        for capture, own in groupby(episodes, key=lambda episode: episode.capture):
            if capture not in labelled or not captures[capture].annotations:
                continue
            placed, labels = CaptureLabels.of(lake, captures[capture]), dict[str, Label]()
            for episode in own:
                labels |= {each.label.id: each.label for each in placed.within(episode)}
                found.has_language = found.has_language or placed.language_as_written(episode) != Language()
            counts.update(label.layer for label in labels.values())
        found.counts = {layer: counts[layer] for layer in Layer if counts[layer]}
        if withheld := sum(each.labelled.labels > 0 and not captures[each.id].annotations for each in states):
            found.notes.append(f"The labels of {counted(withheld, 'capture')} are left out, for want of `annotate`.")
        if disputed := sum(each.labelled.disputes > 0 for each in states):
            found.notes.append(
                f"Annotators disagree in {counted(disputed, 'capture')}, where the first one's labels lead."
            )
        return found
