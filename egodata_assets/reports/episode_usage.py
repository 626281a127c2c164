"""Tracks how far each accepted episode got: into a version, through approval, and into a training run."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from egodata_assets.core.records.feedback import TrainingRun
from egodata_assets.core.records.release import Plan, ReleasedEpisode
from egodata_assets.core.records.time import NS_PER_S
from egodata_assets.reports.funnel_stages import ACCEPTED, UNREPORTED, Stage, Stop

_NOT_BUILT = "in no version yet"
_EXCLUSION_REASONS = {
    "routed": "routed to another set",
    "low_score": "left out by its score",
    # The episode is accepted now, so these reasons no longer apply.
    **dict.fromkeys(("waiting", "rights", "privacy", "fault", "dropped", "unreviewed"), _NOT_BUILT),
    **dict.fromkeys(("other_program", "gone"), _NOT_BUILT),
    **dict.fromkeys(("unverified", "quarantine", "repeat", "reject", "rejected", "needs_review"), _NOT_BUILT),
}
_ROUNDING_STEPS = 2  # both bounds are rounded to a version's time grid

type Key = tuple[str, str | None]  # a capture, and its episode or None for all


@dataclass(frozen=True)
class _Inclusion:
    """An episode in one version, as one part or several."""

    stop: Stop
    plan: Plan
    parts: Sequence[ReleasedEpisode]
    has_runs: bool = False

    @property
    def rank(self) -> tuple[int, bool, bool]:
        """Rank by stage. At equal stage prefer unreported use, since a run that lists no episodes may have used it."""
        return self.stop[0].number, self.has_runs, self.stop[1] == UNREPORTED

    def covers_ns(self, start_ns: int, end_ns: int) -> int:
        step_ns = NS_PER_S / float(self.plan.layout.rate_hz)
        spans = ((part.start_ns, part.start_ns + round(part.frames * step_ns)) for part in self.parts)
        shared_ns = sum(max(min(last, end_ns) - max(first, start_ns), 0) for first, last in spans)
        is_whole = shared_ns and end_ns - start_ns - shared_ns <= _ROUNDING_STEPS * step_ns
        return end_ns - start_ns if is_whole else shared_ns


@dataclass(frozen=True)
class EpisodeUsage:
    """An index of the versions and training runs that include each episode."""

    _inclusions: dict[Key, list[_Inclusion]] = field(default_factory=dict)
    _exclusions: dict[Key, str] = field(default_factory=dict)

    def add(self, plan: Plan, state: str, runs: Sequence[TrainingRun]) -> None:
        """Add a version with the runs that trained on it. Call it in the order in which versions were built."""
        for exclusion in plan.excluded:
            reason = _EXCLUSION_REASONS.get(exclusion.code, f"left out: {exclusion.code.replace('_', ' ')}")
            self._exclusions[exclusion.capture, exclusion.episode] = reason
        used = {episode for run in runs for episode in run.episodes or ()}
        unused_reason = "no run used it" if runs and all(run.episodes is not None for run in runs) else UNREPORTED
        parts_by_episode: dict[Key, list[ReleasedEpisode]] = {}
        for episode in plan.episodes:
            parts_by_episode.setdefault((episode.capture, episode.part_of or episode.id), []).append(episode)
        for key, parts in parts_by_episode.items():
            if state == "approved":
                trained = [part for part in parts if part.id in used]
                inclusions = [_Inclusion((Stage.RELEASED, unused_reason), plan, parts, bool(runs))]
                inclusions += [_Inclusion((Stage.USED, None), plan, trained)] * bool(trained)
            else:
                reason = "awaits approval" if state == "candidate" else f"version {state}"
                inclusions = [_Inclusion((ACCEPTED, reason), plan, parts)]
            self._inclusions.setdefault(key, []).extend(inclusions)

    def stops(
        self, capture: str, episode: str, start_ns: int, end_ns: int, identity: str | None
    ) -> list[tuple[Stop, int]]:
        """Divide an episode's time by where it stopped, with the furthest stage first.

        Give `identity` for a capture that was uploaded again, since a version may hold an earlier recording.
        """
        inclusions = self._inclusions.get((capture, episode), [])
        matching = [
            inclusion
            for inclusion in reversed(inclusions)
            if identity in (None, inclusion.plan.pinned[capture].identity)
        ]
        shares, reached_ns = list[tuple[Stop, int]](), 0
        for inclusion in sorted(matching, key=lambda inclusion: inclusion.rank, reverse=True):
            covered_ns = inclusion.covers_ns(start_ns, end_ns)
            if covered_ns > reached_ns or (start_ns == end_ns and not shares):
                shares.append((inclusion.stop, covered_ns - reached_ns))
                reached_ns = covered_ns
        rest_ns = end_ns - start_ns - reached_ns
        if shares:
            return shares + [((ACCEPTED, "outside the bounds that were built"), rest_ns)] * bool(rest_ns)
        left_out = self._exclusions.get((capture, episode)) or self._exclusions.get((capture, None), _NOT_BUILT)
        return [((ACCEPTED, "changed since it was built" if inclusions else left_out), rest_ns)]
