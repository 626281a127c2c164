"""Gathers a capture's logs into one list of who decided what, when and why."""

from collections.abc import Iterator, Sequence
from typing import Any

from egodata_assets.capture import ledger, ties
from egodata_assets.capture.ingest import custody
from egodata_assets.capture.ingest.overlay import AmendmentStatus
from egodata_assets.core.errors import counted
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.custody import Amendment, Revision
from egodata_assets.core.records.edits import Edit
from egodata_assets.core.records.labels import LabelBatch
from egodata_assets.core.records.privacy import PrivacyDecision
from egodata_assets.core.records.release_decisions import Approval, Rejection
from egodata_assets.core.records.reviews import RequestEntry, Review
from egodata_assets.core.records.rights import RightsDecision
from egodata_assets.core.records.state import CaptureState
from egodata_assets.operations.holdings import releases_with

_STILL_THERE = (AmendmentStatus.IN_FORCE, AmendmentStatus.UNCLEAR)


def history_of(lake: Lake, capture: str, states: Sequence[CaptureState]) -> list[dict[str, Any]]:
    """Return a capture's uploads, the decisions on it and its verdicts, oldest first."""
    events = [
        {
            "event": "upload",
            "revision": number,
            "what": revision.source,
            **revision.model_dump(mode="json", include={"at", "by", "files"}),
        }
        for number, revision in enumerate(lake.history(ledger.revisions(capture), Revision), start=1)
    ]
    events += _amendments(lake, capture)
    logs = {"capture": ledger.capture_rights(capture)}
    logs |= {
        scope: log_of(name)
        for scope, log_of in ledger.RIGHTS_OF.items()
        if states and (name := getattr(states[-1].manifest, scope))
    }
    for scope, log in logs.items():
        for decision in lake.history(log, RightsDecision):
            what = f"{decision.action} {', '.join(decision.rights)} for the {scope}"
            what += f", under {decision.reference}" if decision.reference else ""
            what += f", until {decision.expires:%Y-%m-%d %H:%M} UTC" if decision.expires else ""
            events.append({"event": "rights", "what": what, **decision.model_dump(mode="json")})
    for privacy in lake.history(ledger.privacy_decisions(capture), PrivacyDecision):
        what = " ".join(
            str(word)
            for word in (privacy.action, privacy.kind, privacy.stream, privacy.interval, privacy.population)
            if word
        )
        what = f"take back {', '.join(privacy.overrules)}" if privacy.action == "take_back" else what
        events.append({"event": "privacy", "what": what, **privacy.model_dump(mode="json")})
    batches = lake.history(ledger.labels(capture), LabelBatch)
    for batch in (batch for batch in batches if batch.labels or batch.retracts or batch.undoes):
        what = f"{len(batch.labels)} added, {len(batch.retracts)} retracted" + (
            f", from {batch.source.name}" if batch.source else ""
        )
        what += f", {len(batch.undoes)} taken back" * bool(batch.undoes)
        events.append({"event": "labels", "what": what, **batch.model_dump(mode="json", include={"by", "why", "at"})})
    for review in lake.history(ledger.reviews(capture), Review):
        what = f"{review.target}: {review.check} is {review.value}: {review.disposition}"
        events.append({"event": "review", "what": what, **review.model_dump(mode="json")})
    for edit in lake.history(ledger.edits(capture), Edit):
        events.append(
            {"event": edit.action, "what": _edited(edit), **edit.model_dump(mode="json", include={"by", "why", "at"})}
        )
    for tie in ties.history(lake, capture):
        what = f"{'took over a' if tie.restricts else 'freed from a'} {tie.kind} of a copy or another name"
        events.append({"event": "copy", "what": what, **tie.model_dump(mode="json", include={"by", "why", "at"})})
    events += [
        {
            "event": "verdict",
            "what": str(state.disposition),
            "why": state.reason,
            **state.model_dump(mode="json", include={"at", "revision", "disposition"}),
        }
        for state in states
    ]
    return sorted(events, key=lambda event: event["at"])


def request_events(lake: Lake, capture: str) -> Iterator[dict[str, Any]]:
    """Yield each time that somebody sent the capture's episodes to review, or took that back."""
    for entry in lake.history(ledger.REVIEW_REQUESTS, RequestEntry):
        count = sum(episode.capture == capture for episode in entry.episodes)
        if count and entry.action in ("send", "take_back"):
            what = (
                f"sent {counted(count, 'episode')} to review"
                if entry.action == "send"
                else "took a request for review back"
            )
            yield {"event": "request", "what": what, **entry.model_dump(mode="json", include={"by", "why", "at"})}


def release_events(lake: Lake, capture: str) -> Iterator[dict[str, Any]]:
    """Yield what was decided about each version that has the capture."""
    for name, summary in releases_with(lake, [capture]).items():
        approval, rejection = lake.read(name.approval, Approval), lake.read(name.rejection, Rejection)
        decided: list[tuple[str, Record | None]] = [("approved", approval), ("rejected", rejection)]
        decided += [("published", copy) for copy in summary.copies if copy.is_verified]
        decided += [("recalled", recall) for recall in summary.recalls]
        for what, record in decided:
            if record:
                attribution = record.model_dump(mode="json", include={"by", "why", "at"})
                yield {"event": "release", "what": f"{what} {name}", "release": str(name), **attribution}


def _edited(edit: Edit) -> str:
    if edit.wordings:
        sides = (edit.replaces, dict.fromkeys(edit.wordings.values()))
        return " to ".join(", ".join(f"“{task}”" for task in side) for side in sides)
    return ", ".join(str(part) for part in (edit.episode or "the whole capture", edit.kept or edit.bounds) if part)


def _amendments(lake: Lake, capture: str) -> Iterator[dict[str, Any]]:
    """Yield each amendment with what has become of its values. One about an episode has that episode's key too."""
    changes = custody.load(lake, capture).changes
    for number, amendment in enumerate(lake.history(ledger.amendments(capture), Amendment), start=1):
        own_changes = [change for change in changes if change.amendment == number]
        descriptions = [
            f"{change.key}={'' if change.value is None else change.value} ({change.fate}"
            + (f", as {change.key_now})" if change.key_now != change.key and change.fate in _STILL_THERE else ")")
            for change in own_changes
        ]
        descriptions += [f"{right}: {'yes' if allowed else 'no'}" for right, allowed in amendment.rights.items()]
        descriptions += [
            f"not understood: {message}" for message in dict.fromkeys(doubt.message for doubt in amendment.doubts)
        ]
        descriptions += ["settles what a sheet left unclear"] * bool(amendment.settles)
        fates = {change.key: {"fate": str(change.fate), "key_now": change.key_now} for change in own_changes}
        yield {
            "event": "amendment",
            "what": ", ".join(descriptions),
            **amendment.model_dump(mode="json"),
            "fates": fates,
        }
