"""Lays out the player's timeline from a capture's state: its clock, its episodes and what checks found."""

import math
from fractions import Fraction
from typing import Any

from egodata_assets.capture.episodes.parts import is_part, movable_edges
from egodata_assets.capture.hands.features import HANDS
from egodata_assets.capture.privacy.findings import SOUND
from egodata_assets.capture.retargeting.retarget import RETARGETING
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.manifest import Outcome
from egodata_assets.core.records.state import DROPPED, CaptureState, Episode
from egodata_assets.core.records.time import Grid, Interval, to_s
from egodata_assets.core.records.timeline import View

_RATE_WITHOUT_A_VIEW_HZ = 100


def timeline_of(lake: Lake, state: CaptureState, episode_id: str | None) -> tuple[dict[str, Any], Interval]:
    """Return a timeline with no cameras, and the stretch that it shows: one episode, or else the whole take."""
    if "view" in state.records:
        grid = lake.pinned(state.records["view"], View).result.grid
    else:
        steps = math.ceil(to_s(state.duration_ns or 1) * _RATE_WITHOUT_A_VIEW_HZ)
        grid = Grid(rate_hz=Fraction(_RATE_WITHOUT_A_VIEW_HZ), start_ns=0, steps=steps)
    every = [*state.episodes, *(drop.episode for drop in state.dropped)]
    bounds = {item.episode: item.bounds for item in state.left_out if item.bounds} | {e.id: e.bounds for e in every}
    # What a trim took from a part is not known, since it was made before privacy cut the episode.
    untrimmed = bounds | {e.id: e.trimmed_from for e in every if e.trimmed_from and not is_part(e)}
    own, whole = (_steps(spans.get(episode_id or ""), grid) for spans in (bounds, untrimmed))
    margin = min(round(grid.rate_hz), len(whole))  # bounds are judged by what lies just beyond them
    shown = range(max(whole.start - margin, 0), min(whole.stop + margin, grid.steps))
    window = Interval(start_ns=grid.time_ns(shown.start), end_ns=grid.time_ns(shown.stop))
    statuses = {item.episode: DROPPED if item.check == DROPPED else "left_out" for item in state.left_out}
    episodes = {episode.id: episode for episode in every}
    marks = [
        *((c.name, str(c.disposition), s) for c in state.checks if c.disposition.severity for s in c.stretches),
        *(("cut for privacy", "cut", cut) for cut in state.privacy.cuts),
    ]
    played = ("view", HANDS, RETARGETING, SOUND, *(state.layout.cameras if state.layout else ()))
    contents = [state.records.get(name) for name in played] if state.layout else state.at
    return {
        "start_s": to_s(grid.start_ns),
        "rate_hz": float(grid.rate_hz),
        "window": [shown.start, shown.stop],
        "first": own.start,
        "end": own.stop,
        "contents": int(digest_of(contents, state.privacy.cuts)[:12], 16),  # changes with what is played or plotted
        "cameras": [],
        "has_frames": "view" in state.records,
        "has_sound": False,
        "episodes": [
            _span(_title(name.removeprefix(f"{state.public_id}."), episode), span)
            | {"id": name, "status": statuses.get(name, "kept"), "is_shown": name == episode_id}
            | {"task": episode and episode.task, "review": episode and episode.review.verdict}
            | {"untrimmed": _span("", untrimmed[name])}
            | {"edges": movable_edges(state, episode) if episode and name not in statuses else []}
            for name, span in sorted(bounds.items(), key=lambda item: item[1].start_ns)
            for episode in [episodes.get(name)]
            if span.overlaps(window)
        ],
        "faults": [
            _span(name, stretch) | {"disposition": disposition}
            for name, disposition, stretch in marks
            if stretch.overlaps(window)
        ],
    }, window


def _title(name: str, episode: Episode | None) -> str:
    return f"{name} {episode.outcome}" if episode and episode.outcome is not Outcome.UNKNOWN else name


def _steps(span: Interval | None, grid: Grid) -> range:
    """Bounds that are outside the take, which a check reports, give the whole take."""
    return (span and range(grid.first_step_from(span.start_ns), grid.first_step_from(span.end_ns))) or range(grid.steps)


def _span(text: str, interval: Interval) -> dict[str, Any]:
    return {"text": text, "start_s": to_s(interval.start_ns), "end_s": to_s(interval.end_ns)}
