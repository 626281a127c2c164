"""Accepted, rejected and ambiguous data, so that a reader sees where the line was drawn."""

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

_EACH = 3
_KINDS: dict[str, Kind] = {
    **dict.fromkeys((Disposition.REJECT, Disposition.REPEAT, Verdict.REJECTED, "fault"), "rejected"),
    **dict.fromkeys((Disposition.QUARANTINE, Disposition.UNVERIFIED, Verdict.NEEDS_REVIEW), "ambiguous"),
}


class Example(Record):
    kind: Kind
    capture: str
    episode: str | None
    why: str
    during_s: tuple[float, float] | None  # None for the whole take
    is_as_built: bool  # whether the lake's pictures of it are still those that the version saw


def examples_of(funnel: Funnel, release: Release) -> Iterator[Example]:
    """In an order that the release's digest seeds, so that nobody picked them. Each kind of fault comes first."""
    plan, rate_hz = release.record.result.plan, release.record.result.plan.layout.rate_hz
    for each in sorted(plan.episodes, key=lambda each: digest_of(plan.digest, each.id))[:_EACH]:
        during_s = to_s(each.start_ns), to_s(each.start_ns) + float(each.frames / rate_hz)
        why = f"{each.task}. Its outcome is {each.outcome}, and it is in {each.split}."
        state = _state(funnel, each.capture)
        # A program that draws on the capture may hide more than its own clip does.
        is_as_built = bool(state and {*plan.pinned[each.capture].clips.values()} <= {*state.records.values()})
        about = {"capture": each.capture, "episode": each.id, "why": why}
        yield Example(kind="accepted", during_s=during_s, is_as_built=is_as_built, **about)
    for kind in ("rejected", "ambiguous"):
        own = sorted((e for e in plan.excluded if _KINDS.get(e.code) == kind), key=lambda e: digest_of(plan.digest, e))
        for left in [*dict.fromkeys([*{(each.code, each.checks): each for each in own}.values(), *own])][:_EACH]:
            state = _state(funnel, left.capture)
            is_as_built = bool(state and state.arrived_at and state.arrived_at <= release.record.at)
            during = _where(state, left.episode) if state and is_as_built else None
            yield Example(
                kind=kind,
                capture=left.capture,
                episode=left.episode,
                why=left.reason,
                during_s=during,
                is_as_built=is_as_built,
            )


def _state(funnel: Funnel, capture: str) -> CaptureState | None:
    return ledger.current_state(funnel.lake, capture)[1]


def _where(state: CaptureState, episode: str | None) -> tuple[float, float] | None:
    spans = [each.bounds for each in state.episodes if each.id == episode]
    spans += [each.bounds for each in state.left_out if each.episode == episode and each.bounds]
    spans += [stretch for check in state.checks if check.holds for stretch in check.stretches]
    return (to_s(spans[0].start_ns), to_s(spans[0].end_ns)) if spans else None
