"""Places a release's labels on each episode's frames, as tables and as the language of each step."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import polars as pl

from egodata_assets.capture.annotations.builder import Annotations
from egodata_assets.capture.annotations.reviews import in_force
from egodata_assets.capture.annotations.shapes import in_export
from egodata_assets.capture.episodes.reviews import is_within
from egodata_assets.capture.timeline import view as views
from egodata_assets.core.lake import Derived, Lake
from egodata_assets.core.records.labels import (
    IN_SPACE,
    SPOKEN,
    SUBTASK,
    Label,
    LabelWithStatus,
    ReviewStatus,
    Role,
    Shape,
)
from egodata_assets.core.records.release import PinnedCapture, Plan, ReleasedEpisode
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.time import Interval
from egodata_assets.core.records.timeline import View
from egodata_assets.release.free_text import TextScrubber
from egodata_assets.release.pseudonyms import Pseudonyms

FOLDER = "labels"
_TEXT, _INTEGER, _TEXTS = pl.String(), pl.Int64(), pl.List(pl.String)
_KEY = {"episode": _TEXT, "episode_index": _INTEGER}
_SPAN = dict.fromkeys(("first_frame", "end_frame", "start_ns", "end_ns"), _INTEGER)
_TEXT_FIELDS = (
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
_LABEL_SCHEMA = {
    **_KEY,
    "id": _TEXT,
    **_SPAN,
    **dict.fromkeys((*_TEXT_FIELDS, "status", "repeats", "annotator", "method", "model", "settings"), _TEXT),
    "attributes": _TEXT,
    "objects": _TEXTS,
    "hindsight": pl.Boolean(),
    "confidence": pl.Float64(),
    "guideline": _INTEGER,
}
_SHAPE_SCHEMA = {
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
_FREE_TEXT_FIELDS = ("text", "objects", "terminal_state", "reason", "model", "value", "threshold", "population")
_REVIEW_FIELDS = ("check", "value", "threshold", "population", "role", "disposition")
_REVIEW_SCHEMA = {**_KEY, **dict.fromkeys((*_REVIEW_FIELDS, "reviewer"), _TEXT), "rule_version": _INTEGER}


@dataclass(frozen=True)
class LanguageEntry:
    """A subtask or a narration, at the frame where it starts."""

    frame: int
    role: Role
    text: str | None  # None ends the subtask before it


@dataclass(frozen=True)
class Language:
    """An episode's subtasks and narrations."""

    subtasks: list[LanguageEntry] = field(default_factory=list)  # each lasts until the next
    narrations: list[LanguageEntry] = field(default_factory=list)


@dataclass(frozen=True)
class CaptureLabels:
    """One capture's labels, with the view that maps their times to frames."""

    EXPORTED: ClassVar = (ReviewStatus.UNREVIEWED, ReviewStatus.ACCEPTED)

    lake: Lake
    annotations: Annotations
    view: Derived[View]
    scrubber: TextScrubber
    capture: PinnedCapture

    @classmethod
    def of(cls, lake: Lake, capture: PinnedCapture) -> "CaptureLabels":
        """Load the labels and the view that a release pinned for a capture."""
        annotations = lake.pinned(capture.annotations, Annotations).result if capture.annotations else Annotations()
        view = lake.pinned(capture.view, View)
        return cls(lake, annotations, view, TextScrubber(lake, capture.state, view, annotations), capture)

    def tables(self, episode: ReleasedEpisode) -> dict[str, pl.DataFrame]:
        """Return one episode's rows of the tables in `labels/`, by the table's name."""
        return dict(self._table_builder.tables(episode)) if self.capture.annotations else {}

    @cached_property
    def _table_builder(self) -> "_LabelTables":
        return _LabelTables(self, self.lake.require(self.capture.state, CaptureState), Pseudonyms.of(self.lake))

    def bounds_of(self, episode: ReleasedEpisode) -> Interval:
        """Return an episode's interval on the master clock."""
        grid = self.view.result.grid
        return Interval(start_ns=episode.start_ns, end_ns=grid.time_ns(episode.first_step + episode.frames))

    def within(self, episode: ReleasedEpisode) -> list[LabelWithStatus]:
        """Return the episode's labels that are accepted or unreviewed."""
        bounds, kept = self.bounds_of(episode), self.EXPORTED
        return [entry for entry in self.annotations.labels if entry.status in kept and is_within(entry.label, bounds)]

    @cached_property
    def _late_frame_steps(self) -> dict[int, int]:
        """Map the time of each late frame to the step that shows it, so that its labels do not go to the next step."""
        cameras = [f"time_ns.{key}" for key in self.view.result.cameras][:1]
        if not cameras:
            return {}
        times_ns = pl.read_parquet(self.lake.payload(self.view, views.TABLE), columns=cameras, glob=False).to_series()
        grid = self.view.result.grid
        return {at_ns: step for step, at_ns in enumerate(times_ns.to_list()) if at_ns > grid.time_ns(step)}

    def frames(self, span: Label | Shape, episode: ReleasedEpisode) -> range:
        """Return the episode's frames that a label covers. An instant gets the first frame at or after it."""
        first, end = (
            self._late_frame_steps.get(at_ns, self.view.result.grid.first_step_from(at_ns)) - episode.first_step
            for at_ns in (span.start_ns, span.end_ns)
        )
        if span.start_ns == span.end_ns:
            first = min(max(first, 0), episode.frames - 1)
            return range(first, first + 1)
        return range(min(max(first, 0), episode.frames), min(max(end, 0), episode.frames))

    def language(self, episode: ReleasedEpisode) -> Language:
        """Return the episode's subtasks and narrations, with pseudonyms in place of people."""
        written = self.language_as_written(episode)
        subtasks, narrations = (
            [replace(entry, text=entry.text and self.scrubber.text(entry.text)) for entry in group]
            for group in (written.subtasks, written.narrations)
        )
        return Language(subtasks, narrations)

    def language_as_written(self, episode: ReleasedEpisode) -> Language:
        """Return the episode's subtasks and narrations verbatim. Where subtasks overlap, the later one wins."""
        labels = [
            entry.label for entry in self.within(episode) if entry.is_usable and entry.label.role is not Role.FILTER
        ]
        subtasks = [label for label in labels if label.kind == SUBTASK and label.text]  # a step may have no name
        active = np.full(episode.frames, -1)
        for index in sorted(range(len(subtasks)), key=lambda n: (subtasks[n].start_ns, -subtasks[n].end_ns)):
            frames = self.frames(subtasks[index], episode)
            active[frames.start : frames.stop] = index
        changes = [
            LanguageEntry(frame, subtasks[n].role, subtasks[n].text)
            if n >= 0
            else LanguageEntry(frame, Role.TARGET, None)
            for frame in np.flatnonzero(np.diff(active, prepend=-1)).tolist()
            for n in [active[frame]]
        ]
        narrations: dict[tuple[int, Role], list[str]] = {}
        for label in (label for label in labels if label.kind in SPOKEN):
            first = min(self.frames(label, episode).start, episode.frames - 1)
            narrations.setdefault((first, label.role), []).append(label.text)
        return Language(
            changes, [LanguageEntry(frame, role, "\n".join(texts)) for (frame, role), texts in narrations.items()]
        )


def write_labels(lake: Lake, plan: Plan, into: Path) -> None:
    """Write the labels as SPLIT/LAYER.parquet, with the tables `shapes` and `reviews`."""
    for split, episodes in plan.by_split().items():
        tables: dict[str, list[pl.DataFrame]] = {}
        for capture, capture_episodes in groupby(episodes, key=lambda episode: plan.pinned[episode.capture]):
            if capture.annotations:
                labels = CaptureLabels.of(lake, capture)
                for episode in capture_episodes:
                    for name, table in labels.tables(episode).items():
                        tables.setdefault(name, []).append(table)
        for name, parts in tables.items():
            pl.concat(parts).write_parquet(into / split / f"{name}.parquet", mkdir=True)


@dataclass(frozen=True)
class _LabelTables:
    """The builder of one capture's label tables."""

    labels: CaptureLabels
    state: CaptureState
    pseudonyms: Pseudonyms

    def tables(self, episode: ReleasedEpisode) -> Iterator[tuple[str, pl.DataFrame]]:
        """Yield the name and the rows of each table that is not empty for this episode."""
        entries, bounds = self.labels.within(episode), self.labels.bounds_of(episode)
        shapes = [
            self._shape(entry.label, shape) | self._span(shape, episode)
            for entry in entries
            for shape in entry.label.shapes
            if is_within(shape, bounds)
        ]
        layers: dict[str, list[dict[str, Any]]] = {}
        for entry in entries:
            layers.setdefault(entry.label.layer, []).append(self._label(entry) | self._span(entry.label, episode))
        named: list[tuple[str, Sequence[dict[str, Any]], Any]] = [
            (n, rows, _LABEL_SCHEMA) for n, rows in layers.items()
        ]
        for name, rows, schema in (
            *named,
            ("shapes", shapes, _SHAPE_SCHEMA),
            ("reviews", self._reviews(episode), _REVIEW_SCHEMA),
        ):
            if rows:
                key = {"episode": episode.id, "episode_index": episode.index}
                yield name, pl.DataFrame([key | row for row in rows], schema=schema)

    def _span(self, span: Label | Shape, episode: ReleasedEpisode) -> dict[str, int]:
        frames = self.labels.frames(span, episode)
        return {"first_frame": frames.start, "end_frame": frames.stop, "start_ns": span.start_ns, "end_ns": span.end_ns}

    def _as_json(self, values: object) -> str:
        return json.dumps(self.labels.scrubber.replacer.value(values), ensure_ascii=False)

    def _without_names(self, row: dict[str, Any]) -> dict[str, Any]:
        text = self.labels.scrubber.text
        return row | {
            key: list(map(text, value)) if isinstance(value, list) else text(value)
            for key, value in row.items()
            if key in _FREE_TEXT_FIELDS and isinstance(value, str | list)
        }

    def _label(self, entry: LabelWithStatus) -> dict[str, Any]:
        label = entry.label
        fields = {"id", *_TEXT_FIELDS, "objects", "hindsight", "confidence", "guideline"}
        return self._without_names(label.model_dump(mode="json", include=fields) | {"model": label.method.model}) | {
            "status": str(entry.status),
            "repeats": entry.repeats,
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
        """Return the rows of the reviews that currently apply to the episode."""
        whole = next(candidate for candidate in self.state.episodes if candidate.id in (episode.id, episode.part_of))
        reviews = [review for review in self.labels.annotations.reviews if review.of == "episode"]
        current = [review for review in in_force(reviews) if (review.check, review.seen) in whole.review.seen.items()]
        return [
            self._without_names(review.model_dump(mode="json", include={*_REVIEW_FIELDS, "rule_version"}))
            | {"reviewer": self.pseudonyms.name("annotator", review.by)}
            for review in current
        ]
