"""LeRobot's two language columns. An input's role is `user`, and a target's is `assistant`."""

from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa

from egodata_assets.core.records.labels import Role
from egodata_assets.release.labels import Language, Said

PERSISTENT, EVENTS = "language_persistent", "language_events"
FEATURES = {name: {"dtype": "language", "shape": [1], "names": None} for name in (PERSISTENT, EVENTS)}
# Every step repeats its episode's subtasks, which in a long take would outweigh the video.
_SUBTASKS_EACH_WAY = 32
_ROW = [("role", pa.string()), ("content", pa.string()), ("style", pa.string())]
_REST = [("camera", pa.string()), ("tool_calls", pa.list_(pa.json_()))]


def _row(said: Said, style: str | None) -> dict[str, Any]:
    return {"role": "user" if said.role is Role.INPUT else "assistant", "content": said.text, "style": style}


def columns(language: Language, frames: int, rate_hz: Fraction) -> dict[str, pa.Array]:
    steps, starts = np.arange(frames), [each.frame for each in language.subtasks]
    subtasks = [
        _row(each, "subtask") | {"timestamp": each.frame * rate_hz.denominator / rate_hz.numerator}
        for each in language.subtasks
    ]
    active = np.searchsorted(starts, steps, "right") - 1
    firsts, ends = (active - _SUBTASKS_EACH_WAY).clip(0), (active + _SUBTASKS_EACH_WAY + 1).clip(max=len(starts))
    spoken = sorted(language.narrations, key=lambda each: each.frame)
    edges = np.searchsorted([each.frame for each in spoken], np.arange(frames + 1))
    return {
        PERSISTENT: _lists(subtasks, [*_ROW, ("timestamp", pa.float32())], firsts, ends),
        EVENTS: _lists([_row(each, None) for each in spoken], _ROW, edges[:-1], edges[1:]),
    }


def _lists(rows: list[dict[str, Any]], fields: list[tuple[str, Any]], firsts: Any, ends: Any) -> pa.Array:
    """For each step, the rows from its first to its end."""
    offsets = np.concatenate([[0], np.cumsum(ends - firsts)])
    taken = np.arange(offsets[-1]) + np.repeat(firsts - offsets[:-1], ends - firsts)
    arrays = [pa.array([row[name] for row in rows], kind).take(taken) for name, kind in fields]
    arrays += [pa.nulls(len(taken), kind) for _, kind in _REST]
    values = pa.StructArray.from_arrays(arrays, [name for name, _ in (*fields, *_REST)])
    return pa.ListArray.from_arrays(offsets.astype(np.int32), values)
