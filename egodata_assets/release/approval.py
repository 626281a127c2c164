"""A named person's approval, bound to a release's digest and its list of checksums, or their rejection."""

from collections.abc import Collection, Mapping, Sequence

import polars as pl

from egodata_assets import catalog
from egodata_assets.capture import ledger
from egodata_assets.core.errors import EgodataError, UsageError, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.base import now
from egodata_assets.core.records.privacy import Status
from egodata_assets.core.records.release import Approval, PinnedCapture, Plan, Rejection
from egodata_assets.core.records.state import CaptureState
from egodata_assets.pipeline import cross_program
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release import changes, episode_selection, latest, recall, versions, withdrawals
from egodata_assets.release.exposure import exposure
from egodata_assets.release.folder import CHECKSUM_LIST, verify
from egodata_assets.release.versions import Release, ReleaseName


def approve(lake: Lake, name: ReleaseName, by: str, waive: Collection[str] = (), why: str | None = None) -> Approval:
    """Approving again changes nothing: the first approval stands."""
    if not by.strip():
        raise UsageError("An approval names a person. Give a name.")
    if waive and not (why or "").strip():
        raise UsageError("A waiver records its reason. Give --why TEXT.")
    release, programs = versions.load(lake, name), user_programs()
    unverified = _unverified(lake, programs, release.record.result.plan)
    waived = {*(release.approval.waived if release.approval else waive), *release.record.result.plan.waivers}
    if reason := _objection(lake, programs, release) or _not_waived(unverified, waived):
        standing = f" The approval by {release.approval.by} stays on record." if release.approval else ""
        raise EgodataError(f"{name} cannot be approved: {reason}{standing}")
    assert release.seal
    approval = Approval(
        by=by.strip(),
        at=now(),
        digest=release.record.result.plan.digest,
        checksum_list_sha256=release.seal.files[CHECKSUM_LIST].sha256,
        release=release.record.folder,
        evidence=tuple(each.location for each in release.examinations.values()),
        waived=tuple(unverified),
        why=why,
    )
    approval = lake.get_or_create(name.approval, approval)
    if rejection := lake.read(name.rejection, Rejection):
        raise EgodataError(f"{name} was rejected by {rejection.by} while it was approved. Build a new version.")
    lake.create(name.pointer, approval)
    if name in recall.enforce(lake, programs):
        raise EgodataError(f"{name} lost a right while it was approved, and is recalled. Build a new version.")
    latest.follow_approval(lake, release, approval.by)
    return approval


def reject(lake: Lake, name: ReleaseName, by: str, why: str) -> Rejection:
    """For good. Its files stay, as evidence."""
    if not by.strip() or not why.strip():
        raise UsageError("A rejection records who made it and why. Give both.")
    release = versions.load(lake, name)
    if release.approval and not release.rejection:
        raise EgodataError(
            f"{name} is approved, and others may have it. "
            f"Use `egodata release recall {name.program} {name.version} --why TEXT`."
        )
    rejection = lake.get_or_create(name.rejection, Rejection(by=by.strip(), why=why.strip(), at=now()))
    if lake.store.entry(name.pointer):  # an approval got in between
        recall.by_hand(lake, name, rejection.by, rejection.why)
    return rejection


def _objection(lake: Lake, programs: Programs, release: Release) -> str | None:
    record, plan = release.record, release.record.result.plan
    if release.name.is_pilot:
        return "it is a pilot, whose splits are not kept. Build a version with a number."
    if release.rejection:
        return f"{release.rejection.by} rejected it ({release.rejection.why}). Build a new version."
    if release.recalls:
        return f"it was recalled ({release.recalls[0].why}). Build a new version."
    if release.failures:
        return "it failed its checks. " + some_of((check.explanation for check in release.failures), 3, " ")
    if release.approval and not release.seal:
        return f"its {CHECKSUM_LIST} is gone. Run `egodata release build {plan.program} {plan.version}` to restore it."
    if release.state == "unproven" or not release.seal:
        return f"its proof has not run. Run `egodata release build {plan.program} {plan.version}` to finish it."
    withdrawals.tie_copies(lake)
    table = catalog.read(lake)
    if blockers := [f"{c}: {why}" for c, why in recall.blocked(lake, programs, plan.pinned, plan.rights).items()]:
        return f"rights are missing. Build a new version without these captures.\n  {some_of(blockers, 20, '\n  ')}"
    if not release.approval and (misfit := changes.misfit(lake, record.result, among=changes.DELIVERED)):
        return misfit
    current = [state for capture in plan.captures if (state := _verdict_now(lake, programs, plan, capture))]
    if held := [f"{state.id}: {state.reason}" for state in current if state.disposition.holds]:
        return f"captures in it have been held since it was built.\n  {some_of(held, 20, '\n  ')}"
    queue = catalog.privacy_queue(table).filter(pl.col("privacy") == Status.NEEDS_REVIEW)
    reviews = dict(queue.select("id", "reason").iter_rows())
    reviews |= {state.id: why for state in current for why in state.privacy.blockers}
    if waiting := [f"{capture}: {why}" for capture, why in reviews.items() if capture in plan.pinned]:
        return f"captures in it wait for a privacy review.\n  {some_of(waiting, 20, '\n  ')}"
    if reason := next(episode_selection.objections_since(lake, programs.find(plan.program), plan, current), None):
        return reason
    built_with = {kind for capture in plan.captures for kind in capture.privacy.models}
    if kinds := sorted({kind for state in current for kind in state.privacy.models} - built_with):
        return f"its program now hides {some_of(kinds)}, and it was built without that. Build a new version."
    if exposed := exposure(lake, plan):
        return exposed
    if unjudged := sorted(lake.markers("pending").keys() & plan.pinned.keys()):
        return f"there are decisions on {some_of(unjudged)} that no run has judged. Run `egodata run`."
    if changed := verify(lake.store, record.folder).changed_from(release.seal.files[CHECKSUM_LIST].sha256):
        return f"its files are not those that were proven ({changed}). Restore them, or build a new version."
    return None


def _verdict_now(lake: Lake, programs: Programs, plan: Plan, capture: PinnedCapture) -> CaptureState | None:
    """By the release's program if that draws on it, and else by its own."""
    state = ledger.current_state(lake, capture.id)[1]
    if state and (program := programs.find(plan.program)) and state.program in program.draws_on:
        return cross_program.verdict(lake, programs, capture.id, plan.program).state
    return state


def _unverified(lake: Lake, programs: Programs, plan: Plan) -> dict[str, list[str]]:
    """The captures in which nothing looked for each kind, and for which nobody has waived that."""
    found: dict[str, list[str]] = {}
    for capture in (each for each in plan.captures if each.privacy.unverified):
        state = _verdict_now(lake, programs, plan, capture)
        # A waiver, or a detector that found nothing, leaves the pixels as they were exported.
        privacy = state.privacy if state and state.privacy.clips == capture.privacy.clips else capture.privacy
        for kind in privacy.unverified:
            found.setdefault(kind, []).append(capture.id)
    return found


def _not_waived(unverified: Mapping[str, Sequence[str]], waived: Collection[str]) -> str | None:
    if not (kinds := [kind for kind in unverified if kind not in waived]):
        return None
    where = "; ".join(f"{kind} in {some_of(unverified[kind])}" for kind in kinds)
    options = " ".join(f"--waive {kind}" for kind in kinds)
    return (
        f"its privacy is unverified, as nothing looked for {where}. `egodata privacy queue` says why: mend that, and "
        f"build a new version. To release it unredacted, add {options} --why TEXT."
    )
