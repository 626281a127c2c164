"""A named person's approval, bound to a release's digest and its list of checksums."""

from egodata_assets.capture import ledger, rights
from egodata_assets.capture.ingest import custody
from egodata_assets.core.errors import EgodataError, UsageError, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import now
from egodata_assets.core.records.release import Approval
from egodata_assets.release import versions
from egodata_assets.release.folder import CHECKSUM_LIST, verify
from egodata_assets.release.versions import Release, ReleaseName


def approve(lake: Lake, name: ReleaseName, by: str) -> Approval:
    """Approving again changes nothing: the first approval stands."""
    if not by.strip():
        raise UsageError("An approval names a person. Give a name.")
    release = versions.load(lake, name)
    if reason := _objection(lake, release):
        standing = f" The approval by {release.approval.by} stays on record." if release.approval else ""
        raise EgodataError(f"{name} cannot be approved: {reason}{standing}")
    approval = Approval(
        by=by.strip(),
        at=now(),
        digest=release.record.result.plan.digest,
        checksum_list_sha256=release.record.files[CHECKSUM_LIST].sha256,
        release=release.record.folder,
        evidence=tuple(each.location for each in release.examinations if each),
    )
    approval = lake.settle(name.approval, approval)
    lake.create(name.pointer, approval)
    return approval


def _objection(lake: Lake, release: Release) -> str | None:
    record, plan = release.record, release.record.result.plan
    if release.failures:
        return "it failed its checks. " + some_of((check.explanation for check in release.failures), 3, " ")
    if release.state == "unproven":
        return f"its proof has not run. Run `egodata release build {plan.program} {plan.version}` to finish it."
    blockers = [
        f"{capture.id}: {blocker}"
        for capture in plan.captures
        for blocker in rights.eligibility(
            lake, capture.id, custody.load(lake, capture.id).manifest, plan.rights
        ).blockers
    ]
    if blockers:
        return f"rights are missing. Build a new version without these captures.\n  {some_of(blockers, 20, '\n  ')}"
    current = (ledger.current_state(lake, capture.id)[1] for capture in plan.captures)
    if held := [f"{state.id}: {state.reason}" for state in current if state and state.disposition.holds]:
        return f"captures in it have been held since it was built.\n  {some_of(held, 20, '\n  ')}"
    found = verify(lake.store, record.folder)
    if found.problems or found.checksum_list_sha256 != record.files[CHECKSUM_LIST].sha256:
        changes = some_of(found.problems, separator="; ") or f"{CHECKSUM_LIST} was rewritten"
        return f"its files are not those that were proven ({changes}). Restore them, or build a new version."
    return None
