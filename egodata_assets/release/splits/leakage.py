"""Checks a finished split from its members' own values. It uses neither the links nor the groups that made it."""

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
class Assigned:
    members: Sequence[Member]  # of the release
    splits: Mapping[str, Split]
    claim: SplitClaim
    blind: int = 0  # captures whose copies could not be looked for
    evaluations: Sequence[EvaluationSet] = ()
    left_out: Collection[str] = ()  # being a copy of one of these joins nothing

    @property
    def population(self) -> str:
        return counted(len(self.members), self.claim.by)

    @property
    def is_divided(self) -> bool:
        return len(set(self.splits.values())) > 1


GATES = Gates[Assigned](Family.LEAKAGE)


def _in_two_splits(values: Iterator[tuple[object, Split]]) -> int:
    seen: dict[object, set[Split]] = {}
    for value, split in values:
        seen.setdefault(value, set()).add(split)
    return sum(len(splits) > 1 for splits in seen.values())


@GATES.gate(Disposition.QUARANTINE, _ADVICE)
def held_out(assigned: Assigned) -> Iterator[Finding]:
    """No value of a key under `hold_out` is in two splits. For captures that lack the key, it is unverified."""
    members, population = assigned.members, assigned.population
    for key in assigned.claim.keys:
        leaks = _in_two_splits(
            (value, assigned.splits[m.name]) for m in members for own in (m, *m.forebears) for value in own.values(key)
        )
        lacking = sum(each.lacks(key, assigned.claim) for each in members)
        if lacking and not leaks and assigned.is_divided:
            message = f"{lacking} of {population} name no {key}, so one {key} may be in two splits."
            yield Finding(None, message, lacking, 0, population=population)
        else:
            message = (
                f"{counted(leaks, key)} in more than one split." if leaks else f"No {key} is in more than one split."
            )
            yield Finding(not leaks, message, leaks, 0, population=population)


@GATES.gate(Disposition.QUARANTINE, _ADVICE)
def kept_together(assigned: Assigned) -> Iterator[Finding]:
    """No session, retry, view, crop, parent, replay or near-duplicate is in two splits. A still take is unverified."""
    members, splits = assigned.members, assigned.splits
    lineages = [(own, splits[m.name]) for m in members for own in (m, *m.forebears)]
    names = [(name, split) for own, split in lineages for name in (own.name, *own.ties)]
    names += [(name, splits[m.name]) for m in members for name in m.copies if name not in assigned.left_out]
    leaks = _in_two_splits((each, split) for own, split in lineages for each in own.shares)
    leaks += _in_two_splits(iter(names))
    if leaks:
        message = f"{counted(leaks, 'session')}, retries, views or copies reach into more than one split."
    elif assigned.blind and assigned.is_divided:
        message = f"Too little moves in {counted(assigned.blind, 'capture')} for their copies to be found."
    else:
        message = "Sessions, retries, views, replays and near-duplicates each lie in one split."
    passed = None if not leaks and assigned.blind and assigned.is_divided else not leaks
    yield Finding(passed, message, leaks, 0, population=assigned.population)


@GATES.gate(Disposition.QUARANTINE, _ADVICE)
def frozen_sets(assigned: Assigned) -> Iterator[Finding]:
    """Nothing of a frozen evaluation set, or of the scenes that it holds out, is outside `test`."""
    if assigned.evaluations:
        learnt = [each for each in assigned.members if assigned.splits[each.name] is not Split.TEST]
        leaked = [each.name for each in assigned.evaluations if any(is_frozen(member, each) for member in learnt)]
        message = f"Part of {some_of(leaked)} is outside test." if leaked else "No frozen evaluation set is trained on."
        yield Finding(not leaked, message, len(leaked), 0, population=counted(len(assigned.evaluations), "set"))


@GATES.gate(Disposition.QUARANTINE, _ADVICE)
def synthetic_apart(assigned: Assigned) -> Iterator[Finding]:
    """Nothing augmented or generated is held out, and beside real captures nothing simulated is."""
    if made := [each for each in assigned.members if each.making and not each.making.is_real]:
        has_real = any(each.is_real for each in assigned.members)
        held = [each for each in made if assigned.splits[each.name] is not Split.TRAIN]
        leaks = sum(has_real or each.making is not ProvenanceKind.SIMULATION for each in held)
        fine = (
            "All of it is simulated, so its test says nothing of a real robot."
            if held
            else "All that is synthetic is in train."
        )
        message = f"{counted(leaks, 'synthetic capture')} in a held-out split." if leaks else fine
        yield Finding(not leaks, message, leaks, 0, population=assigned.population)
