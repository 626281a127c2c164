"""Assigns synthetic members after all others, so that they follow their sources and are never tested on."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from egodata_assets.core.programs.spec import SplitClaim
from egodata_assets.core.records.provenance import ProvenanceKind
from egodata_assets.core.records.release import Split
from egodata_assets.release.splits.assignment import Assignment
from egodata_assets.release.splits.members import Member, link


def train_only_members(members: Sequence[Member]) -> list[Member]:
    """Return the members that may only be in train: derived ones, and simulated ones if any member is real."""
    has_real = any(member.is_real for member in members)
    return [
        member
        for member in members
        if member.provenance_kind
        and (member.provenance_kind.is_derived or (has_real and member.provenance_kind is ProvenanceKind.SIMULATION))
    ]


def add_train_only(
    assignment: Assignment,
    assigned: Sequence[Member],
    train_only: Sequence[Member],
    claim: SplitClaim,
    earlier: Mapping[str, Split],
    frozen: Collection[str],
) -> tuple[Assignment, list[str]]:
    """Add the train-only members to an assignment.

    Also return those that are linked to held-out data, which can be neither trained nor tested on.
    """
    known = {**earlier, **assignment.new}
    known |= {
        key: assignment.splits[member.name]
        for member in assigned
        if member.name in assignment.splits
        for key in member.links(claim)
    }
    held_out = {key for key, split in known.items() if split is not Split.TRAIN}
    unusable: dict[str, Member] = {}
    while linked := [
        member
        for member in train_only
        if member.name not in unusable
        if member.name in frozen or held_out & {*member.links(claim), *(link("member", copy) for copy in member.copies)}
    ]:
        unusable |= {member.name: member for member in linked}
        held_out |= {link("member", name) for member in linked for name in (member.name, *member.episodes)}
    groups, kept = (
        [list(group) for group in assignment.groups],
        [member for member in train_only if member.name not in unusable],
    )
    group_of = {name: group for group in groups for name in group}
    for member in kept:
        if (
            group := next((group_of[name] for name in (*member.relatives, *member.copies) if name in group_of), None)
        ) is None:
            groups.append(group := [])
        group.append(member.name)
        group_of[member.name] = group
    return replace(
        assignment,
        groups=groups,
        splits=assignment.splits | {member.name: Split.TRAIN for member in kept},
        new=assignment.new | {key: Split.TRAIN for member in kept for key in member.links(claim) if key not in known},
    ), list(unusable)
