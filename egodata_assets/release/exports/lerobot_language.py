"""Builds LeRobot's two language columns. An input's role is `user`, and a target's is `assistant`."""

from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa

from egodata_assets.core.records.labels import Role
from egodata_assets.release.labels import Language, LanguageEntry

PERSISTENT, EVENTS = "language_persistent", "language_events"
FEATURES = {name: {"dtype": "language", "shape": [1], "names": None} for name in (PERSISTENT, EVENTS)}
# Each step stores its episode's subtasks again. Without a limit, a long take's would outweigh its video.
_SUBTASKS_EACH_WAY = 32
_ROW_FIELDS = [("role", pa.string()), ("content", pa.string()), ("style", pa.string())]
_NULL_FIELDS = [("camera", pa.string()), ("tool_calls", pa.list_(pa.json_()))]


def _row(entry: LanguageEntry, style: str | None) -> dict[str, Any]:
    return {"role": "user" if entry.role is Role.INPUT else "assistant", "content": entry.text, "style": style}


def columns(language: Language, frames: int, rate_hz: Fraction) -> dict[str, pa.Array]:
    """Return an episode's `language_persistent` (subtasks) and `language_events` (narrations) columns."""
    steps, starts = np.arange(frames), [entry.frame for entry in language.subtasks]
    subtasks = [
        _row(entry, "subtask") | {"timestamp": entry.frame * rate_hz.denominator / rate_hz.numerator}
        for entry in language.subtasks
    ]
    active = np.searchsorted(starts, steps, "right") - 1
    firsts, ends = (active - _SUBTASKS_EACH_WAY).clip(0), (active + _SUBTASKS_EACH_WAY + 1).clip(max=len(starts))
    narrations = sorted(language.narrations, key=lambda entry: entry.frame)
    edges = np.searchsorted([entry.frame for entry in narrations], np.arange(frames + 1))
    return {
        PERSISTENT: _list_column(subtasks, [*_ROW_FIELDS, ("timestamp", pa.float32())], firsts, ends),
        EVENTS: _list_column([_row(entry, None) for entry in narrations], _ROW_FIELDS, edges[:-1], edges[1:]),
    }


def _list_column(rows: list[dict[str, Any]], fields: list[tuple[str, Any]], firsts: Any, ends: Any) -> pa.Array:
    """Return a list column in which step n has `rows[firsts[n]:ends[n]]`."""
    offsets = np.concatenate([[0], np.cumsum(ends - firsts)])
    row_numbers = np.arange(offsets[-1]) + np.repeat(firsts - offsets[:-1], ends - firsts)
    arrays = [pa.array([row[name] for row in rows], kind).take(row_numbers) for name, kind in fields]
    arrays += [pa.nulls(len(row_numbers), kind) for _, kind in _NULL_FIELDS]
    values = pa.StructArray.from_arrays(arrays, [name for name, _ in (*fields, *_NULL_FIELDS)])
    return pa.ListArray.from_arrays(offsets.astype(np.int32), values)
