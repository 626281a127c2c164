"""Words a capture's history for people. What they typed stays apart, in `detail` and `why`."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from egodata_assets.core.errors import counted
from egodata_assets.core.records.labels import Label
from egodata_assets.core.records.reviews import TAKEN_BACK
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.time import Interval, to_s
from egodata_assets.operations.trim import NO_REASON

type Event = dict[str, Any]

_TITLES = {
    "trim": "trimmed",
    "untrim": "took back the trim of",
    "drop": "dropped",
    "restore": "restored",
    "reword": "reworded the task",
    "labels": "changed the labels",
}
_PRIVACY = {
    "hide": "hid a part of the picture",
    "dismiss": "dismissed privacy findings",
    "mute": "muted the sound",
    "cut": "cut a stretch for privacy",
    "pass": "passed the redaction",
    "fail": "failed the redaction",
    "waive": "waived a privacy check",
    "take_back": "took back a privacy decision",
}
_SETTLED = {"accept": "let a held check pass", "reject": "rejected the take", "repeat": "asked for the take again"}
_TOGETHER_S = 5  # within which one person's grades are one decision


def in_words(events: Sequence[Event], states: Sequence[CaptureState], labels: Mapping[str, Label]) -> list[Event]:
    """Return a line for each decision, oldest first. A verdict has one only where it changes.

    `labels` are those that may be named, by id.
    """
    lines: list[Event] = []
    verdict = None
    for event in sorted(events, key=_when):
        if event["event"] == "verdict" and verdict == (verdict := event["what"]):
            continue
        title, detail = _worded(event)
        for public_id in {state.public_id for state in states} if event["event"] != "amendment" else ():
            detail = detail.replace(f"{public_id}.", "episode ")
        if event.get("of") == "label" and (label := labels.get(event["target"])):
            detail = f"“{label.title}”, {to_s(label.start_ns):.2f} to {to_s(label.end_ns):.2f} s"
        line = {key: event.get(key) for key in ("event", "by", "at", "release")} | {"title": title, "detail": detail}
        line["why"] = (
            None if event.get("why") in ("pass", "fail", NO_REASON) else event.get("why")
        )  # they stand for no note
        line["at_s"] = to_s(event["interval"]["start_ns"]) if event.get("interval") else None
        if lines and event["event"] == "review" and _are_one(lines[-1], line):
            lines[-1]["detail"] += f", {detail}"
        else:
            lines.append(line)
    return lines


def _when(event: Event) -> datetime:
    return datetime.fromisoformat(event["at"])


def _are_one(earlier: Event, later: Event) -> bool:
    is_alike = all(earlier[key] == later[key] for key in ("event", "title", "by", "why"))
    return is_alike and later["title"].startswith("graded") and (_when(later) - _when(earlier)).seconds < _TOGETHER_S


def _worded(event: Event) -> tuple[str, str]:
    kind, what = event["event"], event["what"]
    during = str(Interval.model_validate(event["interval"])) if event.get("interval") else ""
    match kind:
        case "upload":
            return f"uploaded {counted(len(event['files']), 'file')}{' again' * (event['revision'] > 1)}", what
        case "amendment":
            title = "corrected the manifest" if event["through"] == "amend" else "gave values for the manifest"
            return title, what.replace(" (in force)", "")
        case "rights":
            title = "granted rights" if event["action"] == "grant" else "withdrew rights"
            return title, what.partition(" ")[2]
        case "privacy":
            parts = (event["kind"], event["stream"], event["population"] or during)
            return _PRIVACY[event["action"]], ", ".join(filter(None, parts))
        case "review":
            return _review(event, during)
        case "verdict":
            return f"judged it: {what}", ""
        case "trim" | "untrim" | "drop" | "restore":
            return f"{_TITLES[kind]} {'it' if what.startswith('the whole') else 'an episode'}", what
    return (_TITLES[kind], what) if kind in _TITLES else (what, "")


def _review(event: Event, during: str) -> tuple[str, str]:
    check = event["check"].replace("_", " ")
    if event["overrules"]:
        return "took back a decision" if event["value"] == TAKEN_BACK else "overruled a decision", check
    if event["of"] == "episode":
        return f"graded episode {event['target'].rpartition('.')[2]}", f"{check}: {event['value']}"
    if event["of"] == "label":
        return f"{event['value']}ed a label", during
    return _SETTLED.get(event["disposition"], "decided on a held check"), check
