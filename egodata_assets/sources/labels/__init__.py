"""Readers of label files. A file's contents say what it is, whatever it is called."""

import json
import re
from fractions import Fraction
from typing import Any

from egodata_assets.core.documents import decode_text, encoding_of
from egodata_assets.core.errors import BadDataError
from egodata_assets.sources.labels import cvat, ego4d, label_studio, rows, subtitles
from egodata_assets.sources.labels.base import LabelFile

SUFFIXES = (".srt", ".vtt", ".xml", ".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".txt", ".xlsx", ".zip")
_MARKS = re.compile(
    r"^WEBVTT|\d\d[,.]\d{1,3} *-->|<annotations\b|\"(from_name|narration_pass_\d|narration_text)\"|start_timestamp"
    r"|annotations\.xml|start[\W_]+s\b.*\btext\b|\btext\b.*start[\W_]+s\b",
    re.IGNORECASE,
)


def holds_labels(name: str, head: bytes) -> bool:
    """A workbook cannot be told from its first bytes, and is no recording either way."""
    text = head.decode(encoding_of(head), "ignore")
    return name.lower().endswith((".srt", ".vtt", ".xlsx")) or _MARKS.search(text[:8192]) is not None


def read_labels(name: str, data: bytes, fps: Fraction | None = None) -> LabelFile:
    """`fps` is the frame rate of a Label Studio project."""
    found = LabelFile(name)
    if data.startswith(b"PK") and (inner := cvat.unzipped(name, data)):
        data = inner
    head = data[:4096].decode(encoding_of(data), "ignore").lstrip()
    if not head:
        raise BadDataError(f"{name}: it is empty. Export the labels again.")
    if head.startswith("<"):
        cvat.read(found, data)
    elif head.startswith(("{", "[")):
        _read_json(found, decode_text(name, data), fps)
    elif subtitles.has_cues(head) or name.lower().endswith((".srt", ".vtt")):
        subtitles.read(found, data)
    else:
        rows.read_table(found, data)
    if not (found.drafts or found.faults or found.works):
        raise BadDataError(
            " ".join([f"{name}: it holds no label.", *found.remarks, "Check that it is the right file."])
        )
    return found


def _read_json(found: LabelFile, text: str, fps: Fraction | None) -> None:
    try:
        values: Any = json.loads(text)
    except RecursionError:
        raise BadDataError(f"{found.name}: nested too deeply. Check that it is the right file.") from None
    except ValueError as error:
        if found.name.lower().endswith((".jsonl", ".ndjson")) or getattr(error, "msg", "") == "Extra data":
            rows.read_lines(found, text)
            return
        place = f", line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise BadDataError(f"{found.name}{place}: not valid JSON: {error}. Export the labels again.") from None
    if isinstance(values, list) and any(map(rows.is_row, values)):
        rows.read_objects(found, ((f"item {n}", each) for n, each in enumerate(values, start=1)))
    elif rows.is_row(values):
        rows.read_objects(found, [("line 1", values)])
    elif label_studio.is_export(values):
        label_studio.read(found, values, fps)
    elif ego4d.is_narration(values):
        ego4d.read(found, values)
    else:
        raise BadDataError(
            f"{found.name}: it is neither Label Studio's JSON export (not JSON-MIN), Ego4D's narrations, nor rows with "
            "`start_s`, `end_s` and `text`. Export it as one of those."
        )
