"""Ego4D's narrations, which are moments, and its summaries. Each pass is a writer of its own."""

import re
from collections.abc import Iterator
from typing import Any

from egodata_assets.sources.labels.base import Draft, LabelFile, LabelFormat, LabelInput, seconds

_PASS = "narration_pass_"
_READ = {"narrations": {"timestamp_sec", "narration_text"}, "summaries": {"start_sec", "end_sec", "summary_text"}}


def _recognizes(source: LabelInput) -> bool:
    values = source.json
    videos = [values, *values.values()] if isinstance(values, dict) else []
    return any(isinstance(video, dict) and any(key.startswith(_PASS) for key in video) for video in videos)


def _read(source: LabelInput, labels: LabelFile) -> None:
    labels.is_corpus, values = True, source.json
    videos: dict[Any, Any] = {None: values} if any(key.startswith(_PASS) for key in values) else values
    unread = set[str]()
    for video, passes in videos.items():
        with labels.row(f"video {video}"):
            for name in (name for name in passes if name.startswith(_PASS)):
                _read_pass(labels, video, name, passes[name] or {})
                unread.update(_unread_keys(passes[name] or {}))
            unread.update(name for name in passes if not name.startswith(_PASS))
    labels.remark_on_unread("the keys", unread)


def _unread_keys(written: dict[str, Any]) -> Iterator[str]:
    yield from written.keys() - _READ.keys()
    for kind, keys in _READ.items():
        yield from (key for item in written.get(kind) or () if isinstance(item, dict) for key in item.keys() - keys)


def _read_pass(labels: LabelFile, video: str | None, name: str, written: dict[str, Any]) -> None:
    # Narrators have watched the clip, and summed it up, before they narrate it.
    common = {"hindsight": True, "attributes": {"pass": name.removeprefix(_PASS)}}
    where = f"{video}, {name}" if video else name
    for number, narration in enumerate(written.get("narrations") or (), start=1):
        with labels.row(place := f"{where}, narration {number}"):
            at = seconds(narration["timestamp_sec"], "timestamp_sec")
            fields = {"layer": "event", "kind": "narration", "text": narration["narration_text"].strip()}
            labels.drafts.append(Draft(place, video, at, at, fields | common))
    for number, summary in enumerate(written.get("summaries") or (), start=1):
        with labels.row(place := f"{where}, summary {number}"):
            start, end = (seconds(summary[key], key) for key in ("start_sec", "end_sec"))
            fields = {"layer": "episode", "kind": "summary", "text": summary["summary_text"].strip()}
            labels.drafts.append(Draft(place, video, start, end, fields | common))


FORMAT = LabelFormat(
    "Ego4D",
    (".json",),
    recognizes=_recognizes,
    read=_read,
    recognizes_head=lambda source: bool(re.search(r'"(narration_pass_\d|narration_text)"', source.head)),
)
