"""Answers what the player asks for as it goes: plots, and what it draws over the pictures."""

from collections import OrderedDict
from threading import Lock
from typing import Any

from pydantic import Field

from egodata_assets.capture import ledger
from egodata_assets.capture.hands.features import HANDS
from egodata_assets.core.errors import UsageError
from egodata_assets.core.records.base import Record, now
from egodata_assets.core.records.hands import Hands
from egodata_assets.core.records.rights import Right
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.time import Interval, to_ns, to_s
from egodata_assets.core.records.timeline import View
from egodata_assets.operations import overlays
from egodata_assets.operations.signals import Signals
from egodata_assets.pipeline import handoff, selection
from egodata_assets.pipeline.run import user_programs
from egodata_assets.web.api.media import cleared, settled_backlog
from egodata_assets.web.routing import Router
from egodata_assets.web.site import Call

router = Router()

_STEPS_PER_CHUNK, _TAKES_KEPT = 300, 8


class Take(Record):
    """A capture."""

    capture: str
    state: int | None = None  # that the page showed, so that the address changes when the answer may have


class Plotted(Take):
    """One group of signals, between two times."""

    group: str
    start_s: float = Field(ge=-(10**8), le=10**8)
    end_s: float = Field(ge=-(10**8), le=10**8)


class Chunk(Take):
    """The steps from one on, as many as are sent together."""

    first: int = Field(ge=0, le=10**9)


def signals_refusal(call: Call, state: CaptureState) -> str | None:
    """Return why a capture's signals may not be shown. Unlike its pictures, they need no redaction."""
    if state.id in call.backlog().stale or (state.eligibility.until and state.eligibility.until <= now()):
        return "it waits for a run. Run `egodata run`."
    if not {Right.RECORD, Right.RETAIN}.isdisjoint(state.eligibility.lapsed):
        return "the right to record or to retain it was withdrawn or has expired."
    return None


@router.get("/episode/signals")
def signals(call: Call, asked: Take) -> dict[str, Any]:
    """Return the groups of signals that can be plotted, and why any stream cannot."""
    found = _signals(call, asked.capture)
    groups = [{"key": g.key, "title": g.title, "about": g.about, "is_main": g.is_main} for g in found.groups()]
    return {"groups": groups, "not_plotted": found.not_plotted()}


@router.get("/episode/plots")
def plots(call: Call, asked: Plotted) -> dict[str, Any]:
    """Return one group's plots."""
    if to_ns(asked.end_s) <= to_ns(asked.start_s):
        raise UsageError("A plot must end after it starts.")
    window = Interval(start_ns=to_ns(asked.start_s), end_ns=to_ns(asked.end_s))
    return _signals(call, asked.capture).plots(asked.group, window)


@router.get("/episode/overlays")
def overlay_kinds(call: Call, asked: Take) -> dict[str, Any]:
    """Return where a take's hands come from, and the stretches in which something is hidden or muted."""
    state = cleared(call, asked.capture)
    hidden, grid = call.site.shared(_Masks).of(call, state), call.lake.pinned(state.records["view"], View).result.grid
    hands = call.lake.pinned(state.records[HANDS], Hands).result if HANDS in state.records else None
    return {
        "steps_per_chunk": _STEPS_PER_CHUNK,
        "hands": list(hands.methods.values()) if hands else [],
        "has_masks": bool(hidden.masks),
        "hidden": [
            {"text": text, "start_s": to_s(span.start_ns), "end_s": to_s(span.end_ns)}
            for text, span in hidden.stretches(grid)
        ],
    }


@router.get("/episode/overlays/chunk")
def overlay_chunk(call: Call, asked: Chunk) -> dict[str, Any]:
    """Return the hands and the masks of some steps."""
    state, steps = cleared(call, asked.capture), range(asked.first, asked.first + _STEPS_PER_CHUNK)
    masks = call.site.shared(_Masks).of(call, state).within(steps)
    return {"first": asked.first, "hands": overlays.hands_within(call.lake, state, steps), "masks": masks}


def _signals(call: Call, name: str) -> Signals:
    capture = selection.resolve(call.lake, name)
    settled_backlog(call, capture)
    state = ledger.current_state(call.lake, capture)[1]
    refusal = signals_refusal(call, state) if state else "it has not been judged. Run `egodata run`."
    if refusal or not state:
        raise handoff.RefusedError(f"{capture}: {refusal}")
    return Signals(call.lake, user_programs(), state)


class _Masks:
    """The masks of the takes that were played last, since working them out again for each chunk is slow."""

    def __init__(self) -> None:
        self._kept, self._lock = OrderedDict[object, overlays.Hidden](), Lock()

    def of(self, call: Call, state: CaptureState) -> overlays.Hidden:
        """Return a state's masks."""
        key = state.id, state.at
        hidden = self._kept.get(key) or overlays.hidden_in(call.lake, user_programs(), state)
        with self._lock:
            self._kept[key] = hidden
            if len(self._kept) > _TAKES_KEPT:
                self._kept.popitem(last=False)
        return hidden
