"""Answers the episode screen, and the player wherever it is shown."""

from typing import Any

from egodata_assets.capture import ledger
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.state import CaptureState
from egodata_assets.pipeline import handoff, selection
from egodata_assets.pipeline.run import CaptureRun, user_programs
from egodata_assets.web.api.episode_details import details_of
from egodata_assets.web.api.episode_timeline import timeline_of
from egodata_assets.web.api.playback import signals_refusal
from egodata_assets.web.routing import Router
from egodata_assets.web.site import Call

router = Router()

_RUNS_TO_CATCH_UP = 3  # other reviewers may decide during each


class Shown(Record):
    """One episode, or with none the whole take."""

    capture: str
    episode: str | None = None
    kind: str | None = None  # of the review queue's item, which is brought up to date first


@router.get("/episode")
def episode(call: Call, asked: Shown) -> dict[str, Any]:
    """Return what the player and the tools show, with why it may not be seen or labelled, if so."""
    capture = selection.resolve(call.lake, asked.capture)
    for _ in range(_RUNS_TO_CATCH_UP):
        if capture not in call.backlog().stale:
            break
        with call.site.writing:  # which also waits for a decision that is being recorded
            if asked.kind and capture in call.backlog().stale:
                call.process([capture])
    number, state = ledger.current_state(call.lake, capture)
    if state is None:
        raise EgodataError(f"{capture} has not been judged. Run `egodata run`.")
    unseen, unlabelled = _refusals(call, state)
    run = CaptureRun(call.lake, user_programs(), capture)
    refusal = unseen or (unlabelled if asked.kind in ("episode", "labels") else None)
    has_only_signals = unseen and state.duration_ns and not signals_refusal(call, state)
    return details_of(run, state, asked.episode, call.user, may_see=not unseen) | {
        "capture": capture,
        "state": number,
        "refusal": refusal and f"{capture}: {refusal}",
        "unseen": unseen,
        "unlabelled": unlabelled,
        "without_pictures": timeline_of(call.lake, state, asked.episode)[0] if has_only_signals else None,
    }


def _refusals(call: Call, state: CaptureState) -> tuple[str | None, str | None]:
    """Return why a capture may not be seen, and why it may not be labelled."""
    backlog = call.backlog()
    try:
        handoff.cleared_for_viewing(call.lake, state.id, backlog)
    except handoff.RefusedError as error:
        return str(error), str(error)
    try:
        handoff.open_to_labels(call.lake, user_programs(), backlog, state.id)
    except handoff.RefusedError as error:
        return None, str(error)
    return None, None
