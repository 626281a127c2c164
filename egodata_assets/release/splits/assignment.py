"""Assigns whole groups of captures to splits, and keeps each group where an earlier version put it."""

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

_SHARE_TOLERANCE = 0.01  # of all frames; within it, the seeded assignment is not rebalanced


@dataclass(frozen=True)
class Assignment:
    """The split and the group of each member of a version."""

    groups: list[list[str]]
    splits: dict[str, Split]  # by member
    bridging: list[str]  # members left out because they link groups in different splits
    new: dict[str, Split]  # by link, to be recorded
    notes: list[str]


def earlier_assignments(lake: Lake, program: str) -> dict[str, Split]:
    """Return each link's recorded split: its first one, unless a person has since moved it to train."""
    records = lake.history(assignment_log(program), SplitAssignments)
    first = {link: split for record in reversed(records) for link, split in record.splits.items()}
    return first | {link: split for record in records if is_person(record.by) for link, split in record.splits.items()}


def record_assignments(lake: Lake, program: str, version: str, assignment: Assignment) -> None:
    """Record the splits of the version's new links, so that later versions keep them."""
    if assignment.new:
        lake.append(assignment_log(program), SplitAssignments(version=version, splits=assignment.new))


def assign(
    members: Sequence[Member], claim: SplitClaim, earlier: Mapping[str, Split], frozen: Collection[str] = ()
) -> Assignment:
    """Group the members, and assign each new group to a split so as to approach the claim's shares.

    Groups keep their earlier splits, and the `frozen` members can only be in test.
    """
    groups, earlier_splits, bridging = group_members(members, claim, earlier, frozen)
    frames = [sum(member.frames for member in group) for group in groups]
    total = sum(frames)
    shares = {split: getattr(claim.shares, split) for split in Split}
    filled = Counter[Split]()
    for index, split in earlier_splits.items():
        filled[split] += frames[index]
    chosen = dict(earlier_splits)
    unsettled = set(range(len(groups))) - set(earlier_splits)
    free = dict.fromkeys(sorted(unsettled, key=lambda n: digest_of(claim.seed, groups[n][0].name)))

    def give(index: int, split: Split) -> None:
        chosen[index] = split
        filled[split] += frames[index]
        del free[index]

    # A member without a key that others have could share any of their values, so it cannot be held out.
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
        emptiest = max(
            (split for split in Split if shares[split]), key=lambda split: shares[split] * total - filled[split]
        )
        give(index, emptiest if filled[Split.TRAIN] else Split.TRAIN)
    chosen = _rebalance(chosen, movable, frames, shares)
    left_out = set(bridging)
    new = {
        key: chosen[n]
        for n, group in enumerate(groups)
        for member in group
        for key in (*member.links(claim), *(link("member", name) for name in member.copies if name not in left_out))
        if key not in earlier
    }
    if groups and not filled[Split.TRAIN]:
        _raise_empty_train(groups, frozen)
    notes = []
    if released := sum(unhold_link(member) in earlier for member in members):
        notes.append(
            f"{counted(released, claim.by)} in train here had been held out by earlier versions, until a person "
            "released them. Do not score a model trained on this version against those."
        )
    seen = [
        member.name
        for n, group in enumerate(groups)
        for member in group
        if chosen[n] != Split.TRAIN and _trained_on_link(member) in earlier
    ]
    if seen:
        notes.append(
            f"{counted(len(seen), claim.by)} held out here made up the only group of an earlier version, which put "
            "them in train. Do not score a model trained on that version against this one."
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


def _trained_on_link(member: Member) -> str:
    """Return the link which records that this member was trained on although it is held out."""
    return link("trained on while held out", member.name)


def unhold_link(member: Member) -> str:
    """Return the link which records that a person moved this member from a held-out split to train."""
    return link("released from a held-out split", member.name)


def _raise_empty_train(held_out: Sequence[Sequence[Member]], frozen: Collection[str]) -> NoReturn:
    if all(any(member.name in frozen for member in group) for group in held_out):
        raise EgodataError(
            "All of this version is in a frozen evaluation set, so none can be trained on. Add captures."
        )
    raise EgodataError(
        f"All of this version ({some_of(member.name for group in held_out for member in group)}) was held out by "
        "earlier versions, so none can be trained on. Add captures, or widen `--where`. To give up a held-out group, "
        "run `egodata release unhold PROGRAM --where KEY=VALUE --why TEXT`."
    )


def _rebalance(
    first: Mapping[int, Split], movable: Sequence[int], frames: Sequence[int], shares: Mapping[Split, float]
) -> dict[int, Split]:
    """Move or swap new groups while that brings two splits nearer their shares. No split is emptied."""
    chosen, total = dict(first), sum(frames)
    for _ in movable:
        excess = {
            split: sum(frames[n] for n in chosen if chosen[n] is split) - shares[split] * total for split in Split
        }
        if max(map(abs, excess.values())) <= _SHARE_TOLERANCE * total:
            break
        group_counts, best_gain, best = Counter(chosen.values()), 1e-6, {}
        for source, target in permutations((split for split in Split if shares[split]), 2):
            gap = excess[source] - excess[target]
            theirs = sorted((n for n in movable if chosen[n] is target), key=frames.__getitem__)
            for outgoing in (n for n in movable if gap > 0 and chosen[n] is source):
                position = bisect(theirs, frames[outgoing] - gap / 2, key=frames.__getitem__)
                for back in (
                    *([None] if group_counts[source] > 1 else []),
                    *theirs[max(position - 1, 0) : position + 1],
                ):
                    moved = frames[outgoing] - (0 if back is None else frames[back])
                    if (gain := moved * (gap - moved)) > best_gain:  # half the fall in squared error
                        best_gain, best = gain, {outgoing: target} | ({} if back is None else {back: source})
        if not best:
            break
        chosen |= best
    return chosen


def group_members(
    members: Sequence[Member], claim: SplitClaim, earlier: Mapping[str, Split], frozen: Collection[str]
) -> tuple[list[list[Member]], dict[int, Split], list[str]]:
    """Group the members that share any link.

    Return the groups, the split of each group that already has one, and the members that would join two splits.
    """
    parent: dict[str, str] = {}
    split_of, to_come = dict(earlier), {member.name for member in members}
    links = {member.name: member.links(claim) for member in members}
    known_links = {*earlier, *(key for member_links in links.values() for key in member_links)}

    def priority(member: Member) -> tuple[bool, bool, bool, str]:
        is_changed = any(key not in earlier for key in links[member.name])
        return member.own_link not in earlier, is_changed, member.name not in frozen, member.name

    def root(key: str) -> str:
        while parent.setdefault(key, key) != key:
            parent[key] = parent[parent[key]]
            key = parent[key]
        return key

    kept, bridging = [], []
    # Members of earlier versions go first, so that a conflict leaves out the new one.
    for member in sorted(members, key=priority):
        to_come.remove(member.name)
        copied = (link("member", other) for other in member.copies if other not in to_come)
        whole = known_links.intersection(link(*pair) for pair in member.capture_values)
        roots = sorted({root(key) for key in (*links[member.name], *copied, *whole)})
        splits = {split_of[key] for key in roots if key in split_of} | (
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


def assignment_log(program: str) -> str:
    """Return the key of a program's log of split assignments."""
    return f"decisions/splits/{program}"
