"""Finds where a take's attempts begin and end. Labels override the manifest, and that the engine's events."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from egodata_assets.capture.ingest.pairing import Traits, names_for
from egodata_assets.capture.streams.take import Take
from egodata_assets.capture.timeline.clocks import Timeline
from egodata_assets.capture.timeline.features import log_rows
from egodata_assets.core.records.labels import ATTEMPT, FAILURE_ONSET, MOMENTS, LabelWithStatus, ReviewStatus, Role
from egodata_assets.core.records.manifest import Outcome
from egodata_assets.core.records.state import Moment
from egodata_assets.core.records.time import NS_PER_S, Grid, Interval, to_ns


@dataclass(frozen=True)
class Attempt:
    """One try at a task, before it is put on the export grid as an episode."""

    name: str
    bounds: Interval
    source: Literal["manifest", "labels", "engine events", "dataset", "whole take"]
    task: str | None = None
    outcome: Outcome | None = None
    objects: tuple[str, ...] = ()
    terminal_state: str | None = None
    retries: str | None = None
    moments: tuple[Moment, ...] = ()
    shows_a_failure: bool = False  # it overlaps a failure that nobody has overruled

    @property
    def has_failed(self) -> bool:
        """Return whether its outcome is failure, or a failure began with no recovery and no stated success."""
        is_unrecovered = {moment.kind for moment in self.moments} == {FAILURE_ONSET}
        return self.outcome is Outcome.FAILURE or (is_unrecovered and self.outcome is not Outcome.SUCCESS)


def stated_attempts(timeline: Timeline, grid: Grid) -> list[Attempt]:
    """Return the attempts without regard to labels: the manifest's, the engine's, or else the whole take."""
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
    attempts = (
        listed
        or _named(list(_from_events(timeline, whole)), take)
        or [Attempt("000", whole, "dataset" if is_one_episode else "whole take")]
    )
    outcome = next(filter(None, [take.manifest.outcome, *(file.reading.outcome for file in take.files)]), None)
    return [replace(attempt, outcome=attempt.outcome or outcome) for attempt in attempts]


def within_margins(attempts: Sequence[Attempt], timeline: Timeline, grid: Grid) -> list[Attempt]:
    """Shorten attempts by the steps that some stream lacks once a stated lag is removed."""
    if not any(timeline.margins_ns):
        return list(attempts)
    whole = timeline.whole_steps(grid)
    first, end = whole.start, whole.stop

    def shortened(bounds: Interval) -> Interval:
        if bounds.end_ns > grid.time_ns(grid.steps + 1):  # reported by the `episode_bounds` gate
            return bounds
        start_ns = max(bounds.start_ns, grid.time_ns(first))
        return Interval(start_ns=start_ns, end_ns=max(min(bounds.end_ns, grid.time_ns(end)), start_ns + 1))

    return [replace(attempt, bounds=shortened(attempt.bounds)) for attempt in attempts]


def _named(attempts: Sequence[Attempt], take: Take) -> list[Attempt]:
    """Name attempts as earlier states did, so that a longer log or a trimmed video never moves a name to another."""
    wanted = [(Traits(attempt.bounds, attempt.terminal_state or ""), None) for attempt in attempts]
    names = names_for(wanted, take.earlier_states(), take.footage) if attempts else []
    return [replace(attempt, name=name) for attempt, name in zip(attempts, names, strict=True)]


def _from_events(timeline: Timeline, whole: Interval) -> Iterator[Attempt]:
    """Yield attempts from a game's start and end events. One that never ends is interrupted.

    The end event's tick belongs to the attempt, unless the next one starts on that tick.
    """
    events, game, zero = timeline.streams.get("events"), timeline.take.program.game, timeline.first_tick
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

    for tick, name, row in sorted(rows, key=lambda event: (event[0], event[1] not in game.episode_ends)):
        at_ns, after_ns = (math.floor((edge - zero) * NS_PER_S / tick_hz) for edge in (tick, tick + 1))
        texts = {key.rpartition(".")[2]: value for key, value in row.items() if isinstance(value, str)}
        if name in game.episode_ends:
            written = texts.get("outcome", "").lower()
            outcome = Outcome(written) if written in list(Outcome) else game.episode_ends[name]
            if begun := begun or ((whole.start_ns, None) if is_first else None):
                yield from attempt(*begun, at_ns if tick in start_ticks else after_ns, outcome, name)
            begun, is_first = None if start_ticks else (after_ns, None), False
        elif name in game.episode_starts:
            yield from attempt(*begun, at_ns, Outcome.INTERRUPTED, None) if begun else ()
            begun, is_first = (at_ns, texts.get("task") or texts.get("instruction")), False
    if begun and start_ticks:
        yield from attempt(*begun, whole.end_ns, Outcome.INTERRUPTED, None)


def with_labels(given: Sequence[Attempt], labels: Sequence[LabelWithStatus]) -> list[Attempt]:
    """Replace each attempt that a label mostly overlaps with that label, which takes the closest one's name.

    A label that awaits review still counts, or the take would fall back to bounds that nobody drew.
    """
    in_force = (ReviewStatus.UNREVIEWED, ReviewStatus.ACCEPTED, ReviewStatus.NEEDS_REVIEW)
    every = [candidate for candidate in labels if candidate.label.kind == ATTEMPT and candidate.status in in_force]
    drawn = sorted((candidate for candidate in every if not candidate.repeats), key=lambda candidate: candidate.number)
    if not drawn:
        return list(given)
    is_listed = given[0].source in ("manifest", "engine events")
    covered = {candidate.label.id: _covered(candidate, given) for candidate in drawn}
    shares = Counter(base.name for bases in covered.values() for base in bases)
    names = {
        candidate.label.id: name
        for candidate in drawn
        if (name := candidate.label.episode)
        and all(base in covered[candidate.label.id] for base in given if base.name == name)
    }
    pairs = ((candidate, base) for candidate in drawn for base in covered[candidate.label.id] if is_listed)
    for item, base in sorted(pairs, key=lambda pair: -_similarity(pair[1].bounds, _span(pair[0]))):
        if base.name not in names.values():
            names.setdefault(item.label.id, base.name)
    made: list[tuple[Attempt, LabelWithStatus | None]] = [
        (other, None) for other in given if is_listed and not shares[other.name]
    ]
    for item in drawn:
        label, span, bases = item.label, _span(item), covered[item.label.id]
        name = names.get(label.id) or f"{'new' * is_listed}{item.number:03d}"
        name += f"-{item.judged_as[:4]}" * any(other.name == name for other, _ in made)
        base = max(bases, key=lambda base: _similarity(base.bounds, span), default=Attempt("", span, "labels"))
        # When attempts are split or merged, their outcome and end state are not inherited.
        whole = base if len(bases) == 1 == shares[base.name] else Attempt("", span, "labels")
        attempt = Attempt(
            name,
            span,
            "labels",
            (label.role is Role.INPUT and label.text) or base.task,
            label.outcome or whole.outcome,
            label.objects or base.objects,
            label.terminal_state or whole.terminal_state,
            label.retries or whole.retries,
            tuple(m for other in given for m in other.moments if span.start_ns <= m.at_ns <= span.end_ns),
        )
        overruled = base if label.outcome not in (None, Outcome.UNKNOWN) else None
        failures = [other.bounds for other in given if other.has_failed and other is not overruled]
        made.append((replace(attempt, shows_a_failure=_shows_failure(failures, attempt, item)), item))
    failures = [_span(candidate) for candidate in every if candidate.label.outcome is Outcome.FAILURE]
    marked = (replace(a, shows_a_failure=a.shows_a_failure or _shows_failure(failures, a, label)) for a, label in made)
    return sorted(marked, key=lambda attempt: attempt.bounds.start_ns)


def _covered(labelled: LabelWithStatus, given: Sequence[Attempt]) -> list[Attempt]:
    """Return the attempts that a label replaces: the one that it names, or those under it if that name has moved."""
    span = _span(labelled)
    named = [base for base in given if base.name == labelled.label.episode]
    beneath = [base for base in given if base.bounds.share_of_shorter(span) > 0.5]
    has_moved = beneath and all(base.bounds.share_of_shorter(span) <= 0.25 for base in named)
    return beneath if has_moved else named


def _shows_failure(failures: Sequence[Interval], attempt: Attempt, labelled: LabelWithStatus | None) -> bool:
    """Return whether the attempt overlaps a failure by over a quarter, unless a reviewer accepted its outcome."""
    is_settled = labelled and labelled.status is ReviewStatus.ACCEPTED and labelled.label.outcome
    return not is_settled and any(failure.share_of_shorter(attempt.bounds) > 0.25 for failure in failures)


def _span(labelled: LabelWithStatus) -> Interval:
    return Interval(start_ns=labelled.label.start_ns, end_ns=labelled.label.end_ns)


def _similarity(one: Interval, other: Interval) -> float:
    return _overlap(one, other) + _overlap(other, one)


def _overlap(one: Interval, other: Interval) -> float:
    """Return the overlap of two intervals, as a share of the first."""
    return max(min(one.end_ns, other.end_ns) - max(one.start_ns, other.start_ns), 0) / (one.end_ns - one.start_ns)
