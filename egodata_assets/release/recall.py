"""Finds the releases that have lost a right, and recalls the approved ones. A recall rewrites nothing."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

import polars as pl

from egodata_assets import catalog
from egodata_assets.capture import ledger, rights
from egodata_assets.capture.ingest import custody
from egodata_assets.core.decisions import EGODATA
from egodata_assets.core.errors import EgodataError, UsageError, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.base import now
from egodata_assets.core.records.release import PinnedCapture
from egodata_assets.core.records.release_decisions import Recall
from egodata_assets.core.records.rights import Right
from egodata_assets.core.records.state import CaptureState
from egodata_assets.pipeline import derivatives
from egodata_assets.release import versions
from egodata_assets.release.versions import Release, ReleaseName

AUTOMATIC = EGODATA
_RIGHTS_COLUMNS = ("id", "state", "public_id", "sources", "rights", "rights_until", "labels")

type Affected = dict[ReleaseName, tuple[Release, dict[str, str]]]  # with the reason for each capture


def missing_rights(lake: Lake, programs: Programs, captures: Iterable[str], needed: Sequence[Right]) -> dict[str, str]:
    """Return the reason for each capture that now lacks one of these rights, or is waiting for a decision on one."""
    return {capture: why for capture, why, _ in _rights_problems(lake, programs, captures, needed)}


def _rights_problems(
    lake: Lake, programs: Programs, captures: Iterable[str], needed: Sequence[Right]
) -> Iterator[tuple[str, str, bool]]:
    """Yield each blocked capture, the reason, and whether a right is certainly lost.

    A recall is permanent, so only a certain loss causes one.
    """

    def problem_of(capture: str) -> tuple[str, str, bool] | None:
        if not ledger.exists(lake, capture):
            return capture, "it was erased", True
        stored = custody.load(lake, capture)
        days = rights.retention_days(programs, stored.manifest.program or stored.default_program)
        eligibility = rights.eligibility(lake, capture, stored.manifest, needed, days)
        is_lost = not set(needed) <= set(eligibility.held)
        return (capture, "; ".join(eligibility.blockers), is_lost) if eligibility.blockers else None

    return filter(None, lake.map(problem_of, captures))


def affected(lake: Lake, programs: Programs) -> Affected:
    """Return every release with a capture that has lost a right. The catalog rules out most captures cheaply."""
    if not (names := versions.names(lake)):
        return {}
    pending, table, releases = set(lake.markers("pending")), catalog.read(lake, _RIGHTS_COLUMNS), {}
    pending |= {*derivatives.derivatives_of(table, pending), *derivatives.with_changed_sources(table)}
    is_unexpired = pl.col("rights_until").is_null() | (pl.col("rights_until") > now())
    up_to_date = table.select("id", "rights", "rights_until").filter(is_unexpired, ~pl.col("id").is_in(list(pending)))

    def lost_among(ids: pl.Series, needed: Sequence[Right]) -> dict[str, str]:
        with_rights = up_to_date.filter(True, *(pl.col("rights").list.contains(str(right)) for right in needed))["id"]
        to_check = ids.filter(~ids.is_in(with_rights.implode()))
        return {capture: why for capture, why, is_lost in _rights_problems(lake, programs, to_check, needed) if is_lost}

    for name, version in versions.summaries(lake, names):
        lost = lost_among(pl.Series(version.captures, dtype=pl.String), version.rights)
        if version.has_labels:
            pinned = versions.load(lake, name).record.result.plan.captures
            unlabelled = lost_among(_may_have_labels(pinned.table, table), [Right.ANNOTATE])
            candidates = pinned.where(pl.col("id").is_in(list(unlabelled)))
            labelled = compress(candidates.table["id"], lake.map(partial(has_labels, lake), candidates))
            lost = {capture: unlabelled[capture] for capture in labelled} | lost
        if lost:
            releases[name] = versions.load(lake, name), lost
    return releases


def _may_have_labels(pinned: pl.DataFrame, table: pl.DataFrame) -> pl.Series:
    """Return a release's captures, less those that the catalog shows to have no labels in the state that it pinned."""
    key = pl.format(f"{ledger.states('{}')}/{{}}.json", "id", pl.col("state").cast(pl.String).str.zfill(6))
    without = table.select("id", "state", "labels").filter(labels=0).select(state=key)
    rows = pinned.select("id", "state", "annotations").drop_nulls()
    return rows.join(without, "state", "anti", maintain_order="left")["id"]


def has_labels(lake: Lake, capture: PinnedCapture) -> bool:
    """Return whether the release includes labels of this capture."""
    return bool(capture.annotations and lake.require(capture.state, CaptureState).labelled.labels)


def enforce(lake: Lake, programs: Programs, *, may_defer: bool = False) -> Affected:
    """Recall each approved release that has lost a right. Return every affected release, approved or not.

    `may_defer` is as for `propagate_restrictions`, and never delays a recall.
    """
    from egodata_assets.release import withdrawals

    withdrawals.propagate_restrictions(lake, may_defer=may_defer)
    releases = affected(lake, programs)
    for name, (release, lost) in releases.items():
        if release.approval:
            rows = release.record.result.plan.episodes.table
            episodes = tuple(rows["id"].filter(rows["capture"].is_in(list(lost))))
            why = some_of(dict.fromkeys(reason.partition(". ")[0] for reason in lost.values()), 3, "; ")
            record(lake, name, Recall(by=AUTOMATIC, why=why, at=now(), episodes=episodes))
    return {
        name: (replace(release, recalls=lake.history(name.recalls, Recall)), lost)
        for name, (release, lost) in releases.items()
    }


def recall_manually(lake: Lake, name: ReleaseName, by: str, why: str) -> None:
    """Recall every episode of an approved version on a person's decision."""
    if not by.strip() or not why.strip():
        raise UsageError("A recall records who made it and why. Give both.")
    release = versions.load(lake, name)
    if not release.approval:
        raise EgodataError(f"{name} was never approved, so there is nothing to recall. Build a new version.")
    episodes = tuple(release.record.result.plan.episodes.table["id"])
    record(lake, name, Recall(by=by.strip(), why=why.strip(), at=now(), episodes=episodes))


def record(lake: Lake, name: ReleaseName, recall: Recall) -> None:
    """Record a recall for the episodes that no earlier one names, and mark the approved version as recalled."""
    earlier = lake.history(name.recalls, Recall)
    named = {episode for other in earlier for episode in other.episodes}
    if new_episodes := tuple(episode for episode in recall.episodes if episode not in named):
        lake.append(name.recalls, recall.model_copy(update={"episodes": new_episodes}))
    if not lake.store.entry(name.recall_pointer):
        lake.create(name.recall_pointer, earlier[0] if earlier else recall)
