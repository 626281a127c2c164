"""Finds what approved versions still hold after the lake has moved on, since a later decision changes no version."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import polars as pl

from egodata_assets.core.records.feedback import TrainingRun
from egodata_assets.core.records.release import Plan
from egodata_assets.core.records.reviews import Verdict
from egodata_assets.core.records.time import NS_PER_S
from egodata_assets.reports.funnel_stages import UNREPORTED, Stage

_ROUNDING_STEPS = 2  # both bounds of an episode are rounded to a version's time grid


class _Part(NamedTuple):
    recording: str
    start_ns: int
    end_ns: int
    step_ns: float
    episode: str
    is_reviewed: bool


def uncounted_rows(
    table: pl.DataFrame, approved: Sequence[Plan], runs: Sequence[TrainingRun]
) -> Iterator[dict[str, object]]:
    """Yield a funnel row for each released or used episode, and stretch of time, that `table` stops sooner."""
    reported = {run.digest for run in runs} - {run.digest for run in runs if run.episodes is None}
    unreported = {capture.id for plan in approved if plan.digest not in reported for capture in plan.captures}
    for stage in (Stage.RELEASED, Stage.USED):
        reached = table.filter(pl.col("reached") >= stage.number)
        counted = set(reached.select("capture", "episode").iter_rows())
        counted_ns = dict(reached.group_by("capture").agg(pl.col("duration_ns").sum()).iter_rows())
        for capture, parts in _parts_by_capture(approved, runs if stage is Stage.USED else None).items():
            rest_ns, fields = (
                _union_ns(parts) - counted_ns.get(capture, 0),
                {"capture": capture, "reached": stage.number},
            )
            fields["reason"] = UNREPORTED if stage is Stage.RELEASED and capture in unreported else None
            episodes: dict[str, list[_Part]] = {}
            for part in parts:
                episodes.setdefault(part.episode, []).append(part)
            for episode, own in episodes.items():
                if (capture, episode) not in counted:
                    rest_ns -= (own_ns := max(min(_union_ns(own), rest_ns), 0))
                    is_reviewed = any(part.is_reviewed for part in own)
                    yield fields | {"episode": episode, "episodes": 1, "duration_ns": own_ns, "reviewed": is_reviewed}
            if rest_ns > _ROUNDING_STEPS * len(episodes) * max(part.step_ns for part in parts):
                yield fields | {"episodes": 0, "duration_ns": rest_ns, "reviewed": False}


def _parts_by_capture(plans: Iterable[Plan], trained_by: Sequence[TrainingRun] | None) -> dict[str, list[_Part]]:
    parts: dict[str, list[_Part]] = {}
    for plan in plans:
        step_ns = NS_PER_S / float(plan.layout.rate_hz)
        used = {episode for run in trained_by or () if run.digest == plan.digest for episode in run.episodes or ()}
        for episode in (episode for episode in plan.episodes if trained_by is None or episode.id in used):
            span = episode.start_ns, episode.start_ns + round(episode.frames * step_ns)
            name, is_reviewed = episode.part_of or episode.id, episode.review is Verdict.APPROVED
            part = _Part(plan.pinned[episode.capture].identity, *span, step_ns, name, is_reviewed)
            parts.setdefault(episode.capture, []).append(part)
    return parts


def _union_ns(parts: Iterable[_Part]) -> int:
    """Return the time that the parts cover. What several versions hold of one recording counts once."""
    total_ns, until_ns = 0, dict[str, int]()
    for part in sorted(parts):
        start_ns = max(part.start_ns, until_ns.get(part.recording, part.start_ns))
        until_ns[part.recording] = max(part.end_ns, start_ns)
        total_ns += until_ns[part.recording] - start_ns
    return total_ns
