"""Synthetic members are placed after all others, so that they follow their sources and test nothing."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from egodata_assets.core.programs.spec import SplitClaim
from egodata_assets.core.records.provenance import ProvenanceKind
from egodata_assets.core.records.release import Split
from egodata_assets.release.splits.assignment import Assignment
from egodata_assets.release.splits.members import Member, link


def for_train_alone(members: Sequence[Member]) -> list[Member]:
    """Whatever was made from other captures, and beside any real capture also what was simulated."""
    has_real = any(each.is_real for each in members)
    return [
        m for m in members if m.making and (m.making.is_derived or (has_real and m.making is ProvenanceKind.SIMULATION))
    ]


def with_followers(
    assignment: Assignment,
    placed: Sequence[Member],
    followers: Sequence[Member],
    claim: SplitClaim,
    earlier: Mapping[str, Split],
    frozen: Collection[str],
) -> tuple[Assignment, list[str]]:
    """Also gives those that follow something into a held-out split. They can be neither trained nor tested on."""
    known = {**earlier, **assignment.new}
    known |= {each: assignment.splits[m.name] for m in placed if m.name in assignment.splits for each in m.links(claim)}
    held_out = {each for each, split in known.items() if split is not Split.TRAIN}
    barred: dict[str, Member] = {}
    while found := [
        each
        for each in followers
        if each.name not in barred
        if each.name in frozen or held_out & {*each.links(claim), *(link("member", copy) for copy in each.copies)}
    ]:
        barred |= {each.name: each for each in found}
        held_out |= {link("member", name) for each in found for name in (each.name, *each.episodes)}
    groups, kept = [list(each) for each in assignment.groups], [each for each in followers if each.name not in barred]
    group_of = {name: group for group in groups for name in group}
    for member in kept:
        if (
            group := next((group_of[name] for name in (*member.ties, *member.copies) if name in group_of), None)
        ) is None:
            groups.append(group := [])
        group.append(member.name)
        group_of[member.name] = group
    return replace(
        assignment,
        groups=groups,
        splits=assignment.splits | {each.name: Split.TRAIN for each in kept},
        new=assignment.new
        | {each: Split.TRAIN for member in kept for each in member.links(claim) if each not in known},
    ), list(barred)
