"""Splits whole groups of captures, and keeps each group where an earlier version put it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from egodata_assets.capture.ledger import person_key
from egodata_assets.core.errors import counted
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs.spec import SplitClaim
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.checks import Disposition, Family
from egodata_assets.core.records.release import Split, SplitAssignments


@dataclass(frozen=True)
class Member:
    capture: str
    keys: Mapping[str, str]  # the manifest's plain keys
    frames: int
    footage: str | None = None  # captures that differ only in their logs show the same pictures

    def links(self, claim: SplitClaim) -> list[str]:
        """What ties it to other captures, as digests, so that the assignments name nobody."""
        stated = [(key, person_key(self.keys[key])) for key in claim.hold_out if key in self.keys]
        stated += [("footage", self.footage)] if self.footage else []
        return [digest_of(*link)[:32] for link in [*stated, ("capture", self.capture)]]


@dataclass(frozen=True)
class Assignment:
    groups: list[list[str]]
    splits: dict[str, Split]  # by capture
    bridging: list[str]  # captures left out because they tie two splits together
    new: dict[str, Split]  # by link, to be recorded
    notes: list[str]


def earlier_assignments(lake: Lake, program: str) -> dict[str, Split]:
    records = lake.history(_log(program), SplitAssignments)
    return {link: split for record in reversed(records) for link, split in record.splits.items()}


def record_assignments(lake: Lake, program: str, version: str, assignment: Assignment) -> None:
    if assignment.new:
        lake.append(_log(program), SplitAssignments(version=version, splits=assignment.new))


def assign(members: Sequence[Member], claim: SplitClaim, earlier: Mapping[str, Split]) -> Assignment:
    groups, settled, bridging = _groups(members, claim, earlier)
    frames = [sum(member.frames for member in group) for group in groups]
    shares = {split: getattr(claim.shares, split) for split in Split}
    filled = Counter[Split]()
    for index, split in settled.items():
        filled[split] += frames[index]
    chosen = dict(settled)
    free = sorted(set(range(len(groups))) - set(settled), key=lambda n: digest_of(claim.seed, groups[n][0].capture))

    def give(index: int, split: Split) -> None:
        chosen[index] = split
        filled[split] += frames[index]
        free.remove(index)

    # Two groups are enough for a held-out set. It gets the one that comes closest to its share.
    held_out = next((split for split in (Split.TEST, Split.VALIDATION) if shares[split]), None)
    if held_out and not filled[held_out] and len(free) > (0 if filled[Split.TRAIN] else 1):
        give(min(free, key=lambda n: abs(frames[n] - shares[held_out] * sum(frames))), held_out)
    for index in list(free):
        wanting = max((s for s in Split if shares[s]), key=lambda split: shares[split] * sum(frames) - filled[split])
        give(index, wanting if filled[Split.TRAIN] else Split.TRAIN)
    new = {
        link: chosen[n]
        for n, group in enumerate(groups)
        for m in group
        for link in m.links(claim)
        if link not in earlier
    }
    notes = []
    if groups and not filled[Split.TRAIN]:
        largest = max(range(len(groups)), key=frames.__getitem__)
        notes.append(
            f"No group of this version was in train before, so one from {chosen[largest]} is train here. "
            f"Do not score a model trained on it against an earlier version's {chosen[largest]} split."
        )
        chosen[largest] = Split.TRAIN
    if len(members) > 1 and held_out and set(chosen.values()) == {Split.TRAIN} and not notes:
        why = (
            "they all share a " + " or a ".join((*claim.hold_out, "recording"))
            if len(groups) == 1
            else "earlier versions trained on them all"
        )
        notes.append(f"No capture is held out, because {why}.")
    return Assignment(
        groups=[[member.capture for member in group] for group in groups],
        splits={member.capture: chosen[n] for n, group in enumerate(groups) for member in group},
        bridging=bridging,
        new=new,
        notes=notes,
    )


def _groups(
    members: Sequence[Member], claim: SplitClaim, earlier: Mapping[str, Split]
) -> tuple[list[list[Member]], dict[int, Split], list[str]]:
    """Captures that share any link, the split that each such group had before, and the captures that bridge two."""
    parent: dict[str, str] = {}
    split_of = dict(earlier)

    def root(link: str) -> str:
        while parent.setdefault(link, link) != link:
            parent[link] = parent[parent[link]]
            link = parent[link]
        return link

    kept, bridging = [], []
    # Captures that were released before go first, so that it is the newcomer that is left out.
    for member in sorted(members, key=lambda member: (member.links(claim)[-1] not in earlier, member.capture)):
        roots = sorted({root(link) for link in member.links(claim)})
        splits = {split_of[each] for each in roots if each in split_of}
        if len(splits) > 1:
            bridging.append(member.capture)
            continue
        parent |= dict.fromkeys(roots, roots[0])
        if splits:
            split_of[roots[0]] = splits.pop()
        kept.append(member)
    grouped: dict[str, list[Member]] = {}
    for member in sorted(kept, key=lambda member: member.capture):
        grouped.setdefault(root(member.links(claim)[-1]), []).append(member)
    return list(grouped.values()), {n: split_of[key] for n, key in enumerate(grouped) if key in split_of}, bridging


def _log(program: str) -> str:
    return f"decisions/splits/{program}"


@dataclass(frozen=True)
class Assigned:
    members: Sequence[Member]
    splits: Mapping[str, Split]
    claim: SplitClaim


GATES = Gates[Assigned](Family.LEAKAGE)


@GATES.gate(Disposition.QUARANTINE, "Build a new version; this one cannot be approved.")
def held_out(assigned: Assigned) -> Iterator[Finding]:
    """No value of a key under `hold_out` is in two splits. For captures that lack the key, it is unverified."""
    members = [member for member in assigned.members if member.capture in assigned.splits]
    population = counted(len(members), "capture")
    for key in assigned.claim.hold_out:
        seen: dict[str, set[Split]] = {}
        for member in members:
            if key in member.keys:
                seen.setdefault(person_key(member.keys[key]), set()).add(assigned.splits[member.capture])
        leaks, lacking = sum(len(splits) > 1 for splits in seen.values()), sum(key not in m.keys for m in members)
        if lacking and not leaks and len(set(assigned.splits.values())) > 1:
            message = f"{lacking} of {population} name no {key}, so one {key} may be in two splits."
            yield Finding(None, message, lacking, 0, population=population)
        else:
            message = (
                f"{counted(leaks, key)} in more than one split." if leaks else f"No {key} is in more than one split."
            )
            yield Finding(not leaks, message, leaks, 0, population=population)
