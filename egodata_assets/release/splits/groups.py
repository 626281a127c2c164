"""Groups the members that share any link, and finds those that would join two splits."""

from dataclasses import dataclass
from itertools import islice

import polars as pl

from egodata_assets.core.programs.spec import SplitClaim
from egodata_assets.core.records.release import Split
from egodata_assets.core.records.row_tables import positions_in
from egodata_assets.release.splits.members import Members

SPLIT = pl.Enum([str(split) for split in Split])
_BITS = {str(split): 1 << number for number, split in enumerate(Split)}


@dataclass(frozen=True)
class Groups:
    """The groups of a version, numbered in the order of their first members' names."""

    table: pl.DataFrame  # each `member`, in the order of the names, with its `group` and that one's `earlier` split
    bridging: list[str]  # members left out because they link groups in different splits


def group_members(members: Members, claim: SplitClaim, earlier: pl.DataFrame, frozen: pl.Series) -> Groups:
    """Group the members, given the `split` of each `link` in earlier versions. The `frozen` ones are in test."""
    links, known = members.links(claim), earlier["link"].implode()
    changed = links.filter(~pl.col("link").is_in(known))["member"]
    # Members of earlier versions go first, so that a conflict leaves out the new one.
    order = members.name_links.sort(
        ~pl.col("link").is_in(known),
        pl.col("member").is_in(changed.implode()),
        ~pl.col("member").is_in(frozen.implode()),
        "member",
    )["member"]
    whole = members.capture_links
    whole = whole.filter(pl.col("link").is_in(known) | pl.col("link").is_in(links["link"].implode()))
    copies = members.copy_links
    comes_later = positions_in(order, copies["value"]) > positions_in(order, copies["member"])
    edges = pl.concat([links, whole, copies.filter(~comes_later.fill_null(False))["member", "link"]])
    edges = edges.select(positions_in(order, edges["member"]).alias("turn"), "link")
    bits = earlier.select("link", bits=pl.col("split").cast(pl.String).replace_strict(_BITS, return_dtype=pl.UInt8))
    # Most links are one member's alone, such as its episodes'. They pass their split to it, and join nothing.
    own_bits = edges.join(bits, "link").group_by("turn").agg(pl.col("bits").bitwise_or())
    turns = order.to_frame().with_row_index("turn").join(own_bits, "turn", "left", maintain_order="left")
    is_frozen = pl.col("member").is_in(frozen.implode()).cast(pl.UInt8)
    splits = turns.select(pl.col("bits").fill_null(0) | is_frozen * _BITS[Split.TEST]).to_series().to_list()
    shared = edges.filter(pl.col("link").is_duplicated()).unique().sort("turn")
    nodes = positions_in(shared["link"].unique(), shared["link"])
    counts = turns.join(shared.group_by("turn").len(), "turn", "left", maintain_order="left")["len"].fill_null(0)
    roots = _join_in_turn(splits, counts.to_list(), nodes.to_list())
    table = order.to_frame().with_columns(
        root=pl.Series(roots, dtype=pl.Int64), bits=pl.Series([splits[root or 0] for root in roots], dtype=pl.UInt8)
    )
    kept = table.drop_nulls("root").sort("member")
    names = {bit: split for split, bit in _BITS.items()}
    return Groups(
        kept.select(
            "member",
            group=positions_in(kept["root"].unique(maintain_order=True), kept["root"]),
            earlier=pl.col("bits").replace_strict(names, default=None, return_dtype=SPLIT),
        ),
        table.filter(pl.col("root").is_null())["member"].to_list(),
    )


def _join_in_turn(splits: list[int], counts: list[int], nodes: list[int]) -> list[int | None]:
    """Join each member to the groups of the earlier ones that share one of its `nodes`, unless their splits differ.

    `splits` has a bit for each split of a member, and ends with each root's having that of its group. Return each
    member's root, or None if it was left out.
    """
    parents, holders, remaining = list(range(len(splits))), dict[int, int](), iter(nodes)
    left_out = set()

    def root_of(turn: int) -> int:
        while parents[turn] != turn:
            parents[turn] = parents[parents[turn]]
            turn = parents[turn]
        return turn

    for turn, count in enumerate(counts):
        own, bits = list(islice(remaining, count)), splits[turn]
        roots = {root_of(holders[node]) for node in own if node in holders}
        for root in roots:
            bits |= splits[root]
        if bits.bit_count() > 1:
            left_out.add(turn)
            continue
        first = min(roots, default=turn)
        splits[first] = bits
        for root in (*roots, turn):
            parents[root] = first
        holders.update(dict.fromkeys(own, first))
    return [None if turn in left_out else root_of(turn) for turn in range(len(splits))]
