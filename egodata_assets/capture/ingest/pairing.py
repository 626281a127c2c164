"""Tells which episodes or events of a new list are those of an earlier one."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.time import Interval

_NS_PER_MS = 10**6


@dataclass(frozen=True)
class Traits:
    """What an entry is recognised by."""

    span: Interval | None  # None if its times are not valid
    rest: str = ""  # all else that it says, but for its id
    id: str | None = None
    corrected_span: Interval | None = None


@dataclass(frozen=True)
class Match:
    old: int
    is_sure: bool  # enough for a person's correction to go with it, where less will do for a name


def pair(old: Sequence[Traits], new: Sequence[Traits], is_same_footage: bool = True) -> dict[int, Match]:
    """Return, by position in `new`, the entry of `old` that each one is. Of two that are alike, the first goes."""
    is_same_clock = is_same_footage or {each.span for each in old} <= {each.span for each in new}
    if not is_same_clock:
        shift_ns = _likeliest_shift_ns(old, new)
        old = [replace(each, span=_shifted(each.span, shift_ns), corrected_span=None) for each in old]
    matches: dict[int, Match] = {}

    def unpaired() -> tuple[list[int], list[int]]:
        taken = {match.old for match in matches.values()}
        return [n for n in range(len(old)) if n not in taken], [n for n in range(len(new)) if n not in matches]

    def alike(key: Callable[[Traits], Hashable]) -> Iterable[tuple[list[int], list[int]]]:
        groups = defaultdict[Hashable, tuple[list[int], list[int]]](lambda: ([], []))
        for side, (entries, positions) in enumerate(zip((old, new), unpaired(), strict=True)):
            for position in positions:
                groups[key(entries[position])][side].append(position)
        return [group for value, group in groups.items() if value is not None and all(group)]

    for (before, *_), (after, *_) in alike(lambda each: each.id):
        # Ids that were dealt out again, as after an insertion, leave another entry where this one was.
        fits = [_likeness(old[before], each) for each in new] if old[before].span != new[after].span else []
        matches[after] = Match(before, not fits or fits[after] == max(fits))
    for befores, afters in alike(lambda each: (each.span, each.rest)):
        matches |= {after: Match(before, is_same_clock) for before, after in zip(befores, afters, strict=False)}
    for befores, afters in alike(lambda each: each.span):
        matches[afters[0]] = Match(befores[0], is_same_clock and len(befores) == len(afters) == 1)
    for least_share in (0.5, 0.25):  # neighbours may brush each other, so less counts only among those left over
        befores, afters = unpaired()
        near = [(b, a) for b in befores for a in afters if _shared(old[b], new[a]) > least_share]
        heirs, forebears = Counter(before for before, _ in near), Counter(after for _, after in near)
        for before, after in sorted(near, key=lambda both: -_likeness(old[both[0]], new[both[1]])):
            is_alone, likeness = heirs[before] == forebears[after] == 1, _likeness(old[before], new[after])
            if after not in matches and before in befores and (is_alone or likeness > 0.5):
                matches[after] = Match(before, is_same_clock and is_alone and likeness >= 0.5)
                befores.remove(before)
    return matches


def names_for(
    wanted: Sequence[tuple[Traits, str | None]], states: Iterable[CaptureState], footage: str | None = None
) -> list[str]:
    """Give a name to each episode that has none: the one that it had in `states`, latest first, or else an unused one.

    `footage` is that of the episodes' times, if it is known.
    """
    names = [name for _, name in wanted]
    used = set(filter(None, names))
    for state in states if None in names else ():
        shown = _episodes_in(state)
        used |= {*shown, *(each.id or f"{n:03d}" for n, each in enumerate(state.manifest.episodes))}
        free = [name for name in shown if name.isdecimal() and name not in names]
        unnamed = [position for position, name in enumerate(names) if name is None]
        earlier, is_same_footage = [shown[name] for name in free], footage in (None, state.footage)
        for position, match in pair(earlier, [wanted[n][0] for n in unnamed], is_same_footage).items():
            names[unnamed[position]] = free[match.old]
        if None not in names:
            break
    for position in (position for position, name in enumerate(names) if name is None):
        names[position] = name = _unused(position, used)
        used.add(name)
    return [name for name in names if name]


def _unused(position: int, used: Collection[str]) -> str:
    if (name := f"{position:03d}") not in used:
        return name
    return f"{max(int(each) for each in used if each.isdecimal()) + 1:03d}"


def _episodes_in(state: CaptureState) -> dict[str, Traits]:
    """By name, with the parts that privacy left of one put together again. A whole take is no particular attempt."""
    parts = [
        (e.id, e.bounds, e.terminal_state) for e in state.episodes if e.bounds_from not in ("whole take", "dataset")
    ]
    if state.attempts > 1 or state.manifest.episodes:
        parts += [(each.episode, each.bounds, None) for each in state.left_out if each.bounds]
    found: dict[str, Traits] = {}
    for episode, bounds, terminal_state in parts:
        name = episode.removeprefix(f"{state.public_id}.").partition(".cut")[0]
        first = found[name].span if name in found else None
        span = Interval(start_ns=(first or bounds).start_ns, end_ns=bounds.end_ns)
        found[name] = Traits(span, terminal_state or "")
    return found


def _likeliest_shift_ns(old: Sequence[Traits], new: Sequence[Traits]) -> int:
    """A trimmed copy moves all times alike. It takes two ends that agree on how far."""
    ends, votes = Counter[int](), Counter[int]()
    for before, after in ((before, after) for before in old for after in new):
        if before.span and after.span:
            for moved_ns in (after.span.start_ns - before.span.start_ns, after.span.end_ns - before.span.end_ns):
                ends[moved_ms := round(moved_ns / _NS_PER_MS)] += 1
                votes[moved_ms] += 1 + (before.rest == after.rest)
    agreed = (moved_ms for moved_ms in votes if ends[moved_ms] > 1)
    return _NS_PER_MS * max(agreed, key=lambda moved_ms: (votes[moved_ms], -abs(moved_ms)), default=0)


def _shifted(span: Interval | None, shift_ns: int) -> Interval | None:
    return span and Interval(start_ns=span.start_ns + shift_ns, end_ns=span.end_ns + shift_ns)


def _shared(before: Traits, after: Traits) -> float:
    spans = filter(None, (before.span, before.corrected_span))
    return max((span.share_of_shorter(after.span) for span in spans if after.span), default=0)


def _likeness(before: Traits, after: Traits) -> float:
    """The time that they share, as a share of the time from the first start to the last end."""
    if not (new := after.span):
        return 0
    return max(
        (
            max(min(old.end_ns, new.end_ns) - max(old.start_ns, new.start_ns), 0)
            / (max(old.end_ns, new.end_ns) - min(old.start_ns, new.start_ns))
            for old in filter(None, (before.span, before.corrected_span))
        ),
        default=0,
    )
