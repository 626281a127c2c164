"""Gives chosen episodes another task, and leaves the other episodes of their captures as they are."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from egodata_assets.capture.ingest.amend import Overrides, amend
from egodata_assets.core import decisions
from egodata_assets.core.errors import EgodataError, UsageError, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.state import CaptureState, Episode
from egodata_assets.operations.edit_targets import current_states
from egodata_assets.operations.processing import Process
from egodata_assets.operations.tasks import record_wordings
from egodata_assets.pipeline.where import Matches

NO_TASK = ""


@dataclass
class TaskProposal:
    """What a new task would change. Nothing is recorded until it is applied."""

    episodes: Counter[str] = field(default_factory=Counter)  # by the wording that they lose
    wordings: dict[str, dict[str, str]] = field(default_factory=dict)  # by capture, where a wording goes altogether
    amendments: dict[str, Overrides] = field(default_factory=dict)  # by capture, where others keep it

    @property
    def captures(self) -> list[str]:
        """Return the captures that change."""
        return list(self.wordings | self.amendments)


def propose_task(lake: Lake, chosen: Matches, new: str, old: Collection[str] | None = None) -> TaskProposal:
    """Propose `new` in place of the `old` wordings, by default the first task, of the chosen episodes."""
    if not (new := new.strip()):
        raise UsageError("The new task is empty. Give its words.")
    states, waiting = current_states(lake, chosen)
    if waiting:
        raise EgodataError(f"The episodes of {some_of(waiting)} may change in the next run. Run `egodata run` first.")
    proposal = TaskProposal()
    for capture, state in states.items():
        every, ids = [*state.episodes, *(drop.episode for drop in state.dropped)], chosen[capture]
        picked = [episode for episode in every if ids is None or episode.id in ids]
        firsts = {episode.task or NO_TASK for episode in picked} if every else {state.manifest.task or NO_TASK}
        for wording in sorted(set(firsts if old is None else old) - {new}):
            having = [episode for episode in every if wording in _tasks(episode)]
            changed = [episode for episode in having if episode in picked]
            if changed and wording and changed == having:
                proposal.wordings.setdefault(capture, {})[wording] = new
            elif changed or (not every and wording in firsts):
                keys = _keys_of(state, changed, wording) if len(changed) < len(every) else ["task"]
                proposal.amendments[capture] = proposal.amendments.get(capture, Overrides()) | Overrides(
                    dict.fromkeys(keys, new)
                )
            else:
                continue
            proposal.episodes[wording] += len(changed) or 1
    return proposal


def apply_task(lake: Lake, process: Process, proposal: TaskProposal, *, by: str, why: str) -> None:
    """Record a proposal, and bring its captures up to date."""
    by, why = decisions.require_author("A new wording", by, why)
    amend(lake, proposal.amendments, by, why)
    record_wordings(lake, proposal.wordings, by, why)
    process(proposal.captures)


def _tasks(episode: Episode) -> tuple[str, ...]:
    return (episode.task or NO_TASK, *episode.later_tasks.values())


def _keys_of(state: CaptureState, episodes: list[Episode], wording: str) -> list[str]:
    for episode in (episode for episode in episodes if episode.later_tasks or episode.bounds_from == "labels"):
        raise EgodataError(
            f"{state.id}: the labels or the dataset give {episode.id} its task, and episodes that are not chosen have "
            f"“{wording}” too. Choose those as well, or reword its label. Nothing was changed."
        )
    names = (episode.id.removeprefix(f"{state.public_id}.").partition(".cut")[0] for episode in episodes)
    return [f"episodes.{name}.task" for name in names]
