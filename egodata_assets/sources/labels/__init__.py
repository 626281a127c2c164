"""Readers of label files. A file's contents say what it is, whatever it is called."""

import json
import re
from fractions import Fraction
from itertools import chain
from typing import Any

from egodata_assets.core.documents import decode_text, encoding_of
from egodata_assets.core.errors import BadDataError, counted, some_of
from egodata_assets.sources.labels import archives, cvat, ego4d, label_studio, rows, subtitles
from egodata_assets.sources.labels.base import LabelFile

SUFFIXES = archives.SUFFIXES
_MARKS = re.compile(
    r"^WEBVTT|\d\d[,.]\d{1,3} *-->|<annotations\b|\"(from_name|narration_pass_\d|narration_text)\"|start_timestamp"
    r"|start[\W_]+s\b.*\btext\b|\btext\b.*start[\W_]+s\b",
    re.IGNORECASE,
)


def holds_labels(name: str, head: bytes) -> bool:
    """A workbook cannot be told from its first bytes, and is no recording either way."""
    if name.lower().endswith((".srt", ".vtt", ".xlsx")):
        return True
    if head.startswith(b"PK") and name.lower().endswith(".zip"):
        files = archives.first_files(head)
        return any(holds_labels(path, data) for path, data in files if path.lower().endswith(SUFFIXES))
    return _MARKS.search(head.decode(encoding_of(head), "ignore")[:8192]) is not None


def read_labels(name: str, data: bytes, fps: Fraction | None = None) -> LabelFile:
    """`fps` is the frame rate of a Label Studio project."""
    archive = archives.unpack(name, data)
    return _read_archive(name, archive, fps) if archive else _read_file(name, data, fps)


def _read_archive(name: str, archive: archives.Archive, fps: Fraction | None) -> LabelFile:
    """One file that cannot be read is a fault, and the others go on."""
    members, faults, others = dict[str, LabelFile](), list(archive.faults), list(archive.others)
    for path, data in archive.files:
        if path in members:
            faults.append(f"{name}/{path}: the ZIP has two files of this name. Rename one.")
        elif path.lower().endswith(".txt") and not holds_labels(path, data):  # a note to whoever opens it
            others.append(path)
        else:
            try:
                members[path] = _read_file(f"{name}/{path}", data, fps)
            except BadDataError as error:
                faults.append(str(error))
    drafts, works = (each.drafts for each in members.values()), (each.works for each in members.values())
    formats = ", ".join(dict.fromkeys(member.format for member in members.values()))
    found = LabelFile(name, formats, [*chain(*drafts)], [*chain(*works)], faults, members=members)
    found.on_master_clock = any(member.on_master_clock for member in members.values())
    found.is_corpus = any(member.is_corpus for member in members.values())
    if others:
        listed = some_of(sorted(others, key=lambda path: (archives.is_clutter(path), path.count("/"), path)), 10)
        found.remarks.append(f"{name}: passed over {counted(len(others), 'file')} with no labels: {listed}.")
    if not members:
        said = faults[:5] or [f"{name}: it holds no label file. Check that it is the right file."]
        raise BadDataError(" ".join([*said, *found.remarks]))
    for member in members.values():
        found.faults += member.faults
        found.remarks += member.remarks
        member.faults, member.remarks = found.faults, found.remarks  # so that what an import notes is reported too
    return found


def _read_file(name: str, data: bytes, fps: Fraction | None) -> LabelFile:
    found = LabelFile(name)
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
            "`start_s` and `text`. Export it as one of those."
        )
