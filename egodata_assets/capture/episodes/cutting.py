"""Cuts a take into episodes, and leaves out those that a fault touches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from egodata_assets.capture.episodes.bounds import Attempt
from egodata_assets.capture.streams.take import Take
from egodata_assets.core.arrays import Flags, Integers, runs_of
from egodata_assets.core.errors import some_of
from egodata_assets.core.records.checks import Check, Disposition
from egodata_assets.core.records.labels import FAILURE_ONSET, MOMENTS, Label, LabelWithStatus, Layer, ReviewStatus, Role
from egodata_assets.core.records.manifest import Outcome
from egodata_assets.core.records.state import Course, Episode, LeftOut, Moment
from egodata_assets.core.records.time import HALF_MS_NS, Grid, Interval

VERSION = 5
NO_TASK = "unspecified"


@dataclass(frozen=True)
class Cut:
    """A take's episodes on its export grid."""

    grid: Grid
    min_frames: int
    episodes: list[Episode]

    @property
    def has_bounds(self) -> bool:
        """Return whether every episode has real bounds, and is not just the whole take."""
        return all(episode.bounds_from != "whole take" for episode in self.episodes)


def cut(capture: str, take: Take, grid: Grid, attempts: Sequence[Attempt], labels: Sequence[LabelWithStatus]) -> Cut:
    """Turn attempts into episodes. A person's task or outcome overrides the dataset's, and that the program's."""
    manifest, readings = take.manifest, [file.reading for file in take.files]
    tasks = {grid.first_step_from(change.time_ns): change.task for reading in readings for change in reading.tasks}
    ends = {grid.first_step_from(other.bounds.end_ns) for other in attempts}
    instructions = [
        s.label for s in labels if s.is_usable and s.label.layer is Layer.TASK and s.label.role is Role.INPUT
    ]
    # A failure that awaits review still counts, so that no policy imitates it.
    marks = [
        s.label for s in labels if s.label.kind in MOMENTS and s.status is not ReviewStatus.REJECTED and not s.repeats
    ]
    episodes = []
    for attempt in attempts:
        first, end = grid.first_step_from(attempt.bounds.start_ns), grid.first_step_from(attempt.bounds.end_ns)
        stated = attempt.task or manifest.task
        task_changes = _tasks({0: stated} if stated else tasks, instructions, range(first, end), grid)
        moments = {*attempt.moments} | {
            Moment(kind=m.kind, at_ns=m.start_ns, reason=m.reason or (m.text if m.text not in ("", m.kind) else None))
            for m in marks
            if _is_during(m, range(first, end), ends, grid)
        }
        outcome = (
            attempt.outcome or (None if attempt.shows_a_failure else take.program.default_outcome) or Outcome.UNKNOWN
        )
        is_of_this_take = any(other.name == attempt.retries for other in attempts)
        episodes.append(
            Episode(
                id=f"{capture}.{attempt.name}",
                bounds=attempt.bounds,
                first_step=first,
                steps=end - first,
                task=task_changes.pop(0),
                later_tasks={step: task or NO_TASK for step, task in task_changes.items()},
                outcome=outcome,
                bounds_from=attempt.source,
                objects=attempt.objects or manifest.objects,
                terminal_state=attempt.terminal_state,
                retries=f"{capture}.{attempt.retries}" if is_of_this_take else attempt.retries,
                moments=tuple(sorted(moments, key=lambda moment: (moment.at_ns, moment.kind, moment.reason or ""))),
                course=_course(replace(attempt, outcome=outcome, moments=tuple(moments))),
            )
        )
    return Cut(grid, take.program.thresholds.min_frames, episodes)


def _tasks(given: Mapping[int, str], labels: Sequence[Label], steps: range, grid: Grid) -> dict[int, str | None]:
    """Return the task from each step at which it changes, counted from the first. The later of two labels wins."""
    spans = [(range(*map(grid.first_step_from, (label.start_ns, label.end_ns))), label.text) for label in labels]
    edges = {*given, *(edge for span, _ in spans for edge in (span.start, span.stop))}
    changes: dict[int, str | None] = {}
    for step in (steps.start, *sorted(edge for edge in edges if edge in steps[1:])):
        beneath = given.get(max((first for first in given if first <= step), default=-1))
        task = next((text for span, text in reversed(spans) if step in span), beneath)
        if not changes or task != [*changes.values()][-1]:
            changes[step - steps.start] = task
    return changes


def _is_during(moment: Label, steps: range, ends: set[int], grid: Grid) -> bool:
    """Return whether a moment is in these steps. A failure at the very end of an attempt belongs to that attempt."""
    step = grid.first_step_from(moment.start_ns)
    return step - ((moment.kind == FAILURE_ONSET and step in ends) or step == grid.steps) in steps


def _course(attempt: Attempt) -> Course:
    if attempt.has_failed or attempt.shows_a_failure:
        return "failure"
    return "recovered" if attempt.moments else cast(Course, str(attempt.outcome))


def strip_text(labels: Sequence[LabelWithStatus]) -> list[LabelWithStatus]:
    """Strip the text from labels, for a capture that may no longer be annotated.

    Bounds and outcomes are kept, or a policy would be trained to imitate a failure.
    """
    blank = {"text": "", "objects": (), "terminal_state": None, "reason": None}
    kept = (item for item in labels if item.label.layer is not Layer.TASK)
    return [item.model_copy(update={"label": item.label.model_copy(update=blank)}) for item in kept]


def leave_out_faulty(episodes: Sequence[Episode], checks: Sequence[Check]) -> tuple[list[Check], list[LeftOut]]:
    """Leave out the episodes that a faulty stretch touches, and return the checks and what was left out.

    If other episodes remain, those checks become repairs. If none would, nothing changes.
    """
    local = [check for check in checks if check.holds and check.stretches]
    touched = {
        id(check): [episode.id for episode in episodes if any(_touches(s, episode) for s in check.stretches)]
        for check in local
    }
    reasons = {episode: check for check in reversed(local) for episode in touched[id(check)]}
    if len(reasons) == len(episodes):
        return list(checks), []

    def repaired(check: Check) -> Check:
        fix = f"Left out: {some_of(touched[id(check)])}." if touched[id(check)] else "No episode reaches into it."
        return check.model_copy(
            update={"disposition": Disposition.REPAIR, "message": f"{check.message} {fix}", "advice": None}
        )

    left_out = [
        LeftOut(
            episode=episode.id,
            reason=reasons[episode.id].message,
            check=reasons[episode.id].name,
            bounds=episode.bounds,
        )
        for episode in episodes
        if episode.id in reasons
    ]
    return [repaired(check) if id(check) in touched else check for check in checks], left_out


def steps_outside(cuts: Sequence[Interval], steps: Integers, grid: Grid) -> Flags:
    """Flag the steps that no cut touches."""
    kept = np.ones(len(steps), bool)
    for interval in cuts:  # a step lasts until the next, so the one in which a cut begins is removed too
        first = grid.first_step_from(interval.start_ns)
        first -= grid.time_ns(first) > interval.start_ns + HALF_MS_NS
        kept &= (steps < first) | (steps >= grid.first_step_from(interval.end_ns))
    return kept


def remove_cuts(episode: Episode, cuts: Sequence[Interval], grid: Grid, min_frames: int) -> list[Episode]:
    """Return the parts of an episode that remain after these cuts and have at least `min_frames` steps."""
    kept = steps_outside(cuts, np.arange(episode.steps) + episode.first_step, grid)
    if kept.all():
        return [episode]
    parts = []
    for number, (first, end) in enumerate(runs_of(kept).tolist(), start=1):
        if end - first >= min_frames:
            bounds = Interval(
                start_ns=grid.time_ns(episode.first_step + first), end_ns=grid.time_ns(episode.first_step + end)
            )
            changes = {
                "id": f"{episode.id}.cut{number}",
                "bounds": bounds,
                "outcome": episode.outcome if end == episode.steps else Outcome.INTERRUPTED,
                "terminal_state": episode.terminal_state if end == episode.steps else None,
                "moments": tuple(m for m in episode.moments if bounds.start_ns <= m.at_ns <= bounds.end_ns),
            }
            parts.append(narrowed(episode, first, end, grid).model_copy(update=changes))
    return parts


def narrowed(episode: Episode, first: int, end: int, grid: Grid) -> Episode:
    """Return an episode with only the steps from `first` up to `end`, counted from its own first, and their tasks."""
    tasks, bounds = {0: episode.task} | episode.later_tasks, episode.bounds
    start_ns = grid.time_ns(episode.first_step + first) if first else bounds.start_ns
    end_ns = grid.time_ns(episode.first_step + end) if end < episode.steps else bounds.end_ns
    return episode.model_copy(
        update={
            "bounds": Interval(start_ns=start_ns, end_ns=end_ns),
            "first_step": episode.first_step + first,
            "steps": end - first,
            "task": tasks[max(step for step in tasks if step <= first)],
            "later_tasks": {step - first: task for step, task in episode.later_tasks.items() if first < step < end},
        }
    )


def _touches(stretch: Interval, episode: Episode) -> bool:
    shared_ns = min(stretch.end_ns, episode.bounds.end_ns) - max(stretch.start_ns, episode.bounds.start_ns)
    return shared_ns > min(HALF_MS_NS, (stretch.end_ns - stretch.start_ns) // 2)
