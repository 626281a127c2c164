"""Checks a finished split for leakage from its members' own values, independently of the groups that made it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.programs.spec import SplitClaim
from egodata_assets.core.records.checks import Disposition, Family
from egodata_assets.core.records.provenance import ProvenanceKind
from egodata_assets.core.records.release import EvaluationSet, Split
from egodata_assets.release.splits.evaluation import is_frozen
from egodata_assets.release.splits.members import Member

_ADVICE = "Build a new version; this one cannot be approved."


@dataclass(frozen=True)
class LeakageContext:
    """A finished split, as the leakage gates see it."""

    members: Sequence[Member]  # of the release
    splits: Mapping[str, Split]
    claim: SplitClaim
    unsearchable: int = 0  # captures whose copies could not be looked for
    evaluations: Sequence[EvaluationSet] = ()
    left_out: Collection[str] = ()  # excluded members; being a copy of one is not a leak

    @property
    def population(self) -> str:
        """Return the number of members in words, such as `12 captures`."""
        return counted(len(self.members), self.claim.by)

    @property
    def has_several_splits(self) -> bool:
        """Return whether the members are in more than one split."""
        return len(set(self.splits.values())) > 1


GATES = Gates[LeakageContext](Family.LEAKAGE)


def _count_leaks(values: Iterator[tuple[object, Split]]) -> int:
    seen: dict[object, set[Split]] = {}
    for value, split in values:
        seen.setdefault(value, set()).add(split)
    return sum(len(splits) > 1 for splits in seen.values())


@GATES.gate(Disposition.QUARANTINE, _ADVICE)
def held_out(assigned: LeakageContext) -> Iterator[Finding]:
    """No value of a key under `hold_out` is in two splits. For captures that lack the key, it is unverified."""
    members, population = assigned.members, assigned.population
    for key in assigned.claim.keys:
        leaks = _count_leaks(
            (value, assigned.splits[member.name])
            for member in members
            for relative in (member, *member.ancestors)
            for value in relative.values(key)
        )
        without_key = sum(member.lacks(key, assigned.claim) for member in members)
        if without_key and not leaks and assigned.has_several_splits:
            message = f"{without_key} of {population} name no {key}, so one {key} may be in two splits."
            yield Finding(None, message, without_key, 0, population=population)
        else:
            message = (
                f"{counted(leaks, key)} in more than one split." if leaks else f"No {key} is in more than one split."
            )
            yield Finding(not leaks, message, leaks, 0, population=population)


@GATES.gate(Disposition.QUARANTINE, _ADVICE)
def kept_together(assigned: LeakageContext) -> Iterator[Finding]:
    """No session, retry, view, crop, parent, replay or near-duplicate is in two splits. A blank take is unverified."""
    members, splits = assigned.members, assigned.splits
    lineages = [(relative, splits[member.name]) for member in members for relative in (member, *member.ancestors)]
    names = [(name, split) for relative, split in lineages for name in (relative.name, *relative.relatives)]
    names += [
        (name, splits[member.name]) for member in members for name in member.copies if name not in assigned.left_out
    ]
    leaks = _count_leaks((value, split) for relative, split in lineages for value in relative.shared_values)
    leaks += _count_leaks(iter(names))
    if leaks:
        message = f"{counted(leaks, 'session')}, retries, views or copies are in more than one split."
    elif assigned.unsearchable and assigned.has_several_splits:
        message = f"Duplicates of {counted(assigned.unsearchable, 'capture')} cannot be detected: too little to see."
    else:
        message = "Sessions, retries, views, replays and near-duplicates each stay in one split."
    passed = None if not leaks and assigned.unsearchable and assigned.has_several_splits else not leaks
    yield Finding(passed, message, leaks, 0, population=assigned.population)


@GATES.gate(Disposition.QUARANTINE, _ADVICE)
def frozen_sets(assigned: LeakageContext) -> Iterator[Finding]:
    """Nothing of a frozen evaluation set, or of the scenes that it holds out, is outside `test`."""
    if assigned.evaluations:
        outside_test = [member for member in assigned.members if assigned.splits[member.name] is not Split.TEST]
        leaked = [
            evaluation.name
            for evaluation in assigned.evaluations
            if any(is_frozen(member, evaluation) for member in outside_test)
        ]
        message = f"Part of {some_of(leaked)} is outside test." if leaked else "No frozen evaluation set is trained on."
        yield Finding(not leaked, message, len(leaked), 0, population=counted(len(assigned.evaluations), "set"))


@GATES.gate(Disposition.QUARANTINE, _ADVICE)
def synthetic_apart(assigned: LeakageContext) -> Iterator[Finding]:
    """Nothing augmented or generated is held out. Simulated data is held out only if the release has no real data."""
    if synthetic := [
        member for member in assigned.members if member.provenance_kind and not member.provenance_kind.is_real
    ]:
        has_real = any(member.is_real for member in assigned.members)
        held_out_synthetic = [member for member in synthetic if assigned.splits[member.name] is not Split.TRAIN]
        leaks = sum(
            has_real or member.provenance_kind is not ProvenanceKind.SIMULATION for member in held_out_synthetic
        )
        passed_message = (
            "All data is simulated, so the test split says nothing about a real robot."
            if held_out_synthetic
            else "All synthetic data is in train."
        )
        message = f"{counted(leaks, 'synthetic capture')} in a held-out split." if leaks else passed_message
        yield Finding(not leaks, message, leaks, 0, population=assigned.population)
