"""Moves a held-out group to train on a person's decision, so that later versions may train on it."""

import json
from collections.abc import Mapping

import polars as pl

from egodata_assets import catalog
from egodata_assets.core import decisions
from egodata_assets.core.errors import EgodataError, UsageError, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.base import now
from egodata_assets.core.records.release import Split, SplitAssignments
from egodata_assets.pipeline.where import matching
from egodata_assets.release.splits import splitting
from egodata_assets.release.splits.assignment import UNHELD, assignment_log
from egodata_assets.release.splits.groups import group_members
from egodata_assets.release.splits.links import as_hex, links_of
from egodata_assets.release.splits.membership import CaptureIndex


def unhold(lake: Lake, programs: Programs, name: str, where: Mapping[str, str], by: str, why: str) -> dict[str, Split]:
    """Move the matching held-out groups to train, each as a whole. Return their members with their former splits."""
    by, why = decisions.require_author("Releasing a held-out group", by, why)
    if not where:
        raise UsageError("Say which group to release, as in --where contributor=c-014.")
    program = programs.get(name)
    captures = CaptureIndex(lake)
    rows = catalog.read(lake, ("id", "program", "episodes", "keys")).filter(
        pl.col("program").is_in([name, *program.draws_on]), pl.col("episodes") > 0
    )
    named = matching(
        lake, {capture: json.loads(keys) for capture, keys in rows["id", "keys"].rows()}, where, takes_whole=True
    )
    episodes = [episode for capture, own in captures.episodes(named).items() for episode in named[capture] or own]
    follows = splitting.inherited_programs(programs, program)
    inputs = splitting.split_inputs(lake, program, captures.rows(rows["id"].to_list()), None, follows, captures)
    groups = group_members(inputs.members, program.split, inputs.earlier, inputs.frozen).table
    is_named = pl.col("member").is_in(
        inputs.members.episodes.filter(pl.col("value").is_in(episodes))["member"].implode()
    )
    chosen = groups.filter(pl.col("earlier") != Split.TRAIN, is_named.any().over("group")).sort("group", "member")
    released = {member: Split(split) for member, split in chosen["member", "earlier"].iter_rows()}
    if not released:
        wanted = " and ".join(f"{key}={value}" for key, value in where.items())
        cause = "is held out" if named else "has an episode"
        raise EgodataError(f"No capture of `{name}` with {wanted} {cause}, so there is nothing to release.")
    if frozen := chosen.filter(pl.col("member").is_in(inputs.frozen.implode()))["member"].to_list():
        raise EgodataError(f"Cannot release {some_of(frozen)}: a frozen evaluation set is never trained on.")
    members = inputs.members.only(chosen["member"])
    whole = members.capture_links.join(inputs.earlier, "link", "semi")
    links = [table["link"] for table in (members.links(program.split), members.copy_links, whole)]
    moved = dict.fromkeys(as_hex(pl.concat([*links, links_of(UNHELD, members.names)]).unique().sort()), Split.TRAIN)
    lake.append(assignment_log(name), SplitAssignments(version="", splits=moved, by=by, why=why, at=now()))
    return released
