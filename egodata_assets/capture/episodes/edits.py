"""Applies people's trims, drops and new wordings to episodes. Each follows the frames, and not the episode's name."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from egodata_assets.capture import ledger
from egodata_assets.capture.episodes.cutting import Cut, narrowed
from egodata_assets.capture.ingest.custody import Custody
from egodata_assets.capture.ingest.overlay import AmendmentStatus, Change
from egodata_assets.core.decisions import is_person
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.edits import Edit
from egodata_assets.core.records.lags import stated_lags
from egodata_assets.core.records.state import Dropped, Episode
from egodata_assets.core.records.time import HALF_MS_NS, NS_PER_S, Interval

_EDGES = ("start_s", "end_s")
_SAME_EDGE_NS = NS_PER_S // 4  # another program's grid may end a take a step or two sooner


@dataclass(frozen=True)
class Edits:
    """A capture's log of edits, read for one upload's footage."""

    log: Sequence[Edit]
    footage: str | None

    @classmethod
    def of(cls, lake: Lake, capture: str, footage: str | None) -> "Edits":
        """Read a capture's log."""
        return cls(lake.history(ledger.edits(capture), Edit), footage)

    def apply(self, cut: Cut, custody: Custody, camera: str | None = None) -> Cut:
        """Return the cut with its episodes trimmed and their tasks reworded.

        `camera` is a robot's main one. A lag that is stated for it moves the joints, and a trim moves with them.
        """
        if not self.log:
            return cut
        episodes = [self._reworded(self._trimmed(episode, cut, custody, camera), custody) for episode in cut.episodes]
        return Cut(cut.grid, cut.min_frames, episodes)

    def last_trim(self, episode: Episode) -> Edit | None:
        """Return the latest trim of an episode's frames, or the undoing of one."""
        ours = (edit for edit in self.log if edit.action in ("trim", "untrim") and edit.footage == self.footage)
        near = [edit for edit in ours if edit.bounds and edit.bounds.share_of_shorter(episode.bounds) > 0.5]
        near = [edit for edit in near if edit.episode == episode.id] or near
        return near[-1] if near else None

    def _trimmed(self, episode: Episode, cut: Cut, custody: Custody, camera: str | None) -> Episode:
        """Apply the latest trim to each edge that is still where it was then, and that no person has set.

        A trim by hand is a person's word too, so it gives way only if they have moved the edge since.
        """
        bounds, grid = episode.bounds, cut.grid
        if not (trim := self.last_trim(episode)) or not (kept := trim.kept) or not (before := trim.bounds):
            return episode
        then, now = stated_lags(trim.video_lag_ms), stated_lags(custody.manifest.video_lag_ms)
        was_ms, is_ms = (lags.get(camera, lags.get("", 0)) if camera else 0 for lags in (then, now))
        moved = round((is_ms - was_ms) / 1000 * grid.rate_hz)
        # Removing a lag moves an episode's ends too, by up to the distance between two streams.
        lag_ms = max(map(abs, (0, *then.values(), *now.values()))) if then != now else 0
        reach_ns = _SAME_EDGE_NS + round(2 * lag_ms * 10**6)
        fixed, steps = edges_set_by_people(episode, custody), episode.step_range
        if trim.is_by_hand:
            fixed &= {
                edge
                for edge, name in zip(_EDGES, ("start_ns", "end_ns"), strict=True)
                if abs(getattr(before, name) - getattr(bounds, name)) > HALF_MS_NS + reach_ns - _SAME_EDGE_NS
            }
        first, end = steps.start, steps.stop
        if (
            "start_s" not in fixed
            and kept.start_ns > before.start_ns
            and abs(before.start_ns - bounds.start_ns) <= reach_ns
        ):
            first = max(grid.first_step_from(kept.start_ns) + moved, first)
        if "end_s" not in fixed and kept.end_ns < before.end_ns and abs(before.end_ns - bounds.end_ns) <= reach_ns:
            end = min(grid.first_step_from(kept.end_ns) + moved, end)
        if end - first < cut.min_frames or range(first, end) == steps:
            return episode
        return narrowed(episode, first - steps.start, end - steps.start, grid).model_copy(
            update={"trimmed_from": bounds}
        )

    def _reworded(self, episode: Episode, custody: Custody) -> Episode:
        tasks = {0: episode.task} | episode.later_tasks
        names = _listed_names(episode, custody)
        for edit in (edit for edit in self.log if edit.wordings):
            later = {
                wording
                for change in _corrections(custody)
                if change.amendment > edit.amendments and not _is_of_another_episode(change, names)
                for wording in _tasks_in(change)
            }
            tasks = {
                step: task if task is None or task in later else edit.wordings.get(digest_of(task), task)
                for step, task in tasks.items()
            }
        steps = sorted(tasks)
        changes = {step: tasks[step] for before, step in pairwise(steps) if tasks[step] != tasks[before]}
        return episode.model_copy(update={"task": tasks[0], "later_tasks": changes})

    def drops_of(self, episode: Episode) -> dict[int, Edit]:
        """Return the drops that hold an episode, by their numbers in the log."""
        return {
            number: drop
            for number, drop in self.standing_drops.items()
            if (disputed := self._disputed(drop, episode))
            if not any(
                later.action == "restore" and is_person(later.by) and self._covers(later, disputed)
                for later in self.log[number:]
            )
        }

    @property
    def standing_drops(self) -> dict[int, Edit]:
        """Return the drops that no restore has ended altogether, by their numbers in the log."""
        lifted = {number for edit in self.log if is_person(edit.by) for number in edit.lifts}
        return {n: edit for n, edit in enumerate(self.log, start=1) if edit.action == "drop" and n not in lifted}

    def dropped(self, episode: Episode) -> Dropped | None:
        """Return who dropped an episode and why, or None if it is not dropped."""
        if not (drops := self.drops_of(episode)):
            return None
        drop = drops[max(drops)]
        is_earlier = drop.bounds is not None and drop.footage != self.footage
        return Dropped(episode=episode, by=drop.by, why=drop.why, at=drop.at, is_of_earlier_upload=is_earlier)

    def marked_if_restored(self, episode: Episode) -> Episode:
        """Mark an episode that a person has put back, which no score may then leave out."""
        restores = (edit for edit in self.log if edit.action == "restore" and edit.footage == self.footage)
        if any(edit.bounds and edit.bounds.share_of_shorter(episode.bounds) > 0.5 for edit in restores):
            return episode.model_copy(update={"is_restored": True})
        return episode

    def _disputed(self, drop: Edit, episode: Episode) -> Interval | None:
        """Return the part of an episode that a drop is about. On another recording, that could be any."""
        if not drop.bounds or drop.footage != self.footage:
            return episode.bounds
        start_ns = max(drop.bounds.start_ns, episode.bounds.start_ns)
        end_ns = min(drop.bounds.end_ns, episode.bounds.end_ns)
        if end_ns - start_ns <= 2 * HALF_MS_NS:
            return None
        shared = Interval(start_ns=start_ns, end_ns=end_ns)
        return None if _contains(drop.neighbours.get(episode.id), shared) else shared

    def _covers(self, restore: Edit, disputed: Interval) -> bool:
        return restore.footage == self.footage and _contains(restore.bounds, disputed)


def edges_set_by_people(episode: Episode, custody: Custody) -> set[str]:
    """Return which of an episode's `start_s` and `end_s` a label or a correction gives."""
    if episode.bounds_from != "manifest":
        return set(_EDGES) if episode.bounds_from == "labels" else set()
    names, keys = _listed_names(episode, custody), {change.key_now for change in _corrections(custody)}
    return {edge for edge in _EDGES if "episodes" in keys or any(f"episodes.{name}.{edge}" in keys for name in names)}


def _listed_names(episode: Episode, custody: Custody) -> set[str]:
    """Return the names by which a correction addresses an episode's entry in the manifest."""
    return {
        written
        for position, listed in enumerate(custody.manifest.episodes)
        for name in [listed.id or f"{position:03d}"]
        if f"{episode.id}.".partition(".")[2].startswith(f"{name}.") or episode.id.endswith(f".{name}")
        for written in (name, str(position))
    }


def _is_of_another_episode(change: Change, names: set[str]) -> bool:
    is_of_one = change.key_now.startswith("episodes.")
    return is_of_one and bool(names) and not any(change.key_now.startswith(f"episodes.{name}.") for name in names)


def _corrections(custody: Custody) -> Iterator[Change]:
    in_force = (change for change in custody.changes if change.fate is AmendmentStatus.IN_FORCE)
    return (change for change in in_force if change.is_correction and change.value is not None)


def _tasks_in(change: Change) -> list[str]:
    if change.key == "episodes" and isinstance(change.value, list):
        return [str(listed.get("task")) for listed in change.value if isinstance(listed, dict)]
    return [str(change.value)] if change.key.rpartition(".")[2] == "task" else []


def _contains(whole: Interval | None, part: Interval) -> bool:
    if not whole:
        return False
    return whole.start_ns - _SAME_EDGE_NS <= part.start_ns and part.end_ns <= whole.end_ns + _SAME_EDGE_NS
