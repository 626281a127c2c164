"""Finds the releases that have lost a right, and recalls the approved ones. A recall rewrites nothing."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import polars as pl

from egodata_assets import catalog
from egodata_assets.capture import ledger, rights
from egodata_assets.capture.ingest import custody
from egodata_assets.core.decisions import EGODATA
from egodata_assets.core.errors import EgodataError, UsageError, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.base import now
from egodata_assets.core.records.release import PinnedCapture, Recall
from egodata_assets.core.records.rights import Right
from egodata_assets.core.records.state import CaptureState
from egodata_assets.pipeline import derivatives
from egodata_assets.release import versions, withdrawals
from egodata_assets.release.versions import Release, ReleaseName

AUTOMATIC = EGODATA
_ABOUT_RIGHTS = ("id", "state", "public_id", "sources", "rights", "rights_until")

type Affected = dict[ReleaseName, tuple[Release, dict[str, str]]]  # each with why, by capture


def blocked(lake: Lake, programs: Programs, captures: Iterable[str], needed: Sequence[Right]) -> dict[str, str]:
    """Why, for each of these captures that lacks one of these rights now, or waits for a person to say."""
    return {capture: why for capture, why, _ in _objections(lake, programs, captures, needed)}


def _objections(
    lake: Lake, programs: Programs, captures: Iterable[str], needed: Sequence[Right]
) -> Iterator[tuple[str, str, bool]]:
    """Each capture with why, and whether a right is surely gone. A recall is for good, so a doubt causes none."""
    for capture in captures:
        if not ledger.exists(lake, capture):
            yield capture, "it was erased", True
            continue
        held = custody.load(lake, capture)
        days = rights.retention_days(programs, held.manifest.program or held.default_program)
        eligibility = rights.eligibility(lake, capture, held.manifest, needed, days)
        if eligibility.blockers:
            yield capture, "; ".join(eligibility.blockers), not set(needed) <= set(eligibility.held)


def affected(lake: Lake, programs: Programs) -> Affected:
    """Every release with a capture that has lost a right. The catalog says which captures need a closer look."""
    if not (names := versions.names(lake)):
        return {}
    pending, table, found = set(lake.markers("pending")), catalog.read(lake, _ABOUT_RIGHTS), {}
    pending |= {*derivatives.made_from(table, pending), *derivatives.behind(table)}
    is_unexpired = pl.col("rights_until").is_null() | (pl.col("rights_until") > now())
    settled = table.filter(is_unexpired, ~pl.col("id").is_in(list(pending)))

    def lost_among(captures: Sequence[str], needed: Sequence[Right]) -> dict[str, str]:
        sound = settled.filter(True, *(pl.col("rights").list.contains(str(right)) for right in needed))["id"]
        own = pl.Series(captures, dtype=pl.String)
        doubtful = own.filter(~own.is_in(sound.implode()))
        return {capture: why for capture, why, is_lost in _objections(lake, programs, doubtful, needed) if is_lost}

    for name in names:
        version = versions.glance(lake, name)
        lost = lost_among(version.captures, version.rights)
        if version.has_labels and (unlabelled := lost_among(version.captures, [Right.ANNOTATE])):
            pinned = versions.load(lake, name).record.result.plan.pinned
            lost = {capture: why for capture, why in unlabelled.items() if has_labels(lake, pinned[capture])} | lost
        if lost:
            found[name] = versions.load(lake, name), lost
    return found


def has_labels(lake: Lake, capture: PinnedCapture) -> bool:
    return bool(capture.annotations and lake.require(capture.state, CaptureState).labelled.labels)


def enforce(lake: Lake, programs: Programs) -> Affected:
    """Recalls each approved release that has lost a right, and gives all that have."""
    withdrawals.tie_copies(lake)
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
