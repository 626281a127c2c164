"""A studio's session manifest, put into the capture manifest's terms."""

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
BRANCHES = "counterfactuals"  # in an original's `provenance.settings`, their ids


def is_session(name: str, text: str) -> bool:
    """One whose JSON is broken goes by its text, so that it is still seen as a session."""
    signs = ("master_clock", "tick_hz", ACTIONS) if name.lower() == "session.json" else ("master_clock",)
    if not any(f'"{sign}"' in text for sign in signs):
        return False
    try:
        values = json.loads(text)
    except (ValueError, RecursionError):
        return True
    return isinstance(values, dict) and any(sign in values for sign in signs)


def as_manifest(session: Document) -> Document:
    given = dict(session.values)
    clock = given.pop("master_clock", "engine_tick")
    if "tick" not in str(clock).lower():
        raise BadDataError(
            f"{session.place(('master_clock',))}: `master_clock` is {clock!r}, but rows are joined on their tick. "
            "Write `engine_tick`."
        )
    video = given.pop(VIDEO, None)
    video = dict(video) if isinstance(video, dict) else {"path": video}
    engine = {
        "tick_hz": given.pop("tick_hz", None),
        **{key: video.pop(key, None) for key in ("fps", "pts_to_tick", "delay_ms")},
    }
    streams: dict[str, Any] = {VIDEO: video} | {
        name: given.pop(name) for name in LOGS if _names_a_file(given.get(name))
    }
    if _names_a_log(given.get(REPLAY)):
        streams[REPLAY] = given.pop(REPLAY)
    if isinstance(views := given.get("views"), dict) and all(map(_names_a_file, views.values())):
        streams |= given.pop("views")
    folders = [kind for kind in LOSSLESS_KINDS if isinstance(given.get(kind), dict) and "path" in given[kind]]
    streams |= {kind: given.pop(kind) for kind in folders}
    values: dict[str, Any] = {"engine": engine, "streams": streams, "extra": {}}
    lines: dict[KeyPath, int] = dict(session.lines)
    for name, source in streams.items():
        source = source if isinstance(source, dict) else {"path": source}
        known = ("path", "sha256", "size_bytes", "origin")
        streams[name] = {key: value for key, value in source.items() if key in known}
        streams[name] |= {"kind": name, "fps": engine["fps"] or engine["tick_hz"]} if name in folders else {}
        if own := {key: value for key, value in source.items() if key not in known}:
            values["extra"][name] = own
        lines[("streams", name)] = session.lines.get((name,), 1)
    lines[("engine",)] = session.lines.get((VIDEO,), 1)
    lines[("engine", "tick_hz")] = session.lines.get(("tick_hz",), 1)
    for written, value in given.items():
        key = manifest_key(written)
        # The rest is the studio's own, and so is a plain key that holds a structure of theirs.
        ours = key in Manifest.model_fields and key not in values and not isinstance(value, dict)
        ours = ours and (key not in ("episodes", "events") or isinstance(value, list))
        ours = ours or (key == "provenance" and isinstance(value, dict) and "kind" in value)
        (values if ours else values["extra"])[key] = value
        lines[(key,)] = session.lines.get((written,), 1)
    return Document(session.name, values, lines)


def _names_a_log(value: object) -> bool:
    """An engine's own recording, as in `"replay": "match.dem"`, is none."""
    path = value.get("path") if isinstance(value, dict) else value
    return isinstance(path, str) and path.lower().endswith((".jsonl", ".ndjson"))


def _names_a_file(value: object) -> bool:
    """`"camera": "first_person"` does not."""
    return (
        "path" in value
        if isinstance(value, dict)
        else isinstance(value, str) and bool(re.search(r"\.[A-Za-z]\w*$", value))
    )
