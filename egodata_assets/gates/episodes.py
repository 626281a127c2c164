"""Gates on the bounds and tasks of a take's episodes."""

import math
from collections.abc import Iterator

from egodata_assets.capture.episodes.cutting import Cut
from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.records.checks import Disposition, Family
from egodata_assets.core.records.time import NS_PER_S, to_s

GATES = Gates[Cut](Family.SEMANTIC)


@GATES.gate(
    Disposition.QUARANTINE,
    "Give bounds with `egodata amend {id} --set 'episodes=[{start_s: 0, end_s: 2.5}]' --why TEXT`, or as labels.",
)
def episode_bounds(take: Cut) -> Iterator[Finding]:
    """Episodes lie inside the take and have `min_frames`. If none is given, the take is one episode, unverified."""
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
        elif episode.retries and (episode.retries == episode.id or "." not in episode.retries):
            faults.append(f"{episode.id} retries {episode.retries}, which is not another episode.")
        seen |= {episode.id, (episode.bounds, episode.task)}
    if faults or take.has_bounds:
        fine = f"{counted(len(take.episodes), 'episode')} given, inside the take."
        last_s = max(to_s(episode.bounds.end_ns) for episode in take.episodes)
        yield Finding(not faults, some_of(faults, separator=" ") or fine, last_s, round(to_s(end_ns), 6))
    else:
        yield Finding(None, "No episodes are given, so the whole take is one episode.")


@GATES.gate(Disposition.UNVERIFIED, "Give one with `egodata amend {id} --set task=TEXT --why TEXT`.")
def task_stated(take: Cut) -> Iterator[Finding]:
    """Every episode has a task. One that has none is exported with the task `unspecified`."""
    without = sum(episode.task is None for episode in take.episodes)
    message = f"No task is given for {counted(without, 'episode')}." if without else "Every episode has a task."
    yield Finding(None if without else True, message, without, 0)
