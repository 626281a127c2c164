"""Splits a version's captures by its program's claim, and states how much of that claim the data supports."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import polars as pl

from egodata_assets.core.errors import EgodataError, counted, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Program, Programs
from egodata_assets.core.programs.spec import SplitClaim
from egodata_assets.core.records.checks import Check
from egodata_assets.core.records.release import Copy, EvaluationSet
from egodata_assets.core.records.row_tables import positions_in
from egodata_assets.curation.duplicate_index import copies_among, fingerprints_by_footage
from egodata_assets.release.exclusions import Exclusions
from egodata_assets.release.selection import Selection
from egodata_assets.release.splits import leakage, synthetic
from egodata_assets.release.splits.assignment import Assignment, assign, earlier_assignments
from egodata_assets.release.splits.evaluation import evaluation_sets, frozen_members
from egodata_assets.release.splits.links import MEMBER, from_hex, links_of
from egodata_assets.release.splits.members import Members
from egodata_assets.release.splits.membership import COLUMNS, CaptureIndex, members_of


@dataclass(frozen=True)
class SplitResult:
    """The result of splitting a version, with its leakage checks."""

    assignment: Assignment
    selection: Selection  # the episodes that have a split, each with its `split` and its `group`
    copies: list[Copy]
    claim: str
    checks: list[Check]


@dataclass(frozen=True)
class SplitInputs:
    """The inputs of a split: its members, their earlier splits, and what is frozen or excluded."""

    members: Members
    earlier: pl.DataFrame  # the `split` of each `link`
    frozen: pl.Series
    evaluations: list[EvaluationSet]
    copies: list[Copy]
    unsearchable: int  # captures whose copies could not be looked for
    left_out: pl.DataFrame  # each `member` with its `capture`, and the `key` that it lacks


def inherited_programs(programs: Programs, program: Program) -> list[str]:
    """Return the programs that this one draws on and that split in the same way. Their groups keep their splits."""
    return [name for name in program.draws_on if programs.get(name).split == program.split]


def split_inputs(
    lake: Lake,
    program: Program,
    rows: pl.DataFrame,
    episodes: pl.DataFrame | None,
    follows: Sequence[str],
    captures: CaptureIndex,
) -> SplitInputs:
    """Return the members to split, with their copies, their earlier splits and the frozen sets that apply.

    `rows` and `episodes` are those of `members_of`.
    """
    claim, evaluations = program.split, evaluation_sets(lake)
    earlier = earlier_assignments(lake, (*follows, program.name))
    # A copy of what an earlier version held out leaks, even if this version does not have the original.
    assigned_links = pl.concat([earlier["link"], *(from_hex(evaluation.links) for evaluation in evaluations)])
    prints = pl.concat([_assigned_fingerprints(captures, assigned_links, rows["id"]), rows["id", "prints"]])
    compared = captures.table.join(prints, "id", "semi")
    revised = compared.filter(pl.col("reworks") > 0)["id"].to_list() if len(assigned_links) else []
    by_footage = zip(revised, lake.map(partial(fingerprints_by_footage, lake), revised), strict=True)
    replaced = {key: capture for capture, keys in by_footage for key in keys.values() if key}
    search = copies_among(lake, dict(prints.iter_rows()), replaced)
    found = [*search.unsearchable, *(capture for copy in search.copies for capture in copy.captures)]
    in_version = set(rows["id"].filter(rows["id"].is_in(found)))
    copies = [copy for copy in search.copies if in_version.intersection(copy.captures)]
    pairs = {copy.captures for copy in copies} | (_same_footage_pairs(compared) if claim.by == "episode" else set())
    other_keys = [key for evaluation in evaluations for key in evaluation.hold_out]
    members = members_of(rows, claim, pairs, captures, episodes, other_keys)
    if len(left_out := _without_a_key(members, claim)):  # made again, so that links through the excluded ones survive
        rows = rows.join(left_out, left_on="id", right_on="member", how="anti", maintain_order="left")
        members = members_of(rows, claim, pairs, captures, episodes, other_keys)
    frozen = pl.concat([members.names.clear(), *(frozen_members(members, evaluation) for evaluation in evaluations)])
    unsearchable = len(in_version.intersection(search.unsearchable))
    return SplitInputs(members, earlier, frozen, evaluations, copies, unsearchable, left_out)


def split(
    lake: Lake, program: Program, selection: Selection, excluded: Exclusions, follows: Sequence[str]
) -> SplitResult:
    """Assign the selected episodes to splits, and check the result for leakage.

    Groups keep the splits that they have in the programs under `follows`.
    """
    claim, episodes = program.split, selection.episodes["capture", "episode"]
    inputs = split_inputs(lake, program, selection.columns(*COLUMNS), episodes, follows, CaptureIndex(lake))
    members, earlier, frozen = inputs.members, inputs.earlier, inputs.frozen
    members.links(claim)  # once, for all that are taken from them
    is_train_only = synthetic.is_train_only(members)
    others, train_only = (members.only(members.names.filter(mask)) for mask in (~is_train_only, is_train_only))
    assignment, unusable = synthetic.add_train_only(
        assign(others, claim, earlier, frozen), train_only, claim, earlier, frozen
    )

    def leave_out(rows: pl.DataFrame, code: str, reason: str | pl.Expr) -> None:
        episode = pl.when(pl.col("member") != pl.col("capture")).then("member")
        excluded.add(rows.with_columns(id="capture", episode=episode), code, reason, episode="episode")

    no_key = pl.format("it names no {}, so it could be in any split. Give one with `egodata amend`.", "key")
    leave_out(inputs.left_out, "no_key", no_key)
    leave_out(
        members.table.filter(pl.col("member").is_in(unusable)),
        "synthetic",
        "it is synthetic and linked to held-out data, so it can be in neither train nor test.",
    )
    ties = " and ".join(claim.keys) or "sources"
    leave_out(
        members.table.filter(pl.col("member").is_in(assignment.bridging)),
        "bridges_splits",
        f"it links groups that are in different splits. Check its {ties}, and its copies.",
    )
    members = members.only(assignment.table["member"])
    statement, is_whole = _supported_claim(members, assignment.table, claim)
    if members and not is_whole and claim.unsupported == "refuse":
        raise EgodataError(f"The program's split claim is refused. {statement} Add such captures, or change `split`.")
    left_out = {*assignment.bridging, *unusable}
    checks = leakage.GATES.judge(
        leakage.LeakageContext(members, assignment.table, claim, inputs.unsearchable, inputs.evaluations, left_out)
    )
    positions = positions_in(assignment.table["member"], episodes[claim.by])
    assigned = replace(selection, episodes=selection.episodes.hstack(assignment.table["split", "group"][positions]))
    return SplitResult(assignment, assigned.only(positions.is_not_null()), inputs.copies, statement, checks)


def _assigned_fingerprints(captures: CaptureIndex, assigned_links: pl.Series, in_version: pl.Series) -> pl.DataFrame:
    """Return the `id` and `prints` of other captures that already have a split, under their own or an episode's id."""
    others = captures.table["id", "prints"].drop_nulls().filter(~pl.col("id").is_in(in_version.implode()))
    if assigned_links.is_empty() or others.is_empty():
        return others.clear()
    names = captures.episode_ids.join(others, "id", "semi").select("id", name=pl.concat_list("id", "episodes"))
    names = names.explode("name", empty_as_null=False)
    return others.join(names.filter(links_of(MEMBER, names["name"]).is_in(assigned_links.implode())), "id", "semi")


def _same_footage_pairs(captures: pl.DataFrame) -> set[tuple[str, str]]:
    """Return the pairs of captures with identical footage, which a split by episode would otherwise separate."""
    shared = captures.drop_nulls("footage").filter(pl.col("footage").is_duplicated())
    return {pair for same in shared.group_by("footage").agg("id")["id"] for pair in combinations(sorted(same), 2)}


def _without_a_key(members: Members, claim: SplitClaim) -> pl.DataFrame:
    """Return the members to exclude for lacking a held-out key, or raise, as the claim's `unsupported` says."""
    first = [
        pl.when(pl.col("member").is_in(members.lacking(key, claim).implode())).then(pl.lit(key))
        for key in (claim.keys if claim.unsupported != "narrow" else ())
    ]
    lacking = members.table.select("member", "capture", key=pl.coalesce(*first, pl.lit(None, pl.String))).drop_nulls()
    if len(lacking) and claim.unsupported == "refuse":
        listed = some_of(f"{name} has no {key}" for name, key in lacking["member", "key"].iter_rows())
        raise EgodataError(f"The program's split claim is refused: {listed}. Add the key with `egodata amend`.")
    return lacking


def _supported_claim(members: Members, assigned: pl.DataFrame, claim: SplitClaim) -> tuple[str, bool]:
    """Return a statement of what the split supports, and whether that is all that the program claims."""
    if assigned["split"].n_unique() < 2:
        return "Nothing is held out, so this release can test no claim.", claim.shares.train == 1
    if claim.by == "episode":
        return "In-distribution: it is split by episode, and its splits share people, places and sessions.", True
    missing_counts = {key: len(members.lacking(key, claim)) for key in claim.keys}
    supported = " and ".join(key for key, count in missing_counts.items() if not count)
    missing = [f"no {key} is stated for {counted(count, 'capture')}" for key, count in missing_counts.items() if count]
    statement = f"Held out by {supported}." if supported else "In-distribution: only whole captures are held out."
    if missing:
        statement += f" Since {', and '.join(missing)}, two splits may share one."
    return statement, not missing
