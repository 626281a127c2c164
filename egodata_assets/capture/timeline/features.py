"""Extracts a feature's values from the rows of its stream."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from numpy.typing import NDArray

from egodata_assets.capture.streams.take import Signal
from egodata_assets.core.arrays import Integers
from egodata_assets.core.errors import BadDataError, nearest
from egodata_assets.core.programs.export import FeatureMap
from egodata_assets.core.programs.game import GameSchema
from egodata_assets.sources.readers.game_session import ACTIONS
from egodata_assets.sources.readers.rows import column_name, leaves

CONTROLS = "control_vector"
NO_COMMAND = "(none)"
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_ID_OR_TIME_WORDS = {"id", "uid", "uuid", "tick", "ticks", "time", "timestamp", "utc", "ts", "epoch", "clock", "frame"}
_ID_OR_TIME_WORDS |= {"duration", "elapsed", "ns", "us", "ms", "millis", "micros", "nanos", "sec", "secs", "seconds"}
# These match only whole names: `s` and `t` are also keyboard keys, and `index_finger` is a control.
_ID_OR_TIME_NAMES = re.compile(r"t|dt|index|idx|(physics_)?step|seq|sequence|(t|episode|wall|hold)_[ts]")


@dataclass(frozen=True)
class Values:
    """A feature's named values at some rows of its stream."""

    names: tuple[str, ...]
    numbers: NDArray[np.float64]  # a row for each wanted row, NaN where the source has no number
    commands: tuple[str, ...] = ()  # if there are any, the last column is an index into them
    unexported: tuple[str, ...] = ()


def columns_for(signal: Signal, mapping: FeatureMap, key: str) -> list[str]:
    """Return a feature's columns in order: those that it lists, or the source's default, or all numeric ones."""
    known, groups = signal.numeric_columns, signal.stream.groups
    fields = mapping.fields or signal.stream.exports_as.get(key) or known or ["any column"]
    return [leaf for name in fields for leaf in groups.get(name) or _expand_field(signal, name, known)]


def values_of(signal: Signal, mapping: FeatureMap, key: str, game: GameSchema, wanted: Integers) -> Values:
    """Return a feature's values at the `wanted` rows, which are distinct and ascending."""
    if signal.tick_hz:
        return _from_a_log(signal, mapping, game, wanted)
    names = columns_for(signal, mapping, key)
    numbers = np.column_stack([signal.column(name)[wanted] for name in names])
    return Values(tuple(names), np.where(np.abs(numbers) <= _FLOAT32_MAX, numbers, np.nan))


def log_rows(signal: Signal, command: str | None = None) -> Iterator[tuple[int, int, dict[str, Any]]]:
    """Yield each log row's tick, line number and values under dotted names. The `command` field is always text."""
    for batch in pq.ParquetFile(signal.table, pre_buffer=False).iter_batches(batch_size=4096):
        for tick, line, text in zip(*(batch[name].to_pylist() for name in ("tick", "line", "row")), strict=True):
            row = json.loads(text)
            if command in row and not (isinstance(row[command], str) and row[command]):
                row[command] = NO_COMMAND if row[command] in (None, "") else json.dumps(row[command], sort_keys=True)
            yield tick, line, dict(leaves(row))


def _from_a_log(signal: Signal, mapping: FeatureMap, game: GameSchema, wanted: Integers) -> Values:
    is_action = signal.name == ACTIONS
    command = game.command if is_action else None
    kinds: dict[str, set[type]] = {}
    for _, _, row in log_rows(signal, command):
        for name, value in row.items():
            kinds.setdefault(name, set()).add(type(value))
    numeric = [name for name, seen in kinds.items() if seen & {int, float, bool}]
    has_command = command in kinds and (not mapping.fields or command in mapping.fields)
    if mapping.fields:
        names = [leaf for name in mapping.fields if name != command for leaf in _expand_field(signal, name, numeric)]
    else:
        # Export `control_vector` and the command, or failing both, every number that is not an id or a time.
        names = [name for name in kinds if _is_within(name, CONTROLS) and (name in numeric or name != CONTROLS)]
        if not names and not has_command:
            bookkeeping = (game.tick, game.duration_ticks, game.agent and game.agent.field)
            names = [n for n in numeric if n not in bookkeeping and (bool in kinds[n] or not _is_id_or_time(n))]
    if not names and not has_command:
        raise BadDataError(f"{signal.file.path}: no field holds a number. Write `{CONTROLS}`, or numbers and booleans.")
    numbers = np.full((len(wanted), len(names) + has_command), np.nan)
    positions = {int(index): position for position, index in enumerate(wanted)}
    commands: dict[str, int] = {}
    for index, (_, line, row) in enumerate(log_rows(signal, command)):
        row_values = [row[name] if _is_finite(row.get(name)) else math.nan for name in names]
        for name in (name for name, value in zip(names, row_values, strict=True) if is_action and math.isnan(value)):
            fault = (
                f"is {json.dumps(row[name])[:60]}, not a number"
                if name in row
                else "is absent, though other rows have it"
            )
            raise BadDataError(f"{signal.file.path}, line {line}: `{name}` {fault}. Write it on every row.")
        if index in positions:
            given = [commands.setdefault(row.get(game.command, NO_COMMAND), len(commands))] if has_command else []
            numbers[positions[index]] = row_values + given
    names += [game.command] if has_command else []
    unexported = tuple(name for name in kinds if is_action and name not in (*names, game.tick, game.duration_ticks))
    return Values(tuple(names), numbers, tuple(commands), unexported)


def _expand_field(signal: Signal, name: str, known: Sequence[str]) -> list[str]:
    if name in known:
        return [name]
    if children := [leaf for leaf in known if _is_within(leaf, name) or _is_within(leaf, column_name(name))]:
        return children
    hint = f"The nearest is `{nearest(name, known)}`." if known else "It has none at all."
    raise BadDataError(f"The program exports `{name}` of {signal.name}, which has no such numeric field. {hint}")


def _is_within(leaf: str, name: str) -> bool:
    return leaf == name or leaf.startswith(f"{name}.")


def _is_finite(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) <= _FLOAT32_MAX


def _is_id_or_time(name: str) -> bool:
    snake = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    return bool(_ID_OR_TIME_WORDS & set(re.split(r"[_. ]", snake)) or _ID_OR_TIME_NAMES.fullmatch(snake))
