"""Cuts a take into episodes, and leaves out those that a fault touches."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from egodata_assets.capture.signals.pictures import runs_of
from egodata_assets.capture.signals.take import Take
from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.records.checks import Check, Disposition, Family
from egodata_assets.core.records.manifest import Outcome
from egodata_assets.core.records.state import Episode, LeftOut
from egodata_assets.core.records.time import NS_PER_S, Grid, Interval, to_ns, to_s

VERSION = 3


@dataclass(frozen=True)
class Cut:
    has_bounds: bool  # from the manifest, or because a dataset calls the take an episode
    grid: Grid
    min_frames: int
    episodes: list[Episode]


def cut(capture: str, take: Take, grid: Grid) -> Cut:
    """An episode's id is its place in the manifest unless it has its own, so it stays when the bounds move.

    What a person states beats what the source dataset does, and that beats the program's default.
    """
    manifest, readings = take.manifest, [file.reading for file in take.files]
    whole = Interval(start_ns=grid.start_ns, end_ns=grid.time_ns(grid.steps))
    tasks = {grid.first_step_from(each.time_ns): each.task for reading in readings for each in reading.tasks}
    outcomes = [manifest.outcome, *(reading.outcome for reading in readings), take.program.default_outcome]
    episodes = []
    for index, given in enumerate(manifest.episodes or [None]):
        bounds = Interval(start_ns=to_ns(given.start_s), end_ns=to_ns(given.end_s)) if given else whole
        first, end = grid.first_step_from(bounds.start_ns), grid.first_step_from(bounds.end_ns)
        stated = (given and given.task) or manifest.task
        episodes.append(
            Episode(
                id=f"{capture}.{given.id if given and given.id else f'{index:03d}'}",
                bounds=bounds,
                first_step=first,
                steps=end - first,
                task=stated or tasks.get(max((step for step in tasks if step <= first), default=-1)),
                later_tasks={step - first: task for step, task in tasks.items() if first < step < end and not stated},
                outcome=next(filter(None, [given and given.outcome, *outcomes]), Outcome.UNKNOWN),
            )
        )
    is_one_episode = any(file.reader.list_parts and file.reader.name != "ros2_bag" for file in take.files)
    return Cut(bool(manifest.episodes) or is_one_episode, grid, take.program.thresholds.min_frames, episodes)


def leave_out_faulty(episodes: Sequence[Episode], checks: Sequence[Check]) -> tuple[list[Check], list[LeftOut]]:
    """A fault in one stretch holds only the episodes that it touches. If others are left, that is a repair."""
    local = [check for check in checks if check.holds and check.stretches]
    touched = {id(check): [e.id for e in episodes if any(_touches(s, e) for s in check.stretches)] for check in local}
    reasons = {episode: check.message for check in reversed(local) for episode in touched[id(check)]}
    if len(reasons) == len(episodes):
        return list(checks), []

    def repaired(check: Check) -> Check:
        fix = f"Left out: {some_of(touched[id(check)])}." if touched[id(check)] else "No episode reaches into it."
        return check.model_copy(
            update={"disposition": Disposition.REPAIR, "message": f"{check.message} {fix}", "advice": None}
        )

    left_out = [
        LeftOut(episode=episode.id, reason=reasons[episode.id]) for episode in episodes if episode.id in reasons
    ]
    return [repaired(check) if id(check) in touched else check for check in checks], left_out


def without(episode: Episode, cuts: Sequence[Interval], grid: Grid, min_frames: int) -> list[Episode]:
    """What is left of an episode once these intervals are cut out of it."""
    kept = np.ones(episode.steps, bool)
    for each in cuts:  # a step lasts until the next, so the one in which a cut begins goes too
        first = grid.first_step_from(each.start_ns)
        first -= grid.time_ns(first) > each.start_ns + 500_000
        kept[max(first - episode.first_step, 0) : max(grid.first_step_from(each.end_ns) - episode.first_step, 0)] = (
            False
        )
    if kept.all():
        return [episode]
    tasks = {0: episode.task} | episode.later_tasks
    return [
        Episode(
            id=f"{episode.id}.cut{number}",
            bounds=Interval(
                start_ns=grid.time_ns(episode.first_step + first), end_ns=grid.time_ns(episode.first_step + end)
            ),
            first_step=episode.first_step + first,
            steps=end - first,
            task=tasks[max(step for step in tasks if step <= first)],
            later_tasks={step - first: task for step, task in episode.later_tasks.items() if first < step < end},
            outcome=episode.outcome if end == episode.steps else Outcome.INTERRUPTED,
        )
        for number, (first, end) in enumerate(runs_of(kept).tolist(), start=1)
        if end - first >= min_frames
    ]


def _touches(stretch: Interval, episode: Episode) -> bool:
    # Bounds may be rounded to the millisecond, as when they are cut.
    return min(stretch.end_ns, episode.bounds.end_ns) - max(stretch.start_ns, episode.bounds.start_ns) > min(
        500_000, (stretch.end_ns - stretch.start_ns) // 2
    )


GATES = Gates[Cut](Family.SEMANTIC)


@GATES.gate(
    Disposition.QUARANTINE,
    "Give bounds with `egodata amend {id} --set 'episodes=[{start_s: 0, end_s: 2.5}]' --why TEXT`.",
)
def episode_bounds(take: Cut) -> Iterator[Finding]:
    """Episodes lie inside the take and have `min_frames`. With none given, the whole take is one, unverified."""
    grid, faults = take.grid, []
    end_ns, step_ns = grid.time_ns(grid.steps), math.ceil(NS_PER_S / grid.rate_hz)
    seen: set[object] = set()
    for episode in take.episodes:
        if episode.bounds.end_ns > end_ns + step_ns:
            faults.append(
                f"{episode.id} ends at {to_s(episode.bounds.end_ns):g} s, after the take's {to_s(end_ns):.3f} s."
            )
        elif episode.steps < take.min_frames:
            faults.append(f"{episode.id} has {counted(episode.steps, 'frame')}, and needs {take.min_frames}.")
        elif episode.id in seen:
            faults.append(f"Two episodes are called {episode.id}.")
        elif (episode.bounds, episode.task) in seen:
            faults.append(f"{episode.id} repeats an episode before it.")
        seen |= {episode.id, (episode.bounds, episode.task)}
    if faults or take.has_bounds:
        fine = f"{counted(len(take.episodes), 'episode')} given, inside the take."
        last_s = max(to_s(episode.bounds.end_ns) for episode in take.episodes)
        yield Finding(not faults, some_of(faults, separator=" ") or fine, last_s, round(to_s(end_ns), 6))
    else:
        yield Finding(None, "No episodes are given, so the whole take is one.")


@GATES.gate(Disposition.UNVERIFIED, "Give one with `egodata amend {id} --set task=TEXT --why TEXT`.")
def task_stated(take: Cut) -> Iterator[Finding]:
    """Every episode has a task. One that has none is exported with the task `unspecified`."""
    without = sum(episode.task is None for episode in take.episodes)
    message = f"No task is given for {counted(without, 'episode')}." if without else "Every episode has a task."
    yield Finding(None if without else True, message, without, 0)
