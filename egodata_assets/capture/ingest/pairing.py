"""Matches the episodes or events of a new list with those of an earlier list."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.time import Interval

_NS_PER_MS = 10**6


@dataclass(frozen=True)
class Traits:
    """The properties by which an episode or event is recognised."""

    span: Interval | None  # None if its times are not valid
    rest: str = ""  # its other fields, except the id
    id: str | None = None
    corrected_span: Interval | None = None


@dataclass(frozen=True)
class Match:
    """The entry of the old list that a new entry corresponds to."""

    old: int
    is_sure: bool  # certain enough to carry a correction over; a weaker match carries only the name


def match_entries(old: Sequence[Traits], new: Sequence[Traits], is_same_footage: bool = True) -> dict[int, Match]:
    """Return the matching entry of `old` for each position in `new`. Identical entries match in order."""
    is_same_clock = is_same_footage or {entry.span for entry in old} <= {entry.span for entry in new}
    if not is_same_clock:
        shift_ns = _likeliest_shift_ns(old, new)
        old = [replace(entry, span=_shifted(entry.span, shift_ns), corrected_span=None) for entry in old]
    matches: dict[int, Match] = {}

    def unpaired() -> tuple[list[int], list[int]]:
        taken = {match.old for match in matches.values()}
        return [n for n in range(len(old)) if n not in taken], [n for n in range(len(new)) if n not in matches]

    def grouped_by(key: Callable[[Traits], Hashable]) -> Iterable[tuple[list[int], list[int]]]:
        groups = defaultdict[Hashable, tuple[list[int], list[int]]](lambda: ([], []))
        for side, (entries, positions) in enumerate(zip((old, new), unpaired(), strict=True)):
            for position in positions:
                groups[key(entries[position])][side].append(position)
        return [group for value, group in groups.items() if value is not None and all(group)]

    for (before, *_), (after, *_) in grouped_by(lambda entry: entry.id):
        # After a renumbering, as by an insertion, the same id may belong to another entry.
        fits = [_iou(old[before], entry) for entry in new] if old[before].span != new[after].span else []
        matches[after] = Match(before, not fits or fits[after] == max(fits))
    for old_positions, new_positions in grouped_by(lambda entry: (entry.span, entry.rest)):
        matches |= {
            after: Match(before, is_same_clock) for before, after in zip(old_positions, new_positions, strict=False)
        }
    for old_positions, new_positions in grouped_by(lambda entry: entry.span):
        matches[new_positions[0]] = Match(
            old_positions[0], is_same_clock and len(old_positions) == len(new_positions) == 1
        )
    for min_share in (0.5, 0.25):  # neighbours may overlap a little, so weak overlaps are tried last
        old_positions, new_positions = unpaired()
        near = [(b, a) for b in old_positions for a in new_positions if _overlap_share(old[b], new[a]) > min_share]
        successors, predecessors = Counter(before for before, _ in near), Counter(after for _, after in near)
        for before, after in sorted(near, key=lambda both: -_iou(old[both[0]], new[both[1]])):
            is_alone, iou = successors[before] == predecessors[after] == 1, _iou(old[before], new[after])
            if after not in matches and before in old_positions and (is_alone or iou > 0.5):
                matches[after] = Match(before, is_same_clock and is_alone and iou >= 0.5)
                old_positions.remove(before)
    return matches


def names_for(
    wanted: Sequence[tuple[Traits, str | None]], states: Iterable[CaptureState], footage: str | None = None
) -> list[str]:
    """Return a name for each episode: its own, the one it had in `states` (latest first), or an unused one.

    `footage` identifies the recording that the episodes' times refer to, if it is known.
    """
    names = [name for _, name in wanted]
    used = set(filter(None, names))
    for state in states if None in names else ():
        known = _episodes_in(state)
        used |= {*known, *(episode.id or f"{n:03d}" for n, episode in enumerate(state.manifest.episodes))}
        free = [name for name in known if name.isdecimal() and name not in names]
        unnamed = [position for position, name in enumerate(names) if name is None]
        earlier, is_same_footage = [known[name] for name in free], footage in (None, state.footage)
        for position, match in match_entries(earlier, [wanted[n][0] for n in unnamed], is_same_footage).items():
            names[unnamed[position]] = free[match.old]
        if None not in names:
            break
    for position in (position for position, name in enumerate(names) if name is None):
        names[position] = name = _unused_name(position, used)
        used.add(name)
    return [name for name in names if name]


def _unused_name(position: int, used: Collection[str]) -> str:
    if (name := f"{position:03d}") not in used:
        return name
    return f"{max(int(taken) for taken in used if taken.isdecimal()) + 1:03d}"


def _episodes_in(state: CaptureState) -> dict[str, Traits]:
    """Return a state's episodes by name, with the parts left by privacy cuts joined. Whole takes are skipped."""
    parts = [
        (episode.id, episode.trimmed_from or episode.bounds, episode.terminal_state)
        for episode in state.episodes
        if episode.bounds_from not in ("whole take", "dataset")
    ]
    if state.attempts > 1 or state.manifest.episodes:
        parts += [(part.episode, part.bounds, None) for part in state.left_out if part.bounds]
    traits: dict[str, Traits] = {}
    for episode, bounds, terminal_state in parts:
        name = episode.removeprefix(f"{state.public_id}.").partition(".cut")[0]
        first = traits[name].span if name in traits else None
        span = Interval(start_ns=(first or bounds).start_ns, end_ns=bounds.end_ns)
        traits[name] = Traits(span, terminal_state or "")
    return traits


def _likeliest_shift_ns(old: Sequence[Traits], new: Sequence[Traits]) -> int:
    """Return the time shift of a trimmed copy: the likeliest one that at least two episode bounds agree on."""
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


def _overlap_share(before: Traits, after: Traits) -> float:
    spans = filter(None, (before.span, before.corrected_span))
    return max((span.share_of_shorter(after.span) for span in spans if after.span), default=0)


def _iou(before: Traits, after: Traits) -> float:
    """Return the intersection over union of the two entries' time spans."""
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
