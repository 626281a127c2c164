"""Splits whole groups of captures, and keeps each group where an earlier version put it."""

from bisect import bisect
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import NoReturn

from egodata_assets.core.decisions import is_person
from egodata_assets.core.errors import EgodataError, counted, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs.spec import SplitClaim
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.release import Split, SplitAssignments
from egodata_assets.release.splits.members import Member, link

_NEAR_ENOUGH = 0.01  # of all frames; within it the seed's choice stands


@dataclass(frozen=True)
class Assignment:
    groups: list[list[str]]
    splits: dict[str, Split]  # by member
    bridging: list[str]  # left out because they tie two splits together
    new: dict[str, Split]  # by link, to be recorded
    notes: list[str]


def earlier_assignments(lake: Lake, program: str) -> dict[str, Split]:
    """A link keeps its first split, unless a named person has released it since."""
    records = lake.history(log_of(program), SplitAssignments)
    first = {link: split for record in reversed(records) for link, split in record.splits.items()}
    return first | {link: split for record in records if is_person(record.by) for link, split in record.splits.items()}


def record_assignments(lake: Lake, program: str, version: str, assignment: Assignment) -> None:
    if assignment.new:
        lake.append(log_of(program), SplitAssignments(version=version, splits=assignment.new))


def assign(
    members: Sequence[Member], claim: SplitClaim, earlier: Mapping[str, Split], frozen: Collection[str] = ()
) -> Assignment:
    """The members under `frozen` can be in test alone."""
    groups, settled, bridging = groups_of(members, claim, earlier, frozen)
    frames = [sum(member.frames for member in group) for group in groups]
    total = sum(frames)
    shares = {split: getattr(claim.shares, split) for split in Split}
    filled = Counter[Split]()
    for index, split in settled.items():
        filled[split] += frames[index]
    chosen = dict(settled)
    unsettled = set(range(len(groups))) - set(settled)
    free = dict.fromkeys(sorted(unsettled, key=lambda n: digest_of(claim.seed, groups[n][0].name)))

    def give(index: int, split: Split) -> None:
        chosen[index] = split
        filled[split] += frames[index]
        del free[index]

    # One that lacks a key which others have may be any of them, so it cannot stand for someone unseen.
    stated = [key for key in claim.keys if any(member.values(key) for member in members)]
    for index in [n for n in free if any(member.lacks(key, claim) for member in groups[n] for key in stated)]:
        give(index, Split.TRAIN)
    movable = list(free)
    # Two groups are enough for a held-out set. It gets the one that comes closest to its share.
    held_out = next((split for split in (Split.TEST, Split.VALIDATION) if shares[split]), None)
    if held_out and not filled[held_out] and len(free) > (0 if filled[Split.TRAIN] else 1):
        give(min(free, key=lambda n: abs(frames[n] - shares[held_out] * total)), held_out)
    # Those too large for a held-out split go first, while train still has room for them.
    room = max(shares[Split.TEST], shares[Split.VALIDATION]) * total
    for index in sorted(free, key=lambda n: -frames[n] if frames[n] > room else 0):
        wanting = max((s for s in Split if shares[s]), key=lambda split: shares[split] * total - filled[split])
        give(index, wanting if filled[Split.TRAIN] else Split.TRAIN)
    chosen = _evened(chosen, movable, frames, shares)
    left_out = set(bridging)
    new = {
        each: chosen[n]
        for n, group in enumerate(groups)
        for m in group
        for each in (*m.links(claim), *(link("member", name) for name in m.copies if name not in left_out))
        if each not in earlier
    }
    if groups and not filled[Split.TRAIN]:
        _refuse_to_train_on(groups, frozen)
    notes = []
    if released := sum(unheld_mark(member) in earlier for member in members):
        notes.append(
            f"{counted(released, claim.by)} in train here had been held out by earlier versions, until a person "
            "released them. Do not score a model trained on this version against those."
        )
    seen = [m.name for n, g in enumerate(groups) for m in g if chosen[n] != Split.TRAIN and _trained_on(m) in earlier]
    if seen:
        notes.append(
            f"{counted(len(seen), claim.by)} held out here made up the only group of an earlier version, which is all "
            "train. Do not score a model trained on that version against this one."
        )
    if len(members) > 1 and held_out and set(chosen.values()) == {Split.TRAIN}:
        why = (
            "they all share a " + " or a ".join((*claim.keys, "recording"))
            if len(groups) == 1
            else "each group was trained on before, or lacks a key that others have"
        )
        hint = " For an in-distribution test, give the program `split: {by: episode}`." * (claim.by == "capture")
        notes.append(f"No capture is held out, because {why}.{hint}")
    return Assignment(
        groups=[[member.name for member in group] for group in groups],
        splits={member.name: chosen[n] for n, group in enumerate(groups) for member in group},
        bridging=bridging,
        new=new,
        notes=notes,
    )


def _trained_on(member: Member) -> str:
    return link("trained on while held out", member.name)


def unheld_mark(member: Member) -> str:
    return link("released from a held-out split", member.name)


def _refuse_to_train_on(held_out: Sequence[Sequence[Member]], frozen: Collection[str]) -> NoReturn:
    if all(any(each.name in frozen for each in group) for group in held_out):
        raise EgodataError(
            "All of this version is in a frozen evaluation set, so none can be trained on. Add captures."
        )
    raise EgodataError(
        f"All of this version ({some_of(member.name for group in held_out for member in group)}) was held out by "
        "earlier versions, so none can be trained on. Add captures, or widen `--where`. To give up a held-out group, "
        "run `egodata release unhold PROGRAM --where KEY=VALUE --why TEXT`."
    )


def _evened(
    first: Mapping[int, Split], movable: Sequence[int], frames: Sequence[int], shares: Mapping[Split, float]
) -> dict[int, Split]:
    """Moves or swaps new groups while that brings two splits nearer their shares. It empties none."""
    chosen, total = dict(first), sum(frames)
    for _ in movable:
        excess = {s: sum(frames[n] for n in chosen if chosen[n] is s) - shares[s] * total for s in Split}
        if max(map(abs, excess.values())) <= _NEAR_ENOUGH * total:
            break
        held, best_gain, best = Counter(chosen.values()), 1e-6, {}
        for giver, taker in permutations((s for s in Split if shares[s]), 2):
            gap = excess[giver] - excess[taker]
            theirs = sorted((n for n in movable if chosen[n] is taker), key=frames.__getitem__)
            for given in (n for n in movable if gap > 0 and chosen[n] is giver):
                at = bisect(theirs, frames[given] - gap / 2, key=frames.__getitem__)
                for back in (*([None] if held[giver] > 1 else []), *theirs[max(at - 1, 0) : at + 1]):
                    moved = frames[given] - (0 if back is None else frames[back])
                    if (gain := moved * (gap - moved)) > best_gain:  # half the fall in squared error
                        best_gain, best = gain, {given: taker} | ({} if back is None else {back: giver})
        if not best:
            break
        chosen |= best
    return chosen


def groups_of(
    members: Sequence[Member], claim: SplitClaim, earlier: Mapping[str, Split], frozen: Collection[str]
) -> tuple[list[list[Member]], dict[int, Split], list[str]]:
    """Members that share any link, the split that each such group had before, and the members that bridge two."""
    parent: dict[str, str] = {}
    split_of, to_come = dict(earlier), {each.name for each in members}
    links = {each.name: each.links(claim) for each in members}
    placed = {*earlier, *(each for own in links.values() for each in own)}

    def seniority(member: Member) -> tuple[bool, bool, bool, str]:
        is_changed = any(each not in earlier for each in links[member.name])
        return member.own_link not in earlier, is_changed, member.name not in frozen, member.name

    def root(each: str) -> str:
        while parent.setdefault(each, each) != each:
            parent[each] = parent[parent[each]]
            each = parent[each]
        return each

    kept, bridging = [], []
    # What was released before goes first, so that it is the newcomer that is left out.
    for member in sorted(members, key=seniority):
        to_come.remove(member.name)
        copied = (link("member", other) for other in member.copies if other not in to_come)
        whole = placed.intersection(link(*each) for each in member.whole)
        roots = sorted({root(each) for each in (*links[member.name], *copied, *whole)})
        splits = {split_of[each] for each in roots if each in split_of} | (
            {Split.TEST} if member.name in frozen else set()
        )
        if len(splits) > 1:
            bridging.append(member.name)
            continue
        parent |= dict.fromkeys(roots, roots[0])
        if splits:
            split_of[roots[0]] = splits.pop()
        kept.append(member)
    grouped: dict[str, list[Member]] = {}
    for member in sorted(kept, key=lambda member: member.name):
        grouped.setdefault(root(member.own_link), []).append(member)
    return list(grouped.values()), {n: split_of[key] for n, key in enumerate(grouped) if key in split_of}, bridging


def log_of(program: str) -> str:
    return f"decisions/splits/{program}"
