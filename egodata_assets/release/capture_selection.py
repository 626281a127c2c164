"""Chooses the captures that a release may take, and says why it leaves out the others."""

import json
from collections.abc import Collection, Mapping, Sequence

import polars as pl

from egodata_assets.capture import rights
from egodata_assets.core.errors import StorageError
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Program, Programs
from egodata_assets.core.records.privacy import Status
from egodata_assets.core.records.rights import Right
from egodata_assets.core.records.row_tables import mapped
from egodata_assets.pipeline import cross_program, selection, staleness
from egodata_assets.pipeline.where import Matches, in_both, matching
from egodata_assets.release.exclusions import Exclusions
from egodata_assets.release.facts.schema import ELIGIBILITY, OWN_ID
from egodata_assets.release.facts.table import Facts, state_keys

_UNMAPPED = "it has no camera and no feature. Map its streams under `export.features` in the program."


def wanted_captures(
    lake: Lake,
    programs: Programs,
    program: Program,
    where: Mapping[str, str],
    among: Collection[str],
    only: Matches | None,
    excluded: Exclusions,
) -> tuple[Facts, pl.DataFrame, Matches]:
    """Return the facts of the captures that are wanted and up to date, and the matches that name episodes.

    The table between them has each one's `id`, and what a privacy `review` under its own program must settle.
    """
    is_filtered = bool(where) or only is not None
    backlog = staleness.backlog(lake, programs, columns=("id", "privacy", "privacy_reason", *["keys"] * is_filtered))
    rows, pending, matches = backlog.table, selection.keys_of_pending(lake), dict[str, frozenset[str] | None]()
    owners = pl.DataFrame([list(pending), [keys["program"] for keys in pending.values()]], rows["id", "program"].schema)
    owners = pl.concat([rows["id", "program"].join(owners, "id", "anti"), owners]).sort("id")
    if is_filtered:
        keys = {capture: json.loads(text) for capture, text in rows["id", "keys"].iter_rows()} | pending
        matches = matching(lake, keys, where, takes_whole=True)
        matches = matches if only is None else in_both(matches, only)
        owners = owners.filter(pl.col("id").is_in(list(matches)))
    is_takeable = pl.col("program").is_in([program.name, *program.draws_on])
    if only is not None:
        others = owners.filter(~is_takeable)
        excluded.add(others, "other_program", pl.format("it belongs to the program {}.", "program"))
    wanted = owners.filter(is_takeable, pl.col("id").is_in(list(among)) if among else True)
    stale = pl.DataFrame([list(backlog.stale), list(backlog.stale.values())], dict.fromkeys(("id", "cause"), pl.String))
    wanted = wanted.join(stale, "id", "left", maintain_order="left").join(
        rows["id", "state", "privacy", "privacy_reason"], "id", "left", maintain_order="left"
    )
    is_waiting = pl.col("cause").is_not_null() | pl.col("state").is_null()
    waits = pl.format("it waits for a run after {}. Run `egodata run`.", pl.col("cause").fill_null("its upload"))
    excluded.add(wanted.filter(is_waiting), "waiting", waits)
    wanted, is_drawn = wanted.filter(~is_waiting), pl.col("program") != program.name
    drawn = cross_program.verdict_keys(lake, programs, wanted.filter(is_drawn)["id"].to_list(), program.name)
    states = pl.concat(
        [
            state_keys(wanted.filter(~is_drawn)),
            pl.DataFrame([list(drawn), list(drawn.values())], dict.fromkeys(("id", "state"), pl.String)),
        ]
    )
    review = pl.when(is_drawn, pl.col("privacy") == Status.NEEDS_REVIEW).then("privacy_reason")
    named: Matches = {capture: ids for capture, ids in matches.items() if ids is not None}
    return Facts(lake, rows["id", "state"], states), wanted.select("id", review=review), named


def eligible_captures(
    lake: Lake,
    facts: Facts,
    wanted: pl.DataFrame,
    needed: Sequence[Right],
    waived: Collection[str],
    excluded: Exclusions,
) -> pl.DataFrame:
    """Return the `id` and the columns under `ELIGIBILITY` of the wanted captures that nothing keeps out."""
    rows = facts.columns(wanted["id"], *ELIGIBILITY).with_columns(wanted["review"])

    def blockers(obstacles: str) -> str | None:
        return "; ".join(rights.blockers_of([rights.Obstacle(*each) for each in json.loads(obstacles)], needed)) or None

    def unwaived(kinds: str) -> str | None:
        left = [kind for kind in json.loads(kinds) if kind not in waived]
        return json.dumps(left, separators=(",", ":")) if left else None

    def leave_out(condition: pl.Expr, code: str | pl.Expr, reason: str | pl.Expr, **others: str) -> None:
        nonlocal rows
        if len(out := rows.filter(condition)):
            excluded.add(out, code, reason, **others)
            rows = rows.filter(~condition)

    rows = rows.with_columns(mapped(rows["obstacles"], blockers), mapped(rows["unredacted"], unwaived))
    has_missed = pl.col("has_missed_a_decision").fill_null(False)
    lake.mark_each("pending", rows.filter(has_missed)["id"])
    leave_out(has_missed, "waiting", "it waits for a run after a new decision. Run `egodata run`.")
    leave_out(pl.col("held_as").is_not_null(), pl.col("held_as"), pl.col("held_because"), checks="held_by")
    leave_out(pl.col("review").is_not_null(), "privacy", pl.col("review"))
    lacks_rights = pl.col("obstacles").str.split(OWN_ID).list.join(pl.col("id"))
    both = pl.concat_str(lacks_rights, "privacy_blocker", separator="; ", ignore_nulls=True)
    leave_out(pl.col("obstacles").is_not_null(), "rights", both)
    leave_out(pl.col("privacy_blocker").is_not_null(), "privacy", pl.col("privacy_blocker"))
    rows = rows.with_columns(why=mapped(rows["unredacted"], _unredacted_reason))
    leave_out(pl.col("unredacted").is_not_null(), "privacy", pl.col("why"), unredacted="unredacted")
    leave_out(pl.col("name_fault").is_not_null(), "privacy", pl.col("name_fault"))
    leave_out(pl.col("is_unmapped"), "nothing_mapped", _UNMAPPED)
    if len(damage := rows["damage"].drop_nulls()):
        raise StorageError(damage[0])
    return rows


def _unredacted_reason(listed: str) -> str:
    kinds = json.loads(listed)
    options = " ".join(f"--waive {kind}" for kind in kinds)
    return (
        f"it is not redacted, as nothing looked for {' or '.join(kinds)}. `egodata privacy queue` says why. "
        f"To export it as it is, add {options} --why TEXT."
    )
