"""Turns what people pass in Python into what the operations take."""

import json
import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from egodata._episode import Episode
from egodata_assets.core.errors import UsageError

type Location = str | os.PathLike[str]
type Values = Mapping[str, str | int | float | bool]
type Episodes = str | Episode | pl.DataFrame | Iterable[str | Episode]
type Rows = pl.DataFrame | Iterable[Mapping[str, Any]]


def location_of(given: Location) -> str:
    """Return a URL as it is, and a path with `~` expanded, as a shell would have."""
    if not isinstance(given, str | os.PathLike) or not (text := os.fspath(given)).strip():
        raise UsageError(f"{given!r} is not a path or a URL.")
    return text if "://" in text else str(Path(text).expanduser())


def listed(given: str | Iterable[str]) -> list[str]:
    """Return a list of texts. One text is one item, and not its letters."""
    return [given] if isinstance(given, str) else list(given)


def texts_of(given: Values | None, name: str) -> dict[str, str]:
    """Return a mapping with each value as the command line would take it."""
    if given is not None and not isinstance(given, Mapping):
        raise UsageError(f'`{name}` is {given!r}. Give a dict, such as {{"task": "Fold towels"}}.')
    texts = {}
    for key, value in (given or {}).items():
        plain = _plain(value)
        if not isinstance(plain, str | int | float):
            raise UsageError(f"`{name}` gives {key} the value {value!r}. Give one text or one number.")
        texts[str(key)] = str(plain).lower() if isinstance(plain, bool) else str(plain)
    return texts


def names_of(given: Episodes) -> list[str]:
    """Return the names of episodes or captures. A table gives its column `episode`, or else `capture`."""
    if isinstance(given, pl.DataFrame):
        if not (column := next((name for name in ("episode", "capture") if name in given.columns), None)):
            raise UsageError("The table has no column `episode` or `capture`, so it names no episodes.")
        given = given[column]
    items = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    for item in items:
        if not isinstance(item, str | Episode):
            raise UsageError(f"{item!r} is not an episode. Give its id, as `project.episodes()` lists it.")
    return [item.id if isinstance(item, Episode) else item for item in items]


def json_lines(rows: Rows) -> bytes:
    """Return rows as JSON Lines, without their empty cells."""
    if not isinstance(rows, pl.DataFrame) and hasattr(rows, "columns"):  # pandas or Arrow
        rows = pl.DataFrame(rows)
    lines = []
    for number, row in enumerate(rows.iter_rows(named=True) if isinstance(rows, pl.DataFrame) else rows, start=1):
        if not isinstance(row, Mapping):
            raise UsageError(f"Row {number} is {row!r}. Give a table, or a list of dicts with `start_s` and `text`.")
        cells = {key: cell for key, value in row.items() if (cell := _plain(value)) is not None}
        lines.append(
            json.dumps(cells, default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value))
        )
    return "".join(f"{line}\n" for line in lines).encode()


def _plain(value: Any) -> Any:
    """Return NumPy's values as Python's, a path as text, and NaN as the empty cell that pandas means by it."""
    value = value.tolist() if hasattr(value, "tolist") else os.fspath(value) if isinstance(value, Path) else value
    return None if isinstance(value, float) and math.isnan(value) else value
