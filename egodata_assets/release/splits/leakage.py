"""Checks a finished split for leakage from its members' own values, independently of the groups that made it."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.programs.spec import SplitClaim
from egodata_assets.core.records.checks import Disposition, Family
from egodata_assets.core.records.provenance import ProvenanceKind
from egodata_assets.core.records.release import EvaluationSet, Split
from egodata_assets.release.splits.evaluation import frozen_members
from egodata_assets.release.splits.members import Members

_ADVICE = "Build a new version; this one cannot be approved."


@dataclass(frozen=True)
class LeakageContext:
    """A finished split, as the leakage gates see it."""

    members: Members  # of the release
    splits: pl.DataFrame  # each `member` with its `split`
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
        return self.splits["split"].n_unique() > 1

    def count_leaks(self, values: pl.DataFrame) -> int:
        """Return how many of the values in a table of members are in more than one split."""
        placed = values.join(self.splits["member", "split"], "member").drop("member").unique().drop("split")
        return placed.filter(placed.is_duplicated()).n_unique() if len(placed) else 0

    def outside(self, split: Split) -> pl.Series:
        """Return the members that are in any other split."""
        return self.splits.filter(pl.col("split") != split)["member"]


GATES = Gates[LeakageContext](Family.LEAKAGE)


@GATES.gate(Disposition.QUARANTINE, _ADVICE)
def held_out(assigned: LeakageContext) -> Iterator[Finding]:
    """No value of a key under `hold_out` is in two splits. For captures that lack the key, it is unverified."""
    members, population = assigned.members, assigned.population
    for key in assigned.claim.keys:
        leaks = assigned.count_leaks(members.with_ancestors(partial(Members.values, key=key)))
        without_key = len(members.lacking(key, assigned.claim))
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
    members = assigned.members
    names = members.with_ancestors(
        lambda each: pl.concat([each.table.select("member", value="member"), each.relatives])
    )
    copies = members.copies.filter(~pl.col("value").is_in(list(assigned.left_out)))
    leaks = assigned.count_leaks(members.with_ancestors(lambda each: each.shared_values))
    leaks += assigned.count_leaks(pl.concat([names, copies]))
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
        outside_test = assigned.outside(Split.TEST).implode()
        leaked = [
            evaluation.name
            for evaluation in assigned.evaluations
            if frozen_members(assigned.members, evaluation).is_in(outside_test).any()
        ]
        message = f"Part of {some_of(leaked)} is outside test." if leaked else "No frozen evaluation set is trained on."
        yield Finding(not leaked, message, len(leaked), 0, population=counted(len(assigned.evaluations), "set"))


@GATES.gate(Disposition.QUARANTINE, _ADVICE)
def synthetic_apart(assigned: LeakageContext) -> Iterator[Finding]:
    """Nothing augmented or generated is held out. Simulated data is held out only if the release has no real data."""
    table = assigned.members.table
    if len(synthetic := table.filter(pl.col("made_by").is_in([kind for kind in ProvenanceKind if not kind.is_real]))):
        held_out_synthetic = synthetic.filter(pl.col("member").is_in(assigned.outside(Split.TRAIN).implode()))
        leaks = len(
            held_out_synthetic.filter((pl.col("made_by") != ProvenanceKind.SIMULATION) | table["is_real"].any())
        )
        passed_message = (
            "All data is simulated, so the test split says nothing about a real robot."
            if len(held_out_synthetic)
            else "All synthetic data is in train."
        )
        message = f"{counted(leaks, 'synthetic capture')} in a held-out split." if leaks else passed_message
        yield Finding(not leaks, message, leaks, 0, population=assigned.population)
