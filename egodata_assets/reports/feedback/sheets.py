"""Reads trials, one per row, from a run's file, a CSV, a workbook, JSON or JSON lines."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from egodata_assets.core.documents import decode_text, parse_json
from egodata_assets.core.errors import BadDataError, some_of
from egodata_assets.core.records.feedback import Trial
from egodata_assets.core.records.manifest import Outcome, manifest_key
from egodata_assets.core.tables import Cells, tables_in, without_apostrophe
from egodata_assets.sources.readers.base import ReadError
from egodata_assets.sources.readers.rows import json_row

_HEADINGS = {
    **dict.fromkeys(("trial", "trial_id", "trial_no", "trial_number"), "id"),
    **dict.fromkeys(("result", "success"), "outcome"),
    **dict.fromkeys(("failure_category", "failure_mode", "failure_type", "failure_reason"), "failure"),
    **dict.fromkeys(("intervention", "intervention_count", "num_interventions"), "interventions"),
    **dict.fromkeys(("episode_id", "evaluation_episode"), "episode"),
    **dict.fromkeys(("note", "comment", "comments", "remark", "remarks"), "notes"),
    "object": "objects",
}
_OUTCOMES = {
    **{str(outcome): outcome for outcome in Outcome},
    **dict.fromkeys(("succeeded", "pass", "passed"), Outcome.SUCCESS),
    **dict.fromkeys(("fail", "failed"), Outcome.FAILURE),
}
_ANSWERS = {  # only under a `success` heading, where they are unambiguous
    **dict.fromkeys(("true", "yes", "1"), Outcome.SUCCESS),
    **dict.fromkeys(("false", "no", "0"), Outcome.FAILURE),
}


@dataclass(frozen=True)
class Row:
    """One trial as written, with its place in the file for error messages."""

    place: str
    cells: list[tuple[str, Any]]  # (heading, value)


def rows_in(name: str, data: bytes) -> list[Row]:
    """Return the rows of a trials file, in the format that its name implies."""
    if name.lower().endswith((".jsonl", ".ndjson")):
        return [Row(f"{name}, line {line}", list(row.items())) for line, row in json_lines(name, data, as_text=True)]
    if name.lower().endswith(".json"):
        values, lines = parse_json(name, decode_text(name, data))
        if not isinstance(values, list) or not all(isinstance(value, dict) for value in values):
            raise BadDataError(f"{name}: it must be a list, with the keys and values of each trial.")
        return [Row(f"{name}, line {lines.get((n,), 1)}", list(trial.items())) for n, trial in enumerate(values)]
    tables = [table for readings in tables_in(name, data) if (table := _from_header(readings))]
    if not tables:
        raise BadDataError(f"{name}: no column gives the trials' outcomes. Add a column headed `outcome`.")
    if len(tables) > 1:
        raise BadDataError(f"{name}: the tabs {some_of(str(table.tab) for table in tables)} have trials. Keep one.")
    if tables[0].fault:
        raise BadDataError(tables[0].fault)
    (_, headings), *body = tables[0].rows
    return [
        Row(
            f"{name}, line {line}", list(zip([*headings, *[""] * len(row)], map(without_apostrophe, row), strict=False))
        )
        for line, row in body
        if row != headings
    ]


def json_lines(name: str, data: bytes, *, as_text: bool = False) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield (line number, object) for each non-empty line. `as_text` keeps numbers as they were written."""
    options = {"parse_int": str, "parse_float": str} if as_text else {}
    try:
        for line, text in enumerate(re.split(r"\r\n|\r|\n", decode_text(name, data)), 1):
            if text.strip():
                yield line, json_row(text, line, **options)
    except ReadError as error:
        raise BadDataError(error.fault.about(name)) from None


def trials_of(rows: Iterable[Row]) -> dict[str, tuple[Trial, str]]:
    """Return each trial and its place, by id. Any invalid row raises BadDataError, which lists the faults."""
    trials, faults = dict[str, tuple[Trial, str]](), []
    for number, row in enumerate(rows, 1):
        try:
            trial = _trial(row, number)
            if trial.id in trials:
                raise ValueError(f"the trial {trial.id!r} is also at {trials[trial.id][1]}. Give each its own `id`.")
            trials[trial.id] = trial, row.place
        except ValueError as error:
            faults.append(f"{row.place}: {error}")
    if faults:
        raise BadDataError(some_of(faults, 20, "\n"))
    return trials


def _key_of(heading: str) -> str:
    key = manifest_key(re.sub(r"[?:*#.+]", " ", heading))
    return _HEADINGS.get(key, key)


def _from_header(readings: list[Cells]) -> Cells | None:
    """Return the rows from the header on, using the separator that gives it most columns. A title may precede it."""
    candidates = []
    for cells in readings:
        widest = 0
        for n, (_, row) in enumerate(cells.rows[:30]):
            # Below any other row of several cells, `success` is a trial's outcome, and no heading.
            width, keys = (
                sum(map(bool, row)),
                [_key_of(cell) for cell in row if cell.lower() != "success" or widest < 2],
            )
            if "outcome" in keys:
                candidates.append((width, replace(cells, rows=cells.rows[n:])))
                break
            widest = max(widest, width)
    return max(candidates, key=lambda candidate: candidate[0])[1] if candidates else None


def _flatten_cells(cells: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, str]]:
    for heading, value in cells:
        if heading == "conditions" and isinstance(value, Mapping):
            yield from _flatten_cells(value.items())
        elif isinstance(value, Mapping) or (isinstance(value, list) and not all(isinstance(v, str) for v in value)):
            raise ValueError(f"`{heading}` holds more than text. Give one value.")
        elif isinstance(value, list):
            if _key_of(heading) != "objects":
                raise ValueError(f"`{heading}` is a list. Give one value, or for `interventions` their number.")
            yield heading, ", ".join(value)
        elif value is not None:
            yield heading, str(value).lower() if isinstance(value, bool) else str(value).strip()


def _trial(row: Row, number: int) -> Trial:
    values, outcomes = dict[str, str](), _OUTCOMES
    for heading, cell in (pair for pair in _flatten_cells(row.cells) if pair[1]):
        if not (key := _key_of(heading)):
            raise ValueError(f"{cell[:40]!r} is under no heading. Add one, or put quotes around text with commas.")
        if key in values:
            raise ValueError(f"two columns mean `{key}`. Keep one.")
        values[key] = cell
        outcomes = outcomes | _ANSWERS if heading.lower().startswith("success") else outcomes
    outcome_text, count = values.pop("outcome", ""), values.pop("interventions", None)
    if (outcome := outcomes.get(outcome_text.lower())) is None:
        what = f"is {outcome_text[:40]!r}" if outcome_text else "is missing"
        raise ValueError(f"`outcome` {what}. Write success, failure, interrupted or unknown.")
    if count is not None and not re.fullmatch(r"[0-9]{1,6}([.,]00?)?", count):
        raise ValueError(f"`interventions` is {count[:40]!r}. Write their number, or nothing if nobody counted.")
    return Trial(
        id=values.pop("id", f"#{number}"),
        outcome=outcome,
        failure=values.pop("failure", None),
        interventions=None if count is None else int(re.split("[.,]", count)[0]),
        episode=values.pop("episode", None),
        notes=values.pop("notes", None),
        conditions=values,
    )
