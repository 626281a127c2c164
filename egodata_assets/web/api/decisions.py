"""Records decisions, from whichever screen."""

from typing import Any

from pydantic import Field

from egodata_assets.capture import ledger
from egodata_assets.core.errors import EgodataError, explain
from egodata_assets.core.records.base import Record, is_name
from egodata_assets.operations.review import Decision, ReviewSession, Saved
from egodata_assets.pipeline import selection
from egodata_assets.pipeline.run import user_programs
from egodata_assets.review.history import Decided
from egodata_assets.review.live_queue import LiveQueue
from egodata_assets.review.queue import policy_of
from egodata_assets.web.routing import Router
from egodata_assets.web.site import Call

router = Router()


class Decisions(Record):
    """Decisions that were made in quick succession."""

    decisions: tuple[Decision, ...] = Field(max_length=2000)


class About(Record):
    """An episode, or with none the whole take."""

    capture: str
    episode: str | None = None


@router.post("/decide")
def decide(call: Call, decision: Decision) -> Saved:
    """Record one decision, and judge its capture again."""
    with call.site.writing:
        saved = _session(call).record(decision)
        _judge(call, [decision])
    return saved


@router.post("/decide/many")
def decide_many(call: Call, asked: Decisions) -> list[Saved | dict[str, str]]:
    """Record decisions in their order, and judge once. One that is refused stops no other, and gets its error."""
    session, results = _session(call), list[Saved | dict[str, str]]()
    with call.site.writing:
        for decision in asked.decisions:
            try:
                results.append(session.record(decision))
            except EgodataError as error:
                results.append({"error": explain(error)})
        _judge(call, [d for d, result in zip(asked.decisions, results, strict=True) if isinstance(result, Saved)])
    return results


@router.get("/review/requests")
def requests(call: Call, about: About) -> list[dict[str, Any]]:
    """Return the open requests for the review of an episode, or of any episode of a take."""
    waiting = call.site.shared(LiveQueue).requests.waiting(call.lake).get(about.capture)
    if not waiting or not is_name(about.capture) or not (state := ledger.current_state(call.lake, about.capture)[1]):
        return []
    spans = [(e.bounds.start_ns, e.bounds.end_ns) for e in state.episodes if e.id == about.episode]
    asked = [request for request in waiting if all(request.is_about(state.footage, *span) for span in spans)]
    return Decided(call.lake, state, policy_of(user_programs(), state.program), call.user).on_requests(asked)


def _session(call: Call) -> ReviewSession:
    return ReviewSession(call.lake, call.user, call.site.options.role, call.backlog, call.site.shared(LiveQueue))


def _judge(call: Call, decisions: list[Decision]) -> None:
    names = dict.fromkeys(decision.capture for decision in decisions if decision.of != "request")
    if names:
        call.process([selection.resolve(call.lake, name) for name in names])
