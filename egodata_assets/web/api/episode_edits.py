"""Takes the edits of one episode: its bounds, its task, its outcome, and whether it is dropped."""

from typing import Any, Literal

from egodata_assets.capture import ledger
from egodata_assets.core.errors import EgodataError, UsageError
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.manifest import Outcome
from egodata_assets.core.records.state import CaptureState, Episode
from egodata_assets.core.records.time import to_s
from egodata_assets.operations import drop, rewording, trim
from egodata_assets.operations.outcomes import set_outcome
from egodata_assets.pipeline import handoff, selection
from egodata_assets.pipeline.run import user_programs
from egodata_assets.pipeline.where import Matches
from egodata_assets.web.routing import Router
from egodata_assets.web.site import Call

router = Router()


class Edited(Record):
    """An episode as the page showed it, or with none the whole capture."""

    capture: str
    state: int
    episode: str | None = None
    why: str = ""


class Bounds(Edited):
    """New bounds. An edge that is not given stays."""

    start_s: float | None = None
    end_s: float | None = None


class Dropping(Edited):
    """A drop, or its undoing."""

    action: Literal["drop", "restore"]


class Task(Edited):
    """A new wording in place of one that the episode has."""

    old: str
    task: str


class NewOutcome(Edited):
    """An episode's outcome."""

    outcome: Outcome


@router.post("/episode/idle")
def idle(call: Call, asked: Edited) -> dict[str, Any]:
    """Return the bounds that `egodata trim` proposes, or why it proposes none. Nothing is recorded."""
    proposal = trim.propose_trims(call.lake, _chosen(call, asked)[1], by_name=True)
    if not proposal.trims:
        return {"bounds": None, "why_not": next(iter(proposal.left_alone), "It has no idle start or end.")}
    kept = proposal.trims[0].after
    return {"bounds": {"start_s": to_s(kept.start_ns), "end_s": to_s(kept.end_ns)}, "why_not": None}


@router.post("/episode/trim")
def set_bounds(call: Call, asked: Bounds) -> dict[str, Any]:
    """Trim an episode to given bounds. With none, take its trim back."""
    with call.site.writing:
        chosen = _chosen(call, asked)[1]
        if asked.start_s is None and asked.end_s is None:
            proposal = trim.propose_trims(call.lake, chosen, undo=True, by_name=True)
        else:
            proposal = trim.propose_bounds(call.lake, chosen, asked.start_s, asked.end_s)
        if not proposal.trims:
            raise UsageError("Nothing was changed: it has these bounds already.")
        trim.apply_trims(call.lake, call.process, proposal.trims, by=call.user, why=asked.why.strip() or None)
    return {}


@router.post("/episode/drop/preview")
def preview_drop(call: Call, asked: Dropping) -> dict[str, Any]:
    """Return the built versions that a drop would keep from being approved or published."""
    return {"releases": list(_drop_proposal(call, asked).releases)}


@router.post("/episode/drop")
def drop_or_restore(call: Call, asked: Dropping) -> dict[str, Any]:
    """Drop an episode or a capture, or restore it. Return the copies of its footage that are left out with it."""
    with call.site.writing:
        proposal = _drop_proposal(call, asked)
        if not any(target.changes for target in proposal.targets):
            raise UsageError(f"Nothing was changed: it is {'dropped' if asked.action == 'drop' else 'kept'} already.")
        return {"copies": drop.apply_drops(call.lake, call.process, proposal, by=call.user, why=asked.why)}


@router.post("/episode/task")
def reword(call: Call, asked: Task) -> dict[str, Any]:
    """Give one episode another task."""
    with call.site.writing:
        proposal = rewording.propose_task(call.lake, _chosen(call, asked)[1], asked.task, [asked.old])
        if not proposal.captures:
            same = "It has this task already, or another than the one that was shown."
            raise UsageError(f"Nothing was changed. {next(iter(proposal.left_alone), same)}")
        rewording.apply_task(call.lake, call.process, proposal, by=call.user, why=asked.why.strip() or trim.NO_REASON)
    return {}


@router.post("/episode/outcome")
def outcome(call: Call, asked: NewOutcome) -> dict[str, Any]:
    """Set one episode's outcome."""
    with call.site.writing:
        state, _ = _chosen(call, asked)
        if not (episode := _episode_in(state, asked.episode)):
            raise UsageError("Choose an episode first.")
        if episode.outcome is asked.outcome:
            raise UsageError("Nothing was changed: it has this outcome already.")
        if episode.bounds_from == "labels":
            handoff.open_to_labels(call.lake, user_programs(), call.backlog(), state.id)
        why = asked.why.strip() or trim.NO_REASON
        set_outcome(call.lake, state, episode, asked.outcome, by=call.user, role=call.site.options.role, why=why)
        call.process([state.id])
    return {}


def _drop_proposal(call: Call, asked: Dropping) -> drop.DropProposal:
    chosen = _chosen(call, asked)[1]
    if asked.action == "drop":
        return drop.propose_drops(call.lake, chosen)
    return drop.propose_restores(call.lake, chosen, by_name=True)


def _chosen(call: Call, asked: Edited) -> tuple[CaptureState, Matches]:
    """Return the latest state, if the episode is still the frames that the page showed."""
    capture = selection.resolve(call.lake, asked.capture)
    chosen: Matches = {capture: None if asked.episode is None else frozenset([asked.episode])}
    drop.refuse_if_outdated(call.lake, chosen)
    state = ledger.current_state(call.lake, capture)[1]
    shown = call.lake.read(call.lake.numbered(ledger.states(capture), max(asked.state, 0)), CaptureState)
    if not state or not shown or _frames_of(state, asked.episode) != _frames_of(shown, asked.episode):
        raise EgodataError("Somebody has changed it since it was shown, so nothing was saved. Look at it again.")
    if asked.episode and not _frames_of(state, asked.episode)[1]:
        raise UsageError(f"{capture} has no episode {asked.episode!r}.")
    return state, chosen


def _episode_in(state: CaptureState, name: str | None) -> Episode | None:
    every = (*state.episodes, *(dropped.episode for dropped in state.dropped))
    return next((episode for episode in every if episode.id == name), None)


def _frames_of(state: CaptureState, name: str | None) -> tuple[str | None, object]:
    bounds = {item.episode: item.bounds for item in state.left_out} | {e.id: e.bounds for e in state.episodes}
    return state.footage, bounds.get(name or "")
