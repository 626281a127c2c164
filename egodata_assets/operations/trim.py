"""Proposes to cut the starts and ends of episodes, and records or undoes that. No video is encoded again."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from egodata_assets.capture import ledger
from egodata_assets.capture.annotations.builder import annotations_of
from egodata_assets.capture.episodes.edits import Edits, edges_set_by_people
from egodata_assets.capture.episodes.parts import is_part, movable_edges, whole_id
from egodata_assets.capture.episodes.reviews import is_within
from egodata_assets.capture.ingest import custody
from egodata_assets.capture.timeline import view as views
from egodata_assets.capture.timeline.activity import Activity, needs_picture, picture_change
from egodata_assets.core import decisions, progress
from egodata_assets.core.errors import EgodataError, UsageError, counted
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.base import Origin, now
from egodata_assets.core.records.edits import Edit
from egodata_assets.core.records.labels import Label
from egodata_assets.core.records.reviews import Verdict
from egodata_assets.core.records.state import CaptureState, Episode
from egodata_assets.core.records.time import Grid, Interval, to_ns, to_s
from egodata_assets.core.records.timeline import View
from egodata_assets.operations.edit_targets import current_states
from egodata_assets.operations.processing import Process
from egodata_assets.pipeline.run import CaptureRun, user_programs
from egodata_assets.pipeline.where import Matches
from egodata_assets.stages.episode_bounds import episode_bounds

NO_REASON = "no reason given"
IDLE_THROUGHOUT = "Nothing moves from start to end. `egodata drop` leaves an episode out."
_SET_BY_A_PERSON = "A person set or confirmed the bounds."


@dataclass(frozen=True)
class Trim:
    """New bounds for one episode."""

    episode: str
    capture: str
    footage: str | None
    untrimmed: Interval
    before: Interval
    after: Interval
    video_lag_ms: str | None = None
    is_by_name: bool = False
    is_by_hand: bool = False

    @property
    def saved_s(self) -> float:
        """Return by how much the episode gets shorter. It is negative for a trim that is undone."""
        return to_s(self.after.start_ns - self.before.start_ns + self.before.end_ns - self.after.end_ns)


@dataclass
class TrimProposal:
    """What trimming a selection would change. Nothing is recorded until it is applied."""

    trims: list[Trim] = field(default_factory=list)
    left_alone: dict[str, list[tuple[str, str | None]]] = field(default_factory=dict)  # capture and episode, by reason
    episodes: int = 0
    total_s: float = 0

    @property
    def saved_s(self) -> float:
        """Return the time that all the trims save."""
        return sum(trim.saved_s for trim in self.trims)

    def leave(self, reason: str, capture: str, episode: str | None = None) -> None:
        """Note why a capture or an episode is not trimmed."""
        self.left_alone.setdefault(reason, []).append((capture, episode))


def propose_trims(lake: Lake, chosen: Matches, *, undo: bool = False, by_name: bool = False) -> TrimProposal:
    """Find the idle starts and ends of the chosen episodes, or with `undo` the bounds that they had before a trim.

    An episode that was reviewed, or whose trim was undone `by_name`, is trimmed only by name.
    """
    proposal, programs = TrimProposal(), user_programs()
    states, waiting = current_states(lake, chosen)
    for capture in waiting:
        proposal.leave("It waits for a run. Run `egodata run`.", capture)
    with progress.task(f"Looking at {counted(len(states), 'capture')}", len(states)) as advance:
        for capture, state in states.items():
            episodes = [episode for episode in state.episodes if (ids := chosen[capture]) is None or episode.id in ids]
            proposal.episodes += len(episodes)
            proposal.total_s += sum(to_s(episode.bounds.end_ns - episode.bounds.start_ns) for episode in episodes)
            if state.disposition.holds:
                proposal.leave("It is held. `egodata show` says why.", capture)
            elif undo:
                proposal.trims += [
                    replace(_trim(state, e, e.trimmed_from), is_by_name=by_name) for e in episodes if e.trimmed_from
                ]
            elif episodes:
                _propose_for(lake, programs, state, episodes, proposal, by_name=by_name)
            advance(1)
    return proposal


def propose_bounds(lake: Lake, chosen: Matches, start_s: float | None, end_s: float | None) -> TrimProposal:
    """Propose to trim one episode to given times on its capture's clock. An edge that is not given stays.

    Each goes to the first frame at or after its time, and may go back out as far as it was before any trim.
    """
    states, waiting = current_states(lake, chosen)
    if waiting:
        raise EgodataError(f"{waiting[0]} waits for a run. Run `egodata run` first.")
    found = [(s, e) for s in states.values() for e in s.episodes if (ids := chosen[s.id]) is None or e.id in ids]
    if len(found) != 1:
        raise UsageError(
            f"Given bounds are for one episode or part that is not dropped or held, and this is {len(found):,}."
        )
    ((state, episode),) = found
    given = {edge for edge, at_s in (("start_s", start_s), ("end_s", end_s)) if at_s is not None}
    if not given <= {*movable_edges(state, episode)}:
        raise UsageError("A privacy cut makes that edge. To leave out more there, cut more in `egodata review`.")
    grid = lake.pinned(state.records["view"], View).result.grid
    whole = episode.bounds if is_part(episode) else episode.trimmed_from or episode.bounds
    limits = {grid.first_step_from(edge_ns): edge_ns for edge_ns in (whole.start_ns, whole.end_ns)}

    def placed(at_s: float | None, present_ns: int) -> int:
        if at_s is None:
            return present_ns
        slack_s = 0.5 / grid.rate_hz
        step = grid.first_step_from(to_ns(at_s)) if math.isfinite(at_s) and abs(at_s) < 10**8 else -1
        is_on_the_grid = to_s(grid.start_ns) - slack_s <= at_s <= to_s(grid.time_ns(grid.steps)) + slack_s
        if not is_on_the_grid or not min(limits) <= step <= max(limits):
            raise UsageError(
                f"{at_s:g} s is outside the episode, which runs from {whole}. A trim only shortens it. "
                "Set longer bounds with `egodata amend`."
            )
        return limits.get(step, grid.time_ns(step))

    start_ns, end_ns = placed(start_s, episode.bounds.start_ns), placed(end_s, episode.bounds.end_ns)
    steps = range(grid.first_step_from(start_ns), grid.first_step_from(end_ns))
    if len(steps) < (least := max(user_programs().get(state.program).thresholds.min_frames, 1)):
        raise UsageError(f"That leaves {counted(len(steps), 'frame')}, and an episode needs {least:,}. Keep more.")
    trimmed = _before_cuts(lake, state, episode)
    start_ns = trimmed.bounds.start_ns if start_s is None else start_ns
    end_ns = trimmed.bounds.end_ns if end_s is None else end_ns
    trim = replace(_trim(state, trimmed, Interval(start_ns=start_ns, end_ns=end_ns)), is_by_name=True, is_by_hand=True)
    total_s = to_s(episode.bounds.end_ns - episode.bounds.start_ns)
    return TrimProposal([trim] * (steps != episode.step_range), episodes=1, total_s=total_s)


def apply_trims(lake: Lake, process: Process, trims: Sequence[Trim], *, by: str, why: str | None = None) -> None:
    """Record these trims as a person's decision, and bring their captures up to date."""
    by, reason = decisions.require_author("A trim", by, why or NO_REASON)
    captures = list(dict.fromkeys(trim.capture for trim in trims))
    with ledger.changing(lake, *captures):
        for trim in trims:
            is_undone = trim.after == trim.untrimmed
            edit = Edit(
                action="untrim" if is_undone else "trim",
                episode=trim.episode,
                bounds=trim.untrimmed,
                footage=trim.footage,
                kept=None if is_undone else trim.after,
                video_lag_ms=trim.video_lag_ms,
                is_by_name=trim.is_by_name,
                is_by_hand=trim.is_by_hand,
                by=by,
                why=reason if why or is_undone or trim.is_by_hand else "idle start or end",
                at=now(),
            )
            lake.append(ledger.edits(trim.capture), edit)
    process(captures)


def _before_cuts(lake: Lake, state: CaptureState, episode: Episode) -> Episode:
    cut = CaptureRun(lake, user_programs(), state.id).result(episode_bounds) if is_part(episode) else None
    return next(whole for whole in cut.episodes if whole.id == whole_id(episode)) if cut else episode


def _trim(state: CaptureState, episode: Episode, after: Interval) -> Trim:
    whole = whole_id(episode)
    untrimmed = episode.trimmed_from or episode.bounds
    return Trim(whole, state.id, state.footage, untrimmed, episode.bounds, after, state.manifest.video_lag_ms)


def _propose_for(
    lake: Lake,
    programs: Programs,
    state: CaptureState,
    episodes: Sequence[Episode],
    proposal: TrimProposal,
    *,
    by_name: bool,
) -> None:
    activity, upload = _activity(lake, programs, state), custody.load(lake, state.id)
    grid, least = activity.view.grid, programs.get(state.program).thresholds.min_frames
    usable = (item.label for item in annotations_of(lake, state).labels if item.is_usable)
    labels = [label for label in usable if label.origin is not Origin.ESTIMATE]
    edits = Edits.of(lake, state.id, state.footage)
    for episode in episodes:
        if episode.trimmed_from:
            proposal.leave("It is trimmed already.", state.id, episode.id)
        elif edges_set_by_people(episode, upload) or episode.review.grades.get("bounds") == "good":
            proposal.leave(_SET_BY_A_PERSON, state.id, episode.id)
        elif not by_name and _would_undo_a_review(episode):
            proposal.leave("A trim would undo its reviewer's verdict. Name it to trim it.", state.id, episode.id)
        elif not by_name and (last := edits.last_trim(episode)) and last.is_by_name:
            proposal.leave("A person undid its trim. Name it to trim it again.", state.id, episode.id)
        elif ".cut" in episode.id:
            proposal.leave("Privacy cuts divide it. Set its bounds with `egodata amend`.", state.id, episode.id)
        elif not activity.is_measured:
            proposal.leave("It has no state, action or picture in which to see motion.", state.id, episode.id)
        elif (kept := activity.kept_steps(episode.step_range)) is None:
            proposal.leave(IDLE_THROUGHOUT, state.id, episode.id)
        elif (kept := _with_marks(kept, episode, labels, grid)) == episode.step_range:
            continue
        elif len(kept) < least:
            proposal.leave("It moves for fewer frames than an episode needs.", state.id, episode.id)
        else:
            start_ns = grid.time_ns(kept.start) if kept.start > episode.first_step else episode.bounds.start_ns
            end_ns = grid.time_ns(kept.stop) if kept.stop < episode.step_range.stop else episode.bounds.end_ns
            proposal.trims.append(_trim(state, episode, Interval(start_ns=start_ns, end_ns=end_ns)))


def _would_undo_a_review(episode: Episode) -> bool:
    """A verdict is about the frames that were seen. Only one who faulted the bounds has asked for others."""
    review = episode.review
    return review.verdict is Verdict.APPROVED or (review.verdict is Verdict.REJECTED and "bounds" not in review.grades)


def _activity(lake: Lake, programs: Programs, state: CaptureState) -> Activity:
    view, is_game = lake.pinned(state.records["view"], View), bool(state.manifest.engine)
    steps, change = pl.read_parquet(lake.payload(view, views.TABLE), glob=False), None
    if needs_picture(view.result, is_game=is_game):
        change = picture_change(CaptureRun(lake, programs, state.id).timeline, steps)
    return Activity(view.result, steps, change, is_game)


def _with_marks(kept: range, episode: Episode, labels: Collection[Label], grid: Grid) -> range:
    """Widen the kept steps so that the episode loses no moment, task or label."""
    whole = episode.step_range
    needed = [grid.first_step_from(moment.at_ns) for moment in episode.moments]
    needed += [episode.first_step + step + side for step in episode.later_tasks for side in (-1, 0)]
    for label in (label for label in labels if is_within(label, episode.bounds)):
        first, end = grid.first_step_from(label.start_ns), grid.first_step_from(label.end_ns)
        if end <= kept.start or first >= kept.stop:
            needed += [first, max(end - 1, first)]
    return range(max(min([kept.start, *needed]), whole.start), min(max([kept.stop - 1, *needed]) + 1, whole.stop))
