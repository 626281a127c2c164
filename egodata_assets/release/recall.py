"""Finds the releases that have lost a right, and recalls the approved ones. A recall rewrites nothing."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import polars as pl

from egodata_assets.capture import catalog, derivatives, ledger, rights
from egodata_assets.capture.ingest import custody
from egodata_assets.core.errors import EgodataError, UsageError, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.base import now
from egodata_assets.core.records.release import Plan, Recall
from egodata_assets.core.records.rights import Right
from egodata_assets.release import versions
from egodata_assets.release.versions import Release, ReleaseName

AUTOMATIC = "egodata"
_ABOUT_RIGHTS = ("id", "state", "public_id", "sources", "footage", "rights", "rights_until", "withdrawn")

type Affected = dict[ReleaseName, tuple[Release, dict[str, str]]]  # each with why, by capture


def lost_rights(
    lake: Lake, programs: Programs, plan: Plan, table: pl.DataFrame, among: Collection[str] | None = None
) -> dict[str, str]:
    """Why, for each of its captures that lacks one of the release's rights now. `table` is the catalog."""
    return _lost(lake, programs, [each.id for each in plan.captures], plan.rights, table, among)


def _lost(
    lake: Lake,
    programs: Programs,
    captures: Sequence[str],
    needed: Sequence[Right],
    table: pl.DataFrame,
    among: Collection[str] | None,
) -> dict[str, str]:
    twins = catalog.withdrawn_twins(table, needed)
    lost = {capture: twins[capture] for capture in captures if capture in twins} if twins else {}
    for capture in (each for each in captures if among is None or each in among):
        if not ledger.exists(lake, capture):
            lost[capture] = "it was erased"
            continue
        held = custody.load(lake, capture)
        days = rights.retention_days(programs, held.manifest.program or held.default_program)
        if blockers := rights.eligibility(lake, capture, held.manifest, needed, days).blockers:
            lost[capture] = "; ".join(blockers)
    return lost


def affected(lake: Lake, programs: Programs) -> Affected:
    """Every release with a capture that has lost a right. The catalog says which captures need a closer look."""
    if not (names := versions.names(lake)):
        return {}
    pending, table, found = set(lake.markers("pending")), catalog.read(lake, _ABOUT_RIGHTS), {}
    pending |= {*derivatives.made_from(table, pending), *derivatives.behind(table)}
    is_unexpired = pl.col("rights_until").is_null() | (pl.col("rights_until") > now())
    settled = table.filter(is_unexpired, ~pl.col("id").is_in(list(pending)))
    for name in names:
        version = versions.glance(lake, name)
        sound = settled.filter(True, *(pl.col("rights").list.contains(str(each)) for each in version.rights))["id"]
        own = pl.Series(version.captures, dtype=pl.String)
        doubtful = set(own.filter(~own.is_in(sound.implode())))
        if lost := _lost(lake, programs, version.captures, version.rights, table, doubtful):
            found[name] = versions.load(lake, name), lost
    return found


def enforce(lake: Lake, programs: Programs) -> Affected:
    """Recalls each approved release that has lost a right, and gives all that have."""
    found = affected(lake, programs)
    for name, (release, lost) in found.items():
        if release.approval:
            episodes = tuple(each.id for each in release.record.result.plan.episodes if each.capture in lost)
            why = some_of(dict.fromkeys(reason.partition(". ")[0] for reason in lost.values()), 3, "; ")
            record(lake, name, Recall(by=AUTOMATIC, why=why, at=now(), episodes=episodes))
    return {
        name: (replace(release, recalls=lake.history(name.recalls, Recall)), lost)
        for name, (release, lost) in found.items()
    }


def by_hand(lake: Lake, name: ReleaseName, by: str, why: str) -> None:
    if not by.strip() or not why.strip():
        raise UsageError("A recall records who made it and why. Give both.")
    release = versions.load(lake, name)
    if not release.approval:
        raise EgodataError(f"{name} was never approved, so there is nothing to recall. Build a new version.")
    episodes = tuple(each.id for each in release.record.result.plan.episodes)
    record(lake, name, Recall(by=by.strip(), why=why.strip(), at=now(), episodes=episodes))


def record(lake: Lake, name: ReleaseName, recall: Recall) -> None:
    """Only if it names an episode that no earlier recall did. The first also stands beside the approval's pointer."""
    earlier = lake.history(name.recalls, Recall)
    named = {each for other in earlier for each in other.episodes}
    if news := tuple(each for each in recall.episodes if each not in named):
        lake.append(name.recalls, recall.model_copy(update={"episodes": news}))
    if not lake.store.entry(name.recall_pointer):
        lake.create(name.recall_pointer, earlier[0] if earlier else recall)
