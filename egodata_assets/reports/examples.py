"""Picks accepted, rejected and ambiguous examples, which show a reader where a release drew the line."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import polars as pl

from egodata_assets.capture import ledger
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import Record, digest_of
from egodata_assets.core.records.checks import Disposition
from egodata_assets.core.records.release import Excluded
from egodata_assets.core.records.reviews import Verdict
from egodata_assets.core.records.rows import Rows
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.time import to_s
from egodata_assets.release.versions import Release
from egodata_assets.reports.funnel import Funnel

type Kind = Literal["accepted", "rejected", "ambiguous"]

_PER_KIND, _MOST_CANDIDATES = 3, 1000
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


@dataclass(frozen=True)
class Picks:
    """A version's examples as far as its record settles them, which is all but what the lake has of them now."""

    built_at: datetime
    accepted: list[tuple[Example, set[str]]]  # each with the clips that it was built from
    excluded: list[tuple[Kind, Excluded]]


def examples_of(funnel: Funnel, release: Release) -> Iterator[Example]:
    """Yield up to three examples of each kind."""
    return as_they_stand(funnel.lake, pick_examples(release))


def pick_examples(release: Release) -> Picks:
    """Pick the examples, preferring different faults.

    The release's digest seeds the order, so nobody can pick them by hand.
    """
    plan, picks = release.record.result.plan, Picks(release.record.at, [], [])
    episodes = _candidates(plan.episodes, plan.digest, pl.int_range(pl.len()), pl.len())
    place, count = (each.over("code", "checks") for each in (pl.int_range(pl.len()), pl.len()))
    excluded = _candidates(plan.excluded.where(pl.col("code").is_in(list(map(str, _KINDS)))), plan.digest, place, count)
    for episode in sorted(episodes, key=lambda episode: digest_of(plan.digest, episode.id))[:_PER_KIND]:
        during_s = to_s(episode.start_ns), to_s(episode.start_ns) + float(episode.frames / plan.layout.rate_hz)
        why = f"{episode.task.removesuffix('.')}. Its outcome is {episode.outcome}, and it is in {episode.split}."
        fields = {"capture": episode.capture, "episode": episode.id, "why": why}
        example = Example(kind="accepted", during_s=during_s, is_as_built=False, **fields)
        picks.accepted.append((example, {*plan.captures.where(id=episode.capture)[0].clips.values()}))
    for kind in ("rejected", "ambiguous"):
        exclusions = sorted(
            (exclusion for exclusion in excluded if _KINDS.get(exclusion.code) == kind),
            key=lambda exclusion: digest_of(plan.digest, exclusion),
        )
        different = {(exclusion.code, exclusion.checks): exclusion for exclusion in exclusions}.values()
        picks.excluded.extend((kind, each) for each in [*dict.fromkeys([*different, *exclusions])][:_PER_KIND])
    return picks


def _candidates[R: Record](rows: Rows[R], digest: str, place: pl.Expr, count: pl.Expr) -> Rows[R]:
    """Return all of a few rows, or evenly spaced ones of many, from a start that the digest gives."""
    stride = (count + _MOST_CANDIDATES - 1) // _MOST_CANDIDATES
    return rows.where((place + int(digest_of(digest)[:7], 16)) % stride == 0)


def as_they_stand(lake: Lake, picks: Picks) -> Iterator[Example]:
    """Yield the examples, each with whether the lake still has the video that the version was built from."""
    for example, clips in picks.accepted:
        state = ledger.current_state(lake, example.capture)[1]
        # A program that draws on the capture may redact more than the capture's own clip does.
        yield example.model_copy(update={"is_as_built": bool(state and clips <= {*state.records.values()})})
    for kind, exclusion in picks.excluded:
        state = ledger.current_state(lake, exclusion.capture)[1]
        is_as_built = bool(state and state.arrived_at and state.arrived_at <= picks.built_at)
        yield Example(
            kind=kind,
            capture=exclusion.capture,
            episode=exclusion.episode,
            why=exclusion.reason,
            during_s=_span_s(state, exclusion.episode) if state and is_as_built else None,
            is_as_built=is_as_built,
        )


def _span_s(state: CaptureState, episode: str | None) -> tuple[float, float] | None:
    """Return the span to show: the episode's bounds, or else the first stretch that failed a check."""
    spans = [candidate.bounds for candidate in state.episodes if candidate.id == episode]
    spans += [left_out.bounds for left_out in state.left_out if left_out.episode == episode and left_out.bounds]
    spans += [stretch for check in state.checks if check.holds for stretch in check.stretches]
    return (to_s(spans[0].start_ns), to_s(spans[0].end_ns)) if spans else None
