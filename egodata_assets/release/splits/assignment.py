"""Assigns whole groups of captures to splits, and keeps each group where an earlier version put it."""

from bisect import bisect
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import permutations
from typing import NoReturn

import polars as pl

from egodata_assets.core.decisions import is_person
from egodata_assets.core.errors import EgodataError, counted, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs.spec import SplitClaim
from egodata_assets.core.records.release import Split, SplitAssignments
from egodata_assets.core.records.row_tables import quoted
from egodata_assets.release.splits.groups import SPLIT, group_members
from egodata_assets.release.splits.links import as_hex, from_hex, links_of
from egodata_assets.release.splits.members import Members

NO_ASSIGNMENTS = pl.DataFrame(schema={"link": pl.UInt128, "split": SPLIT})
# The keys of the links which record that a person moved a member to train, and that one was trained on though held out.
UNHELD, _TRAINED_ON = "released from a held-out split", "trained on while held out"
_SHARE_TOLERANCE = 0.01  # of all frames; within it, the seeded assignment is not rebalanced


@dataclass(frozen=True)
class Assignment:
    """The split and the group of each member of a version."""

    table: pl.DataFrame  # each `member` with its `split` and its `group`
    bridging: list[str]  # members left out because they link groups in different splits
    new: pl.DataFrame  # the `split` of each `link` that is to be recorded
    notes: list[str]


def earlier_assignments(lake: Lake, programs: Sequence[str]) -> pl.DataFrame:
    """Return each `link`'s recorded `split`: its first one, unless a person has since moved it to train.

    Where several programs have recorded a link, the last of them counts.
    """

    def read(key: str) -> tuple[bool, pl.DataFrame]:
        record = lake.require(key, SplitAssignments)
        splits = pl.Series("split", [*map(str, record.splits.values())], SPLIT)
        return is_person(record.by), pl.DataFrame([from_hex(record.splits), splits])

    tables = [NO_ASSIGNMENTS]
    for log in map(assignment_log, reversed(programs)):
        records = lake.map(read, (lake.numbered(log, number + 1) for number in range(lake.last_number(log))))
        tables += [*(table for is_moved, table in reversed(records) if is_moved), *(table for _, table in records)]
    return pl.concat(tables).unique("link", keep="first")


def record_assignments(lake: Lake, program: str, version: str, assignment: Assignment) -> None:
    """Record the splits of the version's new links, so that later versions keep them."""
    if len(new := assignment.new):
        splits = dict(zip(as_hex(new["link"]), new["split"].to_list(), strict=True))
        lake.append(assignment_log(program), SplitAssignments(version=version, splits=splits))


def assign(members: Members, claim: SplitClaim, earlier: pl.DataFrame, frozen: pl.Series) -> Assignment:
    """Group the members, and assign each new group to a split so as to approach the claim's shares.

    Groups keep their earlier splits, and the `frozen` members can only be in test.
    """
    grouped = group_members(members, claim, earlier, frozen)
    # A member without a key that others have could share any of their values, so it cannot be held out.
    lacking = [members.lacking(key, claim) for key in claim.keys if len(members.values(key))]
    groups = (
        grouped.table.join(members.table["member", "frames"], "member", maintain_order="left")
        .with_columns(
            lacks_a_key=pl.col("member").is_in(pl.concat([members.names.clear(), *lacking]).implode()),
            is_frozen=pl.col("member").is_in(frozen.implode()),
        )
        .group_by("group", maintain_order=True)
        .agg(pl.col("member", "earlier").first(), pl.col("frames").sum(), pl.col("lacks_a_key", "is_frozen").any())
    )
    chosen = pl.Series(_choose_splits(groups, claim), dtype=SPLIT)
    table = grouped.table.select("member", "group", split=chosen.gather(grouped.table["group"]))
    if len(groups) and not groups.filter(chosen == Split.TRAIN)["frames"].sum():
        _raise_empty_train(table.sort("group", maintain_order=True)["member"], are_all_frozen=groups["is_frozen"].all())
    copies = members.copy_links.filter(~pl.col("value").is_in(grouped.bridging))["member", "link"]
    new = new_links(pl.concat([members.links(claim), copies]), table, earlier)
    return Assignment(table, grouped.bridging, new, [*_notes(members, table, claim, earlier)])


def new_links(links: pl.DataFrame, assigned: pl.DataFrame, earlier: pl.DataFrame) -> pl.DataFrame:
    """Return each `link` of the assigned members that has no earlier split, with its member's `split`."""
    new = links.join(earlier, "link", "anti").join(assigned["member", "split"], "member")
    return new["link", "split"].unique("link").sort("link")


def _choose_splits(groups: pl.DataFrame, claim: SplitClaim) -> list[str]:
    """Return each group's split."""
    frames, lacks_a_key = groups["frames"].to_list(), groups["lacks_a_key"].to_list()
    settled = groups.drop_nulls("earlier")["group", "earlier"].iter_rows()
    earlier_splits = {index: Split(split) for index, split in settled}
    total = sum(frames)
    shares = {split: getattr(claim.shares, split) for split in Split}
    filled = Counter[Split]()
    for index, split in earlier_splits.items():
        filled[split] += frames[index]
    chosen = dict(earlier_splits)
    unsettled = groups.filter(pl.col("earlier").is_null())
    # This is `digest_of(seed, name)`, written out for speed.
    draws = [sha256(f"[{claim.seed},{name}]".encode()).digest() for name in quoted(unsettled["member"]).to_list()]
    free = dict.fromkeys(unsettled["group"].gather(pl.Series(draws, dtype=pl.Binary).arg_sort()).to_list())

    def give(index: int, split: Split) -> None:
        chosen[index] = split
        filled[split] += frames[index]
        del free[index]

    for index in [n for n in free if lacks_a_key[n]]:
        give(index, Split.TRAIN)
    movable = list(free)
    # Two groups are enough for a held-out set. It gets the one that comes closest to its share.
    held_out = next((split for split in (Split.TEST, Split.VALIDATION) if shares[split]), None)
    if held_out and not filled[held_out] and len(free) > (0 if filled[Split.TRAIN] else 1):
        give(min(free, key=lambda n: abs(frames[n] - shares[held_out] * total)), held_out)
    # Those too large for a held-out split go first, while train still has room for them.
    room = max(shares[Split.TEST], shares[Split.VALIDATION]) * total
    for index in sorted(free, key=lambda n: -frames[n] if frames[n] > room else 0):
        emptiest = max(
            (split for split in Split if shares[split]), key=lambda split: shares[split] * total - filled[split]
        )
        give(index, emptiest if filled[Split.TRAIN] else Split.TRAIN)
    chosen = _rebalance(chosen, movable, frames, shares)
    return [str(chosen[index]) for index in range(len(frames))]


def _notes(members: Members, table: pl.DataFrame, claim: SplitClaim, earlier: pl.DataFrame) -> Iterator[str]:
    def recorded(key: str, names: pl.Series) -> int:
        return int(links_of(key, names).is_in(earlier["link"].implode()).sum()) if len(earlier) else 0

    held_out = table.filter(pl.col("split") != Split.TRAIN)["member"]
    if released := recorded(UNHELD, members.names):
        yield (
            f"{counted(released, claim.by)} in train here had been held out by earlier versions, until a person "
            "released them. Do not score a model trained on this version against those."
        )
    if seen := recorded(_TRAINED_ON, held_out):
        yield (
            f"{counted(seen, claim.by)} held out here made up the only group of an earlier version, which put "
            "them in train. Do not score a model trained on that version against this one."
        )
    if len(members) > 1 and (claim.shares.test or claim.shares.validation) and len(table) and held_out.is_empty():
        why = (
            "they all share a " + " or a ".join((*claim.keys, "recording"))
            if table["group"].max() == 0
            else "each group was trained on before, or lacks a key that others have"
        )
        hint = " For an in-distribution test, give the program `split: {by: episode}`." * (claim.by == "capture")
        yield f"No capture is held out, because {why}.{hint}"


def _raise_empty_train(held_out: pl.Series, *, are_all_frozen: bool) -> NoReturn:
    if are_all_frozen:
        raise EgodataError(
            "All of this version is in a frozen evaluation set, so none can be trained on. Add captures."
        )
    raise EgodataError(
        f"All of this version ({some_of(held_out)}) was held out by "
        "earlier versions, so none can be trained on. Add captures, or widen `--where`. To give up a held-out group, "
        "run `egodata release unhold PROGRAM --where KEY=VALUE --why TEXT`."
    )


def _rebalance(
    first: Mapping[int, Split], movable: Sequence[int], frames: Sequence[int], shares: Mapping[Split, float]
) -> dict[int, Split]:
    """Move or swap new groups while that brings two splits nearer their shares. No split is emptied."""
    chosen, total = dict(first), sum(frames)
    for _ in movable:
        excess = {
            split: sum(frames[n] for n in chosen if chosen[n] is split) - shares[split] * total for split in Split
        }
        if max(map(abs, excess.values())) <= _SHARE_TOLERANCE * total:
            break
        group_counts, best_gain, best = Counter(chosen.values()), 1e-6, {}
        for source, target in permutations((split for split in Split if shares[split]), 2):
            gap = excess[source] - excess[target]
            theirs = sorted((n for n in movable if chosen[n] is target), key=frames.__getitem__)
            for outgoing in (n for n in movable if gap > 0 and chosen[n] is source):
                position = bisect(theirs, frames[outgoing] - gap / 2, key=frames.__getitem__)
                for back in (
                    *([None] if group_counts[source] > 1 else []),
                    *theirs[max(position - 1, 0) : position + 1],
                ):
                    moved = frames[outgoing] - (0 if back is None else frames[back])
                    if (gain := moved * (gap - moved)) > best_gain:  # half the fall in squared error
                        best_gain, best = gain, {outgoing: target} | ({} if back is None else {back: source})
        if not best:
            break
        chosen |= best
    return chosen


def assignment_log(program: str) -> str:
    """Return the key of a program's log of split assignments."""
    return f"decisions/splits/{program}"
