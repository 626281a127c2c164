"""Moves a held-out group to train on a person's decision, so that later versions may train on it."""

import json
from collections.abc import Mapping

import polars as pl

from egodata_assets import catalog
from egodata_assets.capture import ledger
from egodata_assets.core import decisions
from egodata_assets.core.errors import EgodataError, UsageError, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.base import now
from egodata_assets.core.records.release import Split, SplitAssignments
from egodata_assets.pipeline.where import matching
from egodata_assets.release.splits import splitting
from egodata_assets.release.splits.assignment import assignment_log, group_members, unhold_link
from egodata_assets.release.splits.members import link


def unhold(lake: Lake, programs: Programs, name: str, where: Mapping[str, str], by: str, why: str) -> dict[str, Split]:
    """Move the matching held-out groups to train, each as a whole. Return their members with their former splits."""
    by, why = decisions.require_author("Releasing a held-out group", by, why)
    if not where:
        raise UsageError("Say which group to release, as in --where contributor=c-014.")
    program = programs.get(name)
    rows = catalog.read(lake, ("id", "program", "episodes", "keys")).filter(
        pl.col("program").is_in([name, *program.draws_on]), pl.col("episodes") > 0
    )
    states = [state for capture in rows["id"] if (state := ledger.current_state(lake, capture)[1])]
    named = matching(
        lake, {capture: json.loads(keys) for capture, keys in rows["id", "keys"].rows()}, where, takes_whole=True
    )
    episodes = {
        episode.id
        for state in states
        if state.id in named
        for episode in state.episodes
        if (ids := named[state.id]) is None or episode.id in ids
    }
    inputs = splitting.split_inputs(lake, program, states, splitting.inherited_programs(programs, program))
    groups, splits, _ = group_members(inputs.members, program.split, inputs.earlier, inputs.frozen)
    released = [
        (member, splits[number])
        for number, group in enumerate(groups)
        if splits.get(number, Split.TRAIN) is not Split.TRAIN
        if any(episodes.intersection(member.episodes) for member in group)
        for member in group
    ]
    if not released:
        wanted = " and ".join(f"{key}={value}" for key, value in where.items())
        cause = "is held out" if named else "has an episode"
        raise EgodataError(f"No capture of `{name}` with {wanted} {cause}, so there is nothing to release.")
    if frozen := [member.name for member, _ in released if member.name in inputs.frozen]:
        raise EgodataError(f"Cannot release {some_of(frozen)}: a frozen evaluation set is never trained on.")
    links: set[str] = set()
    for member, _ in released:
        links.update(member.links(program.split), (link("member", copy) for copy in member.copies))
        links.update(inputs.earlier.keys() & {link(*pair) for pair in member.capture_values}, [unhold_link(member)])
    moved = dict.fromkeys(sorted(links), Split.TRAIN)
    lake.append(assignment_log(name), SplitAssignments(version="", splits=moved, by=by, why=why, at=now()))
    return {member.name: split for member, split in released}
