"""Splits whole groups of captures, and keeps each group where an earlier version put it."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from egodata_assets.core.errors import EgodataError
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs.spec import SplitClaim
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.release import Split, SplitAssignments
from egodata_assets.release.splits.members import Member, link


@dataclass(frozen=True)
class Assignment:
    groups: list[list[str]]
    splits: dict[str, Split]  # by member
    bridging: list[str]  # left out because they tie two splits together
    new: dict[str, Split]  # by link, to be recorded
    notes: list[str]


def earlier_assignments(lake: Lake, program: str) -> dict[str, Split]:
    records = lake.history(_log(program), SplitAssignments)
    return {link: split for record in reversed(records) for link, split in record.splits.items()}


def record_assignments(lake: Lake, program: str, version: str, assignment: Assignment) -> None:
    if assignment.new:
        lake.append(_log(program), SplitAssignments(version=version, splits=assignment.new))


def assign(
    members: Sequence[Member], claim: SplitClaim, earlier: Mapping[str, Split], frozen: Collection[str] = ()
) -> Assignment:
    """The members under `frozen` can be in test alone."""
    groups, settled, bridging = _groups(members, claim, earlier, frozen)
    frames = [sum(member.frames for member in group) for group in groups]
    shares = {split: getattr(claim.shares, split) for split in Split}
    filled = Counter[Split]()
    for index, split in settled.items():
        filled[split] += frames[index]
    chosen = dict(settled)
    free = sorted(set(range(len(groups))) - set(settled), key=lambda n: digest_of(claim.seed, groups[n][0].name))

    def give(index: int, split: Split) -> None:
        chosen[index] = split
        filled[split] += frames[index]
        free.remove(index)

    # One that lacks a key which others have may be any of them, so it cannot stand for someone unseen.
    stated = [key for key in claim.keys if any(member.values(key) for member in members)]
    for index in [n for n in free if any(member.lacks(key, claim) for member in groups[n] for key in stated)]:
        give(index, Split.TRAIN)
    # Two groups are enough for a held-out set. It gets the one that comes closest to its share.
    held_out = next((split for split in (Split.TEST, Split.VALIDATION) if shares[split]), None)
    if held_out and not filled[held_out] and len(free) > (0 if filled[Split.TRAIN] else 1):
        give(min(free, key=lambda n: abs(frames[n] - shares[held_out] * sum(frames))), held_out)
    for index in list(free):
        wanting = max((s for s in Split if shares[s]), key=lambda split: shares[split] * sum(frames) - filled[split])
        give(index, wanting if filled[Split.TRAIN] else Split.TRAIN)
    new = {
        each: chosen[n]
        for n, group in enumerate(groups)
        for m in group
        for each in (*m.links(claim), *(link("member", name) for name in m.ties if name not in bridging))
        if each not in earlier
    }
    notes = []
    if groups and not filled[Split.TRAIN]:
        if not (thawed := [n for n, group in enumerate(groups) if not any(each.name in frozen for each in group)]):
            raise EgodataError(
                "All of this version is in a frozen evaluation set, so none can be trained on. Add captures."
            )
        largest = max(thawed, key=frames.__getitem__)
        notes.append(
            f"No group of this version was in train before, so one from {chosen[largest]} is train here. "
            f"Do not score a model trained on it against an earlier version's {chosen[largest]} split."
        )
        chosen[largest] = Split.TRAIN
    if len(members) > 1 and held_out and set(chosen.values()) == {Split.TRAIN} and not notes:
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


def _groups(
    members: Sequence[Member], claim: SplitClaim, earlier: Mapping[str, Split], frozen: Collection[str]
) -> tuple[list[list[Member]], dict[int, Split], list[str]]:
    """Members that share any link, the split that each such group had before, and the members that bridge two."""
    parent: dict[str, str] = {}
    split_of, to_come, ties = dict(earlier), {each.name for each in members}, dict[str, set[str]]()
    for member in members:
        for other in member.ties:
            ties.setdefault(member.name, set()).add(other)
            ties.setdefault(other, set()).add(member.name)

    def root(each: str) -> str:
        while parent.setdefault(each, each) != each:
            parent[each] = parent[parent[each]]
            each = parent[each]
        return each

    kept, bridging = [], []
    # What was released before goes first, so that it is the newcomer that is left out.
    for member in sorted(members, key=lambda m: (m.own_link not in earlier, m.name not in frozen, m.name)):
        to_come.remove(member.name)
        tied = (link("member", other) for other in ties.get(member.name, set()) if other not in to_come)
        roots = sorted({root(each) for each in (*member.links(claim), *tied)})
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


def _log(program: str) -> str:
    return f"decisions/splits/{program}"
