"""Gives chosen episodes another task, and leaves the other episodes of their captures as they are."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial

from egodata_assets.capture.annotations.builder import annotations_of
from egodata_assets.capture.episodes.parts import whole_id
from egodata_assets.capture.ingest.amend import Overrides, amend
from egodata_assets.core import decisions
from egodata_assets.core.errors import UsageError
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.labels import Label, Layer, Role
from egodata_assets.core.records.state import CaptureState, Episode
from egodata_assets.operations.edit_targets import current_states
from egodata_assets.operations.processing import Process
from egodata_assets.operations.tasks import record_wordings
from egodata_assets.pipeline.where import Matches

NO_TASK = ""

_INSTRUCTION = (Layer.TASK, Role.INPUT)
_WAITS = "It waits for a run. Run `egodata run` first."
_UNREAD = "Its task shows only once it is no longer held or left out."
_SHARED = "A label or its dataset gives this task to other episodes of its capture too. Choose those as well."
_PARTLY = "Only a part of it has no task. Give that part one with a label."


@dataclass
class TaskProposal:
    """What a new task would change. Nothing is recorded until it is applied."""

    episodes: list[tuple[str, str | None]] = field(default_factory=list)  # each with its capture
    other_parts: int = 0  # of those, which were not chosen: the parts that a privacy cut leaves share their task
    left_alone: Counter[str] = field(default_factory=Counter)  # by the reason
    wordings: dict[str, dict[str, str]] = field(default_factory=dict)  # by capture, where a wording goes altogether
    amendments: dict[str, Overrides] = field(default_factory=dict)  # by capture, where others keep it

    @property
    def captures(self) -> list[str]:
        """Return the captures that change."""
        return list(self.wordings | self.amendments)


def propose_task(lake: Lake, chosen: Matches, new: str, old: Collection[str]) -> TaskProposal:
    """Propose `new` in place of the `old` wordings of the chosen episodes."""
    if not (new := new.strip()):
        raise UsageError("The new task is empty. Give its words.")
    states, waiting = current_states(lake, chosen)
    proposal = TaskProposal(left_alone=Counter(_WAITS for capture in waiting for _ in chosen[capture] or [capture]))
    for capture, state in states.items():
        if state.episodes or state.dropped:
            _propose_for_episodes(lake, proposal, state, chosen[capture], new, set(old) - {new})
        else:
            _propose_for_take(proposal, state, chosen[capture], new, set(old) - {new})
    return proposal


def apply_task(lake: Lake, process: Process, proposal: TaskProposal, *, by: str, why: str) -> None:
    """Record a proposal, and bring its captures up to date."""
    by, why = decisions.require_author("A new wording", by, why)
    amend(lake, proposal.amendments, by, why)
    record_wordings(lake, proposal.wordings, by, why)
    process(proposal.captures)


def _propose_for_take(
    proposal: TaskProposal, state: CaptureState, ids: Collection[str] | None, new: str, old: set[str]
) -> None:
    """Reword a capture that has no episodes. A manifest's task would replace a dataset's, which nobody has seen."""
    stated = state.manifest.task or NO_TASK
    if ids or (state.is_imported and not stated):
        proposal.left_alone[_UNREAD] += len(ids or [state.id])
    elif stated in old:
        proposal.episodes.append((state.id, None))
        if stated:
            proposal.wordings[state.id] = {stated: new}
        else:
            proposal.amendments[state.id] = Overrides({"task": new})


def _propose_for_episodes(
    lake: Lake, proposal: TaskProposal, state: CaptureState, ids: Collection[str] | None, new: str, old: set[str]
) -> None:
    every = [*state.episodes, *(drop.episode for drop in state.dropped)]
    known = {episode.id for episode in every}
    wholes = {whole_id(episode) for episode in every if ids is None or episode.id in ids}
    # The task of an episode that is left out is not known, and may be the same.
    has_unread = any(item.episode not in known and item.check != "privacy" for item in state.left_out)
    labels = (
        [item.label for item in annotations_of(lake, state).labels if item.is_usable] if state.labelled.labels else []
    )
    is_amendable = partial(_is_amendable, [label for label in labels if (label.layer, label.role) == _INSTRUCTION])
    changed: dict[str, None] = {}
    refused = dict.fromkeys(set(ids or ()) - known, _UNREAD)
    for wording in sorted(old):
        having = [episode for episode in every if wording in _tasks(episode)]
        picked = [episode for episode in having if whole_id(episode) in wholes]
        if len(picked) < len(having):  # one that a label gives its task must not keep the others from theirs
            fixed = {whole_id(part) for part in every if whole_id(part) in wholes and not is_amendable(part, wording)}
            stuck = (episode.id for episode in picked if whole_id(episode) in fixed and episode.id in (ids or ()))
            refused |= dict.fromkeys(stuck, _SHARED if wording else _PARTLY)
            picked = [episode for episode in picked if whole_id(episode) not in fixed]
        if not (asked := [episode.id for episode in picked if ids is None or episode.id in ids]):
            continue
        entries = set(map(whole_id, picked))
        are_amendable = all(is_amendable(part, wording) for part in every if whole_id(part) in entries)
        spares_unread = has_unread and are_amendable and bool(state.manifest.episodes)
        if wording and len(picked) == len(having) and not spares_unread:
            proposal.wordings.setdefault(state.id, {})[wording] = new
        elif keys := _keys_of(state, picked, wording, every, is_amendable=are_amendable):
            amendment = Overrides(dict.fromkeys(keys, new))
            proposal.amendments[state.id] = proposal.amendments.get(state.id, Overrides()) | amendment
        else:
            refused |= dict.fromkeys(asked, _PARTLY)
            continue
        changed |= dict.fromkeys(episode.id for episode in picked)
    proposal.episodes += [(state.id, episode) for episode in changed]
    proposal.other_parts += len(changed.keys() - ids) if ids is not None else 0
    proposal.left_alone.update(refused.values())


def _tasks(episode: Episode) -> tuple[str, ...]:
    return (episode.task or NO_TASK, *episode.later_tasks.values())


def _is_amendable(instructions: list[Label], episode: Episode, wording: str) -> bool:
    """Return whether a task in its manifest entry would replace this wording, and nothing else."""
    bounds = episode.bounds
    is_labelled = any(label.start_ns < bounds.end_ns and bounds.start_ns < label.end_ns for label in instructions)
    return _tasks(episode) == (wording,) and episode.bounds_from != "labels" and not is_labelled


def _keys_of(
    state: CaptureState, picked: list[Episode], wording: str, every: list[Episode], *, is_amendable: bool
) -> list[str]:
    """Return the manifest keys that give just these episodes a task, if any do."""
    is_all_without = not wording and all(episode in picked for episode in every if not episode.task)
    if is_all_without and not (state.is_imported and any(any(_tasks(episode)) for episode in every)):
        return ["task"]  # labels and an episode's own task outweigh it, but a dataset's does not
    names = (whole_id(episode).removeprefix(f"{state.public_id}.") for episode in picked)
    return [f"episodes.{name}.task" for name in names] if is_amendable else []
