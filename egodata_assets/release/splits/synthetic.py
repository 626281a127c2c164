"""Assigns synthetic members after all others, so that they follow their sources and are never tested on."""

from dataclasses import replace

import polars as pl

from egodata_assets.core.programs.spec import SplitClaim
from egodata_assets.core.records.provenance import ProvenanceKind
from egodata_assets.core.records.release import Split
from egodata_assets.release.splits.assignment import Assignment, new_links
from egodata_assets.release.splits.links import MEMBER, links_of
from egodata_assets.release.splits.members import Members
from egodata_assets.release.splits.membership import DERIVED


def is_train_only(members: Members) -> pl.Series:
    """Return for each member whether it may only be in train: it is derived, or simulated while another is real."""
    kinds = [*DERIVED, *[ProvenanceKind.SIMULATION] * members.table["is_real"].any()]
    return members.table["made_by"].is_in(kinds).fill_null(False)


def add_train_only(
    assignment: Assignment,
    train_only: Members,
    claim: SplitClaim,
    earlier: pl.DataFrame,
    frozen: pl.Series,
) -> tuple[Assignment, list[str]]:
    """Add the train-only members to an assignment.

    Also return those that are linked to held-out data, which can be neither trained nor tested on.
    """
    if not train_only:
        return assignment, []
    known = pl.concat([earlier, assignment.new])
    held_out = known.filter(pl.col("split") != Split.TRAIN)["link"]
    links = pl.concat([train_only.links(claim), train_only.copy_links["member", "link"]])
    unusable, linked = frozen.clear(), train_only.names.filter(train_only.names.is_in(frozen.implode()))
    while True:
        linked = pl.concat([linked, links.filter(pl.col("link").is_in(held_out.implode()))["member"]]).unique()
        if (linked := linked.filter(~linked.is_in(unusable.implode()))).is_empty():
            break
        unusable = pl.concat([unusable, linked])
        held_out = links_of(MEMBER, pl.concat([linked, train_only.only(linked).episodes["value"]]))
    kept = train_only.only(train_only.names.filter(~train_only.names.is_in(unusable.implode())))
    added = kept.table.select("member", group=_groups_of(kept, assignment.table), split=pl.lit(Split.TRAIN))
    added = added.cast(assignment.table.schema)
    new = pl.concat([assignment.new, new_links(kept.links(claim), added, known)])
    return replace(assignment, table=pl.concat([assignment.table, added]), new=new), unusable.to_list()


def _groups_of(members: Members, assigned: pl.DataFrame) -> pl.Series:
    """Return each member's group: that of its first relative or copy that has one, or else a new one."""
    others = pl.concat([members.relatives.sort("value"), members.copies.sort("value")])
    group_of = dict(assigned.filter(pl.col("member").is_in(others["value"].implode()))["member", "group"].iter_rows())
    named, count = dict(others.group_by("member").agg("value").iter_rows()), assigned["group"].n_unique()
    for member in (names := members.names.to_list()):
        group_of[member] = next((group_of[name] for name in named.get(member, ()) if name in group_of), count)
        count += group_of[member] == count
    return pl.Series([group_of[member] for member in names], dtype=pl.UInt32)
