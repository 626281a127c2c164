"""Fits new proposals around what people decided, and records them in a capture's log of labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from egodata_assets.capture import ledger
from egodata_assets.capture.annotations.builder import annotations_of
from egodata_assets.capture.annotations.history import LabelHistory
from egodata_assets.capture.annotations.reviews import in_force
from egodata_assets.capture.annotations.steps import is_proposed_step
from egodata_assets.core.arrays import Flags, runs_of
from egodata_assets.core.decisions import EGODATA
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import now
from egodata_assets.core.records.labels import MIGRATION, SUBTASK, Label, LabelBatch, ReviewStatus
from egodata_assets.core.records.reviews import Review
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.time import Grid
from egodata_assets.labels.steps.boundaries import Span


@dataclass(frozen=True)
class StepLog:
    """A capture's subtasks, divided into the proposals that a rerun may replace and all the rest."""

    lake: Lake
    state: CaptureState

    @cached_property
    def _history(self) -> LabelHistory:
        return LabelHistory.of(self.lake, self.state.id)

    @cached_property
    def _judged(self) -> set[str]:
        reviews = in_force(self.lake.history(ledger.reviews(self.state.id), Review))
        return {review.target for review in reviews if review.of == "label"}

    @cached_property
    def open(self) -> list[Label]:
        """Return the proposals in force that no person has corrected or decided on."""
        return [
            label
            for label in self._history.live
            if is_proposed_step(first := self._history.before(label, MIGRATION))
            if not self._judged & {label.id, first.id}
        ]

    def free_frames(self, grid: Grid) -> Flags:
        """Flag the frames with no subtask of another's, and no proposal that a person decided on or took back."""
        history, open_ids = self._history, {label.id for label in self.open}
        rejected = {
            e.label.id for e in annotations_of(self.lake, self.state).labels if e.status is ReviewStatus.REJECTED
        }
        retracted = (key for batch in history.batches if batch.by != EGODATA for key in batch.retracts)
        gone = [history.every[key] for key in (*rejected, *retracted) if key in history.every]
        is_free = np.ones(grid.steps, bool)
        for label in (
            *(label for label in history.live if label.id not in open_ids and label.id not in rejected),
            *(label for label in gone if any(map(is_proposed_step, history.lineage(label)))),
        ):
            if label.kind == SUBTASK:
                is_free[grid.first_step_from(label.start_ns) : grid.first_step_from(label.end_ns)] = False
        return is_free

    def record(self, proposals: Sequence[Label]) -> tuple[int, int]:
        """Make these the capture's open proposals. Return how many were added, and how many were taken back."""
        standing = {_content(label): label for label in self.open}
        added = [self._with_new_id(label) for label in proposals if not standing.pop(_content(label), None)]
        if added or standing:
            retracts = tuple(label.id for label in standing.values())
            batch = LabelBatch(labels=tuple(added), retracts=retracts, by=EGODATA, why="Proposed steps.", at=now())
            with ledger.changing(self.lake, self.state.id):
                self.lake.append(ledger.labels(self.state.id), batch)
        return len(added), len(standing)

    def _with_new_id(self, label: Label) -> Label:
        """Give a proposal that an earlier run made and took back another id, since an id never returns to force."""
        while label.id in self._history.every:
            label = label.superseded_with()
        return label


def within_free_frames(span: Span, is_free: Flags) -> Span | None:
    """Return the longest free part of a step, if that is most of it."""
    runs = runs_of(is_free[span.first : span.end]).tolist()
    first, end = max(runs, key=lambda run: run[1] - run[0], default=(0, 0))
    is_most = end - first > max((span.end - span.first) / 2, 1)
    return replace(span, first=span.first + first, end=span.first + end) if is_most else None


def _content(label: Label) -> str:
    return label.model_dump_json(exclude={"id", "supersedes"})
