"""Splits a version's captures by its program's claim, and states how much of that claim the data supports."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import polars as pl

from egodata_assets.capture.fingerprints import FINGERPRINTS
from egodata_assets.core.errors import EgodataError, counted, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Program, Programs
from egodata_assets.core.programs.spec import SplitClaim
from egodata_assets.core.records.checks import Check
from egodata_assets.core.records.release import Copy, EvaluationSet, Excluded, Split
from egodata_assets.core.records.state import CaptureState
from egodata_assets.curation.duplicate_index import copies_among, fingerprints_by_footage
from egodata_assets.release.splits import leakage, synthetic
from egodata_assets.release.splits.assignment import Assignment, assign, earlier_assignments
from egodata_assets.release.splits.evaluation import evaluation_sets, is_frozen
from egodata_assets.release.splits.members import CaptureIndex, Member, link, members_of


@dataclass(frozen=True)
class SplitResult:
    """The result of splitting a version, with its leakage checks."""

    assignment: Assignment
    episode_splits: dict[str, tuple[Split, int]]  # each episode's split and group
    excluded: list[Excluded]
    copies: list[Copy]
    claim: str
    checks: list[Check]


@dataclass(frozen=True)
class SplitInputs:
    """The inputs of a split: its members, their earlier splits, and what is frozen or excluded."""

    members: list[Member]
    earlier: dict[str, Split]  # by link
    frozen: set[str]
    evaluations: list[EvaluationSet]
    copies: list[Copy]
    unsearchable: int  # captures whose copies could not be looked for
    left_out: dict[str, tuple[str, str]]  # each with a code and a reason


def inherited_programs(programs: Programs, program: Program) -> list[str]:
    """Return the programs that this one draws on and that split in the same way. Their groups keep their splits."""
    return [name for name in program.draws_on if programs.get(name).split == program.split]


def split_inputs(lake: Lake, program: Program, states: Sequence[CaptureState], follows: Sequence[str]) -> SplitInputs:
    """Return the members to split, with their copies, their earlier splits and the frozen sets that apply."""
    claim, evaluations = program.split, evaluation_sets(lake)
    earlier = {
        key: assigned for name in (*follows, program.name) for key, assigned in earlier_assignments(lake, name).items()
    }
    captures, in_version = CaptureIndex(lake), {state.id: state.records[FINGERPRINTS] for state in states}
    # A copy of what an earlier version held out leaks, even if this version does not have the original.
    assigned_links = {*earlier, *(key for evaluation in evaluations for key in evaluation.links)}
    fingerprints = _assigned_fingerprints(captures, assigned_links, in_version) | in_version
    revised = (
        captures.table.filter(pl.col("reworks") > 0, pl.col("id").is_in(list(fingerprints)))["id"]
        if assigned_links
        else ()
    )
    replaced = {key: capture for capture in revised for key in fingerprints_by_footage(lake, capture).values() if key}
    search = copies_among(lake, fingerprints, replaced)
    copies = [copy for copy in search.copies if any(capture in in_version for capture in copy.captures)]
    pairs = {copy.captures for copy in copies} | _same_footage_pairs(captures, fingerprints, claim)
    members = members_of(states, claim, pairs, captures)
    if reasons := _missing_key_exclusions(members, claim):  # rebuilt, so that links through the excluded ones survive
        members = members_of([state for state in states if state.id not in reasons], claim, pairs, captures)
    frozen = {member.name for member in members if any(is_frozen(member, evaluation) for evaluation in evaluations)}
    return SplitInputs(
        members, earlier, frozen, evaluations, copies, len(in_version.keys() & search.unsearchable), reasons
    )


def split(lake: Lake, program: Program, states: Sequence[CaptureState], follows: Sequence[str] = ()) -> SplitResult:
    """Assign the captures' episodes to splits, and check the result for leakage.

    Groups keep the splits that they have in the programs under `follows`.
    """
    claim, inputs = program.split, split_inputs(lake, program, states, follows)
    members, earlier, frozen, reasons = inputs.members, inputs.earlier, inputs.frozen, dict(inputs.left_out)
    train_only = {member.name: member for member in synthetic.train_only_members(members)}
    others = [member for member in members if member.name not in train_only]
    assignment, unusable = synthetic.add_train_only(
        assign(others, claim, earlier, frozen), others, [*train_only.values()], claim, earlier, frozen
    )
    reasons |= dict.fromkeys(
        unusable, ("synthetic", "it is synthetic and linked to held-out data, so it can be in neither train nor test.")
    )
    ties = " and ".join(claim.keys) or "sources"
    reasons |= dict.fromkeys(
        assignment.bridging,
        ("bridges_splits", f"it links groups that are in different splits. Check its {ties}, and its copies."),
    )
    members = [member for member in members if member.name in assignment.splits]
    groups = {name: number for number, group in enumerate(assignment.groups) for name in group}
    episode_splits = {
        episode: (assignment.splits[member.name], groups[member.name])
        for member in members
        for episode in member.episodes
    }
    statement, is_whole = _supported_claim(members, assignment.splits, claim)
    if members and not is_whole and claim.unsupported == "refuse":
        raise EgodataError(f"The program's split claim is refused. {statement} Add such captures, or change `split`.")
    left_out = {*assignment.bridging, *unusable}
    checks = leakage.GATES.judge(
        leakage.LeakageContext(members, assignment.splits, claim, inputs.unsearchable, inputs.evaluations, left_out)
    )
    excluded = [
        Excluded(capture=state.id, episode=None if name == state.id else name, code=code, reason=reason)
        for state in (states if reasons else ())
        for name in (state.id, *(episode.id for episode in state.episodes))
        if name in reasons
        for code, reason in [reasons[name]]
    ]
    return SplitResult(assignment, episode_splits, excluded, inputs.copies, statement, checks)


def _assigned_fingerprints(
    captures: CaptureIndex, assigned_links: Collection[str], in_version: Collection[str]
) -> dict[str, str]:
    """Return the fingerprint keys of other captures that already have a split, under their own or an episode's id."""
    return {
        capture: location
        for capture, location in captures.table.select("id", "prints").drop_nulls().iter_rows()
        if assigned_links
        and capture not in in_version
        and any(link("member", name) in assigned_links for name in (capture, *captures.episodes(capture)))
    }


def _same_footage_pairs(captures: CaptureIndex, among: Collection[str], claim: SplitClaim) -> set[tuple[str, str]]:
    """Return the pairs of captures with identical footage, which a split by episode would otherwise separate."""
    if claim.by == "capture":
        return set()
    with_footage = captures.table.filter(pl.col("id").is_in(list(among)), pl.col("footage").is_not_null())
    return {pair for same in with_footage.group_by("footage").agg("id")["id"] for pair in combinations(sorted(same), 2)}


def _missing_key_exclusions(members: Sequence[Member], claim: SplitClaim) -> dict[str, tuple[str, str]]:
    """Return the members to exclude for lacking a held-out key, or raise, as the claim's `unsupported` says."""
    missing_keys = {member.name: key for member in members for key in reversed(claim.keys) if member.lacks(key, claim)}
    if missing_keys and claim.unsupported == "refuse":
        listed = some_of(f"{name} has no {key}" for name, key in missing_keys.items())
        raise EgodataError(f"The program's split claim is refused: {listed}. Add the key with `egodata amend`.")
    reason = "it names no {}, so it could be in any split. Give one with `egodata amend`."
    return {
        name: ("no_key", reason.format(key)) for name, key in missing_keys.items() if claim.unsupported == "exclude"
    }


def _supported_claim(members: Sequence[Member], splits: Mapping[str, Split], claim: SplitClaim) -> tuple[str, bool]:
    """Return a statement of what the split supports, and whether that is all that the program claims."""
    if len(set(splits.values())) < 2:
        return "Nothing is held out, so this release can test no claim.", claim.shares.train == 1
    if claim.by == "episode":
        return "In-distribution: it is split by episode, and its splits share people, places and sessions.", True
    missing_counts = {key: sum(member.lacks(key, claim) for member in members) for key in claim.keys}
    supported = " and ".join(key for key, count in missing_counts.items() if not count)
    missing = [f"no {key} is stated for {counted(count, 'capture')}" for key, count in missing_counts.items() if count]
    statement = f"Held out by {supported}." if supported else "In-distribution: only whole captures are held out."
    if missing:
        statement += f" Since {', and '.join(missing)}, two splits may share one."
    return statement, not missing
