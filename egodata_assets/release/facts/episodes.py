"""Works out a capture's episodes as a release would have them, and the labels that lie in each."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic_core import to_json

from egodata_assets.capture.annotations.builder import Annotations
from egodata_assets.capture.episodes.cutting import NO_TASK
from egodata_assets.capture.episodes.reviews import is_within
from egodata_assets.core.records.base import Origin
from egodata_assets.core.records.labels import SPOKEN, STEPS, SUBTASK
from egodata_assets.core.records.release import ReleasedEpisode, Split
from egodata_assets.core.records.row_tables import row_of
from egodata_assets.core.records.state import CaptureState, Episode
from egodata_assets.core.records.time import Grid
from egodata_assets.release.facts.schema import RELEASED_DETAILS, SPAN
from egodata_assets.release.identifying_names import ExportedNames
from egodata_assets.release.labels import CaptureLabels, Language

# LeRobot's timestamps are float32, which past 2,048 s is too coarse for it to find a frame.
LONGEST_PART_S = 2000


def episode_columns(
    state: CaptureState, labels: CaptureLabels, annotations: Annotations, names: ExportedNames
) -> dict[str, Any]:
    """Return the columns `episodes`, `titles` and `label_counts`.

    `labels` are those that are exported. `annotations` are all of them, since any can select an episode.
    """
    rows, parts, has_labels = [], [], bool(labels.annotations.labels)
    has_words = any(entry.label.kind in (SUBTASK, *SPOKEN) for entry in labels.annotations.labels)
    mentioned = names.in_ids([episode.id for episode in state.episodes])
    for episode in state.episodes:
        for part in _parts_of(state, labels.scrubber.scrub_episode(episode), labels.view.result.grid):
            values = row_of(part)
            details = {name: values[name] for name in RELEASED_DETAILS} | {
                "part_of": None if part.id == episode.id else episode.id,
                "course": episode.course,
                "review_reason": episode.review.reason,
                "has_language": has_words and labels.language_as_written(part) != Language(),
                "mentioned": names.in_ids([episode.id]) if mentioned else (),
            }
            rows.append({name: values[name] for name in SPAN} | {"details": to_json(details).decode()})
            parts.append(part)
    usable = [entry.label for entry in annotations.labels if entry.is_usable]
    titles = [
        {"episode": episode.id, "title": title}
        for episode in state.episodes
        for title in sorted({label.title for label in usable if is_within(label, episode.bounds)})
    ]
    return {"episodes": rows, "titles": titles, "label_counts": _label_counts(labels, parts) if has_labels else []}


def _parts_of(state: CaptureState, episode: Episode, grid: Grid) -> Iterator[ReleasedEpisode]:
    """Yield an episode, divided if it is longer than `LONGEST_PART_S`. The plan gives each its split and index."""
    longest = LONGEST_PART_S * grid.rate_hz
    count = -(-episode.steps * longest.denominator // longest.numerator)
    ids = [f"{episode.id}.part{n + 1}" for n in range(count)] if count > 1 else [episode.id]
    for n in range(count):
        first, end = (episode.first_step + episode.steps * k // count for k in (n, n + 1))
        tasks = {0: episode.task or NO_TASK} | episode.later_tasks
        offset = first - episode.first_step
        yield ReleasedEpisode(
            id=ids[n],
            capture=state.id,
            split=Split.TRAIN,
            index=0,
            task=tasks[max(step for step in tasks if step <= offset)],
            later_tasks={step - offset: task for step, task in tasks.items() if 0 < step - offset < end - first},
            outcome=episode.outcome,
            first_step=first,
            frames=end - first,
            start_ns=grid.time_ns(first),
            continues=ids[n - 1] if n else None,
            bounds_from=episode.bounds_from,
            embodiment=state.embodiment,
            made_by=state.manifest.provenance and state.manifest.provenance.kind,
            objects=episode.objects,
            terminal_state=episode.terminal_state if n + 1 == count else None,
            retries=episode.retries,
            moments=tuple(
                moment for moment in episode.moments if count == 1 or first <= grid.first_step_from(moment.at_ns) < end
            ),
            review=episode.review.verdict,
        )


def _label_counts(labels: CaptureLabels, parts: Sequence[ReleasedEpisode]) -> list[dict[str, Any]]:
    """Count the labels by the episodes that they reach, so that one which reaches several still counts once."""
    bounds, counts = {part.id: labels.bounds_of(part) for part in parts}, Counter[tuple[Any, ...]]()
    for entry in labels.annotations.labels:
        label = entry.label
        if not (reached := tuple(name for name, interval in bounds.items() if is_within(label, interval))):
            continue
        if entry.status in labels.EXPORTED:
            counts[reached, label.layer, None] += 1
        if label.origin is Origin.ESTIMATE and label.kind == SUBTASK:
            namer = label.method.model or ("their motion" if label.method.name == STEPS else "an unnamed model")
            counts[reached, None, json.dumps((entry.status, namer if label.text else None))] += 1
    return [dict(zip(("episodes", "layer", "step", "count"), (*key, n), strict=True)) for key, n in counts.items()]
