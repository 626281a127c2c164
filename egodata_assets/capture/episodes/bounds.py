"""Where the attempts in a take begin and end. Labels beat the manifest, and that beats the engine's events."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from egodata_assets.capture.timelines.clocks import Timeline
from egodata_assets.capture.timelines.features import log_rows
from egodata_assets.core.records.labels import ATTEMPT, MOMENTS, ReviewStatus, Role, Standing
from egodata_assets.core.records.manifest import Outcome
from egodata_assets.core.records.state import Moment
from egodata_assets.core.records.time import NS_PER_S, Grid, Interval, to_ns


@dataclass(frozen=True)
class Attempt:
    name: str
    bounds: Interval
    source: Literal["manifest", "labels", "engine events", "dataset", "whole take"]
    task: str | None = None
    outcome: Outcome | None = None
    objects: tuple[str, ...] = ()
    terminal_state: str | None = None
    retries: str | None = None
    moments: tuple[Moment, ...] = ()


def stated(timeline: Timeline, grid: Grid) -> list[Attempt]:
    """An attempt's name is its place in the manifest unless it has its own, so it stays when the bounds move."""
    take = timeline.take
    listed = [
        Attempt(
            given.id or f"{index:03d}",
            Interval(start_ns=to_ns(given.start_s), end_ns=to_ns(given.end_s)),
            "manifest",
            given.task,
            given.outcome,
            given.objects,
            given.terminal_state,
            given.retries,
            tuple(Moment(kind=k, at_ns=to_ns(m.at_s), reason=m.reason) for k in MOMENTS for m in getattr(given, k)),
        )
        for index, given in enumerate(take.manifest.episodes)
    ]
    whole = Interval(start_ns=grid.start_ns, end_ns=grid.time_ns(grid.steps))
    is_one_episode = any(file.reader.list_parts and file.reader.name != "ros2_bag" for file in take.files)
    return (
        listed
        or [replace(each, name=f"{index:03d}") for index, each in enumerate(_from_events(timeline, whole))]
        or [Attempt("000", whole, "dataset" if is_one_episode else "whole take")]
    )


def _from_events(timeline: Timeline, whole: Interval) -> Iterator[Attempt]:
    """An end's own tick is the attempt's last, unless the next starts on it. One that never ends was interrupted."""
    events, game, zero = timeline.placed.get("events"), timeline.take.program.game, timeline.first_tick
    if not events or not (tick_hz := events.signal.tick_hz) or zero is None:
        return
    rows = [(tick, str(row.get(game.event_type)), row) for tick, _, row in log_rows(events.signal)]
    start_ticks = {tick for tick, name, _ in rows if name in game.episode_starts}
    begun: tuple[int, str | None] | None = None if start_ticks else (whole.start_ns, None)
    is_first = True

    def attempt(
        start_ns: int, task: str | None, end_ns: int, outcome: Outcome | None, end: str | None
    ) -> list[Attempt]:
        start_ns, end_ns = max(start_ns, whole.start_ns), min(end_ns, whole.end_ns)
        if end_ns <= start_ns:
            return []
        return [Attempt("", Interval(start_ns=start_ns, end_ns=end_ns), "engine events", task, outcome, (), end)]

    for tick, name, row in sorted(rows, key=lambda each: (each[0], each[1] not in game.episode_ends)):
        at_ns, after_ns = (math.floor((each - zero) * NS_PER_S / tick_hz) for each in (tick, tick + 1))
        said = {key.rpartition(".")[2]: value for key, value in row.items() if isinstance(value, str)}
        if name in game.episode_ends:
            written = said.get("outcome", "").lower()
            outcome = Outcome(written) if written in list(Outcome) else game.episode_ends[name]
            if begun := begun or ((whole.start_ns, None) if is_first else None):
                yield from attempt(*begun, at_ns if tick in start_ticks else after_ns, outcome, name)
            begun, is_first = None if start_ticks else (after_ns, None), False
        elif name in game.episode_starts:
            yield from attempt(*begun, at_ns, Outcome.INTERRUPTED, None) if begun else ()
            begun, is_first = (at_ns, said.get("task") or said.get("instruction")), False
    if begun and start_ticks:
        yield from attempt(*begun, whole.end_ns, Outcome.INTERRUPTED, None)


def with_labels(given: Sequence[Attempt], standings: Sequence[Standing]) -> list[Attempt]:
    """A label takes the place of each attempt that it mostly covers or lies in, and the name of the likest.

    One that waits for a review still cuts: without it, the take would go back to bounds that nobody drew.
    """
    drawn = [
        each
        for each in sorted(standings, key=lambda each: each.number)
        if each.label.kind == ATTEMPT and (each.is_usable or each.status is ReviewStatus.NEEDS_REVIEW)
        if not each.repeats
    ]
    spans = [Interval(start_ns=each.label.start_ns, end_ns=each.label.end_ns) for each in drawn]
    bases = [
        next((each for each in given if each.name == standing.label.episode), None) or _most_overlapped(given, span)
        for standing, span in zip(drawn, spans, strict=True)
    ]
    shares, taken = Counter(base.name for base in bases if base), {each.label.episode for each in drawn}
    attempts = [
        each for each in given if not shares[each.name] and not any(_overlap(each.bounds, s) > 0.5 for s in spans)
    ]
    for standing, span, base in zip(drawn, spans, bases, strict=True):
        label, is_listed = standing.label, given[0].source in ("manifest", "engine events")
        own = f"{'new' * is_listed}{standing.number:03d}"
        name = label.episode or (base.name if base and is_listed and base.name not in taken else own)
        taken.add(name)
        # Of an attempt that is divided, no part is known to be its success, or its end.
        whole = base if base and shares[base.name] == 1 else Attempt("", span, "labels")
        has_failed = base and base.outcome is Outcome.FAILURE
        is_divided = base and is_listed and shares[base.name] > 1
        attempts.append(
            Attempt(
                name,
                span,
                "labels",
                (label.role is Role.INPUT and label.text) or (base.task if base else None),
                label.outcome or (Outcome.FAILURE if has_failed else Outcome.UNKNOWN if is_divided else whole.outcome),
                label.objects or (base.objects if base else ()),
                label.terminal_state or whole.terminal_state,
                label.retries or whole.retries,
                tuple(m for each in given for m in each.moments if span.start_ns <= m.at_ns <= span.end_ns),
            )
        )
    if drawn and given[0].source in ("dataset", "whole take"):
        attempts = [each for each in attempts if each.source == "labels"]
    return sorted(attempts, key=lambda each: each.bounds.start_ns) if drawn else attempts


def _most_overlapped(given: Sequence[Attempt], span: Interval) -> Attempt | None:
    """None, for a label that only brushes its neighbour."""
    best = max(given, key=lambda each: _overlap(each.bounds, span) + _overlap(span, each.bounds))
    return best if max(_overlap(best.bounds, span), _overlap(span, best.bounds)) > 0.5 else None


def _overlap(one: Interval, other: Interval) -> float:
    """As a share of the first."""
    return max(min(one.end_ns, other.end_ns) - max(one.start_ns, other.start_ns), 0) / (one.end_ns - one.start_ns)
