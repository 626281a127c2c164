"""Picks accepted, rejected and ambiguous examples, which show a reader where a release drew the line."""

from collections.abc import Iterator
from typing import Literal

from egodata_assets.capture import ledger
from egodata_assets.core.records.base import Record, digest_of
from egodata_assets.core.records.checks import Disposition
from egodata_assets.core.records.reviews import Verdict
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.time import to_s
from egodata_assets.release.versions import Release
from egodata_assets.reports.funnel import Funnel

type Kind = Literal["accepted", "rejected", "ambiguous"]

_PER_KIND = 3
_KINDS: dict[str, Kind] = {
    **dict.fromkeys((Disposition.REJECT, Disposition.REPEAT, Verdict.REJECTED, "fault", "dropped"), "rejected"),
    **dict.fromkeys((Disposition.QUARANTINE, Disposition.UNVERIFIED, Verdict.NEEDS_REVIEW), "ambiguous"),
}


class Example(Record):
    """An episode or a capture shown in a release's report, with the reason for its kind."""

    kind: Kind
    capture: str
    episode: str | None
    why: str
    during_s: tuple[float, float] | None  # None for the whole take
    is_as_built: bool  # the lake's current video of it is the one that the version was built from


def examples_of(funnel: Funnel, release: Release) -> Iterator[Example]:
    """Yield up to three examples of each kind, preferring different faults.

    The release's digest seeds the order, so nobody can pick them by hand.
    """
    plan, rate_hz = release.record.result.plan, release.record.result.plan.layout.rate_hz
    for episode in sorted(plan.episodes, key=lambda episode: digest_of(plan.digest, episode.id))[:_PER_KIND]:
        during_s = to_s(episode.start_ns), to_s(episode.start_ns) + float(episode.frames / rate_hz)
        why = f"{episode.task.removesuffix('.')}. Its outcome is {episode.outcome}, and it is in {episode.split}."
        state = _state(funnel, episode.capture)
        # A program that draws on the capture may redact more than the capture's own clip does.
        is_as_built = bool(state and {*plan.pinned[episode.capture].clips.values()} <= {*state.records.values()})
        fields = {"capture": episode.capture, "episode": episode.id, "why": why}
        yield Example(kind="accepted", during_s=during_s, is_as_built=is_as_built, **fields)
    for kind in ("rejected", "ambiguous"):
        exclusions = sorted(
            (exclusion for exclusion in plan.excluded if _KINDS.get(exclusion.code) == kind),
            key=lambda exclusion: digest_of(plan.digest, exclusion),
        )
        for exclusion in [
            *dict.fromkeys(
                [*{(exclusion.code, exclusion.checks): exclusion for exclusion in exclusions}.values(), *exclusions]
            )
        ][:_PER_KIND]:
            state = _state(funnel, exclusion.capture)
            is_as_built = bool(state and state.arrived_at and state.arrived_at <= release.record.at)
            during = _span_s(state, exclusion.episode) if state and is_as_built else None
            yield Example(
                kind=kind,
                capture=exclusion.capture,
                episode=exclusion.episode,
                why=exclusion.reason,
                during_s=during,
                is_as_built=is_as_built,
            )


def _state(funnel: Funnel, capture: str) -> CaptureState | None:
    return ledger.current_state(funnel.lake, capture)[1]


def _span_s(state: CaptureState, episode: str | None) -> tuple[float, float] | None:
    """Return the span to show: the episode's bounds, or else the first stretch that failed a check."""
    spans = [candidate.bounds for candidate in state.episodes if candidate.id == episode]
    spans += [left_out.bounds for left_out in state.left_out if left_out.episode == episode and left_out.bounds]
    spans += [stretch for check in state.checks if check.holds for stretch in check.stretches]
    return (to_s(spans[0].start_ns), to_s(spans[0].end_ns)) if spans else None
