"""Tracks which approved version of a program is `latest`. Every move is appended to a log."""

from egodata_assets.core.errors import EgodataError, UsageError, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.base import now
from egodata_assets.core.records.release import Purpose
from egodata_assets.core.records.release_decisions import Pointer
from egodata_assets.release import recall, versions
from egodata_assets.release.errors import ReleaseBlockedError
from egodata_assets.release.versions import LATEST, Release, ReleaseName


def _log(program: str) -> str:
    return f"approved/{program}/{LATEST}"


def history(lake: Lake, program: str) -> list[Pointer]:
    """Return every move of a program's `latest`, oldest first."""
    return lake.history(_log(program), Pointer)


def current_version(lake: Lake, program: str) -> str | None:
    """Return the version that `latest` names, even if it has since been recalled or erased."""
    return pointers[-1].version if (pointers := history(lake, program)) else None


def resolve(lake: Lake, programs: Programs, name: ReleaseName) -> ReleaseName:
    """Return the version that `latest` stands for. Any other name is returned unchanged.

    If that version is no longer usable, raise. Falling back could pick a version that someone moved away from.
    """
    if name.version != LATEST:
        return name
    if not (version := current_version(lake, name.program)):
        raise EgodataError(f"{name.program} has no `{LATEST}`, as no version of its main set is approved. Approve one.")
    target = ReleaseName(name.program, version)
    try:
        if lake.store.entry(target.erasure):
            raise ReleaseBlockedError("was erased")
        _check_usable(lake, programs, target)
    except ReleaseBlockedError as error:
        raise EgodataError(
            f"`{LATEST}` is {target}, which {error}. "
            f"Point it at another version: `egodata release latest {name.program} VERSION --why TEXT`."
        ) from None
    return target


def set_latest(lake: Lake, programs: Programs, name: ReleaseName, by: str, why: str) -> None:
    """Point `latest` at an approved version, and record who did so and why."""
    if not by.strip() or not why.strip():
        raise UsageError(f"A move of `{LATEST}` records who made it and why. Give both.")
    check_may_be_latest(lake, programs, name)
    if current_version(lake, name.program) != name.version:
        lake.append(_log(name.program), Pointer(version=name.version, by=by.strip(), why=why.strip(), at=now()))


def check_may_be_latest(lake: Lake, programs: Programs, name: ReleaseName) -> None:
    """Raise unless a version is approved, and its rights and privacy still stand."""
    try:
        _check_usable(lake, programs, name)
    except ReleaseBlockedError as error:
        raise EgodataError(
            f"{name} {error}, so it cannot be `{LATEST}`. `egodata release list` shows the other versions."
        ) from None


def advance_on_approval(lake: Lake, release: Release, by: str) -> None:
    """Point `latest` at a newly approved version of the main set.

    Nothing moves if `latest` has named this version before, or now names a higher one.
    """
    from egodata_assets.release import changes

    name, pointers = release.name, history(lake, release.name.program)
    if release.record.result.plan.purpose is not Purpose.MAIN or any(
        pointer.version == name.version for pointer in pointers
    ):
        return
    before, after = (
        changes.parse_version(pointers[-1].version) if pointers else None,
        changes.parse_version(name.version),
    )
    if not (before and after and after < before):
        lake.append(_log(name.program), Pointer(version=name.version, by=by, why="It was approved.", at=now()))


def _check_usable(lake: Lake, programs: Programs, name: ReleaseName) -> None:
    """Check that a version may be `latest`. The error's message starts with a verb, to follow the version's name."""
    from egodata_assets.release.late_redactions import newly_redacted_captures

    release = versions.load(lake, name)
    if release.state != "approved":
        raise ReleaseBlockedError(f"is {release.state}" if release.approval else f"is not approved ({release.state})")
    plan = release.record.result.plan
    if missing := recall.missing_rights(lake, programs, plan.pinned, plan.rights):
        raise ReleaseBlockedError(f"has lost a right in {some_of(missing)}, or is waiting for a decision on one")
    if newly_redacted_captures(lake, plan):
        raise ReleaseBlockedError("shows footage that a reviewer has since hidden or failed")
