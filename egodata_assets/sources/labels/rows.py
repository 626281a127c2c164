"""Plain rows of labels, in CSV, Excel or JSON Lines."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from egodata_assets.core.documents import decode_text
from egodata_assets.core.errors import BadDataError, nearest
from egodata_assets.sources.labels import sheets
from egodata_assets.sources.labels.base import (
    Draft,
    LabelFile,
    LabelFormat,
    LabelInput,
    Outline,
    RowError,
    number,
    seconds,
)
from egodata_assets.sources.labels.sheets import TIME_COLUMNS, column_name

REQUIRED_COLUMNS = ("start_s", "text")
_HEADINGS = re.compile(r"start[\W_]+s\b.*\btext\b|\btext\b.*start[\W_]+s\b", re.IGNORECASE)
_LIKE_AN_END = re.compile(
    r"((t|time|timestamp|frame)_)?(end(s|ed)?|stop|finish|until|to|duration|dur|length)"
    r"(_?(m?s|secs?|seconds|time|timestamp|frame|at))*"
)
_WORDS = ("layer", "kind", "hand", "visibility", "spatial_frame", "role", "origin", "outcome")
_TEXTS = ("text", "stream", "episode", "terminal_state", "retries", "reason", "annotator", "supersedes", "model")
_OTHERS = ("start_s", "end_s", "capture", "id", "objects", "hindsight", "confidence", "points", "guideline")
_LISTED_ONLY = ("status", "why", "method")  # `labels list` writes them, and they are not a person's to set
_KNOWN = (*_WORDS, *_TEXTS, *_OTHERS, *_LISTED_ONLY)
_ANSWERS = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}
_CAN_BE_CLEARED = {"objects", "hand", "visibility", "spatial_frame", "outcome", "terminal_state", "retries", "reason"}


def _recognizes(source: LabelInput) -> bool:
    objects = source.json if isinstance(source.json, list) else [source.json]
    return any(map(_is_row, objects)) or _is_json_lines(source) or sheets.has_columns(source, REQUIRED_COLUMNS)


def _recognizes_head(source: LabelInput) -> bool:
    """A workbook cannot be told from its first bytes, and is not a recording either way."""
    return source.name.lower().endswith(".xlsx") or bool(_HEADINGS.search(source.head))


def _is_row(value: Any) -> bool:
    return isinstance(value, dict) and "start_s" in map(column_name, value)


def _is_json_lines(source: LabelInput) -> bool:
    error = source.json_error
    return bool(error and (source.name.lower().endswith((".jsonl", ".ndjson")) or "JSON: Extra data" in str(error)))


def _read(source: LabelInput, labels: LabelFile) -> None:
    labels.on_master_clock = True
    if isinstance(source.json, list):
        _read_objects(labels, ((f"item {position}", row) for position, row in enumerate(source.json, start=1)))
    elif source.json:
        _read_objects(labels, [("line 1", source.json)])
    elif source.json_error:
        _read_lines(labels, decode_text(source.name, source.data))
    else:
        for rows in sheets.read_tables(source, labels, REQUIRED_COLUMNS):
            _read_objects(labels, rows)


def _read_lines(labels: LabelFile, text: str) -> None:
    rows = []
    for line, written in enumerate(re.split(r"\r\n|\r|\n", text), start=1):
        with labels.row(f"line {line}"):
            try:
                rows += [(f"line {line}", json.loads(written))] if written.strip() else []
            except (ValueError, RecursionError):
                raise RowError("it is not valid JSON. Write one object on each line") from None
    _read_objects(labels, rows)


def _read_objects(labels: LabelFile, rows: Iterable[tuple[str, Any]]) -> None:
    cleaned, blanks, columns = [], {}, set[str]()
    for place, row in rows:
        with labels.row(place):
            if not isinstance(row, dict):
                raise RowError(f"it must be an object with {', '.join(REQUIRED_COLUMNS)}")
            if repeated := [name for name, count in Counter(map(column_name, row)).items() if name and count > 1]:
                raise RowError(f"two of its keys mean `{repeated[0]}`. Keep one")
            columns.update(map(column_name, row))
            cleaned.append((place, {column_name(key): value for key, value in row.items() if value not in (None, "")}))
            blanks[place] = {
                "frame" if key == "spatial_frame" else key
                for key in _CAN_BE_CLEARED & {*map(column_name, row)} - {*cleaned[-1][1]}
            }
    filled = {name for _, row in cleaned for name in row}
    if "end_s" not in columns and (ends := sorted(filter(_LIKE_AN_END.fullmatch, filled))):
        raise BadDataError(
            f"{labels.name}: it has `{ends[0]}` and no `end_s`, so each label would be a moment. Give the ends in "
            "seconds under `end_s`, or add an empty `end_s` if they are moments."
        )
    if not columns >= {"id", *_LISTED_ONLY}:
        labels.remark_on_unread("the columns that only egodata sets", filled.intersection(_LISTED_ONLY))
    # Beside 2.5, the comma in 1,250 is no decimal point.
    decimal_comma = not any("." in str(row.get(key)) for _, row in cleaned for key in TIME_COLUMNS)
    for name in sorted(filled - {*_KNOWN, ""}):
        if meant := nearest(name, _KNOWN, cutoff=0.8):
            labels.remarks.append(f"{labels.name}: `{name}` is kept as an attribute. Was it meant as `{meant}`?")
    for place, row in cleaned:
        with labels.row(place):
            draft = _draft(place, row, decimal_comma)
            labels.drafts.append(replace(draft, blank=frozenset(blanks[place]), lacks_end="end_s" not in columns))


def _draft(place: str, row: dict[str, Any], decimal_comma: bool) -> Draft:
    times = {key: seconds(row[key], key, decimal_comma=decimal_comma) for key in TIME_COLUMNS if key in row}
    fields: dict[str, Any] = {key: column_name(str(row[key])) for key in _WORDS if key in row}
    fields |= {key: _text(row[key]).strip() for key in _TEXTS if key in row}
    if "start_s" not in times and (times or fields.get("layer") not in ("task", "episode")):
        raise RowError("it has no `start_s`. Only a task or an episode may leave out both times, for the whole take")
    if "spatial_frame" in fields:
        fields["frame"] = fields.pop("spatial_frame")
    if "hindsight" in row:
        if (answer := _ANSWERS.get(str(row["hindsight"]).strip().lower())) is None:
            raise RowError(f"`hindsight` is {str(row['hindsight'])[:40]!r}. Write yes or no")
        fields["hindsight"] = answer
    if "confidence" in row:
        fields["confidence"] = number(str(row["confidence"]).replace(",", "."), "confidence")
    if "guideline" in row:
        fields["guideline"] = row["guideline"]
    if "objects" in row:
        listed = row["objects"] if isinstance(row["objects"], list) else re.split("[,;]", str(row["objects"]))
        fields["objects"] = tuple(filter(None, (_text(value).strip() for value in listed)))
    if attributes := {key: _text(value) for key, value in row.items() if key and key not in _KNOWN}:
        fields["attributes"] = attributes
    start, outlines = times.get("start_s"), []
    end = times.get("end_s", start)
    if "points" in row:
        points = tuple(number(value, "points") for value in re.findall(r"[^\s,;\[\]()]+", _text(row["points"])))
        outlines.append(Outline(start, end, points, {key: fields[key] for key in ("visibility",) if key in fields}))
    video, key = (_text(row[name]).strip() if name in row else None for name in ("capture", "id"))
    return Draft(place, video, start, end, fields, tuple(outlines), key=key)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


FORMAT = LabelFormat(
    "plain rows", (".csv", ".tsv", ".txt", ".xlsx", ".json", ".jsonl", ".ndjson"), _recognizes, _read, _recognizes_head
)
