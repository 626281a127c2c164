"""Splits a version's captures by its program's claim, and says what the data can bear out of that."""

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
from egodata_assets.curation.duplicate_index import copies_among, prints_by_footage
from egodata_assets.release.splits import leakage, synthetic
from egodata_assets.release.splits.assignment import Assignment, assign, earlier_assignments
from egodata_assets.release.splits.evaluation import evaluation_sets, is_frozen
from egodata_assets.release.splits.members import Captures, Member, link, members_of


@dataclass(frozen=True)
class Splitting:
    assignment: Assignment
    places: dict[str, tuple[Split, int]]  # each episode's split and group
    excluded: list[Excluded]
    copies: list[Copy]
    claim: str
    checks: list[Check]


@dataclass(frozen=True)
class Candidates:
    """What a split starts from."""

    members: list[Member]
    earlier: dict[str, Split]  # by link
    frozen: set[str]
    evaluations: list[EvaluationSet]
    copies: list[Copy]
    blind: int  # captures whose copies could not be looked for
    left_out: dict[str, tuple[str, str]]  # each with a code and a reason


def followed_by(programs: Programs, program: Program) -> list[str]:
    """The programs whose groups keep their splits in this one too."""
    return [name for name in program.draws_on if programs.get(name).split == program.split]


def candidates(lake: Lake, program: Program, states: Sequence[CaptureState], follows: Sequence[str]) -> Candidates:
    claim, evaluations = program.split, evaluation_sets(lake)
    earlier = {key: at for name in (*follows, program.name) for key, at in earlier_assignments(lake, name).items()}
    captures, here = Captures(lake), {state.id: state.records[FINGERPRINTS] for state in states}
    # A copy of what an earlier version held out leaks, even if this version does not have the original.
    placed = {*earlier, *(each for evaluation in evaluations for each in evaluation.links)}
    prints = _prints_of_placed(captures, placed, here) | here
    revised = captures.table.filter(pl.col("reworks") > 0, pl.col("id").is_in(list(prints)))["id"] if placed else ()
    replaced = {key: capture for capture in revised for key in prints_by_footage(lake, capture).values() if key}
    search = copies_among(lake, prints, replaced)
    copies = [each for each in search.copies if any(one in here for one in each.captures)]
    pairs = {each.captures for each in copies} | _with_one_video(captures, prints, claim)
    members = members_of(states, claim, pairs, captures)
    if reasons := _without_a_key(members, claim):  # again, so that a chain holds through what is left out
        members = members_of([each for each in states if each.id not in reasons], claim, pairs, captures)
    frozen = {each.name for each in members if any(is_frozen(each, evaluation) for evaluation in evaluations)}
    return Candidates(members, earlier, frozen, evaluations, copies, len(here.keys() & search.blind), reasons)


def split(lake: Lake, program: Program, states: Sequence[CaptureState], follows: Sequence[str] = ()) -> Splitting:
    """`follows` are programs whose groups keep their splits here too."""
    claim, given = program.split, candidates(lake, program, states, follows)
    members, earlier, frozen, reasons = given.members, given.earlier, given.frozen, dict(given.left_out)
    followers = {each.name: each for each in synthetic.for_train_alone(members)}
    leading = [each for each in members if each.name not in followers]
    assignment, barred = synthetic.with_followers(
        assign(leading, claim, earlier, frozen), leading, [*followers.values()], claim, earlier, frozen
    )
    reasons |= dict.fromkeys(
        barred, ("synthetic", "it is synthetic, and follows what is held out. It may not be in a test.")
    )
    ties = " and ".join(claim.keys) or "sources"
    reasons |= dict.fromkeys(
        assignment.bridging,
        ("bridges_splits", f"it ties together groups that are in different splits. Check its {ties}, and its copies."),
    )
    members = [each for each in members if each.name in assignment.splits]
    groups = {name: number for number, group in enumerate(assignment.groups) for name in group}
    places = {episode: (assignment.splits[m.name], groups[m.name]) for m in members for episode in m.episodes}
    said, is_whole = _what_it_bears_out(members, assignment.splits, claim)
    if members and not is_whole and claim.unsupported == "refuse":
        raise EgodataError(f"The program's split claim is refused. {said} Add such captures, or change `split`.")
    left_out = {*assignment.bridging, *barred}
    checks = leakage.GATES.judge(
        leakage.Assigned(members, assignment.splits, claim, given.blind, given.evaluations, left_out)
    )
    excluded = [
        Excluded(capture=state.id, episode=None if name == state.id else name, code=code, reason=reason)
        for state in (states if reasons else ())
        for name in (state.id, *(each.id for each in state.episodes))
        if name in reasons
        for code, reason in [reasons[name]]
    ]
    return Splitting(assignment, places, excluded, given.copies, said, checks)


def _prints_of_placed(captures: Captures, placed: Collection[str], here: Collection[str]) -> dict[str, str]:
    """A split by episode places a capture under the ids of its episodes."""
    return {
        capture: location
        for capture, location in captures.table.select("id", "prints").drop_nulls().iter_rows()
        if placed
        and capture not in here
        and any(link("member", each) in placed for each in (capture, *captures.episodes(capture)))
    }


def _with_one_video(captures: Captures, among: Collection[str], claim: SplitClaim) -> set[tuple[str, str]]:
    """A split by episode divides a video, but two captures of it are still copies, however little moves in it."""
    if claim.by == "capture":
        return set()
    filmed = captures.table.filter(pl.col("id").is_in(list(among)), pl.col("footage").is_not_null())
    return {pair for same in filmed.group_by("footage").agg("id")["id"] for pair in combinations(sorted(same), 2)}


def _without_a_key(members: Sequence[Member], claim: SplitClaim) -> dict[str, tuple[str, str]]:
    lacking = {m.name: key for m in members for key in reversed(claim.keys) if m.lacks(key, claim)}
    if lacking and claim.unsupported == "refuse":
        listed = some_of(f"{name} has no {key}" for name, key in lacking.items())
        raise EgodataError(f"The program's split claim is refused: {listed}. Give it with `egodata amend`.")
    reason = "it names no {}, so it could be in any split. Give one with `egodata amend`."
    return {name: ("no_key", reason.format(key)) for name, key in lacking.items() if claim.unsupported == "exclude"}


def _what_it_bears_out(members: Sequence[Member], splits: Mapping[str, Split], claim: SplitClaim) -> tuple[str, bool]:
    """In words, and whether that is all that the program claims."""
    if len(set(splits.values())) < 2:
        return "Nothing is held out, so this release can test no claim.", claim.shares.train == 1
    if claim.by == "episode":
        return "In-distribution: it is split by episode, and its splits share people, places and sessions.", True
    lacking = {key: sum(each.lacks(key, claim) for each in members) for key in claim.keys}
    borne = " and ".join(key for key, count in lacking.items() if not count)
    doubts = ", ".join(f"{counted(count, 'capture')} with no {key}" for key, count in lacking.items() if count)
    said = f"Held out by {borne}." if borne else "In-distribution: only whole captures are held out."
    return said + f" That is narrower than the program's claim, as it has {doubts}." * bool(doubts), not doubts
