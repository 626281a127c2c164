"""What versions and training runs made of an accepted episode."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from egodata_assets.core.records.feedback import TrainingRun
from egodata_assets.core.records.release import Plan, ReleasedEpisode
from egodata_assets.core.records.time import NS_PER_S
from egodata_assets.reports.stages import ACCEPTED, UNREPORTED, Stage, Stop

_NOT_BUILT = "in no version yet"
_LEFT_OUT = {
    "routed": "routed to another set",
    # These no longer hold, or it would not have come this far.
    **dict.fromkeys(("waiting", "rights", "privacy", "fault", "unreviewed"), _NOT_BUILT),
    **dict.fromkeys(("unverified", "quarantine", "repeat", "reject", "rejected", "needs_review"), _NOT_BUILT),
}
_ROUNDING_STEPS = 2  # bounds move onto a version's grid at both ends

type Key = tuple[str, str | None]  # a capture, and its episode or None for all


@dataclass(frozen=True)
class _Taken:
    """An episode in one version, as one part or several."""

    stop: Stop
    plan: Plan
    parts: Sequence[ReleasedEpisode]
    has_runs: bool = False

    @property
    def rank(self) -> tuple[int, bool, bool]:
        """A run that names no episodes may have used this one, whatever the runs on another version say."""
        return self.stop[0].number, self.has_runs, self.stop[1] == UNREPORTED

    def covers_ns(self, start_ns: int, end_ns: int) -> int:
        step_ns = NS_PER_S / float(self.plan.layout.rate_hz)
        spans = ((each.start_ns, each.start_ns + round(each.frames * step_ns)) for each in self.parts)
        shared_ns = sum(max(min(last, end_ns) - max(first, start_ns), 0) for first, last in spans)
        is_whole = shared_ns and end_ns - start_ns - shared_ns <= _ROUNDING_STEPS * step_ns
        return end_ns - start_ns if is_whole else shared_ns


@dataclass(frozen=True)
class EpisodeUsage:
    _taken: dict[Key, list[_Taken]] = field(default_factory=dict)
    _left_out: dict[Key, str] = field(default_factory=dict)

    def add(self, plan: Plan, state: str, runs: Sequence[TrainingRun]) -> None:
        """Versions come in the order in which they were built, each with its own runs."""
        for each in plan.excluded:
            reason = _LEFT_OUT.get(each.code, f"left out: {each.code.replace('_', ' ')}")
            self._left_out[each.capture, each.episode] = reason
        used = {episode for run in runs for episode in run.episodes or ()}
        unused = "no run used it" if runs and all(run.episodes is not None for run in runs) else UNREPORTED
        wholes: dict[Key, list[ReleasedEpisode]] = {}
        for episode in plan.episodes:
            wholes.setdefault((episode.capture, episode.part_of or episode.id), []).append(episode)
        for key, parts in wholes.items():
            if state == "approved":
                trained = [each for each in parts if each.id in used]
                found = [_Taken((Stage.RELEASED, unused), plan, parts, bool(runs))]
                found += [_Taken((Stage.USED, None), plan, trained)] * bool(trained)
            else:
                reason = "awaits approval" if state == "candidate" else f"version {state}"
                found = [_Taken((ACCEPTED, reason), plan, parts)]
            self._taken.setdefault(key, []).extend(found)

    def of(
        self, capture: str, episode: str, start_ns: int, end_ns: int, identity: str | None
    ) -> list[tuple[Stop, int]]:
        """The furthest that any version took it, with the time that came so far, then where the rest of its time ends.

        `identity` is given for a capture that was uploaded again, as a version may hold an earlier recording.
        """
        taken = self._taken.get((capture, episode), [])
        same = [each for each in reversed(taken) if identity in (None, each.plan.pinned[capture].identity)]
        stops, reached_ns = list[tuple[Stop, int]](), 0
        for each in sorted(same, key=lambda each: each.rank, reverse=True):
            covered_ns = each.covers_ns(start_ns, end_ns)
            if covered_ns > reached_ns or (start_ns == end_ns and not stops):
                stops.append((each.stop, covered_ns - reached_ns))
                reached_ns = covered_ns
        rest_ns = end_ns - start_ns - reached_ns
        if stops:
            return stops + [((ACCEPTED, "outside the bounds that were built"), rest_ns)] * bool(rest_ns)
        left_out = self._left_out.get((capture, episode)) or self._left_out.get((capture, None), _NOT_BUILT)
        return [((ACCEPTED, "changed since it was built" if taken else left_out), rest_ns)]
