"""Numbers for each step, from the rows that the grid picked."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from egodata_assets.capture.signals.take import Signal
from egodata_assets.capture.signals.timing import Integers
from egodata_assets.core.errors import BadDataError, nearest

CONTROLS, COMMAND = "control_vector", "discrete_command"
NO_COMMAND = "(none)"
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_ID_OR_TIME_WORDS = {"id", "uid", "uuid", "tick", "ticks", "time", "timestamp", "utc", "ts", "epoch", "clock", "frame"}
_ID_OR_TIME_WORDS |= {"duration", "elapsed", "ns", "us", "ms", "millis", "micros", "nanos", "sec", "secs", "seconds"}
# Times only as whole names: `s` and `t` are also keys on a keyboard, and `index_finger` is a control.
_ID_OR_TIME_NAMES = re.compile(r"t|dt|index|idx|(physics_)?step|seq|sequence|(t|episode|wall|hold)_[ts]")


@dataclass(frozen=True)
class Values:
    names: tuple[str, ...]
    numbers: NDArray[np.float32]  # a row for each wanted row, NaN where the source has no number
    commands: list[str] | None = None
    unexported: tuple[str, ...] = ()


def mapped_values(signal: Signal, fields: Sequence[str], wanted: Integers) -> Values:
    """The fields that a program names, from the `wanted` rows, which are distinct and ascending."""
    if not signal.tick_hz:
        schema = pq.read_schema(signal.table)
        numeric = [column.name for column in schema if pa.types.is_floating(column.type)]
        for name in fields:
            _must_have(signal, name, numeric)
        columns = [pq.read_table(signal.table, columns=[name]).column(0).take(wanted).to_numpy() for name in fields]
        return Values(tuple(fields), np.column_stack(columns).astype(np.float32))
    leaves: dict[str, None] = {}
    for _, _, row in _rows(signal):
        leaves |= dict.fromkeys(name for name, value in row.items() if _is_number(value))
    names = [leaf for name in fields for leaf in _must_have(signal, name, list(leaves))]
    numbers = np.full((len(wanted), len(names)), np.nan, np.float32)
    places = {int(index): place for place, index in enumerate(wanted)}
    for index, _, row in _rows(signal):
        if index in places:
            numbers[places[index]] = [row[name] if _is_finite(row.get(name)) else np.nan for name in names]
    return Values(tuple(names), numbers)


def default_action(signal: Signal, wanted: Integers) -> Values:
    """`control_vector` then `discrete_command`. Where neither is there, every number that is no id and no time."""
    seen: dict[str, bool] = {}  # whether it is ever a number
    buttons: set[str] = set()  # true or false, so no id or time, whatever its name
    for _, _, row in _rows(signal):
        for name, value in row.items():
            seen[name] = seen.get(name, False) or _is_number(value)
            if isinstance(value, bool):
                buttons.add(name)
    has_command = COMMAND in seen
    names = [name for name in seen if _is_within(name, CONTROLS) and (seen[name] or name != CONTROLS)]
    if not names and not has_command:
        names = [name for name in seen if name in buttons or (seen[name] and not _is_id_or_time(name))]
    if not names and not has_command:
        raise BadDataError(
            f"{signal.file.path}: no field holds an action. Write `{CONTROLS}`, or numbers and booleans."
        )
    numbers = np.zeros((len(wanted), len(names)), np.float32)
    commands = [NO_COMMAND] * len(wanted)
    places = {int(index): place for place, index in enumerate(wanted)}
    for index, line, row in _rows(signal):
        for name in names:
            if not _is_finite(row.get(name)):
                found = (
                    f"is {json.dumps(row[name])[:60]}, not a number"
                    if name in row
                    else "is absent, though other rows have it"
                )
                raise BadDataError(f"{signal.file.path}, line {line}: `{name}` {found}. Write it on every row.")
        if index in places:
            numbers[places[index]] = [row[name] for name in names]
            commands[places[index]] = row.get(COMMAND, NO_COMMAND)
    unexported = tuple(name for name in seen if name not in (*names, COMMAND, "tick"))
    return Values(tuple(names), numbers, commands if has_command else None, unexported)


def _rows(signal: Signal) -> Iterator[tuple[int, int, dict[str, Any]]]:
    """Each row's index and line, and its values under dotted names such as `mouse.dx` and `position.0`."""
    index = 0
    for batch in pq.ParquetFile(signal.table).iter_batches(batch_size=4096, columns=["line", "row"]):
        for line, text in zip(batch["line"].to_pylist(), batch["row"].to_pylist(), strict=True):
            row = json.loads(text)
            if COMMAND in row:
                command = row[COMMAND]
                row[COMMAND] = (
                    NO_COMMAND
                    if command in (None, "")
                    else command
                    if isinstance(command, str)
                    else json.dumps(command, sort_keys=True)
                )
            yield index, line, dict(_leaves("", row))
            index += 1


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(f"{name}.{key}" if name else str(key), inner)
    else:
        yield name, value


def _must_have(signal: Signal, name: str, known: Sequence[str]) -> list[str]:
    if found := [leaf for leaf in known if _is_within(leaf, name)]:
        return found
    hint = f"The nearest is `{nearest(name, known)}`." if known else "It has none at all."
    raise BadDataError(f"The program exports `{name}` of {signal.name}, which has no such numeric field. {hint}")


def _is_within(leaf: str, name: str) -> bool:
    return leaf == name or leaf.startswith(f"{name}.")


def _is_number(value: object) -> bool:
    return isinstance(value, int | float)


def _is_finite(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) <= _FLOAT32_MAX and not math.isnan(value)


def _is_id_or_time(name: str) -> bool:
    snake = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    return bool(_ID_OR_TIME_WORDS & set(re.split(r"[_. ]", snake)) or _ID_OR_TIME_NAMES.fullmatch(snake))
