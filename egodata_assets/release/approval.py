"""Approves or rejects a release. An approval names a person, and is bound to the release's digest and checksums."""

from collections.abc import Collection, Mapping, Sequence

import polars as pl

from egodata_assets import catalog
from egodata_assets.core.errors import EgodataError, UsageError, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.base import now
from egodata_assets.core.records.privacy import Status
from egodata_assets.core.records.release import Plan
from egodata_assets.core.records.release_decisions import Approval, Rejection
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release import built_episodes, changes, latest, recall, versions, withdrawals
from egodata_assets.release.errors import ReleaseBlockedError
from egodata_assets.release.folder import CHECKSUM_LIST, verify
from egodata_assets.release.late_redactions import check_no_new_redactions
from egodata_assets.release.versions import Release, ReleaseName


def approve(lake: Lake, name: ReleaseName, by: str, waive: Collection[str] = (), why: str | None = None) -> Approval:
    """Approve a version, after checking it against the current rights, reviews and files.

    Approving again changes nothing: the first approval stands.
    """
    if not by.strip():
        raise UsageError("An approval must name the person who gives it. Give a name.")
    if waive and not (why or "").strip():
        raise UsageError("A waiver needs a reason. Give --why TEXT.")
    release, programs = versions.load(lake, name), user_programs()
    unverified = _unverified_captures(lake, programs, release.record.result.plan)
    waived = {*(release.approval.waived if release.approval else waive), *release.record.result.plan.waivers}
    try:
        _check_proven(release)
        _check_captures(lake, programs, release)
        _check_processed(lake, release.record.result.plan)
        _check_files(lake, release)
        _check_waived(unverified, waived)
    except ReleaseBlockedError as error:
        note = f" The approval by {release.approval.by} stays on record." if release.approval else ""
        raise EgodataError(f"{name} cannot be approved: {error}{note}") from None
    assert release.seal
    approval = Approval(
        by=by.strip(),
        at=now(),
        digest=release.record.result.plan.digest,
        checksum_list_sha256=release.seal.files[CHECKSUM_LIST].sha256,
        release=release.record.folder,
        evidence=tuple(proof.location for proof in release.proof_results.values()),
        waived=tuple(unverified),
        why=why,
    )
    approval = lake.get_or_create(name.approval, approval)
    if rejection := lake.read(name.rejection, Rejection):
        raise EgodataError(f"{name} was rejected by {rejection.by} while it was being approved. Build a new version.")
    lake.create(name.pointer, approval)
    if name in recall.enforce(lake, programs):
        raise EgodataError(f"{name} lost a right while it was being approved, and is recalled. Build a new version.")
    latest.advance_on_approval(lake, release, approval.by)
    return approval


def check_approvable(lake: Lake, programs: Programs, name: ReleaseName) -> dict[str, list[str]]:
    """Raise if anything but its files stands against approving a version. Return the captures that need a waiver."""
    release = versions.load(lake, name)
    try:
        _check_proven(release)
        _check_captures(lake, programs, release)
    except ReleaseBlockedError as error:
        raise EgodataError(f"{name} cannot be approved: {error}") from None
    plan = release.record.result.plan
    return {kind: ids for kind, ids in _unverified_captures(lake, programs, plan).items() if kind not in plan.waivers}


def reject(lake: Lake, name: ReleaseName, by: str, why: str) -> Rejection:
    """Reject an unapproved version permanently. Its files are kept as evidence."""
    if not by.strip() or not why.strip():
        raise UsageError("A rejection records who made it and why. Give both.")
    release = versions.load(lake, name)
    if release.approval and not release.rejection:
        raise EgodataError(
            f"{name} is approved, and may have been delivered. "
            f"Use `egodata release recall {name.program} {name.version} --why TEXT`."
        )
    rejection = lake.get_or_create(name.rejection, Rejection(by=by.strip(), why=why.strip(), at=now()))
    if lake.store.entry(name.pointer):  # it was approved after the check above
        recall.recall_manually(lake, name, rejection.by, rejection.why)
    return rejection


def _check_proven(release: Release) -> None:
    """Check that the version is a numbered one that passed its proofs, and was neither rejected nor recalled."""
    build = f"`egodata release build {release.name.program} {release.name.version}`"
    if release.name.is_pilot:
        raise ReleaseBlockedError("it is a pilot, whose splits are not recorded. Build a version with a number.")
    if rejection := release.rejection:
        raise ReleaseBlockedError(f"{rejection.by} rejected it ({rejection.why}). Build a new version.")
    if release.recalls:
        raise ReleaseBlockedError(f"it was recalled ({release.recalls[0].why}). Build a new version.")
    if release.failures:
        explanations = some_of((check.explanation for check in release.failures), 3, " ")
        raise ReleaseBlockedError(f"it failed its checks. {explanations}")
    if release.approval and not release.seal:
        raise ReleaseBlockedError(f"its {CHECKSUM_LIST} is missing. Run {build} to restore it.")
    if release.state == "unproven" or not release.seal:
        raise ReleaseBlockedError(f"its proof has not run. Run {build} to finish it.")


def _check_captures(lake: Lake, programs: Programs, release: Release) -> None:
    """Check the version's number, and its captures against the current rights, verdicts and reviews."""
    contents, plan = release.record.result, release.record.result.plan
    withdrawals.propagate_restrictions(lake)
    table = catalog.read(lake, ("id", "program", "episodes", "privacy", "privacy_reason"))
    if missing := recall.missing_rights(lake, programs, plan.pinned, plan.rights):
        raise ReleaseBlockedError(
            f"rights are missing. Build a new version without these captures.{_reason_lines(missing)}"
        )
    if not release.approval and (warning := changes.version_number_warning(lake, contents, among=changes.DELIVERED)):
        raise ReleaseBlockedError(warning)
    states = built_episodes.current_states(lake, plan, programs)
    if held := {state.id: state.reason for state in states if state.disposition.holds}:
        raise ReleaseBlockedError(f"captures in it have been held since it was built.{_reason_lines(held)}")
    queue = catalog.privacy_queue(table).filter(pl.col("privacy") == Status.NEEDS_REVIEW)
    reviews = dict(queue.select("id", "reason").iter_rows())
    reviews |= {state.id: reason for state in states for reason in state.privacy.blockers}
    if waiting := {capture: reason for capture, reason in reviews.items() if capture in plan.pinned}:
        raise ReleaseBlockedError(f"captures in it are waiting for a privacy review.{_reason_lines(waiting)}")
    built_episodes.check_built_episodes(lake, programs.find(plan.program), plan, states)
    built_with = {kind for capture in plan.captures for kind in capture.privacy.models}
    if kinds := sorted({kind for state in states for kind in state.privacy.models} - built_with):
        raise ReleaseBlockedError(
            f"its program now redacts {some_of(kinds)}, and it was built without that. Build a new version."
        )
    check_no_new_redactions(lake, plan)


def _check_processed(lake: Lake, plan: Plan) -> None:
    if pending := sorted(lake.markers("pending").keys() & plan.pinned.keys()):
        raise ReleaseBlockedError(f"new decisions on {some_of(pending)} have not been processed. Run `egodata run`.")


def _reason_lines(reasons: Mapping[str, str | None]) -> str:
    return "\n  " + some_of((f"{capture}: {reason}" for capture, reason in reasons.items()), 20, "\n  ")


def _check_files(lake: Lake, release: Release) -> None:
    assert release.seal
    sealed_sha256 = release.seal.files[CHECKSUM_LIST].sha256
    if differences := verify(lake.store, release.record.folder).differences_from(sealed_sha256):
        raise ReleaseBlockedError(
            f"its files are not those that were proven ({some_of(differences, separator='; ')}). "
            "Restore them, or build a new version."
        )


def _unverified_captures(lake: Lake, programs: Programs, plan: Plan) -> dict[str, list[str]]:
    """Return, for each kind of private content, the captures where no detector looked for it and no waiver applies."""
    captures_by_kind: dict[str, list[str]] = {}
    unverified = [pinned for pinned in plan.captures if pinned.privacy.unverified]
    states = {state.id: state for state in built_episodes.current_states(lake, plan, programs)} if unverified else {}
    for capture in unverified:
        state = states.get(capture.id)
        # A waiver, or a detector that found nothing, leaves the pixels as they were exported.
        privacy = state.privacy if state and state.privacy.clips == capture.privacy.clips else capture.privacy
        for kind in privacy.unverified:
            captures_by_kind.setdefault(kind, []).append(capture.id)
    return captures_by_kind


def _check_waived(unverified: Mapping[str, Sequence[str]], waived: Collection[str]) -> None:
    if kinds := [kind for kind in unverified if kind not in waived]:
        where = "; ".join(f"{kind} in {some_of(unverified[kind])}" for kind in kinds)
        options = " ".join(f"--waive {kind}" for kind in kinds)
        raise ReleaseBlockedError(
            f"its privacy is unverified, as nothing looked for {where}. `egodata privacy queue` says why: fix that, "
            f"and build a new version. To release it unredacted, add {options} --why TEXT."
        )
