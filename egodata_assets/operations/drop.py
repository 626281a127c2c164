"""Leaves episodes out of every release on a person's word, and puts them back."""

from collections.abc import Sequence
from dataclasses import dataclass

from egodata_assets.capture import ledger, ties
from egodata_assets.capture.episodes.edits import Edits
from egodata_assets.core import decisions
from egodata_assets.core.errors import EgodataError, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import now
from egodata_assets.core.records.edits import Edit
from egodata_assets.core.records.state import CaptureState, Episode
from egodata_assets.core.records.time import Interval
from egodata_assets.operations.processing import Process
from egodata_assets.pipeline import staleness
from egodata_assets.pipeline.where import Matches
from egodata_assets.release import versions, withdrawals


@dataclass(frozen=True)
class Target:
    """One episode to drop or restore, or with no `episode` a capture that has none yet."""

    capture: str
    episode: str | None
    task: str | None
    changes: bool  # false if it is in that condition already


@dataclass(frozen=True)
class DropProposal:
    """What dropping or restoring a selection would change. Nothing is recorded until it is applied."""

    targets: list[Target]
    edits: list[tuple[str, Edit]]  # by capture, with no author yet
    releases: dict[str, list[str]]  # the built versions that have episodes to be dropped, with those episodes


def propose_drops(lake: Lake, chosen: Matches) -> DropProposal:
    """Work out what dropping the chosen episodes changes. A whole capture stays dropped however it is cut."""
    targets, edits = [], []
    for capture, (log, known) in _edits_and_episodes(lake, chosen).items():
        ids = chosen[capture]
        wanted = [episode for episode in known if ids is None or episode.id in ids]
        new = [episode for episode in wanted if not log.drops_of(episode)]
        targets += [Target(capture, episode.id, episode.task, episode in new) for episode in wanted]
        if ids is None:
            is_new = bool(new) or all(drop.bounds for drop in log.standing_drops.values())
            targets += [Target(capture, None, None, is_new)] * (not known)
            edits += [(capture, _edit(action="drop", footage=log.footage))] * is_new
            continue
        for episode in new:
            others = (other for other in known if other not in wanted and _whole(other).overlaps(episode.bounds))
            details = {"episode": episode.id, "bounds": episode.bounds, "footage": log.footage}
            edits.append((capture, _edit(action="drop", neighbours={o.id: _whole(o) for o in others}, **details)))
    return DropProposal(targets, edits, _releases_with(lake, [target for target in targets if target.changes]))


def _edits_and_episodes(lake: Lake, chosen: Matches) -> dict[str, tuple[Edits, list[Episode]]]:
    def read(capture: str) -> tuple[Edits, list[Episode]]:
        state = ledger.current_state(lake, capture)[1]
        return Edits.of(lake, capture, state.footage if state else None), _episodes(state)

    return lake.map_by(read, chosen)


def propose_restores(lake: Lake, chosen: Matches, *, by_name: bool = False) -> DropProposal:
    """Work out what restoring the chosen episodes changes. They are then safe from `--keep`.

    One that was never dropped counts only if it was chosen `by_name`, or a filter would exempt a whole dataset.
    """
    targets, edits = [], []
    for capture, (log, known) in _edits_and_episodes(lake, chosen).items():
        ids = chosen[capture]
        wanted = [episode for episode in known if ids is None or episode.id in ids]
        dropped = [episode for episode in wanted if log.drops_of(episode)]
        wanted = wanted if by_name and (ids is not None or not dropped) else dropped
        new = [e for e in wanted if e in dropped or not log.marked_if_restored(e).is_restored]
        still_needed = {number for episode in known if episode not in wanted for number in log.drops_of(episode)}
        ended = log.standing_drops if ids is None else {n for episode in dropped for n in log.drops_of(episode)}
        lifts = tuple(sorted(set(ended) - still_needed))
        targets += [Target(capture, episode.id, episode.task, episode in dropped) for episode in wanted]
        targets += [Target(capture, None, None, bool(lifts))] * (not known and bool(by_name or lifts))
        edits += [
            (
                capture,
                _edit(action="restore", episode=episode.id, bounds=episode.bounds, footage=log.footage, lifts=lifts),
            )
            for episode in new
        ]
        edits += [(capture, _edit(action="restore", lifts=lifts))] * bool(lifts and not new)
    return DropProposal(targets, edits, {})


def apply_drops(lake: Lake, process: Process, proposal: DropProposal, *, by: str, why: str) -> list[str]:
    """Record the proposed drops or restores. Return the copies of their footage, which now wait for a person."""
    by, why = decisions.require_author("A drop or a restore", by, why)
    captures = list(dict.fromkeys(capture for capture, _ in proposal.edits))
    with ledger.changing(lake, *captures):
        signed = ((one, edit.model_copy(update={"by": by, "why": why, "at": now()})) for one, edit in proposal.edits)
        ledger.append_each(lake, ((ledger.edits(capture), edit) for capture, edit in signed))
    copies = [
        capture for capture in withdrawals.propagate_restrictions(lake, may_defer=True) if capture not in captures
    ]
    process([*captures, *copies])
    return [copy for copy in copies if any(tie.kind == "drop" for tie in ties.ties_in_force(ties.history(lake, copy)))]


def refuse_if_outdated(lake: Lake, chosen: Matches) -> None:
    """Raise if an episode is chosen by an id that a pending upload or decision may give to other frames."""
    if waiting := [capture for capture in staleness.pending(lake) if chosen.get(capture) is not None]:
        raise EgodataError(f"The episodes of {some_of(waiting)} may change in the next run. Run `egodata run` first.")


def _edit(**details: object) -> Edit:
    return Edit.model_validate(details | {"by": "", "why": "", "at": now()})


def _whole(episode: Episode) -> Interval:
    return episode.bounds if ".cut" in episode.id else episode.trimmed_from or episode.bounds


def _episodes(state: CaptureState | None) -> list[Episode]:
    """Return all of a capture's episodes. Of one that a fault left out, only the id and the bounds are known."""
    if not state:
        return []
    known = [*state.episodes, *(dropped.episode for dropped in state.dropped)]
    ids = {episode.id for episode in known}
    faulty = ((item.episode, item.bounds) for item in state.left_out if item.episode not in ids)
    blank = {"first_step": 0, "steps": 0, "task": None, "outcome": "unknown"}
    return [*known, *(Episode.model_validate({"id": name, "bounds": span} | blank) for name, span in faulty if span)]


def _releases_with(lake: Lake, targets: Sequence[Target]) -> dict[str, list[str]]:
    captures, ids = {target.capture for target in targets}, {target.episode for target in targets}
    names = (name for name in versions.names(lake) if captures.intersection(versions.load_summary(lake, name).captures))
    plans = {str(name): versions.load(lake, name).record.result.plan for name in names}
    included = {
        name: [episode.id for episode in plan.episodes if (episode.part_of or episode.id) in ids]
        for name, plan in plans.items()
    }
    return {name: episodes for name, episodes in included.items() if episodes}
