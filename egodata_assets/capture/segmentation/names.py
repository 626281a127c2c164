"""Finds what each id of a segmentation stream stands for, and over which steps."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from egodata_assets.capture.segmentation.ids import Ids
from egodata_assets.capture.streams.take import Signal
from egodata_assets.capture.timeline.clocks import Timeline
from egodata_assets.capture.timeline.features import log_rows
from egodata_assets.core.arrays import Integers
from egodata_assets.core.records.timeline import NO_ID

OBJECTS = "objects"


class Name(NamedTuple):
    """What an id stands for over a range of steps."""

    id: int
    name: str
    object: str | None  # which one of its class, where that is known
    first_step: int
    end_step: int


def stated_classes(timeline: Timeline, signal: Signal) -> dict[int, str]:
    """Return the names that a stream's file or its manifest gives to its values."""
    about = timeline.take.manifest.extra.get(signal.name)
    classes = about.get("classes") if isinstance(about, dict) else None
    stated = classes if isinstance(classes, dict) else dict(enumerate(classes)) if isinstance(classes, list) else {}
    return signal.stream.classes | {
        int(value): name for value, name in stated.items() if str(value).isdecimal() and isinstance(name, str)
    }


def objects_log(timeline: Timeline, signal: Signal) -> Signal | None:
    """Return a game's log of objects, if this stream is the session's own segmentation."""
    log = timeline.take.signals.get(OBJECTS)
    return log if log and log.tick_hz and signal.name == signal.kind and signal.name in timeline.streams else None


def for_all_steps(classes: Mapping[int, str], steps: int) -> list[Name]:
    """Return names that hold throughout a take."""
    return [Name(class_id, name, None, 0, steps) for class_id, name in sorted(classes.items()) if class_id < NO_ID]


def from_objects(timeline: Timeline, signal: Signal, log: Signal, rows: Integers, ids: Ids) -> list[Name]:
    """Return the names from a game's objects, each of which has its `label` in the map of one tick."""
    stream, steps_of = timeline.streams[signal.name], dict[int, list[int]]()
    ticks = dict(zip(stream.rows.tolist(), [] if stream.ticks is None else stream.ticks.tolist(), strict=False))
    for step, row in enumerate(rows.tolist()):
        if row in ticks:
            steps_of.setdefault(ticks[row], []).append(step)
    seen: dict[tuple[int, str, str | None], list[int]] = {}
    for tick, _, fields in log_rows(log):
        if type(label := fields.get("label")) is int and isinstance(name := fields.get("class"), str):
            which = None if fields.get("object_id") is None else str(fields["object_id"])
            seen.setdefault((ids.of_value(label), name, which), []).extend(steps_of.get(tick, ()))
    return [
        Name(*key, first, end) for key, steps in seen.items() for first, end in _ranges(steps) if 0 <= key[0] < NO_ID
    ]


def _ranges(steps: Iterable[int]) -> list[tuple[int, int]]:
    ordered = np.unique(list(steps))
    runs = np.split(ordered, np.flatnonzero(np.diff(ordered) > 1) + 1)
    return [(int(run[0]), int(run[-1]) + 1) for run in runs if len(run)]
