"""Converts a game studio's session manifest into a capture manifest."""

import json
import re
from typing import Any

from egodata_assets.core.documents import Document, KeyPath
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.records.manifest import Manifest, manifest_key
from egodata_assets.sources.readers.image_sequences import LOSSLESS_KINDS

VIDEO = "video"
ACTIONS = "actions"
LOGS = (ACTIONS, "state", "events", "telemetry", "camera", "objects")
SPARSE_LOGS = ("events", "objects")  # any number of rows on a tick
REPLAY = "replay"  # the state of a second run, which was given only the seed and the logged actions
FRAME_DIGEST = "frame_digest"  # of the raw frame, in the state and in its replay
BRANCHES = "counterfactuals"  # the key of an original's `provenance.settings` that lists its counterfactuals' ids


def is_session(name: str, text: str) -> bool:
    """Return whether a file is a session manifest. Invalid JSON is judged by its text, so that it is still reported."""
    markers = ("master_clock", "tick_hz", ACTIONS) if name.lower() == "session.json" else ("master_clock",)
    if not any(f'"{marker}"' in text for marker in markers):
        return False
    try:
        values = json.loads(text)
    except (ValueError, RecursionError):
        return True
    return isinstance(values, dict) and any(marker in values for marker in markers)


def as_manifest(session: Document) -> Document:
    """Convert a session to a capture manifest, keeping line numbers for errors. Unknown keys go under `extra`."""
    remaining = dict(session.values)
    clock = remaining.pop("master_clock", "engine_tick")
    if "tick" not in str(clock).lower():
        raise BadDataError(
            f"{session.place(('master_clock',))}: `master_clock` is {clock!r}, but rows are joined on their tick. "
            "Write `engine_tick`."
        )
    video = remaining.pop(VIDEO, None)
    video = dict(video) if isinstance(video, dict) else {"path": video}
    engine = {
        "tick_hz": remaining.pop("tick_hz", None),
        **{key: video.pop(key, None) for key in ("fps", "pts_to_tick", "delay_ms")},
    }
    streams: dict[str, Any] = {VIDEO: video} | {
        name: remaining.pop(name) for name in LOGS if _names_a_file(remaining.get(name))
    }
    if _names_a_log(remaining.get(REPLAY)):
        streams[REPLAY] = remaining.pop(REPLAY)
    if isinstance(views := remaining.get("views"), dict) and all(map(_names_a_file, views.values())):
        streams |= remaining.pop("views")
    folders = [kind for kind in LOSSLESS_KINDS if isinstance(remaining.get(kind), dict) and "path" in remaining[kind]]
    streams |= {kind: remaining.pop(kind) for kind in folders}
    values: dict[str, Any] = {"engine": engine, "streams": streams, "extra": {}}
    lines: dict[KeyPath, int] = dict(session.lines)
    for name, source in streams.items():
        source = source if isinstance(source, dict) else {"path": source}
        stream_keys = ("path", "sha256", "size_bytes", "origin")
        streams[name] = {key: value for key, value in source.items() if key in stream_keys}
        streams[name] |= {"kind": name, "fps": engine["fps"] or engine["tick_hz"]} if name in folders else {}
        if extra_keys := {key: value for key, value in source.items() if key not in stream_keys}:
            values["extra"][name] = extra_keys
        lines[("streams", name)] = session.lines.get((name,), 1)
    lines[("engine",)] = session.lines.get((VIDEO,), 1)
    lines[("engine", "tick_hz")] = session.lines.get(("tick_hz",), 1)
    for original_key, value in remaining.items():
        key = manifest_key(original_key)
        # A key that shares a manifest key's name but holds another structure is the studio's, and goes under `extra`.
        is_manifest_key = key in Manifest.model_fields and key not in values and not isinstance(value, dict)
        is_manifest_key = is_manifest_key and (key not in ("episodes", "events") or isinstance(value, list))
        is_manifest_key = is_manifest_key or (key == "provenance" and isinstance(value, dict) and "kind" in value)
        (values if is_manifest_key else values["extra"])[key] = value
        lines[(key,)] = session.lines.get((original_key,), 1)
    return Document(session.name, values, lines)


def _names_a_log(value: object) -> bool:
    """Return whether a value names a JSONL file. An engine's own replay, such as `match.dem`, is not a log."""
    path = value.get("path") if isinstance(value, dict) else value
    return isinstance(path, str) and path.lower().endswith((".jsonl", ".ndjson"))


def _names_a_file(value: object) -> bool:
    """Return whether a value names a file, unlike the `first_person` in `"camera": "first_person"`."""
    return (
        "path" in value
        if isinstance(value, dict)
        else isinstance(value, str) and bool(re.search(r"\.[A-Za-z]\w*$", value))
    )
