"""Plain rows of labels, in CSV, Excel or JSON Lines, and the CSV of EPIC-KITCHENS."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from egodata_assets.core.errors import BadDataError, nearest, some_of
from egodata_assets.core.tables import Cells, Gap, tables_in, without_apostrophe
from egodata_assets.sources.labels.base import Draft, LabelFile, Outline, RowError, number, seconds

NEEDED, _TIMES = ("start_s", "text"), ("start_s", "end_s")
_EPIC = ("start_timestamp", "stop_timestamp", "narration")
_KEPT_OF_EPIC = ("verb", "verb_class", "noun", "noun_class", "narration_timestamp")
_LIKE_AN_END = re.compile(
    r"((t|time|timestamp|frame)_)?(end(s|ed)?|stop|finish|until|to|duration|dur|length)"
    r"(_?(m?s|secs?|seconds|time|timestamp|frame|at))*"
)
_WORDS = ("layer", "kind", "hand", "visibility", "spatial_frame", "role", "origin", "outcome")
_TEXTS = ("text", "stream", "episode", "terminal_state", "retries", "reason", "annotator", "supersedes", "model")
_OTHERS = ("start_s", "end_s", "capture", "id", "objects", "hindsight", "confidence", "points", "guideline")
_LISTED_ONLY = ("status", "why", "method")  # `labels list` writes them, and they are not a person's to set
_KNOWN = (*_WORDS, *_TEXTS, *_OTHERS, *_LISTED_ONLY)
_SPELLINGS = {"capture_id": "capture", "type": "kind", "object_ids": "objects"}
_ANSWERS = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}
_CAN_BE_CLEARED = {"objects", "hand", "visibility", "spatial_frame", "outcome", "terminal_state", "retries", "reason"}
_HEADER_WITHIN_ROWS = 10


def _column(heading: str) -> str:
    name = re.sub(r"[\W_]+", "_", heading.lower()).strip("_")
    return _SPELLINGS.get(name, name)


def is_row(value: Any) -> bool:
    return isinstance(value, dict) and "start_s" in map(_column, value)


def read_table(found: LabelFile, data: bytes) -> None:
    tables = tables_in(found.name, data)
    chosen = [headed for readings in tables if (headed := next(filter(None, map(_headed, readings)), None))]
    if not chosen:
        widest = max((each.rows[0][1] for readings in tables for each in readings if each.rows), key=len, default=[])
        raise BadDataError(
            f"{found.name}, line 1: its columns are {some_of(each[:30] for each in widest) or 'none'}. "
            f"Labels need {', '.join(NEEDED)}; docs/labels.md lists the other formats."
        )
    headless = {readings[0].tab for readings in tables if readings[0].rows} - {cells.tab for cells, _ in chosen}
    found.remark_on_unread(f"the sheets with no {' and '.join(NEEDED)}", filter(None, headless))
    for cells, top in chosen:
        columns = list(map(_column, cells.rows[top][1]))
        rows = _rows_below(found, cells, top, columns, f"sheet {cells.tab}, " if len(chosen) > 1 else "")
        (read_objects if set(NEEDED) <= set(columns) else _read_epic)(found, rows)
        found.faults += filter(None, [cells.fault])


def _rows_below(found: LabelFile, cells: Cells, top: int, columns: list[str], tab: str) -> list[tuple[str, Any]]:
    """Return each row under the header, with its place. One that cannot be read is noted as a fault."""
    header_line = cells.rows[top][0]
    if twice := [name for name in columns if name and columns.count(name) > 1]:
        raise BadDataError(f"{found.name}, {tab}line {header_line}: `{twice[0]}` heads two columns. Keep one.")
    if Gap.FORMULA in cells.unread.get(header_line, {}).values():
        raise BadDataError(f"{found.name}, {tab}line {header_line}: a heading {Gap.FORMULA}.")
    body = {line: list[str]() for line in cells.unread if line > header_line} | dict(cells.rows[top + 1 :])
    rows, headless = [], set[str]()
    for line, row in sorted(body.items()):
        with found.row(place := f"{tab}line {line}"):
            for index, gap in cells.unread.get(line, {}).items():
                if columns[index] and (gap is Gap.FORMULA or columns[index] in _TIMES):
                    raise RowError(f"`{columns[index]}` {gap}")
            if any(row[len(columns) :]):
                raise RowError("it has more cells than the header. Put quotes around text that has a separator")
            headless.update(str(index + 1) for index, cell in enumerate(row) if cell and not columns[index])
            named = dict(zip(columns, map(without_apostrophe, row), strict=False))
            rows += [(place, ({"end_s": ""} if "end_s" in columns else {}) | named)] * any(row)
    found.remark_on_unread(f"{tab}the columns with no heading", headless)
    return rows


def _headed(cells: Cells) -> tuple[Cells, int] | None:
    for top, (_, row) in enumerate(cells.rows[:_HEADER_WITHIN_ROWS]):
        if any(set(needed) <= set(map(_column, row)) for needed in (NEEDED, _EPIC)):
            return cells, top
    return None


def read_lines(found: LabelFile, text: str) -> None:
    rows = []
    for line, written in enumerate(re.split(r"\r\n|\r|\n", text), start=1):
        with found.row(f"line {line}"):
            try:
                rows += [(f"line {line}", json.loads(written))] if written.strip() else []
            except (ValueError, RecursionError):
                raise RowError("it is not valid JSON. Write one object on each line") from None
    read_objects(found, rows)


def read_objects(found: LabelFile, rows: Iterable[tuple[str, Any]]) -> None:
    found.format, found.on_master_clock = "plain rows", True
    cleaned, blanks, columns = [], {}, set[str]()
    for place, row in rows:
        with found.row(place):
            if not isinstance(row, dict):
                raise RowError(f"it must be an object with {', '.join(NEEDED)}")
            if twice := [name for name, count in Counter(map(_column, row)).items() if name and count > 1]:
                raise RowError(f"two of its keys mean `{twice[0]}`. Keep one")
            columns.update(map(_column, row))
            cleaned.append((place, {_column(key): value for key, value in row.items() if value not in (None, "")}))
            blanks[place] = {
                "frame" if key == "spatial_frame" else key
                for key in _CAN_BE_CLEARED & {*map(_column, row)} - {*cleaned[-1][1]}
            }
    filled = {name for _, row in cleaned for name in row}
    if "end_s" not in columns and (ends := sorted(filter(_LIKE_AN_END.fullmatch, filled))):
        raise BadDataError(
            f"{found.name}: it has `{ends[0]}` and no `end_s`, so each label would be a moment. Give the ends in "
            "seconds under `end_s`, or add an empty `end_s` if they are moments."
        )
    if not columns >= {"id", *_LISTED_ONLY}:
        found.remark_on_unread("the columns that only egodata sets", filled.intersection(_LISTED_ONLY))
    # Beside 2.5, the comma in 1,250 is no decimal point.
    decimal_comma = not any("." in str(row.get(key)) for _, row in cleaned for key in _TIMES)
    for name in sorted(filled - {*_KNOWN, ""}):
        if meant := nearest(name, _KNOWN, cutoff=0.8):
            found.remarks.append(f"{found.name}: `{name}` is kept as an attribute. Was it meant as `{meant}`?")
    for place, row in cleaned:
        with found.row(place):
            draft = _draft(place, row, decimal_comma)
            found.drafts.append(replace(draft, blank=frozenset(blanks[place]), lacks_end="end_s" not in columns))


def _draft(place: str, row: dict[str, Any], decimal_comma: bool) -> Draft:
    times = {key: seconds(row[key], key, decimal_comma=decimal_comma) for key in _TIMES if key in row}
    fields: dict[str, Any] = {key: _column(str(row[key])) for key in _WORDS if key in row}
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
        fields["objects"] = tuple(filter(None, (_text(each).strip() for each in listed)))
    if own := {key: _text(value) for key, value in row.items() if key and key not in _KNOWN}:
        fields["attributes"] = own
    start, outlines = times.get("start_s"), []
    end = times.get("end_s", start)
    if "points" in row:
        points = tuple(number(each, "points") for each in re.findall(r"[^\s,;\[\]()]+", _text(row["points"])))
        outlines.append(Outline(start, end, points, {key: fields[key] for key in ("visibility",) if key in fields}))
    video, key = (_text(row[name]).strip() if name in row else None for name in ("capture", "id"))
    return Draft(place, video, start, end, fields, tuple(outlines), key=key)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _read_epic(found: LabelFile, rows: Sequence[tuple[str, dict[str, str]]]) -> None:
    """Its frame numbers count a nominal rate, so only its timestamps are read. Its narrators had done the task."""
    found.format, found.is_corpus = "EPIC-KITCHENS", True
    filled = {name for _, row in rows for name, cell in row.items() if cell}
    found.remark_on_unread("the columns", filled - {*_EPIC, *_KEPT_OF_EPIC, "all_nouns", "video_id", ""})
    for place, row in rows:
        with found.row(place):
            start, end = (seconds(row.get(key, ""), key) for key in _EPIC[:2])
            nouns = re.findall(r"[^\[\]'\", ][^\[\]'\",]*", row.get("all_nouns") or row.get("noun", ""))
            fields = {
                "layer": "subtask",
                "text": row.get("narration", ""),
                "objects": tuple(nouns),
                "attributes": {key: row[key] for key in _KEPT_OF_EPIC if row.get(key)},
                "hindsight": True,
            }
            found.drafts.append(Draft(place, row.get("video_id") or None, start, end, fields))
